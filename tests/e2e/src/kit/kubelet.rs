//! What the kubelet needs before it lowers a limit, and what it leaves after a resize.

use anyhow::{Context, Result, ensure};

use super::api::NODE;
use super::clock::retry;
use super::lab::Variant;
use super::pod::Pod;
use super::pod_state::items;
use super::quantity::{bytes, whole_pages};

/// Waits until the kubelet would lower `pod` to `limit` at its first try. It checks a lowering
/// against usage figures that are up to 30 s old, and has none for a young pod.
pub fn ready_to_lower(pod: &Pod, limit: u64) -> Result<()> {
    remove_ended_runs(pod)?;
    retry(
        &format!("the kubelet to see {pod}'s usage fall"),
        60,
        || {
            let path = format!("{NODE}/proxy/stats/summary?only_cpu_and_memory=true");
            let summary = pod.cluster.api.get(&path)?;
            let stats = items(&summary["pods"])
                .find(|it| it["podRef"]["uid"] == pod.original.uid())
                .context("it has no figures")?;
            let used = stats["memory"]["usageBytes"].as_u64();
            ensure!(
                used.is_some_and(|used| 0 < used && used < limit),
                "it sees {used:?} bytes"
            );
            Ok(())
        },
    )
}

/// The runtime lists an ended run beside the living one, in random order and with no usage. The
/// kubelet refuses a lowering each time that it meets them in the wrong order.
fn remove_ended_runs(pod: &Pod) -> Result<()> {
    for name in pod.original.container_names() {
        for ending in pod.endings(name).iter().filter(|it| !it.id.is_empty()) {
            pod.cluster.lab.run(&["remove-container", &ending.id])?;
        }
    }
    Ok(())
}

/// Spec, status, kernel and systemd all hold the same limit, for a pod's only container.
pub fn all_agree(pod: &Pod, container: &str) -> Result<()> {
    let (lab, dir) = (&pod.cluster.lab, pod.cgroup_dir(container)?);
    let mut script = format!("cd {dir}; while :; do cat memory.max; ");
    if lab.variant != Variant::CGROUPFS {
        script += "case $PWD in *.scope | *.slice) systemctl show --value -p MemoryMax ${PWD##*/}; esac; ";
    }
    script += "case ${PWD##*/} in *pod*) break; esac; cd ..; done";
    retry(
        &format!("spec, status, kernel and systemd to agree on {pod}"),
        30,
        || {
            let state = pod.state();
            let spec = state.limit(container);
            let status = bytes(&state.status(container)["resources"]["limits"]["memory"]);
            ensure!(
                status == Some(spec),
                "the spec says {spec}, the status {status:?}"
            );
            let found = lab.ssh(&script)?;
            let found: Vec<_> = found.lines().collect();
            ensure!(
                found.len() >= 2 && found.iter().all(|it| it.parse() == Ok(whole_pages(spec))),
                "the spec says {spec}, the cgroups from the container's up {found:?}"
            );
            Ok(())
        },
    )
}
