//! What only the lab offers: booting, loading images, installing memlift, warming memory.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memlift_e2e::kit::agent::uninstall_release;
use memlift_e2e::kit::clock::retry;
use memlift_e2e::kit::command::run;
use memlift_e2e::kit::lab::{Lab, repository};
use serde_json::Value;
use tempfile::TempDir;

use super::{NAMESPACE_PREFIX, Site, items, text};

pub const IMAGE: &str = "localhost/memlift-bench:1";
pub const ARCHIVE: &str = "target/memlift.tar";

/// Builds the programs in `guest/` into `bin/` of a temporary directory.
pub fn compile() -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    let bin = dir.path().join("bin");
    fs::create_dir(&bin)?;
    for sources in [&["load", "files", "http"][..], &["conductor"], &["crowd"]] {
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-static", "-pthread", "-o"])
            .arg(bin.join(sources[0]));
        let path = |name| repository().join(format!("benches/guest/{name}.c"));
        run(gcc.args(sources.iter().map(path)), "", 120, &|_| ())?;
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

/// Stops the guest's kubelet. The guest resumes it, so that no failure here can leave it stopped.
pub fn pause_kubelet(lab: &Lab, seconds: f64) -> Result<()> {
    lab.ssh(&format!(
        "read pid </sys/fs/cgroup/system.slice/kubelet.service/cgroup.procs && kill -STOP $pid || exit
         (sleep {seconds}; kill -CONT $pid) </dev/null >/dev/null 2>&1 &"
    ))
    .map(drop)
}

/// The pods of an earlier run on the same lab would take this one's room and CPU.
pub fn wait_until_empty(site: &Site) -> Result<()> {
    retry("an earlier run's pods to go", 120, || {
        let pods = site.api.get("/api/v1/pods")?;
        let is_earlier = |pod: &&Value| {
            let namespace = text(&pod["metadata"]["namespace"]);
            namespace.starts_with(NAMESPACE_PREFIX) && namespace != site.namespace
        };
        let left = items(&pods["items"]).iter().filter(is_earlier).count();
        ensure!(left == 0, "{left} are left");
        Ok(())
    })
}

pub fn uninstall(site: &Site) -> Result<()> {
    uninstall_release(site.lab()?)?;
    retry("memlift's pod to go", 90, || {
        ensure!(site.agent_pod()?.is_none(), "it is still there");
        Ok(())
    })
}

/// Does not wait for the agent, so that other pods can start meanwhile.
pub fn install(site: &Site) -> Result<()> {
    if site.agent_pod()?.is_some() {
        uninstall(site)?;
    }
    site.lab()?.run(&["load", ARCHIVE])?;
    let helm = "helm install memlift deploy/helm/memlift -n memlift --create-namespace --set log.format=json";
    site.lab()?
        .run(&helm.split(' ').collect::<Vec<_>>())
        .map(drop)
}

pub fn wait_for_agent(site: &Site) -> Result<()> {
    retry("the agent to be ready", 120, || {
        let status = &site.agent_pod()?.context("it has no pod")?["status"];
        ensure!(status["containerStatuses"][0]["ready"] == true, "{status}");
        Ok(())
    })
}
