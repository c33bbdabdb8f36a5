//! A migration in a plain init container outgrows its limit.

use memlift_api::{Reason, Switch};
use memlift_policy::{CallKind, ContainerKind};
use memlift_sim::*;

use crate::{BASELINE, IDLE, LIMIT, assert_code, assert_saved, play};

const PEAK: u64 = 600 * MIB;

fn init(limit: u64, workload: Workload) -> ContainerPlan {
    ContainerPlan {
        kind: ContainerKind::Init,
        ..ContainerPlan::new(limit, workload.retrying())
    }
}

/// Bursts at 10 s, and exits at `ends`.
fn migration(ends: u64) -> Workload {
    Workload::steady(IDLE)
        .then(secs(10), PEAK, GIB)
        .then(secs(ends), PEAK, GIB)
}

fn before_an_app(version: u32, init: ContainerPlan, app: Workload) -> Scenario {
    let pod = PodPlan::new(vec![init, ContainerPlan::new(LIMIT, app)]);
    let mut scenario = Scenario::new(secs(300), vec![pod]);
    scenario.cluster.version = version;
    scenario
}

fn migrating(version: u32) -> Scenario {
    before_an_app(version, init(LIMIT, migration(20)), Workload::steady(IDLE))
}

/// The app has run, and every container is as the manifest has it.
#[track_caller]
fn assert_ends_at_baseline(scenario: &Scenario, verdict: &Verdict) {
    let records = &verdict.with.pods[0].containers;
    assert!(records.last().is_some_and(|app| app.peak >= IDLE));
    for (record, plan) in records.iter().zip(&scenario.pods[0].containers) {
        assert_eq!(record.spec, plan.spec);
    }
}

#[test]
fn migration_is_saved_and_its_raise_goes_back_as_it_ends() {
    let scenario = migrating(36);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, PEAK);
    assert_ends_at_baseline(&scenario, &verdict);
    let last = verdict.with.app(0).resizes.last().unwrap();
    assert!(last.to == BASELINE && last.at < secs(25), "{last:?}");
    let pod = &verdict.with.pods[0];
    let counts = [Reason::MemoryRaised, Reason::MemoryLowered].map(|it| pod.events_of(it).len());
    assert_eq!((counts, pod.events.len()), ([1, 1], 2));
}

#[test]
fn room_that_a_migration_used_is_free_for_the_next_pod() {
    let mut scenario = migrating(36).leaving_room(GIB);
    scenario.pods.push(PodPlan {
        arrives: secs(30),
        ..PodPlan::new(vec![ContainerPlan::new(GIB, Workload::steady(IDLE))])
    });
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, PEAK);
    assert!(verdict.with.pods[1].scheduled);
}

/// The limits are under, at and over the app's, and not all whole MiB.
#[test]
fn migration_and_app_that_both_burst_as_they_start_are_saved() {
    for limit in [100_000_000, LIMIT, 400_000_000] {
        for seed in 0..20 {
            let burst = || Workload::starting(PEAK, GIB);
            let app = burst().then(secs(30), IDLE, GIB);
            let mut scenario = before_an_app(36, init(limit, burst()), app);
            scenario.seed = seed;
            let verdict = play(&scenario);
            assert_ne!(verdict.without.app(0).deaths, []);
            assert!(verdict.with.containers().all(|it| it.deaths.is_empty()));
            assert_eq!(verdict.with.pods[0].containers[1].peak, PEAK);
            assert_ends_at_baseline(&scenario, &verdict);
        }
    }
}

#[test]
fn migration_that_ends_before_the_kubelet_has_acted_leaves_nothing() {
    for limit in [100_000_000, LIMIT] {
        let scenario = before_an_app(36, init(limit, migration(12)), Workload::steady(IDLE))
            .with(secs(9), Incident::KubeletStopped(secs(20)));
        let verdict = play(&scenario);
        assert_saved(&verdict, 0, PEAK);
        assert_ends_at_baseline(&scenario, &verdict);
        let pod = verdict.with.pods[0].containers[1].cgroup.unwrap().pod;
        assert_eq!(pod.unwrap().limits.limit, LIMIT);
    }
}

#[test]
fn raise_goes_back_although_the_agent_was_down_as_the_migration_ended() {
    let scenario = migrating(36).with(secs(15), Incident::AgentKilled(secs(30)));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, PEAK);
    assert_ends_at_baseline(&scenario, &verdict);
}

#[test]
fn refused_return_is_tried_again_after_a_pause() {
    let denied = Incident::Api(ApiFault::DeniesResizes, secs(60));
    let scenario = migrating(36).with(secs(15), denied);
    let verdict = play(&scenario);
    assert_ends_at_baseline(&scenario, &verdict);
    let calls = verdict.with.pods[0].calls.iter();
    assert!(calls.filter(|(_, kind)| *kind == CallKind::Resize).count() <= 6);
}

#[test]
fn migration_without_a_brake_gets_more_after_its_kill() {
    let burst = Workload::starting(400 * MIB, 4 * GIB);
    let mut scenario = before_an_app(36, init(LIMIT, burst), Workload::steady(IDLE));
    scenario.pods[0].brake = Switch::Off;
    let verdict = play(&scenario);
    assert_code(&verdict.with.pods[0], Reason::MemoryOOMKilled, "brake_off");
    assert_eq!(verdict.without.pods[0].containers[1].peak, 0);
    assert_ends_at_baseline(&scenario, &verdict);
}

#[test]
fn before_1_36_the_kill_says_why_and_nothing_is_asked_for() {
    let scenario = migrating(35);
    let verdict = play(&scenario);
    let pod = &verdict.with.pods[0];
    assert_code(pod, Reason::MemoryOOMKilled, "plain_init_container");
    assert!(pod.events_of(Reason::NotProtected).is_empty());
    assert!(pod.calls.iter().all(|(_, kind)| *kind != CallKind::Resize));
    assert_eq!(verdict.with.app(0).held, secs(0));
    assert_eq!(verdict.with.snapshot.unwrap().unable_to_grow, 0);
}

#[test]
fn lowering_leaves_the_pod_what_its_init_container_keeps_for_it() {
    let mut files = Workload::steady(100 * MIB);
    files.tmpfs = 100 * MIB;
    let app = Workload::steady(180 * MIB).burst(secs(20), 300 * MIB, GIB);
    let scenario = before_an_app(34, init(2 * LIMIT, files), app);
    let verdict = play(&scenario);
    assert_ends_at_baseline(&scenario, &verdict);
    assert!(verdict.with.pods[0].containers[1].held < millis(500));
}

#[test]
fn second_raise_waits_for_the_kubelet_to_write_a_pod_whose_limit_an_init_container_keeps() {
    for seed in 0..20 {
        let app = Workload::steady(IDLE).then(secs(10), 1500 * MIB, 2 * GIB);
        let near = ContainerPlan::new(64 * MIB, Workload::steady(62 * MIB));
        let mut scenario = before_an_app(34, init(900 * MIB, Workload::steady(IDLE)), app);
        scenario.pods[0].containers.push(near);
        scenario.pods[0].lower_after = memlift_api::LowerAfter::Never;
        (scenario.seed, scenario.length) = (seed, secs(30));
        let app = play(&scenario).with.pods[0].containers[1].clone();
        assert_eq!((app.peak, app.deaths), (1500 * MIB, vec![]));
    }
}
