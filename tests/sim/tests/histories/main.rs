//! Seeded histories, each run with and without memlift. `MEMLIFT_SEED` takes one seed or a range.

mod coverage;
mod overcommit;
mod pod_level;

use std::env;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Mutex;

use memlift_api::{Mode, Reason};
use memlift_policy::CallKind;
use memlift_sim::*;

use coverage::COVERAGE;

const FAILURES_EXPLAINED: usize = 5;

#[test]
fn seeded_histories_pass() {
    let seeds = chosen_seeds(QUICK_SEEDS);
    if seeds.end - seeds.start == 1 {
        print_history(&generate(seeds.start));
    }
    let seen = Mutex::new([0; COVERAGE.len()]);
    let found = survey(seeds.clone(), |verdict| {
        let counts = coverage::count(verdict);
        for (total, count) in seen.lock().unwrap().iter_mut().zip(counts) {
            *total += count;
        }
    });
    let rows = COVERAGE.into_iter().zip(seen.into_inner().unwrap());
    println!("{:?}", Vec::from_iter(rows.clone()));
    conclude(&found);
    for ((name, least), count) in rows.filter(|_| seeds == QUICK_SEEDS) {
        assert!(
            count >= least,
            "the histories have too little of {name:?}: {count}"
        );
    }
}

#[test]
#[ignore = "takes minutes"]
fn wide_range_of_histories_passes() {
    let run = env::var("MEMLIFT_WIDE_RUN").map_or(0, |text| text.parse().expect("a number"));
    conclude(&survey(wide_seeds(run), |_| {}));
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
            advice += pod.events_of(Reason::MemoryWouldRaise).len();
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

fn chosen_seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("MEMLIFT_SEED") else {
        return usual;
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

fn print_history(scenario: &Scenario) {
    println!("{:?}", scenario.cluster);
    for (index, pod) in scenario.pods.iter().enumerate() {
        println!("p{index}: {pod:?}");
    }
    let verdict = judge(scenario);
    println!("{}", verdict.trace());
    for failure in verdict.failures() {
        println!("{failure}");
    }
}

fn conclude(found: &Survey) {
    // Past the test harness, so that a run that passes shows its losses too.
    io::stderr().write_all(found.summary().as_bytes()).unwrap();
    for (seed, failure) in &found.failures {
        println!("seed {seed}: {failure}");
    }
    for (seed, failure) in found.failures.iter().take(FAILURES_EXPLAINED) {
        println!("\n{}", judge(&generate(*seed)).explain(failure));
    }
    assert!(
        found.failures.is_empty(),
        "replay a history with MEMLIFT_SEED=<seed>"
    );
}
