//! Seeded histories, each run with and without memlift. `MEMLIFT_SEED` takes one seed or a range.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use memlift_invariants::Protection;
use memlift_policy::{CallKind, LowerAfter, Mode, Reason};
use memlift_sim::*;

const USUAL_SEEDS: Range<u64> = 0..2000;
const FAILURES_SHOWN: usize = 5;

/// What the histories must contain between them to prove anything, and how often at least.
const COVERAGE: [(&str, usize); 17] = [
    ("saved", 1000),
    ("raise", 2000),
    ("lowering", 1000),
    ("rollback", 50),
    ("hand-over", 50),
    ("refill", 20),
    ("repair", 5),
    ("recovered from a kill", 100),
    ("deferral", 10),
    ("lost reply", 20),
    ("keeper's release", 100),
    ("node's kill", 20),
    ("eviction", 1),
    ("at ceiling", 100),
    ("node full", 100),
    ("refused", 50),
    ("250 containers", 10),
];

#[derive(Default)]
struct Findings {
    failures: BTreeMap<u64, String>,
    seen: [usize; COVERAGE.len()],
}

#[test]
fn seeded_histories_keep_every_invariant() {
    let seeds = chosen_seeds();
    let (queue, findings) = (Mutex::new(seeds.clone()), Mutex::new(Findings::default()));
    let next_seed = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    examine(seed, seeds.end - seeds.start == 1, &findings);
                }
            });
        }
    });
    let Findings { failures, seen } = findings.into_inner().unwrap();
    let headlines: Vec<&str> = failures
        .values()
        .filter_map(|failure| failure.lines().next())
        .collect();
    let shown: Vec<&str> = failures
        .values()
        .take(FAILURES_SHOWN)
        .map(String::as_str)
        .collect();
    println!(
        "{:?}",
        COVERAGE
            .iter()
            .map(|(name, _)| name)
            .zip(seen)
            .collect::<Vec<_>>()
    );
    assert!(
        failures.is_empty(),
        "{} histories fail; replay one with MEMLIFT_SEED=<seed>\n{}\n\n{}",
        failures.len(),
        headlines.join("\n"),
        shown.join("\n")
    );
    if seeds == USUAL_SEEDS {
        for ((name, least), count) in COVERAGE.into_iter().zip(seen) {
            assert!(
                count >= least,
                "the histories have too little of {name:?}: {count}"
            );
        }
    }
}

#[test]
fn observe_mode_writes_nothing_and_changes_no_fate() {
    let mut advice = 0;
    for seed in 0..100 {
        let mut scenario = generate(seed);
        scenario.cluster.mode = Mode::Observe;
        let verdict = judge(&scenario);
        assert_eq!(verdict.check(), Ok(()));
        for pod in &verdict.with.pods {
            assert!(
                pod.calls.iter().all(|(_, kind)| *kind == CallKind::Fetch),
                "seed {seed}"
            );
            advice += pod.messages(Reason::MemoryWouldRaise).len();
        }
        for (with, without) in verdict.with.containers().zip(verdict.without.containers()) {
            assert_eq!(
                with.deaths.is_empty(),
                without.deaths.is_empty(),
                "seed {seed}"
            );
        }
    }
    assert!(advice > 0);
}

#[test]
fn same_seed_gives_the_same_history() {
    let (first, second) = (generate(11), generate(11));
    let trace = judge(&first).trace();
    assert!(trace.lines().count() > 5);
    assert_eq!(trace, judge(&second).trace());
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = env::var("MEMLIFT_SEED") else {
        return USUAL_SEEDS;
    };
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("MEMLIFT_SEED is a number or a range such as 0..100")
    };
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn examine(seed: u64, alone: bool, findings: &Mutex<Findings>) {
    let scenario = generate(seed);
    let verdict = judge(&scenario);
    if alone {
        println!("{:?}", scenario.cluster);
        for (index, pod) in scenario.pods.iter().enumerate() {
            println!("p{index}: {pod:?}");
        }
        println!("{}", verdict.trace());
    }
    let outcome = verdict
        .check()
        .and_then(|()| check_no_storm(&scenario, &verdict))
        .and_then(|()| check_no_flapping(&verdict))
        .and_then(|()| match Climate::of(seed) {
            Climate::Healthy => check_service(&scenario, &verdict),
            Climate::Faulty | Climate::Crowded => Ok(()),
        });
    let mut findings = findings.lock().unwrap();
    findings
        .failures
        .extend(outcome.err().map(|failure| (seed, failure)));
    for (total, count) in findings.seen.iter_mut().zip(coverage(&verdict)) {
        *total += count;
    }
}

