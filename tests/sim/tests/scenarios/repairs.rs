//! When a pod's cgroup is repaired (kubernetes#138760), and when it only looks too small.

use memlift_api::{Reason, Switch};
use memlift_invariants::{Fit, Resources};
use memlift_policy::ContainerKind;
use memlift_sim::*;

use crate::staging::*;
use crate::{IDLE, LIMIT, alone, assert_code, burst_to, play, rise_to};

/// It is raised to its ceiling, and is down when the kubelet acts at 30 s. So the pod's cgroup
/// stays small, and the only repair, due at 50 s, is a MiB down.
fn small_pod(seconds: u64, workload: Workload) -> Scenario {
    let mut scenario = up_to_double(alone(seconds, workload))
        .with(secs(9), Incident::KubeletStopped(secs(21)))
        .with(secs(25), sigkill(0));
    scenario.cluster.small_pod_chance = 1.0;
    scenario
}

fn fit(container: &ContainerRecord) -> Option<Fit> {
    Some(container.cgroup?.pod?.fit)
}

#[test]
fn repair_takes_nothing_off_a_request_that_someone_else_has_set() {
    let request = Incident::Resize {
        pod: 0,
        container: 0,
        request: Some(LIMIT / 2),
        limit: None,
    };
    let mut scenario = small_pod(100, burst_to(400 * MIB)).with(secs(27), request);
    scenario.pods[0].containers[0].spec.request = LIMIT / 2;
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_eq!(fit(app), Some(Fit::Makeshift));
    assert_eq!(moves(app), [Move::Raise]);
    let (request, limit) = (LIMIT / 2, 2 * LIMIT);
    assert_eq!(app.spec, Resources { request, limit });
}

#[test]
fn deferred_repair_is_tried_again_after_a_pause_in_which_a_burst_runs_freely() {
    let workload = burst_to(400 * MIB).burst(secs(60), 480 * MIB, GIB);
    let scenario = small_pod(200, workload).with(secs(40), Incident::DiskPressure(secs(60)));
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_code(&verdict.with.pods[0], Reason::ResizeRolledBack, "deferred");
    // The rollback of a repair is on record as a repair too.
    let mut repairs = app.moves(Move::Repair);
    repairs.retain(|it| it.to.limit < 2 * LIMIT);
    assert_within(repairs[0].at, 40..60);
    assert_within(repairs[1].at, 60..100);
    for pair in repairs.windows(2) {
        assert!(pair[1].at - pair[0].at >= secs(10), "{repairs:?}");
    }
    assert_eq!((app.peak, deaths(app)), (480 * MIB, vec![Death::Sigkill]));
    assert_eq!(fit(app), Some(Fit::HasRoom));
}

#[test]
fn new_agent_repairs_again_if_the_container_was_down_for_its_first_repair() {
    // The new agent has never seen the limit that the kubelet gave the pod.
    let scenario = small_pod(200, burst_to(400 * MIB))
        .with(secs(35), Incident::AgentKilled(secs(1)))
        .with(secs(45), Incident::KubeletStopped(secs(30)))
        .with(secs(70), sigkill(0));
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    let repairs = app.moves(Move::Repair);
    assert_eq!(repairs.len(), 2, "{repairs:?}");
    assert_within(repairs[0].at, 45..70);
    assert_eq!(deaths(app), [Death::Sigkill; 2]);
    assert_eq!(fit(app), Some(Fit::HasRoom));
}

#[test]
fn repair_takes_its_mib_off_a_shared_limit_that_the_container_started_with() {
    let mut scenario = small_pod(120, burst_to(400 * MIB));
    scenario.pods[0].pod_level = Some(PodLevel::SharedFrom(0));
    scenario.cluster.version = 36;
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_eq!(moves(app), [Move::Raise, Move::Repair]);
    assert_eq!(app.spec.limit, 2 * LIMIT - MIB);
    assert_eq!(fit(app), Some(Fit::HasRoom));
}

#[test]
fn resize_of_a_container_that_has_yet_to_start_brings_no_repair() {
    // The outage and then the stop keep the kubelet from ever saying what it has allocated.
    let mut scenario = siblings(60, [Workload::steady(IDLE), Workload::steady(IDLE)])
        .with(secs(0), Incident::Api(ApiFault::Down, secs(6)))
        .with(secs(5), Incident::KubeletStopped(secs(60)))
        .with(secs(10), resize(1, 2 * LIMIT));
    let sidecar = &mut scenario.pods[0].containers[0];
    (sidecar.kind, sidecar.startup_probe) = (ContainerKind::Sidecar, Some(secs(30)));
    let verdict = play(&scenario);
    let (sidecar, app) = (verdict.with.app(0), &verdict.with.pods[0].containers[1]);
    assert_eq!((app.peak, app.spec.limit), (0, 2 * LIMIT));
    let of_pod = sidecar.cgroup.and_then(|it| it.pod);
    assert_eq!(of_pod.map(|it| it.limits.limit), Some(2 * LIMIT));
    assert_eq!((sidecar.peak, moves(sidecar)), (IDLE, vec![]));
}

#[test]
fn kubelet_that_stops_between_admitting_a_raise_and_writing_it_brings_no_repair() {
    // It admits the raise at 20 s and would write it at 30 s. With no brake, nobody else does.
    let both = siblings(120, [rise_to(230 * MIB), Workload::steady(IDLE)]);
    let mut scenario = kubelet_taking(secs(20), both)
        .with(secs(25), Incident::KubeletStopped(secs(35)))
        .with(secs(26), sigkill(0));
    scenario.pods[0].brake = Switch::Off;
    let verdict = play(&scenario);
    let (app, sibling) = (verdict.with.app(0), &verdict.with.pods[0].containers[1]);
    assert_within(app.moves(Move::Raise)[0].at, 10..13);
    assert_eq!(deaths(app), [Death::Sigkill]);
    assert_eq!((moves(sibling), fit(sibling)), (vec![], Some(Fit::HasRoom)));
    assert_eq!(app.moves(Move::Repair), []);
}
