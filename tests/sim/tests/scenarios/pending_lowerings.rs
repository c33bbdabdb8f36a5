//! The time from a lowering's patch until it has landed, or can no longer land.

use std::time::Duration;

use memlift_invariants::Ceiling;
use memlift_policy::{CallKind, ContainerKind};
use memlift_sim::*;

use crate::staging::*;
use crate::{IDLE, LIMIT, alone, assert_saved, burst_to, play};

/// The first burst takes it to its ceiling. Its lowering, due at 80 s, meets a frozen API server.
fn lowering_that_is_never_served(workload: Workload) -> Scenario {
    up_to_double(alone(160, workload)).with(secs(65), Incident::Api(ApiFault::Frozen, secs(45)))
}

#[track_caller]
fn assert_lowering_was_lost(pod: &PodRecord) {
    assert_within(calls(pod, CallKind::Resize)[1], 65..100);
    assert_eq!(moves(&pod.containers[0]), [Move::Raise]);
}

#[test]
fn lowering_that_never_reached_the_api_server_holds_no_later_burst() {
    // With a CPU resize outstanding, the stopped kubelet cannot be seen to have caught up.
    let scenario =
        lowering_that_is_never_served(burst_to(400 * MIB).burst(secs(130), 450 * MIB, GIB))
            .with(secs(100), Incident::KubeletStopped(secs(100)))
            .with(secs(101), Incident::ResizeCpu { pod: 0 });
    let verdict = play(&scenario);
    assert_lowering_was_lost(&verdict.with.pods[0]);
    assert_saved(&verdict, 0, 450 * MIB);
    assert!(verdict.with.app(0).held < millis(500));
}

#[test]
fn someone_elses_lowering_in_place_of_memlifts_leaves_no_line() {
    let scenario = lowering_that_is_never_served(burst_to(400 * MIB))
        .with(secs(60), Incident::DiskPressure(secs(200)))
        .with(secs(100), resize(0, LIMIT));
    let verdict = play(&scenario);
    assert_lowering_was_lost(&verdict.with.pods[0]);
    let app = verdict.with.app(0);
    assert_eq!(app.spec.limit, LIMIT);
    assert_eq!(
        app.cgroup.map(|it| (it.own.max, it.own.high)),
        Some((2 * LIMIT, None))
    );
}

#[test]
fn lowering_waits_out_a_peak_just_under_the_baseline_and_then_has_room_to_stop_a_burst() {
    let workload = burst_to(400 * MIB).burst(secs(45), 250 * MIB, GIB);
    let mut scenario = kubelet_taking(secs(2), up_to_double(alone(150, workload)));
    scenario.pods[0].containers[0].workload.threads = 16;
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;

    // After the kubelet has read the lowering, and before it writes.
    let workload = &mut scenario.pods[0].containers[0].workload;
    *workload = workload
        .clone()
        .burst(lowered + millis(1500), 450 * MIB, GIB);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 450 * MIB);
    let app = verdict.with.app(0);
    assert_eq!(
        moves(app)[..3],
        [Move::Raise, Move::Lowering, Move::Rollback]
    );
    assert_within(app.resizes[1].at, 110..130);
}

/// The lowering is sent at 80 s to a kubelet that is stopped until 110 s, and is needed at 95 s.
fn need_under_a_lowering(mut scenario: Scenario, hold: Duration) -> Scenario {
    scenario.pods[0].hold = hold;
    up_to_double(scenario).with(secs(72), Incident::KubeletStopped(secs(38)))
}

#[track_caller]
fn assert_lowering_was_undone(app: &ContainerRecord) {
    assert_eq!(moves(app), [Move::Raise, Move::Lowering, Move::Rollback]);
    assert_within(app.resizes[1].at, 72..95);
    assert_within(app.resizes[2].at, 95..100);
    assert_eq!(deaths(app), []);
}

#[test]
fn sibling_is_not_raised_for_what_an_undone_lowering_would_have_taken_from_the_pod() {
    // With an init container's files, the sibling's growth overfills the pod only once lowered.
    let mut init = ContainerPlan::new(LIMIT, Workload::steady(200 * MIB).then(secs(5), 0, GIB));
    (init.kind, init.workload.tmpfs) = (ContainerKind::Init, 200 * MIB);
    let app = ContainerPlan::new(
        LIMIT,
        Workload::steady(150 * MIB).burst(secs(10), 450 * MIB, GIB),
    );
    let sibling = ContainerPlan::new(GIB, Workload::steady(IDLE).then(secs(95), 1000 * MIB, GIB));
    let pod = PodPlan::new(vec![init, app, sibling]);
    let scenario = need_under_a_lowering(Scenario::new(secs(130), vec![pod]), secs(2));
    let verdict = play(&scenario);
    let containers = &verdict.with.pods[0].containers;
    assert_lowering_was_undone(&containers[1]);
    let sibling = &containers[2];
    assert_eq!((sibling.peak, deaths(sibling)), (1000 * MIB, vec![]));
    assert_eq!(sibling.resizes, []);
}

