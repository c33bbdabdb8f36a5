//! One container outgrows its limit and gets no raise. Its sibling must not notice.

use crate::kit::prelude::*;

const SIDE: &str = "side";

/// The limits of both containers.
const POD_LIMIT: u64 = (256 + 64) * MIB;

/// With these, the sibling leaves the pod less room than a held container creeps into.
const SIDE_FILLS: &str = "anon:54";
const SIDE_WORKS: &str = "anon:4";

/// The first gate starts `burst`, and the second gives the sibling work within its limit.
fn pair(name: &str, burst: &str) -> Workload {
    let side = Container::hog(
        SIDE,
        &format!("{SIDE_FILLS} gate gate {SIDE_WORKS} gate free"),
    );
    Workload::hog(name, &format!("gate {burst}")).with(side.memory("64Mi", "64Mi"))
}

/// Two cases in one, because the agent gives no margin once it has noticed the frozen server.
pub fn sibling_of_a_held_container_is_neither_slowed_nor_killed(cx: &Context) -> Result<()> {
    let writer = pair("writer", "write:300:/scratch/file").scratch(json!({"medium": "Memory"}));
    let threads = pair("threads", "threads:480:4");
    let [writer_control, threads_control, writer, threads] = cx.start([
        writer.control().named("writer-control"),
        threads.control().named("threads-control"),
        writer.protect("4x").hold(HOLD),
        threads.protect("4x").hold(HOLD),
    ])?;
    for pod in cx.pods() {
        expect::reaches(&pod, SIDE, SIDE_FILLS)?;
    }
    for control in [&writer_control, &threads_control] {
        control.open_gate(1)?;
        expect::oom_killed(control, APP)?;
        sibling_works(cx, control)?;
    }
    for pod in [&writer, &threads] {
        expect::baseline_stored(pod)?;
        expect::armed(pod, APP)?;
    }

    faults::freeze_api_server(cx)?;
    writer.open_gate(1)?;
    threads.open_gate(1)?;
    match (works_during_the_hold(cx, &threads), outlives(cx, &writer)) {
        (Err(slowed), Err(killed)) => bail!("{slowed:#}; and {killed:#}"),
        (slowed, killed) => slowed.and(killed)?,
    }

    cx.mend()?;
    for pod in [&writer, &threads] {
        expect::oom_killed(pod, APP)?;
        expect::reaches(pod, SIDE, SIDE_WORKS)?;
        was_not_slowed(pod)?;
    }
    margin_goes_with_the_file(&writer)
}

fn works_during_the_hold(cx: &Context, pod: &Pod) -> Result<()> {
    expect::kernel(pod, APP, "to take its pod past its limit", 30, |it| {
        it.pod.current > POD_LIMIT
    })?;
    sibling_works(cx, pod)?;
    wait_for_the_end_of_the_hold(pod)?;
    was_not_slowed(pod)
}

/// The writer's file stays, charged to the pod, and is larger than it could be without memlift.
fn outlives(cx: &Context, pod: &Pod) -> Result<()> {
    wait_for_the_end_of_the_hold(pod)?;
    // The pod's limit would be written after the container's.
    observe_for(3)?;
    let left = pod.kernel(SIDE);
    let left = left.with_context(|| format!("{pod}/{SIDE} died within its limit"))?;
    ensure!(
        left.pod.current > POD_LIMIT,
        "the file left nothing to test: {left}"
    );
    ensure!(
        left.pod.marked && left.pod.max >= Some(left.pod.current) && !left.is_held(),
        "{pod} has no marked room for the file: {left}"
    );
    sibling_works(cx, pod)?;
    was_not_slowed(pod)
}

fn wait_for_the_end_of_the_hold(pod: &Pod) -> Result<()> {
    wait_until(&format!("{pod}/{APP} to die"), 30, || {
        pod.kernel(APP).is_none()
    })
}

/// Timed from outside, because a sibling can also be slowed while it waits at its gate.
fn sibling_works(cx: &Context, pod: &Pod) -> Result<()> {
    let asked = now();
    pod.open_gate(2)?;
    let took = expect::reaches(pod, SIDE, SIDE_WORKS)?.at - asked;
    cx.fact(format!("{pod} {took:.2} s"));
    ensure!(
        took < expect::LONGEST_STALL,
        "{pod}/{SIDE} stalled for {took:.1} s within its limit"
    );
    Ok(())
}

fn was_not_slowed(pod: &Pod) -> Result<()> {
    pod.cluster.probe.catch_up()?;
    ensure!(
        pod.kernel(SIDE).is_some(),
        "{pod}/{SIDE} died within its limit"
    );
    let held = pod.longest_hold(SIDE);
    ensure!(
        held < expect::LONGEST_STALL,
        "{pod}/{SIDE} was held for {held:.1} s within its limit"
    );
    Ok(())
}

fn margin_goes_with_the_file(pod: &Pod) -> Result<()> {
    // Near its own limit, the sibling would have a margin too.
    pod.open_gate(3)?;
    expect::finishes(pod, SIDE)?;
    pod.cluster.lab.ssh(&format!(
        "rm /var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir/scratch/file",
        pod.original.uid()
    ))?;
    expect::kernel(pod, SIDE, "to have a pod with no margin", 60, |it| {
        let state = pod.state();
        let total = state.limit(APP) + state.limit(SIDE);
        it.pod.max.is_some_and(|max| max <= total)
    })
    .map(drop)
}
