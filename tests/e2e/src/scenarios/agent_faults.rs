//! memlift itself is killed, stopped, replaced or removed.

use crate::kit::faults::Processes;
use crate::kit::prelude::*;

/// Starts a container, applies `stall` so that no resize can land, and runs it into the brake.
fn hold<'a>(cx: &Context<'a>, stall: fn(&Context) -> Result<()>) -> Result<(Pod<'a>, Processes)> {
    let [pod] = cx.start([Workload::hog("held", &format!("gate {PEAK}"))
        .protect("8x")
        .hold(HOLD)])?;
    let processes = Processes::find(cx)?;
    expect::armed(&pod, APP)?;
    stall(cx)?;
    pod.open_gate(1)?;
    expect::held(&pod, APP)?;
    Ok((pod, processes))
}

/// Call right after the fault: the hold must have outlasted it, or nothing was tested.
fn is_freed(cx: &Context, pod: &Pod) -> Result<()> {
    let struck = now();
    let freed = expect::released(pod, APP)?.at;
    ensure!(freed > struck, "the hold had ended before the fault");
    expect::finishes(pod, APP)?;
    let held = pod.longest_hold(APP);
    cx.fact(format!(
        "free {:.1} s after the signal, held {held:.1} s",
        freed - struck
    ));
    Ok(())
}

pub fn sigstop_during_a_hold_frees_the_container(cx: &Context) -> Result<()> {
    let (pod, processes) = hold(cx, faults::freeze_kubelet)?;
    processes.stop_agent(cx)?;
    is_freed(cx, &pod)
}

/// The frozen kubelet restarts nothing, so only the keeper can do this.
pub fn sigkill_during_a_hold_frees_the_container(cx: &Context) -> Result<()> {
    let (pod, processes) = hold(cx, faults::freeze_kubelet)?;
    processes.kill_agent(cx)?;
    is_freed(cx, &pod)?;
    cx.mend()?;
    faults::await_restart(cx)
}

/// Here the kubelet must run, because only a new keeper can let go.
pub fn killing_agent_and_keeper_together_frees_the_container(cx: &Context) -> Result<()> {
    let (pod, processes) = hold(cx, faults::freeze_api_server)?;
    processes.kill_both(cx)?;
    is_freed(cx, &pod)?;
    cx.mend()?;
    faults::await_restart(cx)
}

pub fn restarted_agent_keeps_the_ceiling_and_repeats_no_event(cx: &Context) -> Result<()> {
    // With nothing going back there is no leap, so the first raise stops short of the ceiling.
    let raised = Workload::hog("raised", "gate anon:300 gate anon:1500")
        .protect("4x")
        .annotate("memlift.io/lower-after", "never");
    let [pod, faulty] = cx.start([raised, Workload::hog("faulty", "").protect("512m")])?;
    cx.declare_always(&faulty, |seen| seen.terms.protection = Protection::None);
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, "anon:300")?;
    ensure!(
        expect::raised(&pod, APP)? < GIB,
        "the first raise left nothing to test"
    );
    expect::not_protected(&faulty, "512m")?;

    Processes::find(cx)?.kill_agent(cx)?;
    faults::await_restart(cx)?;
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    cx.agent.expect_state(&pod, APP, "ceiling", GIB)?;
    expect::armed(&pod, APP)?;
    pod.open_gate(2)?;
    expect::oom_killed(&pod, APP)?;
    let limits: Vec<_> = pod.limits(APP).into_iter().map(mib).collect();
    cx.fact(format!("limits {limits:?} MiB"));
    ensure!(
        limits.last() == Some(&1024),
        "the container did not end at its ceiling"
    );
    expect::not_protected(&faulty, "512m")
}

pub fn uninstall_leaves_no_brake_and_no_mark(cx: &Context) -> Result<()> {
    let [pod] = cx.start([Workload::hog("left", &format!("gate {PEAK}")).protect("8x")])?;
    expect::armed(&pod, APP)?;
    faults::uninstall(cx)?;
    cx.cluster.probe.catch_up()?;
    let record = cx.cluster.record.lock();
    let left = record
        .cgroups
        .values()
        .filter(|cgroup| cgroup.gone.is_none() && cgroup.latest().has_brake_or_mark())
        .count();
    drop(record);
    ensure!(left == 0, "{left} cgroups still have a brake or a mark");
    pod.open_gate(1)?;
    expect::finishes(&pod, APP)?;
    expect::never_held(&pod, APP)
}

pub fn upgrade_during_a_hold_frees_the_container(cx: &Context) -> Result<()> {
    // A resize that stays open keeps the burst going for as long as the upgrade takes to begin.
    let workload = Workload::hog("held", &format!("gate {PEAK}"))
        .protect("8x")
        .hold(HOLD);
    let [idle] = cx.start([Workload::hog("later", "gate anon:600").protect("4x")])?;
    let pod = faults::start_with_resizes_deferred(cx, workload)?;
    let old = cx.agent.pod()?;
    expect::armed(&pod, APP)?;
    pod.open_gate(1)?;
    expect::held(&pod, APP)?;
    cx.agent
        .upgrade(&[&format!("podAnnotations.upgraded-by={}", cx.namespace)])?;
    expect::finishes(&pod, APP)?;
    old.wait_until_gone()?;
    cx.agent.wait_until_ready()?;
    expect::spec_equals_kernel(&pod)?;
    expect::freed(cx, &pod, APP)?;

    expect::armed(&idle, APP)?;
    idle.open_gate(1)?;
    expect::saved(cx, &idle, APP)
}