#[test]
fn sibling_waits_while_files_and_a_raise_would_overfill_the_lowered_pod() {
    let files = Workload::steady(200 * MIB).then(secs(5), 0, GIB);
    let mut init = ContainerPlan::new(1480 * MIB, files);
    (init.kind, init.workload.tmpfs) = (ContainerKind::Init, 200 * MIB);
    let app = Workload::steady(300 * MIB).burst(secs(10), 450 * MIB, GIB);
    let sibling = Workload::steady(IDLE).then(secs(95), 1020 * MIB, GIB);
    let apps = [(LIMIT, app), (GIB, sibling)].map(|(limit, it)| ContainerPlan::new(limit, it));
    let pod = PodPlan::new([init].into_iter().chain(apps).collect());
    let scenario = need_under_a_lowering(Scenario::new(secs(130), vec![pod]), secs(10));
    let verdict = play(&scenario);
    let containers = &verdict.with.pods[0].containers;
    assert_lowering_was_undone(&containers[1]);
    let sibling = &containers[2];
    assert_eq!((sibling.peak, deaths(sibling)), (1020 * MIB, vec![]));
    assert!(sibling.held > Duration::ZERO);
}

#[test]
fn short_hold_under_a_lowering_ends_in_time_although_each_sleep_is_longer_than_the_last() {
    // In so small a container, what the threads take between two sleeps is a large overage.
    let hold = secs(2);
    for peak in [54, 56, 58, 60, 62] {
        let mut workload = Workload::steady(24 * MIB)
            .burst(secs(10), 110 * MIB, GIB)
            .then(secs(95), peak * MIB, 50 * MIB);
        workload.threads = 16;
        let pod = PodPlan::new(vec![ContainerPlan::new(64 * MIB, workload)]);
        let scenario = need_under_a_lowering(Scenario::new(secs(130), vec![pod]), hold);
        let verdict = play(&scenario);
        let app = verdict.with.app(0);
        assert_lowering_was_undone(app);
        assert!((millis(50)..hold).contains(&app.held), "{:?}", app.held);
        assert_eq!(app.cgroup.map(|it| it.own.pinned), Some(peak * MIB));
    }
}

#[test]
fn shared_limit_stays_for_a_container_that_restarts_with_it() {
    // The second kill brings a back-off, in which the sibling's quiet time ends.
    let mut scenario = siblings(200, [burst_to(400 * MIB), Workload::steady(IDLE)])
        .with(secs(5), sigkill(0))
        .with(secs(75), sigkill(0));
    let pod = &mut scenario.pods[0];
    (pod.pod_level, pod.ceiling) = (Some(PodLevel::SharedFrom(0)), Ceiling::Times(2.0));
    scenario.cluster.version = 36;
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_eq!(
        (app.peak, deaths(app)),
        (400 * MIB, vec![Death::Sigkill; 2])
    );
    assert_eq!(verdict.with.pods[0].containers[1].deaths, []);
    for container in verdict.with.containers() {
        assert_eq!(moves(container), [Move::Raise]);
        assert_eq!(limit_in_force(container), Some(2 * LIMIT));
    }

    // Without that kill, the limit goes back during the 10 s of the back-off.
    scenario.incidents.pop();
    assert_within(
        play(&scenario).with.app(0).moves(Move::Lowering)[0].at,
        76..85,
    );
}

#[test]
fn pod_that_the_kubelet_leaves_large_follows_its_container_down() {
    // Stale usage figures hold the lowering back, and the kubelet then defers its rollback.
    let workload = burst_to(400 * MIB).then(secs(25), 200 * MIB, GIB);
    let mut scenario = up_to_double(alone(200, workload.with_files(Files::Stream(50 * MIB))));
    scenario.cluster.usage_period = secs(50)..=secs(50);
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;
    let scenario = scenario
        .with(lowered + secs(1), Incident::DiskPressure(secs(200)))
        .with(lowered + secs(2), sigkill(0));
    let pod = play(&scenario).with.app(0).cgroup.and_then(|it| it.pod);
    assert_eq!(pod.map(|it| it.limits.limit), Some(LIMIT));
}

#[test]
fn lowering_that_landed_while_the_agent_was_stopped_is_not_undone() {
    let scenario = kubelet_taking(secs(4), up_to_double(alone(200, burst_to(400 * MIB))));
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;
    let scenario = scenario.with(lowered + secs(1), Incident::AgentStopped(secs(70)));
    assert_eq!(
        moves(play(&scenario).with.app(0)),
        [Move::Raise, Move::Lowering]
    );
}

