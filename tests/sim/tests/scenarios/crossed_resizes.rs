//! A resize that meets a revert, a refusal, a rollback or a restart before the kubelet has applied it.

use memlift_api::Reason;
use memlift_policy::ContainerKind;
use memlift_sim::*;

use crate::staging::*;
use crate::{BASELINE, IDLE, LIMIT, alone, assert_code, assert_saved, burst_to, play, rise_to};

const IN_USE: u64 = 600 * MIB;

/// The raise is in force and in use, and the kubelet has never seen it, when it is reverted at 20 s.
fn reverted_raise() -> Scenario {
    alone(40, rise_to(IN_USE))
        .with(secs(9), Incident::KubeletStopped(secs(35)))
        .with(secs(20), resize(0, LIMIT))
}

#[test]
fn raise_after_a_revert_covers_what_is_in_use() {
    let scenario = reverted_raise();
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, IN_USE);
    let raises = verdict.with.app(0).moves(Move::Raise);
    assert_within(raises[0].at, 10..15);
    assert_within(raises[1].at, 20..30);
    assert!(raises[1].to.limit > IN_USE, "{raises:?}");
}

#[test]
fn raise_after_a_revert_that_falls_short_of_what_is_in_use_takes_nothing_away() {
    // While the agent is stopped, a new pod takes most of the quota that the revert has freed.
    let mut scenario = reverted_raise().with(secs(19), Incident::AgentStopped(secs(5)));
    scenario.cluster.quota = Some(LIMIT + 2 * GIB);
    let idle = ContainerPlan::new(2 * GIB - 128 * MIB, Workload::steady(IDLE));
    let mut newcomer = PodPlan::new(vec![idle]);
    (newcomer.arrives, newcomer.enrolment) = (secs(21), Enrolment::NotOptedIn);
    scenario.pods.push(newcomer);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, IN_USE);
    let app = verdict.with.app(0);
    assert_within(app.moves(Move::Raise)[1].at, 24..40);
    assert!(app.spec.limit < IN_USE, "{:?}", app.spec);
    assert!(limit_in_force(app) > Some(IN_USE));
}

#[test]
fn raise_that_lands_after_its_rollback_gets_no_margin_and_a_line_under_the_old_limit() {
    // The kubelet reads the raise at 40 s and writes it at 70 s. Between the two, memlift gives
    // up on it, and opens a resize for the sibling.
    let reading = burst_to(400 * MIB).with_files(Files::Rescan(100 * MIB));
    let sibling = Workload::steady(IDLE).then(secs(62), 300 * MIB, GIB);
    let mut scenario = kubelet_taking(secs(60), up_to_double(siblings(100, [reading, sibling])));
    scenario.cluster.usage_period = secs(5)..=secs(5);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 400 * MIB);
    let (pod, app) = (&verdict.with.pods[0], verdict.with.app(0));
    assert_code(pod, Reason::ResizeRolledBack, "silence");
    assert_within(app.moves(Move::Rollback)[0].at, 41..62);
    assert_within(pod.containers[1].moves(Move::Raise)[0].at, 62..69);
    assert_eq!(deaths(&pod.containers[1]), []);
    let own = app.cgroup.unwrap().own;
    assert_eq!((app.spec, own.max), (BASELINE, 2 * LIMIT));
    assert!(own.high.is_some_and(|line| line < LIMIT), "{own:?}");
}

