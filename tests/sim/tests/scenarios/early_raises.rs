//! A burst waits for the API server, and never for the kubelet.

use std::time::Duration;

use memlift_api::Reason;
use memlift_policy::ContainerKind;
use memlift_sim::*;

use crate::staging::{moves, sigkill, up_to_double};
use crate::{BASELINE, IDLE, LIMIT, alone, assert_code, assert_saved, burst_to, play, rise_to};

const A_CALL: Duration = millis(100);

fn beside_an_idle_sibling(workload: Workload) -> Scenario {
    let containers = [workload, Workload::steady(IDLE)].map(|it| ContainerPlan::new(LIMIT, it));
    Scenario::new(secs(60), vec![PodPlan::new(containers.into())])
}

#[test]
fn burst_is_held_for_one_call_whatever_keeps_the_kubelet() {
    let calm = || beside_an_idle_sibling(burst_to(1200 * MIB));
    let (mut hooked, mut starting) = (calm(), calm());
    hooked.pods[0].containers[1].post_start = Some(secs(30));
    starting.pods[0].containers[0].kind = ContainerKind::Sidecar;
    starting.pods[0].containers[0].startup_probe = Some(secs(30));
    let (pod, takes) = (0, secs(30));
    for scenario in [
        calm(),
        hooked,
        starting,
        calm().with(secs(9), Incident::KubeletStopped(takes)),
        calm().with(
            secs(9),
            Incident::Stop {
                pod,
                container: 1,
                takes,
            },
        ),
        calm().with(secs(9), Incident::Terminate { pod, takes }),
    ] {
        let verdict = play(&scenario);
        assert_saved(&verdict, 0, 1200 * MIB);
        assert!(
            verdict.with.app(0).held < A_CALL,
            "{:?}",
            verdict.with.app(0).held
        );
    }
}

#[test]
fn burst_is_saved_on_a_node_that_is_not_ready() {
    let workload = Workload::steady(IDLE).burst(secs(60), 1200 * MIB, GIB);
    let scenario = alone(90, workload).with(secs(5), Incident::KubeletStopped(secs(80)));
    assert_saved(&play(&scenario), 0, 1200 * MIB);
}

#[test]
fn systemd_has_the_raise_once_the_kubelet_is_back() {
    let scenario = alone(120, rise_to(1200 * MIB))
        .with(secs(9), Incident::KubeletStopped(secs(60)))
        .with(secs(80), Incident::WriteBack)
        .with(secs(90), Incident::ResizeCpu { pod: 0 });
    assert_saved(&play(&scenario), 0, 1200 * MIB);
}

#[test]
fn second_burst_waits_under_the_first_raise_until_the_kubelet_has_applied_it() {
    let workload = Workload::steady(IDLE)
        .then(secs(10), 260 * MIB, 5 * MIB)
        .then(secs(11), 1500 * MIB, GIB);
    let mut scenario = alone(120, workload);
    scenario.cluster.kubelet_delay = secs(5)..=secs(5);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 1500 * MIB);
    assert!(verdict.with.app(0).moves(Move::Raise).len() > 1);
}

#[test]
fn holding_a_second_burst_does_not_hold_its_sibling() {
    let bursts = Workload::steady(250 * MIB)
        .then(secs(5), 260 * MIB, MIB)
        .then(secs(12), 2000 * MIB, GIB);
    let mut scenario =
        beside_an_idle_sibling(bursts).with(secs(9), Incident::KubeletStopped(secs(11)));
    scenario.pods[0].ceiling = memlift_invariants::Ceiling::Times(20.0);
    let sibling = &mut scenario.pods[0].containers[1];
    (sibling.workload, sibling.probe_tolerance) = (Workload::steady(220 * MIB), Some(secs(1)));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 2000 * MIB);
    assert!(verdict.with.app(0).held > secs(3));
    assert!(verdict.with.pods[0].containers[1].held < A_CALL);
}

#[test]
fn raise_that_the_kubelet_turns_down_stays_while_in_use_and_is_then_rolled_back() {
    let burst = || alone(200, rise_to(600 * MIB).then(secs(150), 250 * MIB, GIB));
    let mut infeasible = burst();
    infeasible.pods[0].enrolment = Enrolment::Infeasible;
    for (scenario, code) in [
        (
            burst().with(secs(5), Incident::DiskPressure(secs(300))),
            "deferred",
        ),
        (
            burst().with(secs(5), Incident::KubeletStopped(secs(300))),
            "silence",
        ),
        (infeasible, "infeasible"),
    ] {
        let verdict = play(&scenario);
        assert_saved(&verdict, 0, 600 * MIB);
        let (pod, app) = (&verdict.with.pods[0], verdict.with.app(0));
        assert_code(pod, Reason::ResizeRefused, "in_use");
        assert_code(pod, Reason::ResizeRolledBack, code);
        assert!((secs(150)..secs(153)).contains(&app.moves(Move::Rollback)[0].at));
        let in_kernel = app
            .cgroup
            .and_then(|it| Some((it.own.limit, it.pod?.limits.limit)));
        assert_eq!((app.spec, in_kernel), (BASELINE, Some((LIMIT, LIMIT))));
    }
}

