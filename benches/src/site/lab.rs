//! What only the lab offers: booting, loading images, installing memlift, warming memory.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memlift_e2e::kit::agent::uninstall_release;
use memlift_e2e::kit::clock::retry;
use memlift_e2e::kit::command::run;
use memlift_e2e::kit::lab::{Lab, repository};
use tempfile::TempDir;

use super::Site;

pub const IMAGE: &str = "localhost/memlift-bench:1";
pub const ARCHIVE: &str = "target/memlift.tar";

/// Builds the programs in `guest/` into `bin/` of a temporary directory.
pub fn compile() -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    let bin = dir.path().join("bin");
    fs::create_dir(&bin)?;
    for name in ["load", "conductor", "crowd"] {
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-static", "-pthread", "-o"])
            .arg(bin.join(name));
        run(
            gcc.arg(repository().join(format!("benches/guest/{name}.c"))),
            "",
            120,
            &|_| (),
        )?;
    }
    Ok(dir)
}

/// Puts a program on the node as `bench-<name>`.
pub fn upload(lab: &Lab, name: &str, source: &Path) -> Result<()> {
    let file = File::open(source).with_context(|| format!("cannot read {}", source.display()))?;
    let target = format!("/usr/local/bin/bench-{name}");
    let script = format!("rm -f {target} && cat >{target} && chmod +x {target}");
    let status = lab.command(&["ssh", &script]).stdin(file).status()?;
    ensure!(status.success(), "cannot copy {name} to the node");
    Ok(())
}

pub fn equip(lab: &Lab) -> Result<()> {
    let dir = compile()?;
    for name in ["load", "conductor", "crowd"] {
        upload(lab, name, &dir.path().join("bin").join(name))?;
    }
    lab.run(&["image", IMAGE, &dir.path().to_string_lossy()])
        .map(drop)
}

/// The host backs a guest's page only at its first touch, which would slow the first bursts.
pub fn warm(lab: &Lab, most_mib: u64) -> Result<()> {
    lab.ssh(&format!(
        "test -e /run/bench-warm-{most_mib} && exit
         mib=$(awk '/^MemFree/ {{ print int($2 / 1024) - 400 }}' /proc/meminfo)
         bench-load $((mib < {most_mib} ? mib : {most_mib})) && touch /run/bench-warm-{most_mib}"
    ))
    .map(drop)
}

pub fn uninstall(site: &Site) -> Result<()> {
    uninstall_release(site.lab()?)?;
    retry("memlift's pod to go", 90, || {
        ensure!(site.agent_pod()?.is_none(), "it is still there");
        Ok(())
    })
}

pub fn install(site: &Site) -> Result<()> {
    uninstall(site)?;
    site.lab()?.run(&["load", ARCHIVE])?;
    let helm = "helm install memlift deploy/helm/memlift -n memlift --create-namespace --set log.format=json";
    site.lab()?.run(&helm.split(' ').collect::<Vec<_>>())?;
    retry("the agent to be ready", 120, || {
        let status = &site.agent_pod()?.context("it has no pod")?["status"];
        ensure!(status["containerStatuses"][0]["ready"] == true, "{status}");
        Ok(())
    })
}
