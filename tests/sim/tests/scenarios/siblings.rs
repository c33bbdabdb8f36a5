//! A container is neither blamed for its sibling's kill nor killed for its sibling's burst.

use std::time::Duration;

use memlift_api::{Reason, Switch};
use memlift_policy::{ContainerKind, KillScope};
use memlift_sim::*;

use crate::staging::*;
use crate::{IDLE, LIMIT, alone, assert_saved, play};

/// The first container is killed at `at` with memory to spare, and the second runs out at 20 s.
/// The status names both only after the outage. Returns the times of the OOM kill and the exit.
#[track_caller]
fn assert_only_the_oom_kill_earns_more(at: Duration, scope: KillScope) -> (Duration, Duration) {
    let instant = Workload::steady(IDLE).burst(secs(20), 400 * MIB, 1000 * GIB);
    let mut scenario = siblings(90, [Workload::steady(IDLE), instant])
        .with(secs(8), Incident::Api(ApiFault::Down, secs(30)))
        .with(at, sigkill(0));
    (scenario.pods[0].brake, scenario.cluster.kill_scope) = (Switch::Off, scope);
    let verdict = play(&scenario);
    let pod = &verdict.with.pods[0];
    let (calm, greedy) = (&pod.containers[0], &pod.containers[1]);
    assert_eq!(deaths(greedy), [Death::OwnLimit]);
    assert_eq!(deaths(calm), [Death::Sigkill]);
    assert_eq!(moves(greedy).first(), Some(&Move::Raise));
    assert_eq!(moves(calm), []);
    assert_eq!(pod.events_of(Reason::MemoryOOMKilled).len(), 1);
    (greedy.deaths[0].0, calm.deaths[0].0)
}

#[test]
fn exit_137_before_a_siblings_oom_kill_earns_nothing() {
    let (oom_kill, exit) = assert_only_the_oom_kill_earns_more(secs(12), KillScope::Container);
    assert!(exit < oom_kill);
}

#[test]
fn exit_137_just_after_a_siblings_oom_kill_earns_nothing() {
    // A cgroup that outlives its kill is sure to be read, and so to claim it.
    let (oom_kill, exit) = assert_only_the_oom_kill_earns_more(millis(20_200), KillScope::Process);
    assert!((oom_kill..oom_kill + millis(250)).contains(&exit));
}

#[test]
fn hold_that_is_spent_in_a_full_pod_kills_the_container_in_its_margin_and_not_the_largest() {
    let large = ContainerPlan::new(GIB, Workload::steady(1020 * MIB));
    let burst = Workload::starting(IDLE, 2 * GIB).then(secs(10), 400 * MIB, 2 * GIB);
    let small = ContainerPlan::new(LIMIT, burst.retrying());
    let mut scenario = Scenario::new(secs(30), vec![PodPlan::new(vec![large, small])])
        .with(secs(9), Incident::Api(ApiFault::Frozen, secs(30)));
    scenario.pods[0].hold = secs(3);
    scenario.cluster.start_delay = millis(30)..=millis(30);
    let verdict = play(&scenario);
    let (large, small) = (verdict.with.app(0), &verdict.with.pods[0].containers[1]);
    assert_eq!(deaths(small)[..2], [Death::OwnLimit; 2]);
    assert_eq!(deaths(large), []);
}

/// The sibling's margin makes the kubelet's write of the pod a lowering, which comes last. How much
/// later is up to chance, so these try many histories.
fn beside_a_large_margin(seed: u64) -> Scenario {
    let full = ContainerPlan::new(4 * GIB, Workload::starting(4 * GIB - 4 * MIB, 2 * GIB));
    let fast = Workload::steady(IDLE).burst(secs(10), 1500 * MIB, 4 * GIB);
    let mut scenario = kubelet_taking(secs(1), alone(40, fast));
    scenario.pods[0].containers.push(full);
    scenario.seed = seed;
    scenario
}

#[track_caller]
fn assert_second_raise_waited_for_the_kubelet(verdict: &Verdict) {
    assert_saved(verdict, 0, 1500 * MIB);
    let raises = verdict.with.app(0).moves(Move::Raise);
    assert!(
        raises[0].to.limit < LIMIT + GIB,
        "more than the margin: {raises:?}"
    );
    assert!(raises[1].at > raises[0].at + secs(1), "{raises:?}");
    assert_eq!(deaths(&verdict.with.pods[0].containers[1]), []);
}

#[test]
fn second_raise_waits_for_the_pods_write_though_a_kubelet_of_1_33_reports_no_progress() {
    for seed in 0..20 {
        let mut scenario = beside_a_large_margin(seed).leaving_room(3 * GIB);
        scenario.cluster.version = 33;
        assert_second_raise_waited_for_the_kubelet(&play(&scenario));
    }
}

#[test]
fn second_raise_waits_until_the_kubelet_has_written_the_first_over_the_pods_margin() {
    for seed in 0..20 {
        let scenario = beside_a_large_margin(seed).leaving_room(3 * GIB);
        assert_second_raise_waited_for_the_kubelet(&play(&scenario));
    }
}

#[test]
fn second_raise_waits_for_the_pods_write_after_a_first_that_was_left_to_the_kubelet() {
    for seed in 0..20 {
        let scenario = without_an_early_raise(beside_a_large_margin(seed)).leaving_room(3 * GIB);
        let verdict = play(&scenario);
        assert_second_raise_waited_for_the_kubelet(&verdict);
        assert!(verdict.with.app(0).held > millis(900));
    }
}

#[test]
fn growth_that_ended_while_the_agent_was_stopped_joins_no_siblings_raise() {
    let killed = Workload::steady(IDLE).burst(secs(12), 300 * MIB, GIB);
    let at_rest = Workload::steady(IDLE).then(secs(12), 254 * MIB, GIB);
    let scenario = siblings(60, [killed, at_rest]).with(secs(5), Incident::AgentStopped(secs(30)));
    let verdict = play(&scenario);
    let [killed, at_rest] = [0, 1].map(|it| moves(&verdict.with.pods[0].containers[it]));
    assert_eq!((killed[0], at_rest), (Move::Raise, vec![]));
}

#[test]
fn container_that_starts_after_the_agent_has_died_has_room_beside_an_early_raise() {
    let sidecar = Workload::starting(500 * MIB, GIB);
    let mut scenario = up_to_double(siblings(40, [sidecar, Workload::steady(IDLE)]))
        .with(secs(4), Incident::AgentKilled(secs(30)));
    let first = &mut scenario.pods[0].containers[0];
    (first.kind, first.post_start) = (ContainerKind::Sidecar, Some(secs(5)));
    scenario.pods[0].containers[1] = ContainerPlan::new(320 * MIB, Workload::steady(250 * MIB));
    let scenario = kubelet_taking(secs(20), scenario);
    let verdict = play(&scenario);
    let app = &verdict.with.pods[0].containers[1];
    assert_eq!((app.peak, deaths(app)), (250 * MIB, vec![]));
}