#[test]
fn new_agent_takes_back_what_an_earlier_one_applied() {
    let scenario = alone(200, rise_to(600 * MIB).then(secs(100), IDLE, GIB))
        .with(secs(5), Incident::DiskPressure(secs(300)))
        .with(secs(11), Incident::AgentKilled(secs(20)));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 600 * MIB);
    let app = verdict.with.app(0);
    assert_eq!(
        (app.spec, app.cgroup.map(|it| it.own.limit)),
        (BASELINE, Some(LIMIT))
    );
}

#[test]
fn after_an_infeasible_raise_only_like_pods_wait_for_the_kubelet() {
    let later = || PodPlan::running(Workload::steady(IDLE).burst(secs(30), 600 * MIB, GIB));
    let mut pods = vec![PodPlan::running(burst_to(600 * MIB)), later(), later()];
    pods[0].enrolment = Enrolment::Infeasible;
    pods[1].enrolment = Enrolment::Infeasible;
    pods[2].containers[0].spec.request = IDLE;
    let scenario = Scenario::new(secs(35), pods);
    let verdict = play(&scenario);
    assert_ne!(verdict.with.app(1).deaths, []);
    assert!(verdict.with.app(1).peak < LIMIT + 64 * MIB);
    assert_saved(&verdict, 2, 600 * MIB);
    assert!(verdict.with.app(2).held < A_CALL);
}

#[test]
fn burst_that_meets_the_pods_limit_first_is_saved() {
    let mut init = ContainerPlan::new(LIMIT, Workload::steady(100 * MIB).then(secs(5), 0, GIB));
    (init.kind, init.workload.tmpfs) = (ContainerKind::Init, 100 * MIB);
    let app = ContainerPlan::new(LIMIT, burst_to(200 * MIB));
    let scenario = Scenario::new(secs(120), vec![PodPlan::new(vec![init, app])]);
    let verdict = play(&scenario);
    let app = |record: &Record| record.pods[0].containers[1].clone();
    assert!(matches!(
        app(&verdict.without).deaths[..],
        [(_, Death::LeftFiles)]
    ));
    let app = app(&verdict.with);
    assert_eq!(
        (app.deaths.len(), app.peak, app.spec),
        (0, 200 * MIB, BASELINE)
    );
}

/// With a sibling's margin on the pod, the kubelet writes the container's limit first.
#[test]
fn burst_that_goes_on_between_the_kubelets_two_writes_is_saved() {
    for kubelet_takes in (300..1200).step_by(50).map(millis) {
        let mut scenario = beside_an_idle_sibling(burst_to(1900 * MIB));
        scenario.cluster.kubelet_delay = kubelet_takes..=kubelet_takes;
        scenario.pods[0].containers[1].workload = Workload::steady(253 * MIB);
        assert_saved(&play(&scenario), 0, 1900 * MIB);
    }
}

#[test]
fn start_up_burst_after_an_init_container_with_the_same_limit_is_saved() {
    let mut init = ContainerPlan::new(LIMIT, Workload::steady(IDLE).then(secs(5), 0, GIB));
    init.kind = ContainerKind::Init;
    let app = Workload::steady(0).then(Duration::ZERO, 400 * MIB, 2 * GIB);
    let pod = PodPlan::new(vec![init, ContainerPlan::new(LIMIT, app)]);
    let scenario = Scenario::new(secs(30), vec![pod; 8]);
    let verdict = play(&scenario);
    for pod in &verdict.with.pods {
        assert_eq!(pod.containers[1].deaths, []);
    }
}

#[test]
fn observer_says_that_it_would_have_raised_slow_growth_beside_a_sibling() {
    let workload = Workload::steady(IDLE).then(secs(5), 300 * MIB, 15 * MIB);
    let mut scenario = beside_an_idle_sibling(workload);
    scenario.cluster.mode = memlift_api::Mode::Observe;
    let verdict = play(&scenario);
    assert_code(&verdict.with.pods[0], Reason::MemoryWouldRaise, "killed");
}

#[test]
fn raise_that_landed_while_the_agent_was_stopped_is_not_rolled_back() {
    let scenario = up_to_double(alone(120, burst_to(400 * MIB)))
        .with(secs(9), Incident::KubeletStopped(secs(10)))
        .with(secs(12), Incident::AgentStopped(secs(70)))
        .with(secs(40), sigkill(0));
    assert_eq!(moves(play(&scenario).with.app(0)), [Move::Raise]);
}
