//! The model behaves as the real kubelet, kernel and engine do.

use std::time::Duration;

use memlift_policy::ContainerKind;
use memlift_sim::*;

use crate::{IDLE, LIMIT, alone, assert_saved, burst_to, play, rise_to};

/// When the trace first says `words`.
#[track_caller]
fn first(verdict: &Verdict, words: &str) -> Duration {
    let trace = verdict.trace();
    let line = trace.lines().find(|line| line.contains(words));
    let time = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    Duration::from_secs_f64(time.unwrap_or_else(|| panic!("the trace never says {words:?}")))
}

/// Container 0 asks for a raise at 10 s.
fn beside_an_idle_sibling() -> Scenario {
    let containers = [rise_to(300 * MIB), Workload::steady(IDLE)];
    let containers = containers.map(|it| ContainerPlan::new(LIMIT, it));
    Scenario::new(secs(40), vec![PodPlan::new(containers.into())])
}

#[test]
fn resize_waits_for_a_hook_or_a_stop_anywhere_in_its_pod() {
    let landing = |scenario: &Scenario| first(&play(scenario), "c0: Applied");
    assert!(landing(&beside_an_idle_sibling()) < secs(11));

    let mut hooked = beside_an_idle_sibling();
    hooked.pods[0].containers[1].post_start = Some(secs(20));
    assert!(landing(&hooked) > secs(21));

    let stop = Incident::Stop {
        pod: 0,
        container: 1,
        takes: secs(12),
    };
    let stopped = beside_an_idle_sibling().with(secs(9), stop);
    assert!(landing(&stopped) > secs(21));
}

#[test]
fn application_waits_for_its_sidecar_whose_burst_is_then_saved() {
    let mut scenario = beside_an_idle_sibling();
    let sidecar = &mut scenario.pods[0].containers[0];
    sidecar.kind = ContainerKind::Sidecar;
    sidecar.startup_probe = Some(secs(4));
    sidecar.workload = burst_to(600 * MIB);
    let verdict = play(&scenario);
    assert!(first(&verdict, "c1 starts") > first(&verdict, "c0 starts") + secs(4));
    assert_saved(&verdict, 0, 600 * MIB);
}

#[test]
fn kubelet_holds_a_lowering_back_until_its_usage_figure_is_fresh() {
    let lower = Incident::Resize {
        pod: 0,
        container: 0,
        request: Some(128 * MIB),
        limit: Some(128 * MIB),
    };
    let workload = Workload::steady(200 * MIB).then(secs(35), IDLE, GIB);
    let mut scenario = alone(90, workload).with(secs(40), lower);
    scenario.cluster.usage_period = secs(30)..=secs(30);
    assert!(first(&play(&scenario), "c0 max 128Mi") > secs(61));
}

#[test]
fn brake_that_cannot_be_armed_is_reported_and_tried_again() {
    let workload = Workload::steady(IDLE).burst(secs(80), 600 * MIB, GIB);
    let scenario = alone(100, workload).with(secs(0), Incident::WritesFail(secs(5)));
    let verdict = play(&scenario);
    assert!(first(&verdict, "WriteFailed") < secs(5));
    assert_saved(&verdict, 0, 600 * MIB);
}

#[test]
fn node_is_ready_again_after_two_stops_of_the_kubelet_that_overlap() {
    let scenario = alone(300, burst_to(400 * MIB))
        .with(secs(15), Incident::KubeletStopped(secs(60)))
        .with(secs(74), Incident::KubeletStopped(secs(2)));
    assert_eq!(play(&scenario).with.app(0).spec.limit, LIMIT);
}
