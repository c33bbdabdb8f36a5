//! Room on the node that comes and goes.

use std::time::Duration;

use memlift_api::{LowerAfter, Switch};
use memlift_invariants::Ceiling;
use memlift_policy::ContainerKind;
use memlift_sim::*;

use crate::staging::*;
use crate::{BASELINE, IDLE, LIMIT, assert_saved, burst_to, play, rise_to};

fn bystander(arrives: Duration) -> PodPlan {
    let mut pod = PodPlan::running(Workload::steady(IDLE));
    (pod.arrives, pod.enrolment) = (arrives, Enrolment::NotOptedIn);
    pod
}

#[test]
fn lowering_that_frees_no_room_takes_a_neighbours_margin_away_as_it_lands() {
    // The lowering lands at every point between two of the node's slow rounds.
    for quiet in (20..30).map(secs) {
        // The pod books its init container's request, whatever the application has.
        let mut init = ContainerPlan::new(GIB, Workload::steady(IDLE).then(secs(5), 0, GIB));
        init.kind = ContainerKind::Init;
        let app = ContainerPlan::new(LIMIT, burst_to(400 * MIB));
        let mut lender = PodPlan::new(vec![init, app]);
        (lender.ceiling, lender.lower_after) = (Ceiling::Times(2.0), LowerAfter::Quiet(quiet));
        lender.brake = Switch::Off;
        let neighbour = PodPlan::running(Workload::steady(250 * MIB));
        let scenario = Scenario::new(secs(90), vec![lender, neighbour]).leaving_room(0);
        let verdict = play(&scenario);
        let app = &verdict.with.pods[0].containers[1];
        assert_eq!(app.spec, BASELINE);
        let lowered = app.moves(Move::Lowering)[0].at;
        let neighbour = verdict.with.app(1);
        let released = *neighbour.releases.last().unwrap();
        assert!(
            (lowered..lowered + secs(4)).contains(&released),
            "{released:?}"
        );
        assert_eq!(neighbour.cgroup.map(|it| it.own.max), Some(LIMIT));
    }
}

#[test]
fn brake_that_a_full_node_turns_off_and_on_holds_no_longer_than_its_hold() {
    // The raise takes the last room and waits for the kubelet. The container creeps on far past
    // the line under it, where each moment of the brake costs it a long sleep.
    let workload =
        Workload::steady(IDLE)
            .then(secs(10), 1200 * MIB, GIB)
            .then(secs(12), 1275 * MIB, 2 * MIB);
    let mut pods = vec![
        PodPlan::new(vec![ContainerPlan::new(GIB, workload)]),
        bystander(secs(1)),
    ];
    let hold = secs(5);
    pods[0].hold = hold;
    let mut scenario = Scenario::new(secs(65), pods)
        .leaving_room(LIMIT)
        .with(secs(9), Incident::KubeletStopped(secs(39)));
    // Each pod that leaves makes room, until the next takes it.
    for (pod, at) in (1..).zip((20..45).step_by(3).map(secs)) {
        scenario.pods.push(bystander(at + millis(300)));
        scenario = scenario.with(at, Incident::Delete { pod });
    }
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 1275 * MIB);
    let app = verdict.with.app(0);
    // Each turn costs more than a second of the hold, so only the first few are taken.
    let in_turns = app
        .releases
        .iter()
        .filter(|at| (secs(20)..secs(45)).contains(at));
    assert!(
        (2..=hold.as_secs() as usize).contains(&in_turns.count()),
        "{:?}",
        app.releases
    );
}

