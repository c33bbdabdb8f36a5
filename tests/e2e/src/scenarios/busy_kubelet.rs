//! The kubelet applies no resize. A peak within the limit does not notice, and a burst is saved.

use super::refusals::{is_rolled_back, stays_open_until_unused};
use crate::kit::prelude::*;
use crate::kit::quantity::PAGE;
use crate::kit::record::Cgroup;
use crate::kit::{busy_worker, kubelet};

/// From [`PEAK`], this goes through limit and margin alike.
const FURTHER: &str = "anon:150";

fn steps() -> String {
    format!("gate {PEAK} gate {FURTHER}")
}

/// Runs [`steps`] in both pods. It reads no status, which a busy kubelet would not write.
fn peak_and_burst(cx: &Context, control: &Pod, pod: &Pod) -> Result<()> {
    control.open_gate(1)?;
    pod.open_gate(1)?;
    cx.fact(format!(
        "peak {}",
        expect::unhindered(pod, control, APP, PEAK)?
    ));
    control.open_gate(2)?;
    pod.open_gate(2)?;
    let burst = expect::reaches(pod, APP, FURTHER)?;
    cx.fact(format!("burst {}", burst.text));
    let is_granted = |it: &Cgroup| it.latest().own.is_granted(pod.state().limit(APP));
    wait_until(
        "the kernel to show a raise that the kubelet has not applied",
        10,
        || pod.cgroups().iter().any(is_granted),
    )
}

/// Lets the kubelet catch up.
fn only_the_control_died(cx: &Context, control: &Pod, pod: &Pod) -> Result<()> {
    cx.mend()?;
    pod.wait_until_started()?;
    expect::saved(cx, pod, APP)?;
    expect::oom_killed(control, APP)
}

pub fn burst_during_a_post_start_hook_is_saved(cx: &Context) -> Result<()> {
    let container = busy_worker::with_post_start(Container::hog(APP, &steps()));
    let workload = Workload::new("starting", [container]);
    let _turn = cx.turn()?;
    let (control, pod) = (
        cx.create(workload.control())?,
        cx.create(workload.protect("4x"))?,
    );
    for pod in [&control, &pod] {
        busy_worker::enters_hook(cx, pod, APP)?;
    }
    peak_and_burst(cx, &control, &pod)?;
    only_the_control_died(cx, &control, &pod)
}

fn beside_a_stopping_sibling<'a>(cx: &Context<'a>, workload: Workload) -> Result<Pod<'a>> {
    let workload = busy_worker::with_sibling(workload);
    let [control, pod] = cx.start([workload.control(), workload.protect("2x")])?;
    let _turn = cx.turn()?;
    for pod in [&control, &pod] {
        busy_worker::stop_sibling(cx, pod)?;
    }
    peak_and_burst(cx, &control, &pod)?;
    only_the_control_died(cx, &control, &pod)?;
    Ok(pod)
}

pub fn burst_while_a_sibling_stops_is_saved(cx: &Context) -> Result<()> {
    beside_a_stopping_sibling(cx, Workload::hog("stopping", &steps())).map(drop)
}

/// crun keeps the processes in a leaf cgroup, which has a limit of its own.
pub fn burst_under_crun_is_saved_without_the_kubelet(cx: &Context) -> Result<()> {
    let class = json!({"metadata": {"name": "crun"}, "handler": "crun"});
    let classes = "/apis/node.k8s.io/v1/runtimeclasses";
    cx.cluster.api.create(classes, &class)?;
    let workload = Workload::hog("crun", &steps()).set("runtimeClassName", "crun");
    let saved = beside_a_stopping_sibling(cx, workload);
    cx.cluster.api.delete(&format!("{classes}/crun"))?;
    let pod = saved?;
    let leaf = pod.cgroup_dir(APP)?;
    ensure!(
        leaf.ends_with(".scope/container"),
        "crun made no leaf: {leaf}"
    );
    let limits = cx
        .cluster
        .lab
        .ssh(&format!("cat {leaf}/memory.max {leaf}/../memory.max"))?;
    ensure!(
        limits.lines().all(|it| it.parse() == Ok(512 * MIB)),
        "leaf and scope hold {limits:?}"
    );
    expect::nothing_left(&pod)
}

pub fn burst_during_graceful_termination_is_saved(cx: &Context) -> Result<()> {
    let workload = Workload::hog("ending", &format!("term {} gate exit", steps()))
        .set("terminationGracePeriodSeconds", 120);
    let [control, pod] = cx.start([workload.control(), workload.protect("4x")])?;
    cx.defer(|cx| cx.pods().iter().try_for_each(|pod| pod.open_gate(3)));
    let _turn = cx.turn()?;
    for pod in [&control, &pod] {
        pod.delete()?;
        expect::reaches(pod, APP, "term")?;
    }
    peak_and_burst(cx, &control, &pod)?;
    cx.mend()?;
    pod.wait_until_gone()?;
    let endings = pod.endings(APP);
    ensure!(
        endings.first().is_some_and(|it| it.exit_code == 0),
        "it ended with {endings:?}"
    );
    expect::oom_killed(&control, APP)
}