#[test]
fn deferred_raise_is_rolled_back_beside_the_files_of_a_larger_init_container() {
    // The files alone are more than the application's limit, but the pod has the init container's.
    let mut init = ContainerPlan::new(GIB, Workload::steady(300 * MIB).then(secs(5), 0, GIB));
    (init.kind, init.workload.tmpfs) = (ContainerKind::Init, 300 * MIB);
    let app = ContainerPlan::new(LIMIT, burst_to(400 * MIB));
    let scenario = Scenario::new(secs(120), vec![PodPlan::new(vec![init, app])])
        .with(secs(5), Incident::DiskPressure(secs(200)));
    let verdict = play(&scenario);
    let (pod, app) = (&verdict.with.pods[0], &verdict.with.pods[0].containers[1]);
    assert_code(pod, Reason::ResizeRolledBack, "deferred");
    assert_eq!(moves(app), [Move::Raise, Move::Rollback]);
    assert_within(app.resizes[1].at, 20..30);
    let in_pod = app.cgroup.and_then(|it| it.pod).map(|it| it.limits.pinned);
    assert!(in_pod > Some(LIMIT), "{in_pod:?}");
    assert_eq!((app.peak, deaths(app)), (400 * MIB, vec![]));
    assert_eq!((app.spec, limit_in_force(app)), (BASELINE, Some(LIMIT)));
}

#[test]
fn opted_out_pod_keeps_its_baseline_for_a_restart_with_the_old_limit() {
    // The stop keeps the kubelet from the lowering until it has started the container again. The
    // status that admits the lowering is then the first news of the new run.
    let (pod, container, takes) = (0, 0, secs(20));
    let scenario = kubelet_taking(secs(10), up_to_double(alone(120, burst_to(400 * MIB))))
        .with(
            secs(40),
            Incident::Stop {
                pod,
                container,
                takes,
            },
        )
        .with(secs(45), Incident::OptOut { pod });
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert_eq!(moves(app), [Move::Raise, Move::Lowering, Move::Rollback]);
    assert_within(app.resizes[1].at, 45..55);
    assert_within(app.resizes[2].at, 60..66);
    assert_eq!(deaths(app), [Death::Sigkill]);
    assert_eq!(
        (app.spec.limit, limit_in_force(app)),
        (2 * LIMIT, Some(2 * LIMIT))
    );
    assert!(verdict.with.pods[0].baseline.is_some());
}

#[test]
fn infeasible_pod_gets_no_second_early_raise_once_a_like_pods_raise_has_landed() {
    let twice = burst_to(400 * MIB).burst(secs(100), 600 * MIB, GIB);
    let between = Workload::steady(IDLE).burst(secs(40), 400 * MIB, GIB);
    let mut scenario = Scenario::new(secs(130), [twice, between].map(PodPlan::running).into());
    scenario.pods[0].enrolment = Enrolment::Infeasible;
    let verdict = play(&scenario);
    assert_code(
        &verdict.with.pods[0],
        Reason::ResizeRolledBack,
        "infeasible",
    );
    assert_saved(&verdict, 1, 400 * MIB);
    let app = verdict.with.app(0);
    let raises = app.moves(Move::Raise);
    assert!(raises.iter().any(|it| it.at > secs(100)), "{raises:?}");
    assert_within(app.deaths[0].0, 100..115);
    assert_eq!((app.peak, app.spec), (400 * MIB, BASELINE));
}

#[test]
fn new_agent_does_not_take_a_sidecars_early_raise_for_the_limit_of_its_application() {
    // The hook keeps the sidecar out of the status, so only its limit says whose cgroup it is.
    let mut sidecar = ContainerPlan::new(LIMIT, rise_to(400 * MIB));
    (sidecar.kind, sidecar.post_start) = (ContainerKind::Sidecar, Some(secs(40)));
    sidecar.workload.files = Files::Stream(200 * MIB);
    let app = ContainerPlan::new(2 * LIMIT, Workload::steady(IDLE));
    let scenario = up_to_double(Scenario::new(
        secs(60),
        vec![PodPlan::new(vec![sidecar, app])],
    ))
    .with(secs(15), Incident::AgentKilled(secs(2)));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 400 * MIB);
    let (sidecar, app) = (verdict.with.app(0), &verdict.with.pods[0].containers[1]);
    assert_eq!(moves(sidecar), [Move::Raise]);
    assert_within(sidecar.resizes[0].at, 10..15);
    assert_eq!(limit_in_force(sidecar), Some(app.spec.limit));
    assert_eq!(app.resizes, []);
}