/// Over a whole history, no pod averages a write in 4 s, a read a second, or an Event in 6 s.
fn check_no_storm(scenario: &Scenario, verdict: &Verdict) -> Result<(), String> {
    let seconds = scenario.length.as_secs() as usize;
    for (index, pod) in verdict.with.pods.iter().enumerate() {
        let reads = pod
            .calls
            .iter()
            .filter(|(_, kind)| *kind == CallKind::Fetch)
            .count();
        let (writes, events) = (pod.calls.len() - reads, pod.events.len());
        if writes > seconds / 4 || reads > seconds || events > seconds / 6 {
            let complaint = format!("storm: {writes} writes, {reads} reads, {events} Events");
            return Err(verdict.explain(index, scenario.length, &complaint));
        }
    }
    Ok(())
}

/// Each write brings a sample, so a brake that cannot settle keeps the engine spinning.
fn check_no_flapping(verdict: &Verdict) -> Result<(), String> {
    for (index, pod) in verdict.with.pods.iter().enumerate() {
        let flurry = pod
            .containers
            .iter()
            .flat_map(|container| container.releases.windows(8))
            .find(|times| times[7] - times[0] < millis(100));
        if let Some(times) = flurry {
            return Err(verdict.explain(index, times[7], "a brake flaps"));
        }
    }
    Ok(())
}

/// A healthy node saves every burst within its ceiling, and takes an idle raise back in full.
fn check_service(scenario: &Scenario, verdict: &Verdict) -> Result<(), String> {
    for (index, (pod, record)) in scenario.pods.iter().zip(&verdict.with.pods).enumerate() {
        for (place, (plan, container)) in pod.containers.iter().zip(&record.containers).enumerate()
        {
            let (terms, workload) = (pod.terms(place, &scenario.cluster), &plan.workload);
            let within = workload.peak() + 2 * MIB < terms.highest_limit(plan.spec.limit);
            if terms.protection != Protection::Full || !within {
                continue;
            }
            if let Some((at, death)) = container.deaths.first() {
                return Err(verdict.explain(
                    index,
                    *at,
                    &format!("c{place}: not saved: {death:?} at {at:.3?}"),
                ));
            }
            let idle = workload.last_level() < plan.spec.limit / 10 * 7
                && !matches!(workload.files, Files::WorkingSet(_));
            let in_time = workload.peak() < 20 * MIB * 60;
            let lowers = scenario.cluster.version >= 34 && pod.lower_after != LowerAfter::Never;
            if idle && in_time && lowers && container.spec != plan.spec {
                let complaint = format!("c{place}: not given back: {:?}", container.spec);
                return Err(verdict.explain(index, scenario.length, &complaint));
            }
        }
    }
    Ok(())
}

/// One count for each row of [`COVERAGE`].
fn coverage(verdict: &Verdict) -> [usize; COVERAGE.len()] {
    let with = &verdict.with;
    let moves = |kind: Move| with.containers().map(|it| it.moves(kind).len()).sum();
    let events = |reason: Reason| with.pods.iter().map(|pod| pod.messages(reason).len()).sum();
    let deaths = || {
        with.containers()
            .flat_map(|it| &it.deaths)
            .map(|(_, death)| death)
    };
    let died_at_limit =
        |it: &ContainerRecord| it.deaths.iter().any(|(_, death)| death.is_at_limit());
    let saved = |(with, without): &(&ContainerRecord, &ContainerRecord)| {
        with.deaths.is_empty() && with.peak > without.peak && died_at_limit(without)
    };
    let recovered = |it: &&ContainerRecord| {
        let raised_after = |at| it.moves(Move::Raise).iter().any(|raise| raise.at > at);
        died_at_limit(it)
            && it.cgroup.is_some()
            && it.deaths.last().is_some_and(|(at, _)| raised_after(*at))
    };
    [
        with.containers()
            .zip(verdict.without.containers())
            .filter(saved)
            .count(),
        moves(Move::Raise),
        moves(Move::Lowering),
        moves(Move::Rollback),
        moves(Move::HandOver),
        moves(Move::Refill),
        moves(Move::Repair),
        with.containers().filter(recovered).count(),
        with.deferrals as usize,
        with.lost_replies as usize,
        with.keeper_releases as usize,
        deaths()
            .filter(|death| matches!(death, Death::Node { .. }))
            .count(),
        deaths()
            .filter(|death| matches!(death, Death::Evicted { .. }))
            .count(),
        events(Reason::MemoryAtCeiling),
        events(Reason::MemoryNodeFull),
        events(Reason::ResizeRefused),
        usize::from(with.containers().count() >= 250),
    ]
}