/// The raise reaches the ceiling, where no margin and no trim can hide a stale value.
fn saved_despite<'a>(cx: &Context<'a>, fault: fn(&Context) -> Result<()>) -> Result<[Pod<'a>; 2]> {
    let resources =
        json!({"requests": {"memory": "256Mi", "cpu": "10m"}, "limits": {"memory": "256Mi"}});
    let workload = Workload::new(
        "alone",
        [Container::hog(APP, &steps()).set("resources", resources)],
    );
    let [control, pod] = cx.start([workload.control(), workload.protect("2x")])?;
    expect::armed(&pod, APP)?;
    fault(cx)?;
    peak_and_burst(cx, &control, &pod)?;
    Ok([control, pod])
}

/// systemd writes its own idea of a limit back into the cgroups that it manages.
pub fn burst_is_saved_while_the_kubelet_is_stopped_and_all_agree_afterwards(
    cx: &Context,
) -> Result<()> {
    let [control, pod] = saved_despite(cx, faults::stop_kubelet)?;
    only_the_control_died(cx, &control, &pod)?;
    kubelet::all_agree(&pod, APP)?;
    faults::reload_systemd(cx)?;
    kubelet::all_agree(&pod, APP).context("after a daemon-reload")?;
    pod.resize(APP, json!({"requests": {"cpu": "20m"}}))?;
    wait_until("the CPU resize", 60, || {
        pod.state().status(APP)["resources"]["requests"]["cpu"] == "20m"
    })?;
    kubelet::all_agree(&pod, APP).context("after a CPU resize")?;
    limit_never_fell(&pod)?;
    expect::raised(&pod, APP).map(drop)
}

pub fn burst_is_saved_while_containerd_is_stopped(cx: &Context) -> Result<()> {
    let [control, pod] = saved_despite(cx, faults::stop_containerd)?;
    only_the_control_died(cx, &control, &pod)?;
    kubelet::all_agree(&pod, APP)
}

/// Neither the container's cgroup nor the pod's went back under a limit that it had been given.
pub(super) fn limit_never_fell(pod: &Pod) -> Result<()> {
    pod.cluster.probe.catch_up()?;
    let (limits, mut floor) = (pod.limits(APP), 0);
    for sample in pod.samples(APP).iter().filter(|it| it.own.max.is_some()) {
        ensure!(
            sample.own.max.min(sample.pod.max) >= Some(floor),
            "at {:.2} a limit fell under {floor}: {sample}",
            sample.at
        );
        let reached = limits.iter().filter(|limit| sample.own.runs_with(**limit));
        floor = reached.map(|limit| limit - PAGE).fold(floor, u64::max);
    }
    Ok(())
}

/// One pod meets a kubelet that is late, and one a kubelet that is merely slower than the burst.
pub fn second_burst_straight_after_the_first_is_saved(cx: &Context) -> Result<()> {
    // With nothing going back there is no leap, so the first raise is too small for the second.
    let workload = Workload::hog("twice", &format!("gate {BURST} anon:700"));
    let protect = |it: Workload| it.protect("8x").annotate("memlift.io/lower-after", "never");
    let [control, pod, late] = cx.start([
        workload.control(),
        protect(workload.clone()),
        protect(busy_worker::with_sibling(workload.named("late"))),
    ])?;
    let _turn = cx.turn()?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, APP)?;

    busy_worker::stop_sibling(cx, &late)?;
    late.open_gate(1)?;
    let first = expect::granted(&late, APP)?;
    ensure!(first < 1000 * MIB, "the first raise left nothing to test");
    expect::held(&late, APP)?;
    observe_for(2)?;
    ensure!(
        late.limits(APP).len() == 2,
        "memlift ran two raises ahead of the kubelet"
    );
    only_the_control_died(cx, &control, &late)?;
    limit_never_fell(&pod)?;
    limit_never_fell(&late)
}

/// After 45 s of silence memlift gives up on the kubelet.
pub fn unapplied_raise_is_rolled_back_only_once_it_is_unused(cx: &Context) -> Result<()> {
    let workload =
        |name, steps: &str| busy_worker::with_sibling(Workload::hog(name, steps)).protect("2x");
    let [brief, lasting, control] = cx.start([
        workload("brief", &format!("gate {BURST} free")),
        workload("lasting", &format!("gate {BURST} gate free")),
        Workload::hog("control", &format!("gate {BURST}")),
    ])?;
    let turn = cx.turn()?;
    control.open_gate(1)?;
    for pod in [&brief, &lasting] {
        busy_worker::stop_sibling(cx, pod)?;
        pod.open_gate(1)?;
        expect::reaches(pod, APP, BURST)?;
        expect::granted(pod, APP)?;
    }
    drop(turn);
    stays_open_until_unused(cx, &lasting)?;
    is_rolled_back(&brief)?;
    expect::oom_killed(&control, APP)
}