#[test]
fn deferred_rollback_of_a_lowering_that_never_landed_costs_a_sibling_no_brake() {
    let workload = burst_to(400 * MIB).then(secs(25), 200 * MIB, GIB);
    let workloads = [
        workload.with_files(Files::Stream(50 * MIB)),
        Workload::steady(IDLE),
    ];
    let mut scenario = up_to_double(siblings(200, workloads));
    scenario.cluster.usage_period = secs(50)..=secs(50);
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;

    for (container, after) in scenario.pods[0].containers.iter_mut().zip([2, 12]) {
        container.workload =
            (container.workload.clone()).then(lowered + secs(after), 400 * MIB, GIB);
    }
    let scenario = scenario.with(lowered + secs(1), Incident::DiskPressure(secs(30)));
    let verdict = play(&scenario);
    // Its raise has to wait for the kubelet, which may still lower the pod.
    let sibling = &verdict.with.pods[0].containers[1];
    assert!(sibling.moves(Move::Raise)[0].at < lowered + secs(13));
    assert!(sibling.held > secs(2), "{:?}", sibling.held);
}

#[test]
fn line_stays_after_an_opt_out_until_a_stopped_kubelet_has_lowered_the_pod_too() {
    let workloads = [burst_to(400 * MIB), Workload::steady(IDLE)];
    let mut scenario = kubelet_taking(secs(2), up_to_double(siblings(200, workloads)));
    scenario.cluster.driver = Driver::Cgroupfs;
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;

    // Just after its write of the container's limit.
    let mut scenario = scenario
        .with(lowered + millis(2021), Incident::KubeletStopped(secs(60)))
        .with(lowered + secs(4), Incident::OptOut { pod: 0 });
    let line_after = |scenario: &mut Scenario, seconds| {
        scenario.length = lowered + secs(seconds);
        play(scenario).with.app(0).cgroup.unwrap().own.line()
    };
    assert!(line_after(&mut scenario, 55).is_some_and(|line| line < LIMIT));
    assert_eq!(line_after(&mut scenario, 70), None);
}

#[test]
fn kill_that_an_earlier_raise_has_answered_undoes_no_lowering() {
    // It dies in its early raise, and in some histories runs again before the status tells.
    for seed in 0..20 {
        let mut scenario = kubelet_taking(secs(4), up_to_double(alone(150, burst_to(600 * MIB))));
        scenario.seed = seed;
        let verdict = play(&scenario);
        assert!(
            !moves(verdict.with.app(0)).contains(&Move::Rollback),
            "{seed}"
        );
    }
}

#[test]
fn container_that_has_passed_its_lowering_sleeps_however_often_its_pod_is_written() {
    let mut workload = Workload::steady(IDLE)
        .burst(secs(10), 200 * MIB, GIB)
        .then(secs(25), 125 * MIB, GIB)
        .then(secs(95), 250 * MIB, 50 * MIB);
    workload.threads = 16;
    let mut scenario = up_to_double(siblings(100, [workload, Workload::steady(IDLE)]))
        .with(secs(72), Incident::KubeletStopped(secs(100)));
    let spec = &mut scenario.pods[0].containers[0].spec;
    (spec.request, spec.limit) = (128 * MIB, 128 * MIB);
    let pinned = play(&scenario).with.app(0).cgroup.unwrap().own.pinned;
    assert!((128 * MIB..160 * MIB).contains(&pinned), "{pinned}");
}

#[test]
fn line_stays_under_a_lowering_that_is_held_back_while_its_rollback_is_deferred() {
    let workload = burst_to(400 * MIB).then(secs(25), 200 * MIB, GIB);
    let mut scenario = up_to_double(alone(200, workload.with_files(Files::Stream(50 * MIB))));
    scenario.cluster.usage_period = secs(50)..=secs(50);
    let lowered = play(&scenario).with.app(0).moves(Move::Lowering)[0].at;

    // The need passes, and leaves the rollback behind.
    let workload = &mut scenario.pods[0].containers[0].workload;
    *workload = (workload.clone().then(lowered + secs(2), 240 * MIB, GIB)).then(
        lowered + secs(4),
        200 * MIB,
        GIB,
    );
    let mut scenario = scenario.with(lowered + secs(1), Incident::DiskPressure(secs(100)));
    scenario.length = lowered + secs(9);
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_eq!(moves(app), [Move::Raise, Move::Lowering, Move::Rollback]);
    let own = app.cgroup.unwrap().own;
    assert_eq!(own.limit, 2 * LIMIT);
    assert!(own.line().is_some_and(|line| line < LIMIT), "{own:?}");
}

#[test]
fn container_past_a_lowering_that_someone_has_replaced_gets_no_margin_after_an_opt_out() {
    let workload = burst_to(400 * MIB).then(secs(95), 500 * MIB, 100 * MIB);
    let scenario = need_under_a_lowering(alone(109, workload), secs(2))
        .with(secs(90), resize(0, 600 * MIB))
        .with(secs(91), Incident::OptOut { pod: 0 });
    let own = play(&scenario).with.app(0).cgroup.unwrap().own;
    assert_eq!(
        (own.pinned, own.max, own.high),
        (500 * MIB, 2 * LIMIT, None)
    );
}
