//! Whatever fails, the container is let go and spec and kernel meet again.

use memlift_api::Reason;
use memlift_sim::*;

use crate::{BASELINE, LIMIT, alone, assert_code, assert_saved, burst_to, play, rise_to};

#[test]
fn peak_at_95_percent_passes_its_probe_while_no_resize_can_land() {
    for fault in [
        Incident::KubeletStopped(secs(100)),
        Incident::DiskPressure(secs(100)),
        Incident::Api(ApiFault::Frozen, secs(100)),
        Incident::Api(ApiFault::Down, secs(100)),
    ] {
        let mut scenario = alone(100, rise_to(243 * MIB)).with(secs(9), fault);
        scenario.pods[0].containers[0].probe_tolerance = Some(secs(5));
        let verdict = play(&scenario);
        assert_eq!(
            (verdict.with.app(0).peak, verdict.with.app(0).deaths.len()),
            (243 * MIB, 0)
        );
    }
}

#[test]
fn agent_killed_or_stopped_during_a_hold_leaves_the_release_to_the_keeper() {
    for fault in [
        Incident::AgentKilled(secs(60)),
        Incident::AgentStopped(secs(60)),
    ] {
        let scenario = alone(60, rise_to(250 * MIB))
            .with(secs(9), Incident::KubeletStopped(secs(60)))
            .with(secs(12), fault);
        let verdict = play(&scenario);
        assert_eq!(
            (verdict.with.keeper_releases, verdict.with.app(0).peak),
            (1, 250 * MIB)
        );
    }
}

#[test]
fn deferred_raise_is_rolled_back() {
    let scenario = alone(75, burst_to(250 * MIB)).with(secs(5), Incident::DiskPressure(secs(100)));
    let verdict = play(&scenario);
    assert_eq!(verdict.with.app(0).spec, BASELINE);
    assert_code(&verdict.with.pods[0], Reason::ResizeRolledBack, "deferred");
}

#[test]
fn infeasible_raise_is_rolled_back() {
    let mut scenario = alone(75, burst_to(250 * MIB));
    scenario.pods[0].enrolment = Enrolment::Infeasible;
    let verdict = play(&scenario);
    assert_eq!(verdict.with.app(0).spec, BASELINE);
    assert_code(
        &verdict.with.pods[0],
        Reason::ResizeRolledBack,
        "infeasible",
    );
}

#[test]
fn burst_survives_a_dead_watch() {
    let scenario = alone(60, burst_to(1200 * MIB)).with(secs(5), Incident::WatchDead(secs(60)));
    assert_saved(&play(&scenario), 0, 1200 * MIB);
}

#[test]
fn burst_survives_a_daemon_reload_just_before() {
    let scenario = alone(60, burst_to(1200 * MIB)).with(millis(10_100), Incident::DaemonReload);
    assert_saved(&play(&scenario), 0, 1200 * MIB);
}

/// The outage keeps the containers' start out of the pod's status.
#[test]
fn agent_that_starts_during_an_api_outage_leaves_a_flat_container_alone() {
    let flat = ContainerPlan::new(LIMIT, Workload::steady(151 * MIB));
    let needy = ContainerPlan::new(2 * LIMIT, Workload::steady(490 * MIB));
    let mut scenario = Scenario::new(secs(60), vec![PodPlan::new(vec![flat, needy])])
        .with(millis(1100), Incident::Api(ApiFault::Down, secs(30)));
    scenario.cluster.installed_at = secs(20);
    assert_eq!(play(&scenario).with.app(0).resizes, []);
}
