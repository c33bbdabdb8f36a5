//! Memory goes back when it has been idle, and that never kills.

use std::time::Duration;

use memlift_api::{LowerAfter, Reason};
use memlift_sim::*;

use crate::{BASELINE, IDLE, KILL_APP, LIMIT, alone, assert_saved, burst_to, play, rise_to};

#[test]
fn idle_raise_returns_to_exactly_the_baseline_after_the_quiet_time() {
    for limit in [LIMIT, 500_000_000, 1_288_490_189] {
        for files in [Files::None, Files::Stream(200 * MIB)] {
            let mut container = ContainerPlan::new(limit, burst_to(3 * limit).with_files(files));
            container.spec.request = limit / 3;
            let scenario = Scenario::new(secs(120), vec![PodPlan::new(vec![container.clone()])]);
            let verdict = play(&scenario);
            assert_saved(&verdict, 0, 3 * limit);
            assert_eq!(verdict.with.app(0).spec, container.spec, "{files:?}");
            let lowerings = verdict.with.app(0).moves(Move::Lowering);
            assert!(lowerings.last().is_some_and(|last| last.at >= secs(70)));
            assert_eq!(
                verdict.with.pods[0].events_of(Reason::MemoryLowered).len(),
                lowerings.len()
            );
        }
    }
}

#[test]
fn raise_that_is_partly_used_keeps_that_part_with_headroom() {
    let scenario = alone(400, rise_to(1200 * MIB).then(secs(20), 400 * MIB, GIB));
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert!(
        (450 * MIB..=470 * MIB).contains(&app.spec.limit),
        "{:?}",
        app.spec
    );
    assert_eq!(app.deaths, []);
}

#[test]
fn burst_returning_at_any_moment_of_a_lowering_survives() {
    for (driver, files, threads) in [
        (Driver::Systemd, Files::None, 1),
        (Driver::Systemd, Files::Stream(200 * MIB), 16),
        (Driver::Cgroupfs, Files::Stream(200 * MIB), 1),
    ] {
        let mut scenario = alone(110, burst_to(700 * MIB).with_files(files));
        scenario.pods[0].containers[0].workload.threads = threads;
        scenario.cluster.driver = driver;
        let lowered = play(&scenario)
            .with
            .app(0)
            .moves(Move::Lowering)
            .last()
            .unwrap()
            .at;
        let mut undone = 0;
        for step in 0..250 {
            let mut scenario = scenario.clone();
            let workload = &mut scenario.pods[0].containers[0].workload;
            *workload =
                workload
                    .clone()
                    .burst(lowered - secs(1) + millis(10) * step, 701 * MIB, 2 * GIB);
            let verdict = judge(&scenario);
            assert_eq!(verdict.check(), Ok(()));
            let app = verdict.with.app(0);
            assert!(
                app.deaths.is_empty() && app.peak == 701 * MIB,
                "{}",
                verdict.trace()
            );
            undone += app.moves(Move::Rollback).len();
        }
        assert!(undone > 0, "no burst met a lowering on its way");
    }
}

#[test]
fn container_that_started_with_a_raise_keeps_it_across_agent_restarts() {
    let scenario = alone(400, burst_to(600 * MIB))
        .with(secs(30), KILL_APP)
        .with(secs(50), Incident::AgentKilled(secs(5)));
    let verdict = play(&scenario);
    assert!(verdict.with.app(0).spec.limit > 600 * MIB);
    assert_eq!(verdict.with.app(0).moves(Move::Lowering), []);
}

#[test]
fn raise_goes_back_after_the_agent_restarts() {
    let scenario = alone(150, burst_to(600 * MIB)).with(secs(40), Incident::AgentKilled(secs(5)));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 600 * MIB);
    assert_eq!(verdict.with.app(0).spec, BASELINE);
}

/// A burst every 300 s, for 3000 s, with a quiet time of 60 s.
fn periodic() -> Scenario {
    let bursts = (0..10).map(|count| secs(10 + 300 * count));
    alone(
        3000,
        bursts.fold(Workload::steady(IDLE), |workload, at| {
            workload.burst(at, 600 * MIB, GIB)
        }),
    )
}

