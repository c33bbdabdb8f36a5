//! The kubelet or the API server says no.

use crate::kit::audit;
use crate::kit::clock::retry;
use crate::kit::prelude::*;

/// The kubelet answers `reason`, and the container keeps its own limit and its life.
fn rolls_back(cx: &Context, pod: &Pod, reason: &str) -> Result<()> {
    pod.open_gate(1)?;
    expect::pending(pod, reason)?;
    let answered = now();
    expect::finishes(pod, APP)?;
    expect::event(pod, "ResizeRolledBack")?;
    expect::spec_equals_kernel(pod)?;
    ensure!(
        pod.limits(APP)[1..].contains(&(256 * MIB)),
        "the spec never returned to 256Mi"
    );
    cx.fact(format!("at rest {:.1} s after {reason}", now() - answered));
    expect::freed(cx, pod, APP)
}

pub fn deferred_resize_is_rolled_back(cx: &Context) -> Result<()> {
    let pod = faults::start_with_resizes_deferred(
        cx,
        Workload::hog("deferred", &format!("gate {PEAK}"))
            .protect("8x")
            .hold(HOLD),
    )?;
    expect::armed(&pod, APP)?;
    rolls_back(cx, &pod, "Deferred")
}

pub fn infeasible_resize_is_rolled_back(cx: &Context) -> Result<()> {
    // With a second container that books the rest of the node, any raise of note makes the pod
    // larger than the node. The agent asks only because the Node claims to be larger still.
    let rest = (cx.cluster.unrequested()? - 256 * MIB).to_string();
    let ballast =
        Container::hog("ballast", "").set("resources", json!({"requests": {"memory": rest}}));
    let workload = Workload::new(
        "infeasible",
        [Container::hog(APP, &format!("gate {PEAK}")), ballast],
    );
    let [pod] = cx.start([workload
        .protect("8x")
        .hold(HOLD)
        .annotate("ballast.memlift.io/enabled", "false")])?;
    faults::overstate_allocatable(cx, cx.cluster.allocatable()? + 4 * GIB)?;
    expect::armed(&pod, APP)?;
    rolls_back(cx, &pod, "Infeasible")?;
    expect::event(&pod, "ResizeRefused").map(drop)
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

pub fn denial_of_every_resize_causes_no_storm(cx: &Context) -> Result<()> {
    const SECONDS: u32 = 35;
    // Three rounds fit in that time, each with a few ever smaller steps and one Event.
    const MOST_RESIZES: usize = 24;
    const MOST_EVENTS: usize = 6;
    set_quota(cx, "256Mi")?;
    let [pod] = cx.start([Workload::hog("denied", &format!("gate {PEAK}"))
        .protect("8x")
        .hold(HOLD)])?;
    pod.open_gate(1)?;
    expect::event(&pod, "ResizeRefused")?;
    observe_for(SECONDS)?;
    expect::finishes(&pod, APP)?;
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
