//! Other versions and configurations of the node.

use crate::kit::prelude::*;

pub fn raise_that_cannot_be_rolled_back_is_reported(cx: &Context) -> Result<()> {
    cx.declare_for_all(|seen| seen.faults.cannot_lower = true);
    let pod = faults::start_with_resizes_deferred(
        cx,
        Workload::hog("stranded", &format!("gate {BURST} free")).protect("2x"),
    )?;
    pod.open_gate(1)?;
    expect::pending(&pod, "Deferred")?;
    expect::finishes(&pod, APP)?;
    expect::event(&pod, "ResizeRefused")?;
    expect::only_raises_left(&pod)?;
    cx.fact(format!(
        "the kernel holds {}",
        pod.kernel(APP).context("it died")?
    ));
    ensure!(
        pod.count("ResizeRolledBack") == 0,
        "a rollback was claimed where none is possible"
    );
    ensure!(
        pod.writes("pods/resize")?
            .iter()
            .all(|call| call.code == 200),
        "the agent sent a resize that 1.33 refuses"
    );
    // Its spec can never equal the kernel again.
    pod.delete()?;
    pod.wait_until_gone()
}

pub fn child_killed_at_the_ceiling_leaves_its_container_running(cx: &Context) -> Result<()> {
    let script = "hog gate:/lab/$POD_UID-1 anon:1200; echo $HOG_NAME child ended with $? >$HOG_REPORT; exec sleep 9999";
    let container = Container::new(APP, "lab.invalid/hog:1", json!(["sh", "-c", script]));
    let [pod] = cx.start([Workload::new("parent", [container]).protect("2x")])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, "child ended with 137")?;
    expect::kernel(&pod, APP, "to count the kill", 30, |sample| {
        sample.oom_kills > 0
    })?;
    ensure!(
        expect::raised(&pod, APP)? == 512 * MIB,
        "the child died below the ceiling"
    );
    expect::released(&pod, APP).map(drop)
}

pub fn container_with_swap_is_not_protected(cx: &Context) -> Result<()> {
    // The kubelet gives swap only to a container whose request is below its limit.
    let container = Container::hog(APP, &format!("gate {PEAK}")).memory("128Mi", "256Mi");
    let [pod] = cx.start([Workload::new("elastic", [container]).protect("8x")])?;
    let swap = cx
        .cluster
        .lab
        .ssh(&format!("cat {}/memory.swap.max", pod.cgroup_dir(APP)?))?;
    ensure!(swap != "0", "the container has no swap");
    expect::event(&pod, "NotProtected")?;
    cx.declare(&pod, |seen| seen.terms.protection = Protection::None);
    pod.open_gate(1)?;
    expect::finishes(&pod, APP)?;
    observe_for(3)?;
    expect::never_held(&pod, APP)?;
    expect::released(&pod, APP)?;
    expect::not_protected(&pod, "swap")
}

/// An opted-in burst dies as it would without memlift, and both the pod and the log name `cause`.
fn changes_nothing<'a>(cx: &Context<'a>, cause: &str) -> Result<Pod<'a>> {
    let [pod] = cx.start([Workload::hog("unsupported", "gate anon:1200").protect("8x")])?;
    cx.declare_always(&pod, |seen| seen.terms.protection = Protection::None);
    expect::event(&pod, "NotProtected")?;
    pod.open_gate(1)?;
    expect::oom_killed(&pod, APP)?;
    expect::not_protected(&pod, cause)?;
    ensure!(pod.writes("pods")?.is_empty(), "the agent patched the pod");
    wait_until(&format!("the agent's log to name `{cause}`"), 10, || {
        let record = cx.cluster.record.lock();
        record
            .log
            .iter()
            .any(|line| line.container == "agent" && line.fields.to_string().contains(cause))
    })?;
    ensure!(
        cx.agent.pod()?.state().condition("Ready").is_some(),
        "the agent is not Ready"
    );
    Ok(pod)
}

pub fn cluster_without_resize_is_left_alone_and_told_why(cx: &Context) -> Result<()> {
    expect::never_braked(&changes_nothing(cx, "resize")?, APP)
}

pub fn node_on_cgroup_v1_is_left_alone_and_told_why(cx: &Context) -> Result<()> {
    cx.cluster
        .lab
        .ssh("test -f /sys/fs/cgroup/memory/memory.limit_in_bytes")
        .context("the node is not on cgroup v1")?;
    changes_nothing(cx, "cgroup").map(drop)
}
