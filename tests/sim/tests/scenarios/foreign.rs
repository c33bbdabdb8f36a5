//! Other people's resizes, brakes and baselines.

use memlift_api::{ContainerFault, Fault, Reason};
use memlift_invariants::{Ceiling, Resources};
use memlift_policy::Event;
use memlift_sim::*;

use crate::staging::kubelet_taking;
use crate::{BASELINE, IDLE, LIMIT, alone, assert_saved, burst_to, play, rise_to};

fn resize_to(size: u64) -> Incident {
    Incident::Resize {
        pod: 0,
        container: 0,
        request: Some(size),
        limit: Some(size),
    }
}

fn forge(size: &str) -> Incident {
    let baseline =
        format!(r#"{{"version":1,"containers":{{"c0":{{"request":"{size}","limit":"{size}"}}}}}}"#);
    Incident::Forge { pod: 0, baseline }
}

#[test]
fn someone_elses_resize_is_the_new_baseline_even_if_the_agent_was_down() {
    for outage in [secs(0), secs(10)] {
        let mut scenario = alone(300, burst_to(400 * MIB).burst(secs(60), 750 * MIB, GIB))
            .with(secs(25), Incident::AgentKilled(outage))
            .with(secs(30), resize_to(400 * MIB));
        scenario.pods[0].ceiling = Ceiling::Times(2.0);
        let verdict = play(&scenario);
        let app = verdict.with.app(0);
        assert_eq!(
            (app.highest_limit(), app.deaths.len()),
            (Some(800 * MIB), 0)
        );
        assert_eq!(
            app.spec,
            Resources {
                request: 400 * MIB,
                limit: 400 * MIB
            }
        );
    }
}

#[test]
fn someone_elses_request_bounds_what_goes_back() {
    let request = Incident::Resize {
        pod: 0,
        container: 0,
        request: Some(300 * MIB),
        limit: None,
    };
    let mut scenario = alone(200, burst_to(400 * MIB)).with(secs(30), request);
    scenario.pods[0].containers[0].spec.request = 128 * MIB;
    let verdict = play(&scenario);
    assert_eq!(verdict.with.app(0).spec.request, 300 * MIB);
    assert_eq!(verdict.with.app(0).moves(Move::Lowering), []);
}

#[test]
fn cpu_resize_changes_no_baseline() {
    let scenario = alone(120, burst_to(600 * MIB)).with(secs(30), Incident::ResizeCpu { pod: 0 });
    let verdict = play(&scenario);
    assert_eq!(
        (verdict.with.app(0).peak, verdict.with.app(0).spec),
        (600 * MIB, BASELINE)
    );
}

#[test]
fn two_reverts_make_memlift_stand_down_across_its_restarts() {
    let workload =
        burst_to(400 * MIB)
            .burst(secs(40), 400 * MIB, GIB)
            .burst(secs(90), 400 * MIB, GIB);
    let mut scenario = alone(150, workload)
        .with(secs(30), resize_to(LIMIT))
        .with(secs(60), resize_to(LIMIT))
        .with(secs(70), Incident::AgentKilled(secs(2)));
    // On an older reading the kubelet would hold each revert back until after the next burst.
    scenario.cluster.usage_period = secs(5)..=secs(5);
    let verdict = play(&scenario);
    let raises = verdict.with.app(0).moves(Move::Raise);
    assert!(
        raises
            .last()
            .is_some_and(|raise| (secs(40)..secs(50)).contains(&raise.at)),
        "{raises:?}"
    );
    let told = verdict.with.pods[0].events_of(Reason::NotProtected);
    assert_eq!(*told[0], Event::NotProtected(vec![Fault::Reverted]));
}

#[test]
fn someone_elses_memory_high_is_untouched() {
    let mut scenario =
        alone(60, burst_to(230 * MIB)).with(secs(30), Incident::AgentKilled(secs(10)));
    scenario.pods[0].containers[0].foreign_high = Some(240 * MIB);
    let cgroup = play(&scenario).with.app(0).cgroup;
    assert_eq!(
        cgroup.map(|cgroup| (cgroup.own.high, cgroup.own.marked)),
        Some((Some(240 * MIB), false))
    );
}

/// The kubelet's line is at 240 MiB, and moves with each resize.
fn throttled(workload: Workload) -> Scenario {
    let mut scenario = alone(400, workload);
    let container = &mut scenario.pods[0].containers[0];
    (container.spec.request, container.foreign_high) = (LIMIT / 2, Some(240 * MIB));
    scenario
}

#[test]
fn burst_under_memory_qos_is_saved_and_its_memory_goes_back() {
    for threads in [1, 16, 64] {
        let mut scenario = throttled(burst_to(450 * MIB));
        scenario.pods[0].containers[0].workload.threads = threads;
        let verdict = play(&scenario);
        assert_saved(&verdict, 0, 450 * MIB);
        assert_eq!(verdict.with.app(0).spec.limit, LIMIT, "{threads} threads");
    }
}

#[test]
fn plateau_under_the_kubelets_line_raises_nothing() {
    let scenario = throttled(rise_to(235 * MIB));
    assert_eq!(play(&scenario).with.app(0).resizes, []);
}

#[test]
fn limit_that_is_above_the_spec_for_another_reason_is_neither_booked_nor_taken_away() {
    let (pod, limit) = (0, 3 * GIB);
    // Before a burst, and once that has been given a raise.
    for (at, resizes) in [(5, 0), (25, 1)] {
        let scenario =
            alone(300, burst_to(400 * MIB)).with(secs(at), Incident::Enlarge { pod, limit });
        // The checks know no limit but the kubelet's and memlift's.
        let with = judge(&scenario).with;
        assert_eq!(with.app(0).resizes.len(), resizes, "at {at} s");
        assert_eq!(with.app(0).cgroup.map(|it| it.own.max), Some(limit));
        let fault = Fault::Container("c0".into(), ContainerFault::ForeignLimit);
        assert_eq!(
            with.pods[0].events_of(Reason::NotProtected),
            [&Event::NotProtected(vec![fault])]
        );
    }
}

#[test]
fn forged_baseline_lifts_no_container_past_the_cap() {
    for forged_at in [0, 5, 18] {
        let workload = burst_to(400 * MIB).burst(secs(30), 4 * GIB, GIB);
        let mut scenario = alone(90, workload)
            .with(secs(forged_at), Incident::AgentKilled(secs(2)))
            .with(secs(forged_at), forge("64Gi"));
        scenario.cluster.cap = Some(GIB);
        let highest = play(&scenario).with.app(0).highest_limit();
        assert!(highest.is_some_and(|limit| limit <= GIB), "{highest:?}");
    }
}

#[test]
fn forged_baseline_lowers_nothing_that_memlift_did_not_raise() {
    let scenario = alone(300, Workload::steady(IDLE)).with(secs(0), forge("100Mi"));
    assert_eq!(play(&scenario).with.app(0).resizes, []);
}

#[test]
fn forged_baseline_does_nothing_outside_memlifts_reach() {
    for enrolment in [Enrolment::ExcludedNamespace, Enrolment::NotOptedIn] {
        let mut scenario = alone(300, burst_to(600 * MIB)).with(secs(3), forge("100Mi"));
        scenario.pods[0].enrolment = enrolment;
        assert_eq!(play(&scenario).with.pods[0].calls, []);
    }
}

#[test]
fn early_raise_that_is_reverted_twice_goes_once_it_is_unused_even_under_a_new_agent() {
    let scenario = alone(200, rise_to(300 * MIB).then(secs(60), IDLE, GIB))
        .with(secs(5), Incident::DiskPressure(secs(200)))
        .with(millis(10_600), resize_to(LIMIT))
        .with(secs(20), resize_to(LIMIT))
        .with(secs(40), Incident::AgentShutDown(secs(5)));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 300 * MIB);
    let told = verdict.with.pods[0].events_of(Reason::NotProtected);
    assert_eq!(*told[0], Event::NotProtected(vec![Fault::Reverted]));
    let cgroup = verdict.with.app(0).cgroup.unwrap();
    for limits in [cgroup.own, cgroup.pod.unwrap().limits] {
        assert_eq!((limits.max, limits.marked), (LIMIT, false));
    }
}

#[test]
fn someone_elses_raise_that_the_kubelet_is_slow_to_apply_saves_a_burst() {
    let raised = LIMIT + 64 * MIB;
    let scenario = alone(90, burst_to(300 * MIB))
        .with(secs(5), Incident::KubeletStopped(secs(30)))
        .with(secs(8), resize_to(raised));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 300 * MIB);
    let app = verdict.with.app(0);
    assert_eq!((app.spec.limit, &app.resizes[..]), (raised, &[][..]));
}

#[test]
fn lowering_that_someone_takes_back_at_once_holds_no_container_that_is_already_past_it() {
    let growing = Workload::steady(200 * MIB).then(secs(18), 220 * MIB, 4 * MIB);
    let scenario = kubelet_taking(secs(2), alone(40, growing))
        .with(secs(20), resize_to(128 * MIB))
        .with(millis(20_200), resize_to(LIMIT));
    let app = play(&scenario).with.app(0).clone();
    assert_eq!((app.held, app.peak), (secs(0), 220 * MIB));
}
