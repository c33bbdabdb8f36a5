//! Observe mode reports, and changes nothing.

use super::monitoring::prometheus::{Prometheus, dashboard_queries};
use crate::kit::prelude::*;

pub fn observer_reports_a_raise_and_a_kill_and_changes_nothing(cx: &Context) -> Result<()> {
    let agent = cx.agent.pod()?.state();
    ensure!(
        agent.container_names().eq(["agent"]),
        "an observer has a keeper"
    );
    ensure!(
        cx.agent.find_pod("memlift-reserve").is_none(),
        "an observer books a reserve"
    );
    ensure!(may(cx, "watch", "")?, "an observer cannot watch pods");
    ensure!(
        !may(cx, "patch", "")? && !may(cx, "patch", "resize")?,
        "an observer may write to pods"
    );

    let prometheus = Prometheus::start(cx)?;
    let growing = |name| Workload::hog(name, "anon:100 gate anon:250:15");
    let pods = cx.start([growing("plain"), growing("opted-in").protect("4x")])?;
    for pod in &pods {
        cx.declare_always(pod, |seen| seen.terms.protection = Protection::None);
        pod.open_gate(1)?;
    }
    for pod in &pods {
        expect::oom_killed(pod, APP)?;
        expect::event(pod, "MemoryWouldRaise")?;
        let kill = expect::event(pod, "MemoryOOMKilled")?.message;
        ensure!(kill.contains("observe mode"), "the Event reads: {kill}");
        expect::never_resized(pod)?;
        expect::never_braked(pod, APP)?;
        ensure!(pod.writes("pods")?.is_empty(), "the agent patched {pod}");
    }
    prometheus.expect(r#"memlift_oom_kills_total{workload="plain", cause="observing"} == 1"#)?;
    let (panels, _) = dashboard_queries()?;
    panels
        .iter()
        .try_for_each(|query| prometheus.expect(&format!("({query}) > 0")))
}

fn may(cx: &Context, verb: &str, subresource: &str) -> Result<bool> {
    let review = cx.cluster.api.create(
        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        &json!({"spec": {
            "user": "system:serviceaccount:memlift:memlift",
            "resourceAttributes": {"verb": verb, "resource": "pods", "subresource": subresource},
        }}),
    )?;
    Ok(review["status"]["allowed"] == true)
}
