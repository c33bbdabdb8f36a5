//! A pod goes, or comes back, in the middle of a resize.

use crate::kit::pod_state::items;
use crate::kit::prelude::*;

fn bursting() -> Workload {
    Workload::hog("changing", &format!("gate {BURST}")).protect("8x")
}

/// Returns while the resize is accepted and the frozen kubelet has yet to apply it.
fn open_a_resize(cx: &Context, pod: &Pod) -> Result<()> {
    expect::armed(pod, APP)?;
    faults::freeze_kubelet(cx)?;
    pod.open_gate(1)?;
    expect::granted(pod, APP).map(drop)
}

pub fn pod_deleted_during_a_resize_is_forgotten(cx: &Context) -> Result<()> {
    let [pod] = cx.start([bursting()])?;
    open_a_resize(cx, &pod)?;
    pod.delete()?;
    cx.mend()?;
    pod.wait_until_gone()?;
    let resizes = pod.writes("pods/resize")?.len();
    observe_for(5)?;
    let state = cx.agent.state()?;
    ensure!(
        !items(&state["pods"]).any(|entry| entry["namespace"] == cx.namespace.as_str()),
        "/state still lists it: {state}"
    );
    ensure!(
        pod.writes("pods/resize")?.len() == resizes,
        "the agent still resizes it"
    );
    Ok(())
}

pub fn pod_replaced_during_a_resize_inherits_nothing(cx: &Context) -> Result<()> {
    let [old] = cx.start([bursting()])?;
    open_a_resize(cx, &old)?;
    // The successor has just the values of the open resize, so only its UID tells it apart.
    let limit = old.state().limit(APP);
    let container = Container::hog(APP, "").memory(&limit.to_string(), &limit.to_string());
    old.force_delete()?;
    let new = cx.create(Workload::new(old.original.name(), [container]).protect("2x"))?;
    // The old container runs on, and no pod speaks for it any more.
    expect::only_raises_left(&old)?;
    expect::finishes(&old, APP)?;
    cx.mend()?;
    new.wait_until_started()?;
    old.wait_until_gone()?;
    cx.agent.expect_state(&new, APP, "baseline", limit)?;
    cx.agent.expect_state(&new, APP, "ceiling", 2 * limit)?;
    observe_for(5)?;
    ensure!(new.limits(APP) == [limit], "the successor was resized");
    let inherited = new
        .events()
        .into_iter()
        .find(|event| expect::REASONS.contains(&event.reason.as_str()));
    ensure!(inherited.is_none(), "the successor got {inherited:?}");
    Ok(())
}

pub fn container_restarted_during_a_resize_keeps_its_baseline(cx: &Context) -> Result<()> {
    let workload = Workload::hog("changing", &format!("gate {BURST} gate anon:600")).protect("8x");
    let [pod] = cx.start([workload.set("restartPolicy", "Always")])?;
    let pid = pod.pid(APP)?;
    open_a_resize(cx, &pod)?;
    cx.cluster.lab.ssh(&format!("kill -KILL {pid}"))?;
    cx.mend()?;
    wait_until("the second run", 120, || pod.runs(APP).len() > 1)?;
    expect::spec_equals_kernel(&pod)?;
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    cx.agent.expect_state(&pod, APP, "ceiling", 2 * GIB)?;
    pod.open_gate(2)?;
    wait_for("the second run to finish", 120, || {
        ensure!(
            pod.reports(APP, "started").len() == 2,
            "the container was restarted again"
        );
        Ok(pod.reports(APP, "done").pop())
    })?;
    cx.fact(format!(
        "limits {:?} MiB",
        pod.limits(APP).into_iter().map(mib).collect::<Vec<_>>()
    ));
    Ok(())
}
