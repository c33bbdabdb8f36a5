//! Someone else changes what memlift changes.

use super::busy_kubelet::limit_never_fell;
use crate::kit::busy_worker;
use crate::kit::clock::retry;
use crate::kit::prelude::*;

fn memory(quantity: &str) -> Value {
    json!({"requests": {"memory": quantity}, "limits": {"memory": quantity}})
}

pub fn foreign_memory_resize_is_the_new_baseline_and_a_cpu_resize_is_not(
    cx: &Context,
) -> Result<()> {
    let resources =
        json!({"requests": {"memory": "256Mi", "cpu": "10m"}, "limits": {"memory": "256Mi"}});
    let container = Container::hog(APP, "gate anon:300 gate anon:500").set("resources", resources);
    let [pod] = cx.start([Workload::new("shared", [container]).protect("2x")])?;
    let turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, "anon:300")?;
    drop(turn);
    let raised = expect::raised(&pod, APP)?;

    pod.resize(APP, json!({"requests": {"cpu": "20m"}}))?;
    wait_until("the CPU resize", 60, || {
        pod.state().status(APP)["resources"]["requests"]["cpu"] == "20m"
    })?;
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    cx.agent.expect_state(&pod, APP, "ceiling", 512 * MIB)?;
    ensure!(
        pod.state().limit(APP) == raised,
        "a CPU resize changed the memory limit"
    );

    pod.resize(APP, memory("640Mi"))?;
    cx.agent.expect_state(&pod, APP, "baseline", 640 * MIB)?;
    cx.agent.expect_state(&pod, APP, "ceiling", 1280 * MIB)?;
    expect::spec_equals_kernel(&pod)?;
    expect::armed(&pod, APP)?;
    let _turn = cx.turn()?;
    pod.open_gate(2)?;
    expect::saved(cx, &pod, APP)
}

pub fn two_reverts_make_memlift_stand_down(cx: &Context) -> Result<()> {
    let steps = "gate anon:300 free gate anon:310 free gate anon:320";
    let [pod] = cx.start([Workload::hog("reverted", steps).protect("3x")])?;
    for round in 1..=2 {
        expect::armed(&pod, APP)?;
        let _turn = cx.turn()?;
        pod.open_gate(round)?;
        expect::reaches(&pod, APP, if round == 1 { "anon:300" } else { "anon:310" })?;
        expect::raised(&pod, APP)?;
        expect::kernel(&pod, APP, "to free its memory", 30, |sample| {
            sample.own.current < 64 * MIB
        })?;
        ensure!(
            pod.count("NotProtected") == 0,
            "memlift stood down after {} reverts",
            round - 1
        );
        pod.resize(APP, memory("256Mi"))?;
        expect::spec_equals_kernel(&pod)?;
    }
    expect::event(&pod, "NotProtected")?;
    let since = expect::released(&pod, APP)?.at;
    let resizes = pod.writes("pods/resize")?.len();
    pod.open_gate(3)?;
    expect::oom_killed(&pod, APP)?;
    observe_for(3)?;
    ensure!(
        pod.writes("pods/resize")?.len() == resizes,
        "memlift resized the pod again"
    );
    ensure!(
        !pod.samples(APP)
            .iter()
            .any(|sample| sample.at >= since && sample.has_brake_or_mark()),
        "memlift braked the pod again"
    );
    Ok(())
}

/// The kubelet never writes the raise, so it has no reason to write the revert either.
pub fn reverted_early_raise_goes_after_a_stand_down_and_a_new_agent(cx: &Context) -> Result<()> {
    let workload = Workload::hog("reverted", &format!("gate {BURST} gate anon:20 gate free"));
    let [control, pod] = cx.start([
        workload.control(),
        busy_worker::with_sibling(workload).protect("2x"),
    ])?;
    expect::armed(&pod, APP)?;
    busy_worker::stop_sibling(cx, &pod)?;
    control.open_gate(1)?;
    for (round, step) in [(1, BURST), (2, "anon:20")] {
        pod.open_gate(round)?;
        expect::reaches(&pod, APP, step)?;
        wait_until(&format!("raise {round}"), 60, || {
            pod.state().limit(APP) > 256 * MIB
        })?;
        expect::granted(&pod, APP)?;
        pod.resize(APP, memory("256Mi"))?;
    }
    expect::event(&pod, "NotProtected")?;
    cx.agent.replace_pod()?;
    observe_for(3)?;
    let in_use = pod.kernel(APP).context("memory in use was taken back")?;

    pod.open_gate(3)?;
    expect::finishes(&pod, APP)?;
    expect::nothing_left(&pod)
        .with_context(|| format!("the unused raise stayed; before it was freed: {in_use}"))?;
    ensure!(
        in_use.own.marked && in_use.pod.marked,
        "the raise had no mark while it was in use: {in_use}"
    );
    expect::oom_killed(&control, APP)
}

