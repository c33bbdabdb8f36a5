//! Whatever fails, the container is let go and spec and kernel meet again.

use memlift_sim::*;

use crate::{LIMIT, alone, assert_saved, burst_to, play, rise_to};

#[test]
fn peak_at_99_percent_is_neither_held_nor_raised_whatever_fails() {
    for fault in [
        Incident::KubeletStopped(secs(100)),
        Incident::DiskPressure(secs(100)),
        Incident::Api(ApiFault::Frozen, secs(100)),
        Incident::Api(ApiFault::Down, secs(100)),
    ] {
        let mut scenario = alone(100, rise_to(254 * MIB)).with(secs(9), fault);
        scenario.pods[0].containers[0].probe_tolerance = Some(secs(1));
        let verdict = play(&scenario);
        let app = verdict.with.app(0);
        assert_eq!(
            (app.peak, app.deaths.len(), app.resizes.len()),
            (254 * MIB, 0, 0)
        );
        assert!(app.held < millis(10), "{:?}", app.held);
    }
}

#[test]
fn burst_dies_at_the_end_of_its_hold_while_the_api_server_is_frozen() {
    let scenario =
        alone(30, burst_to(GIB)).with(secs(9), Incident::Api(ApiFault::Frozen, secs(100)));
    let verdict = play(&scenario);
    let (at, death) = verdict.with.app(0).deaths[0];
    assert!(
        death == Death::OwnLimit && (secs(20)..secs(21)).contains(&at),
        "{death} at {at:?}"
    );
}

#[test]
fn agent_killed_or_stopped_leaves_margin_and_line_to_the_keeper() {
    // A stopped agent may be about to write, so its marks stay.
    for (fault, marks_stay) in [
        (Incident::AgentKilled(secs(60)), false),
        (Incident::AgentStopped(secs(60)), true),
    ] {
        let scenario = alone(16, rise_to(250 * MIB)).with(secs(12), fault);
        let verdict = play(&scenario);
        let cgroup = verdict.with.app(0).cgroup.unwrap();
        assert_eq!(
            (verdict.with.keeper_releases, cgroup.is_marked()),
            (2, marks_stay)
        );
        assert_eq!((cgroup.own.max, cgroup.own.high), (LIMIT, None));
        assert_eq!(cgroup.own.pinned, 250 * MIB);
    }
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
    let needy = ContainerPlan::new(2 * LIMIT, Workload::steady(520 * MIB));
    let mut scenario = Scenario::new(secs(60), vec![PodPlan::new(vec![flat, needy])])
        .with(millis(1100), Incident::Api(ApiFault::Down, secs(30)));
    scenario.cluster.installed_at = secs(20);
    assert_eq!(play(&scenario).with.app(0).resizes, []);
}