/// How long after each burst's end the baseline was back.
fn quiet_times(record: &Record) -> Vec<Duration> {
    let lowerings = record.app(0).moves(Move::Lowering);
    lowerings
        .iter()
        .filter(|lowering| lowering.to == BASELINE)
        .map(|lowering| secs((lowering.at.as_secs() - 20) % 300))
        .collect()
}

#[track_caller]
fn assert_doubles_until_it_stops(quiet: &[Duration]) {
    assert_eq!(quiet.len(), 3, "{quiet:?}");
    for (quiet, least) in quiet.iter().zip([60, 120, 240]) {
        assert!(
            (secs(least - 1)..secs(least + least / 5)).contains(quiet),
            "{quiet:?} for {least} s"
        );
    }
}

#[test]
fn periodic_bursts_double_the_quiet_time_until_nothing_flaps() {
    assert_doubles_until_it_stops(&quiet_times(&play(&periodic()).with));
}

#[test]
fn grown_quiet_time_survives_agent_restarts() {
    let mut scenario = periodic();
    for at in [200, 318, 500, 618, 918] {
        scenario = scenario.with(secs(at), Incident::AgentKilled(secs(1)));
    }
    assert_doubles_until_it_stops(&quiet_times(&play(&scenario).with));
}

#[test]
fn idle_raise_goes_back_early_when_a_neighbour_needs_it() {
    let mut lender = PodPlan::running(burst_to(800 * MIB));
    lender.lower_after = LowerAfter::Quiet(secs(3600));
    let needy = PodPlan::running(Workload::steady(IDLE).then(secs(60), 800 * MIB, GIB));
    let scenario = Scenario::new(secs(100), vec![lender, needy]).leaving_room(900 * MIB);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 800 * MIB);
    assert_saved(&verdict, 1, 800 * MIB);
    let lowerings = verdict.with.app(0).moves(Move::Lowering);
    assert!(lowerings.last().is_some_and(|last| last.at >= secs(60)));
}

#[test]
fn lower_after_never_keeps_the_raise() {
    let mut scenario = alone(2000, burst_to(600 * MIB));
    scenario.pods[0].lower_after = LowerAfter::Never;
    assert!(play(&scenario).with.app(0).spec.limit > 600 * MIB);
}

#[test]
fn opting_out_returns_to_the_baseline_once_that_is_safe_and_leaves_nothing() {
    let workload = rise_to(600 * MIB).then(secs(100), IDLE, GIB);
    let scenario = alone(130, workload).with(secs(30), Incident::OptOut { pod: 0 });
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 600 * MIB);
    let app = verdict.with.app(0);
    assert_eq!(
        (app.spec, &verdict.with.pods[0].baseline),
        (BASELINE, &None)
    );
    assert_eq!(
        app.cgroup
            .map(|cgroup| (cgroup.own.high, cgroup.is_marked())),
        Some((None, false))
    );
}

#[test]
fn new_agent_keeps_the_baseline_of_an_opted_out_pod_whose_lowering_is_pending() {
    let scenario = alone(150, burst_to(600 * MIB))
        .with(secs(29), Incident::KubeletStopped(secs(20)))
        .with(secs(30), Incident::OptOut { pod: 0 })
        .with(secs(38), Incident::AgentKilled(secs(2)));
    let verdict = play(&scenario);
    let app = verdict.with.app(0);
    assert!(app.moves(Move::Lowering)[0].at < secs(38));
    assert_eq!(
        (app.spec, &verdict.with.pods[0].baseline),
        (BASELINE, &None)
    );
}

#[test]
fn on_1_33_nothing_is_lowered_or_tried_and_that_is_said_once() {
    let mut scenario = alone(600, burst_to(600 * MIB));
    scenario.cluster.version = 33;
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 600 * MIB);
    assert_eq!(
        Some(verdict.with.app(0).spec.limit),
        verdict.with.app(0).highest_limit()
    );
    assert!(
        verdict.with.pods[0]
            .calls
            .iter()
            .all(|(at, _)| *at < secs(30))
    );
    assert_eq!(
        verdict
            .trace()
            .lines()
            .filter(|line| line.contains("CannotLower"))
            .count(),
        1
    );
}
