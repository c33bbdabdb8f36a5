//! The kubelet or the API server says no.

use crate::kit::audit;
use crate::kit::clock::retry;
use crate::kit::prelude::*;

/// Spec and kernel are back at the baseline, and the container has lived through it.
pub fn is_rolled_back(pod: &Pod) -> Result<()> {
    expect::event(pod, "ResizeRolledBack")?;
    expect::kernel(pod, APP, "to be back at its baseline", 30, |it| {
        let state = pod.state();
        let total: u64 = state.container_names().map(|name| state.limit(name)).sum();
        state.limit(APP) == 256 * MIB
            && it.own.max == Some(256 * MIB)
            && it.pod.max.is_none_or(|max| max == total)
    })?;
    expect::finishes(pod, APP).map(drop)
}

/// The container uses a raise that the kubelet will not apply, and frees it at its second gate.
pub fn stays_open_until_unused(cx: &Context, pod: &Pod) -> Result<()> {
    let granted = expect::granted(pod, APP)?;
    wait_until(
        &format!("{pod} to be told that its raise stays open"),
        90,
        || {
            pod.events()
                .iter()
                .any(|it| it.reason == "ResizeRefused" && it.code == "in_use")
        },
    )?;
    observe_for(2)?;
    ensure!(
        pod.limits(APP) == [256 * MIB, granted] && expect::granted(pod, APP)? == granted,
        "memory in use was taken back"
    );
    pod.open_gate(2)?;
    let freed = expect::reaches(pod, APP, "free")?.at;
    is_rolled_back(pod)?;
    cx.fact(format!(
        "{}, {:.1} s after it was freed",
        pod.story(APP),
        now() - freed
    ));
    Ok(())
}

fn bursting(name: &str) -> Workload {
    Workload::hog(name, &format!("gate {BURST} gate free"))
}

/// The kubelet answers `reason`, and the container keeps its life and, for a while, its raise.
fn rolls_back(cx: &Context, pod: &Pod, control: &Pod, reason: &str) -> Result<()> {
    expect::armed(pod, APP)?;
    let turn = cx.turn()?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::reaches(pod, APP, BURST)?;
    drop(turn);
    expect::oom_killed(control, APP)?;
    expect::pending(pod, reason)?;
    stays_open_until_unused(cx, pod)
}

pub fn deferred_raise_is_rolled_back_once_it_is_unused(cx: &Context) -> Result<()> {
    let control = cx.create(bursting("control"))?;
    let pod = faults::start_with_resizes_deferred(cx, bursting("deferred").protect("8x"))?;
    rolls_back(cx, &pod, &control, "Deferred")?;
    expect::nothing_left(&pod)
}

pub fn infeasible_raise_is_rolled_back_and_like_pods_wait_for_the_kubelet(
    cx: &Context,
) -> Result<()> {
    // With a second container that books the rest of the node, any raise of note makes the pod
    // larger than the node. The agent asks only because the Node claims to be larger still.
    let rest = (cx.cluster.unrequested()? - 257 * MIB).to_string();
    let ballast =
        Container::hog("ballast", "").set("resources", json!({"requests": {"memory": rest}}));
    let [pod, control] = cx.start([
        bursting("infeasible")
            .with(ballast)
            .protect("8x")
            .annotate("ballast.memlift.io/enabled", "false"),
        Workload::new(
            "control",
            [Container::hog(APP, &format!("gate {BURST}")).memory("1Mi", "256Mi")],
        ),
    ])?;
    faults::overstate_allocatable(cx, cx.cluster.allocatable()? + 4 * GIB)?;
    rolls_back(cx, &pod, &control, "Infeasible")?;
    // A smaller raise may still fit, so it is watched again, as before its burst.
    expect::kernel(&pod, APP, "to have only its first tripwire", 30, |it| {
        it.own.max == Some(256 * MIB) && it.line() == Some(224 * MIB) && !it.is_held()
    })?;
    cx.mend()?;
    pod.delete()?;
    pod.wait_until_gone()?;

    let like = |name| Workload::hog(name, &format!("gate {BURST}")).protect("2x");
    let [waiting, next] = cx.start([like("waiting"), like("next")])?;
    ensure!(
        waiting.state().qos() == pod.state().qos(),
        "the pods are not alike"
    );
    expect::armed(&waiting, APP)?;
    faults::freeze_kubelet(cx)?;
    waiting.open_gate(1)?;
    wait_until("the resize", 30, || waiting.limits(APP).len() > 1)?;
    observe_for(3)?;
    ensure!(
        expect::held(&waiting, APP)?.own.brakes_at(256 * MIB),
        "the raise was applied ahead of the kubelet"
    );
    cx.mend()?;
    expect::saved(cx, &waiting, APP)?;
    // One raise has landed, so the next need not wait.
    faults::freeze_kubelet(cx)?;
    next.open_gate(1)?;
    expect::granted(&next, APP)?;
    cx.mend()?;
    expect::saved(cx, &next, APP)
}