pub fn burst_into_a_foreign_raise_is_saved_without_the_kubelet(cx: &Context) -> Result<()> {
    // Past the old limit, and under the new one's tripwire.
    const BETWEEN: &str = "anon:265";
    let container = Container::hog(APP, &format!("gate {BETWEEN}")).memory("250Mi", "250Mi");
    let workload = busy_worker::with_sibling(Workload::new("resized", [container]));
    let [control, pod] = cx.start([workload.control(), workload.protect("2x")])?;
    expect::armed(&pod, APP)?;
    let _turn = cx.turn()?;
    for pod in [&control, &pod] {
        busy_worker::stop_sibling(cx, pod)?;
        pod.resize(APP, memory("314Mi"))?;
    }
    cx.agent.expect_state(&pod, APP, "baseline", 314 * MIB)?;
    observe_for(2)?;
    let waiting = pod.kernel(APP).context("it died before its burst")?;

    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::finishes(&pod, APP).with_context(|| format!("before its burst: {waiting}"))?;
    ensure!(
        waiting.line().is_some() && waiting.own.has_limit(250 * MIB),
        "it should wait for its burst with a line and the old limit: {waiting}"
    );
    expect::kernel(&pod, APP, "to be granted the raise", 30, |it| {
        it.own.is_granted(314 * MIB)
    })?;
    wait_until("the control to die", 30, || control.kernel(APP).is_none())?;

    cx.mend()?;
    expect::oom_killed(&control, APP)?;
    expect::spec_equals_kernel(&pod)?;
    expect::finishes(&pod, APP)?;
    limit_never_fell(&pod)?;
    expect::never_resized(&pod)
}

pub fn foreign_memory_high_is_untouched(cx: &Context) -> Result<()> {
    const THEIRS: u64 = 200 * MIB;
    let [pod] = cx.start([Workload::hog("foreign", "anon:40")])?;
    faults::set_foreign_brake(cx, &pod, APP, THEIRS)?;
    let since = expect::kernel(&pod, APP, "to show the other tool's line", 30, |sample| {
        sample.own.high == Some(THEIRS)
    })?
    .at;
    pod.annotate("memlift.io/enabled", "true")?;
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    observe_for(5)?;
    // Opting out releases memlift's own brake, which this is not.
    pod.annotate("memlift.io/enabled", "false")?;
    observe_for(5)?;
    let touched = pod.samples(APP).into_iter().find(|sample| {
        sample.at >= since && (sample.own.high != Some(THEIRS) || sample.own.marked)
    });
    ensure!(touched.is_none(), "the line was touched: {touched:?}");
    Ok(())
}

/// systemd writes its own idea of `memory.high` and `memory.max` back into a pod's cgroup.
pub fn daemon_reload_leaves_the_container_protected(cx: &Context) -> Result<()> {
    let workload = Workload::hog("reloaded", &format!("gate {PEAK} gate anon:200"));
    let [control, pod] = cx.start([workload.control(), workload.protect("4x")])?;
    expect::armed(&pod, APP)?;
    faults::reload_systemd(cx)?;
    expect::armed(&pod, APP)?;
    cx.pods().iter().try_for_each(|pod| pod.open_gate(1))?;
    cx.fact(expect::unhindered(&pod, &control, APP, PEAK)?);
    faults::reload_systemd(cx)?;
    expect::kernel(&pod, APP, "to have both margins", 15, |it| {
        it.own.brakes_at(256 * MIB) && it.pod.brakes_at(256 * MIB)
    })?;
    cx.pods().iter().try_for_each(|pod| pod.open_gate(2))?;
    expect::saved(cx, &pod, APP)?;
    expect::oom_killed(&control, APP)
}

/// The lab has the VPA's resource but not its controllers, so the pod brings their annotation along.
pub fn vpa_that_is_off_for_every_container_leaves_the_pod_protected(cx: &Context) -> Result<()> {
    const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    const NAME: &str = "verticalpodautoscalers.autoscaling.k8s.io";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": NAME, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {
            "group": "autoscaling.k8s.io", "scope": "Namespaced",
            "names": {"plural": "verticalpodautoscalers", "kind": "VerticalPodAutoscaler"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let api = &cx.cluster.api;
    api.create(DEFINITIONS, &definition)?;
    cx.defer(|cx| cx.cluster.api.delete(&format!("{DEFINITIONS}/{NAME}")));
    let vpas = format!(
        "/apis/autoscaling.k8s.io/v1/namespaces/{}/verticalpodautoscalers",
        cx.namespace
    );
    let set_mode = |name: &str, mode: &str| {
        let vpa = json!({
            "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
            "metadata": {"name": format!("{name}-{}", mode.to_lowercase())},
            "spec": {
                "targetRef": {"kind": "Deployment", "name": name},
                "resourcePolicy": {"containerPolicies": [{"containerName": "*", "mode": mode}]},
            },
        });
        retry("the VPA's resource to be served", 30, || {
            api.create(&vpas, &vpa)
        })
    };
    set_mode("spared", "Off")?;
    set_mode("managed", "Auto")?;
    let observed = |name| {
        let workload = Workload::hog(name, &format!("gate {BURST}")).protect("2x");
        workload.annotate("vpaObservedContainers", APP)
    };
    let [spared, managed] = cx.start([observed("spared"), observed("managed")])?;
    cx.declare_always(&managed, |seen| seen.terms.protection = Protection::None);
    expect::armed(&spared, APP)?;
    let turn = cx.turn()?;
    spared.open_gate(1)?;
    managed.open_gate(1)?;
    expect::saved(cx, &spared, APP)?;
    expect::oom_killed(&managed, APP)?;
    drop(turn);
    expect::not_protected(&managed, "VerticalPodAutoscaler")?;
    ensure!(
        spared.count("NotProtected") == 0,
        "{spared} was turned away at first"
    );

    set_mode("spared", "Auto")?;
    expect::event_saying(&spared, "NotProtected", &["VerticalPodAutoscaler"])?;
    expect::released(&spared, APP).map(drop)
}
