//! A node whose memory is all requested, without and with the reserve.

use crate::kit::prelude::*;

/// Starts a protected 256Mi pod, and ballast that books all the rest.
fn pack<'a>(cx: &Context<'a>, steps: &str) -> Result<[Pod<'a>; 2]> {
    let ballast = Workload::ballast(cx.cluster.unrequested()? - 256 * MIB);
    let pods = cx.start([Workload::hog("squeezed", steps).protect("8x"), ballast])?;
    ensure!(cx.cluster.unrequested()? == 0, "the node is not full");
    Ok(pods)
}

/// Its end is also the control for the reserve: the same 700 MiB die here.
pub fn full_node_is_reported_and_holds_nothing(cx: &Context) -> Result<()> {
    let [pod, _] = pack(cx, &format!("gate {PEAK} gate anon:460"))?;
    cx.agent.expect_unable_to_grow(1)?;
    cx.declare(&pod, |seen| seen.growth = Growth::Impossible);
    expect::released(&pod, APP)?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, PEAK)?;
    pod.open_gate(2)?;
    expect::oom_killed(&pod, APP)?;
    expect::event(&pod, "MemoryNodeFull")?;
    expect::event_saying(&pod, "MemoryOOMKilled", &["node is full", "reserve"])?;
    expect::never_held(&pod, APP)?;
    expect::never_resized(&pod)
}

/// The scheduler counts a pod's largest init container for as long as the pod lives.
pub fn burst_on_a_full_node_is_saved_by_what_its_init_container_booked(cx: &Context) -> Result<()> {
    let container = Container::hog_by_run(APP, &["gate anon:200", "gate"]);
    let init = Container::hog("migrate", "exit").memory("384Mi", "384Mi");
    let workload = Workload::small("migrated", container).set("initContainers", json!([init.0]));
    let ballast = Workload::ballast(cx.cluster.unrequested()? - 2 * 384 * MIB);
    // A pod that has ended books nothing, so the control's death must not end it.
    let control = workload.control().set("restartPolicy", "Always");
    let [_, control, pod] = cx.start([ballast, control, workload.protect("2x")])?;
    ensure!(cx.cluster.unrequested()? == 0, "the node is not full");
    cx.agent.expect_state(&pod, APP, "ceiling", 256 * MIB)?;
    control.open_gate(1)?;
    expect::oom_killed(&control, APP)?;
    ensure!(cx.cluster.unrequested()? == 0, "the control has made room");
    let before = cx.agent.state()?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, APP).with_context(|| format!("before its burst: {before}"))?;
    ensure!(
        pod.count("MemoryNodeFull") == 0,
        "{pod} was told that it has no room"
    );
    Ok(())
}

pub fn reserve_saves_a_burst_on_a_full_node_and_refills(cx: &Context) -> Result<()> {
    let reserve = wait_for("the reserve's pod", 60, || {
        Ok(cx.agent.find_pod("memlift-reserve"))
    })?;
    reserve.wait_until_started()?;
    let booked = || reserve.state().request("reserve");
    ensure!(booked() == GIB, "the reserve books {} MiB", mib(booked()));
    let [pod, ballast] = pack(cx, "gate anon:700")?;
    cx.agent.expect_unable_to_grow(0)?;
    expect::armed(&pod, APP)?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, APP)?;
    cx.fact(format!("the reserve kept {} MiB", mib(booked())));
    cx.cluster
        .unrequested()
        .context("the raise did not come out of the reserve")?;

    ballast.delete()?;
    ballast.wait_until_gone()?;
    let freed = now();
    wait_until("the reserve to refill", 120, || {
        reserve.state().status("reserve")["allocatedResources"]["memory"] == "1Gi"
            && booked() == GIB
    })?;
    cx.fact(format!("refilled after {:.0} s", now() - freed));
    ensure!(
        reserve.state().restarts("reserve") == 0,
        "the reserve was restarted"
    );
    Ok(())
}
