//! What earns a raise and what does not.

use memlift_api::{Reason, Switch};
use memlift_invariants::Ceiling;
use memlift_policy::ContainerKind;
use memlift_sim::*;

use crate::{IDLE, LIMIT, alone, assert_code, assert_saved, burst_to, play, rise_to};

#[test]
fn burst_at_any_pace_survives_under_either_driver() {
    for driver in [Driver::Systemd, Driver::Cgroupfs] {
        for (rate, threads) in [(50 * MIB, 1), (2 * GIB, 1), (2 * GIB, 16)] {
            let mut workload = Workload::steady(IDLE).burst(secs(10), 1200 * MIB, rate);
            workload.threads = threads;
            let mut scenario = alone(60, workload);
            scenario.cluster.driver = driver;
            assert_saved(&play(&scenario), 0, 1200 * MIB);
        }
    }
}

#[test]
fn burst_at_start_up_survives() {
    assert_saved(
        &play(&alone(30, Workload::starting(1200 * MIB, 2 * GIB))),
        0,
        1200 * MIB,
    );
}

#[test]
fn slow_growth_without_a_brake_survives_unheld() {
    let mut scenario = alone(
        200,
        Workload::steady(IDLE).then(secs(10), 1200 * MIB, 10 * MIB),
    );
    scenario.pods[0].brake = Switch::Off;
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 1200 * MIB);
    assert!(verdict.with.app(0).held.is_zero());
}

#[test]
fn plateau_or_sawtooth_anywhere_under_the_limit_raises_nothing_and_soon_leaves_the_line_alone() {
    let tooth = |so_far: Workload, second: u64| {
        so_far
            .then(secs(second), LIMIT, 2 * GIB)
            .then(secs(second + 1), IDLE, GIB)
    };
    let sawtooth = (10..1000).step_by(2).fold(Workload::steady(IDLE), tooth);
    for workload in [rise_to(LIMIT / 100 * 90), rise_to(LIMIT), sawtooth] {
        let scenario = alone(1000, workload);
        let verdict = play(&scenario);
        assert_eq!(verdict.with.app(0).resizes, []);
        assert!(verdict.with.app(0).releases.len() <= 6);
    }
}

#[test]
fn only_container_sees_no_line_but_its_limit() {
    let seen = |workload| {
        let cgroup = play(&alone(100, workload)).with.app(0).cgroup.unwrap();
        assert!(cgroup.is_marked());
        cgroup.own.high
    };
    assert_eq!(
        [seen(Workload::steady(IDLE)), seen(rise_to(240 * MIB))],
        [None, Some(LIMIT)]
    );
}

#[test]
fn thrashing_earns_a_raise_with_psi_on_or_off() {
    for psi in [Psi::On, Psi::Off] {
        let mut scenario = alone(
            300,
            rise_to(200 * MIB).with_files(Files::WorkingSet(100 * MIB)),
        );
        scenario.cluster.psi = psi;
        let verdict = play(&scenario);
        assert!(verdict.with.app(0).spec.limit >= 300 * MIB, "{psi:?}");
        assert_code(&verdict.with.pods[0], Reason::MemoryRaised, "thrashing");
    }
}

#[test]
fn streaming_raises_nothing_with_psi_on_or_off() {
    for psi in [Psi::On, Psi::Off] {
        for files in [Files::Stream(200 * MIB), Files::Rescan(200 * MIB)] {
            let mut scenario = alone(300, rise_to(200 * MIB).with_files(files));
            scenario.cluster.psi = psi;
            assert_eq!(
                play(&scenario).with.app(0).resizes,
                [],
                "{psi:?}, {files:?}"
            );
        }
    }
}

#[test]
fn leak_dies_once_at_the_ceiling() {
    let leak = Workload::steady(IDLE)
        .then(secs(10), 8 * GIB, 10 * MIB)
        .then(secs(11), IDLE, GIB);
    let mut scenario = alone(200, leak);
    scenario.pods[0].ceiling = Ceiling::Times(4.0);
    let verdict = play(&scenario);
    assert_eq!(
        (verdict.with.app(0).deaths.len(), verdict.with.app(0).peak),
        (1, 4 * LIMIT)
    );
}

#[test]
fn plain_init_container_is_never_held() {
    let mut init = ContainerPlan::new(LIMIT, Workload::steady(250 * MIB).then(secs(20), 0, GIB));
    init.kind = ContainerKind::Init;
    let app = ContainerPlan::new(LIMIT, burst_to(600 * MIB));
    let scenario = Scenario::new(secs(60), vec![PodPlan::new(vec![init, app])]);
    let verdict = play(&scenario);
    let [init, app] = &verdict.with.pods[0].containers[..] else {
        unreachable!()
    };
    assert_eq!((init.peak, init.held), (250 * MIB, secs(0)));
    assert_eq!((app.peak, app.deaths.len()), (600 * MIB, 0));
}

#[test]
fn cache_that_runs_into_the_margin_while_the_line_is_lifted_raises_nothing() {
    let workload = Workload::steady(LIMIT - MIB / 2).with_files(Files::Stream(5 * MIB));
    let reload = |it: Scenario, at| it.with(millis(at), Incident::DaemonReload);
    let scenario = (20_000..30_000)
        .step_by(517)
        .fold(alone(30, workload), reload);
    assert_eq!(play(&scenario).with.app(0).resizes, []);
}