pub fn set_quota(cx: &Context, limit: &str) -> Result<()> {
    let (api, quotas) = (&cx.cluster.api, cx.collection("resourcequotas"));
    api.create(
        &quotas,
        &json!({"metadata": {"name": "memory"}, "spec": {"hard": {"limits.memory": limit}}}),
    )?;
    retry("the quota to be counted", 60, || {
        ensure!(
            api.get(&format!("{quotas}/memory"))?["status"]["used"].is_object(),
            "it has no status"
        );
        Ok(())
    })
}

/// A full step would ask for 768Mi or more, only 480Mi are allowed, and the burst needs a little over 300.
fn takes_the_allowed_part(cx: &Context) -> Result<()> {
    let [pod] = cx.start([Workload::hog("limited", "gate anon:300").protect("8x")])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, APP)?;
    let refused = pod
        .writes("pods/resize")?
        .iter()
        .filter(|write| write.code == 403)
        .count();
    cx.fact(format!("{refused} calls refused"));
    ensure!(
        pod.state().limit(APP) <= 480 * MIB,
        "the restriction was not in force"
    );
    Ok(())
}

pub fn quota_that_allows_part_of_a_step_yields_that_part(cx: &Context) -> Result<()> {
    set_quota(cx, "480Mi")?;
    takes_the_allowed_part(cx)
}

pub fn limit_range_that_allows_part_of_a_step_yields_that_part(cx: &Context) -> Result<()> {
    let limits = json!([{"type": "Container", "max": {"memory": "480Mi"}}]);
    let range = json!({"metadata": {"name": "memory"}, "spec": {"limits": limits}});
    cx.cluster
        .api
        .create(&cx.collection("limitranges"), &range)?;
    takes_the_allowed_part(cx)
}

pub fn denial_of_every_resize_leaves_nothing_and_causes_no_storm(cx: &Context) -> Result<()> {
    const SECONDS: u32 = 35;
    // Three rounds fit in that time, each with a few ever smaller steps and one Event.
    const MOST_RESIZES: usize = 24;
    const MOST_EVENTS: usize = 6;
    set_quota(cx, "512Mi")?;
    // The kill earns a raise too, so the agent keeps asking.
    let container = Container::hog_by_run(APP, &[&format!("gate {BURST}"), PEAK]);
    let workload = Workload::new("denied", [container]).set("restartPolicy", "Always");
    let [control, pod] = cx.start([workload.control(), workload.protect("8x").hold(HOLD)])?;
    expect::armed(&pod, APP)?;
    let turn = cx.turn()?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::event(&pod, "ResizeRefused")?;
    drop(turn);
    let refused = now();
    expect::nothing_left(&pod)?;
    for pod in [&control, &pod] {
        expect::repeats(pod, APP, "done", 1)?;
        let first = pod
            .endings(APP)
            .into_iter()
            .next()
            .context("it never died")?;
        ensure!(pod.was_oom_killed(&first)?, "{pod} ended with {first:?}");
    }
    wait_until("time to pass", 60, || now() > refused + f64::from(SECONDS))?;
    let resizes = pod.writes("pods/resize")?.len();
    let events = audit::writes(&cx.cluster.lab, &cx.namespace)?
        .iter()
        .filter(|write| write.resource == "events")
        .count();
    let held = pod.longest_hold(APP);
    cx.fact(format!(
        "{resizes} resizes and {events} Events in {SECONDS} s, held {held:.1} s"
    ));
    ensure!(
        (1..=MOST_RESIZES).contains(&resizes) && events <= MOST_EVENTS,
        "that is a storm"
    );
    Ok(())
}