#[test]
fn burst_is_saved_by_a_reserve_whose_refill_is_deferred() {
    let later = Workload::steady(IDLE).burst(secs(43), 400 * MIB, GIB);
    let pods = [burst_to(400 * MIB), later].map(PodPlan::running);
    let mut scenario = up_to_double(Scenario::new(secs(60), pods.into()));
    scenario.cluster.reserve = 2 * GIB;
    // The borrower leaves, and two pods that the agent does not hear of take its room.
    let mut scenario = scenario
        .leaving_room(0)
        .with(secs(13), Incident::Delete { pod: 0 })
        .with(secs(15), Incident::WatchDead(secs(26)));
    scenario.pods.extend([secs(16); 2].map(bystander));
    let verdict = play(&scenario);
    assert_saved(&verdict, 1, 400 * MIB);
    let reserve = &verdict.with.app(4).resizes;
    assert_eq!(reserve[1].kind, Move::Refill);
    assert_within(reserve[1].at, 16..40);
    assert!(verdict.with.pods[3].scheduled && verdict.with.deferrals > 0);
    assert_within(reserve[2].at, 43..45);
}

#[test]
fn raise_of_a_shared_limit_counts_once_against_the_memory_that_the_node_had() {
    let idle = || Workload::steady(IDLE);
    let mut scenario = siblings(40, [rise_to(300 * MIB), idle(), idle(), idle()]);
    (scenario.pods[0].pod_level, scenario.cluster.version) = (Some(PodLevel::SharedFrom(0)), 36);
    let scenario = scenario.leaving_room(GIB);
    let everything = scenario.cluster.allocatable + scenario.cluster.slack;
    let scenario = scenario.with(secs(20), Incident::Hog(everything, millis(300)));
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    let lent = app.highest_limit().unwrap() - LIMIT;
    assert!(
        4 * lent > everything,
        "{lent} would fit once for each container"
    );
    let raises_backed = true;
    assert_eq!(deaths(app), [Death::Node { raises_backed }]);
}

#[test]
fn reserve_makes_room_to_undo_a_lowering_whose_room_a_new_pod_has_taken() {
    let mut scenario = up_to_double(Scenario::new(
        secs(150),
        vec![PodPlan::running(burst_to(400 * MIB))],
    ));
    scenario.cluster.reserve = GIB;
    let mut scenario = kubelet_taking(secs(4), scenario.leaving_room(0));
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;

    let workload = &mut scenario.pods[0].containers[0].workload;
    *workload = (workload.clone()).then(lowered + millis(3700), 400 * MIB, GIB);
    scenario.pods.push(bystander(lowered + millis(3600)));
    let verdict = play(&scenario);
    assert!(verdict.with.pods[1].scheduled);
    assert_saved(&verdict, 0, 400 * MIB);
}

#[test]
fn raise_after_a_kill_waits_for_enough_room_and_takes_no_scraps() {
    let small = || {
        let mut pod = bystander(secs(1));
        pod.containers = vec![ContainerPlan::new(16 * MIB, Workload::steady(MIB))];
        pod
    };
    let mut pods = vec![PodPlan::running(burst_to(400 * MIB))];
    pods.extend(std::iter::repeat_with(small).take(8));
    let mut scenario = Scenario::new(secs(60), pods).leaving_room(0);
    for pod in 1..=8 {
        scenario = scenario.with(secs(25 + 3 * pod as u64), Incident::Delete { pod });
    }
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_eq!(deaths(app), [Death::OwnLimit]);
    assert_eq!(moves(app), [Move::Raise]);
    assert_eq!(app.spec.limit, LIMIT + LIMIT / 4);
}

#[test]
fn keeper_takes_the_pods_margin_off_when_the_agent_dies_just_after_the_containers() {
    let pods = vec![
        PodPlan::running(Workload::steady(250 * MIB)),
        bystander(secs(20)),
    ];
    let scenario = Scenario::new(secs(30), pods).leaving_room(0);
    let released = play(&scenario).with.app(0).releases[0];
    let soon = released + millis(1);
    let scenario = scenario.with(soon, Incident::AgentKilled(secs(60)));
    let pod = play(&scenario).with.app(0).cgroup.and_then(|it| it.pod);
    assert_eq!(pod.map(|it| it.limits.max), Some(LIMIT));
}
