//! Holds the histories to `known-failures.txt`, in both directions.

use std::collections::BTreeSet;

use memlift_sim::{Check, Failure, Survey, generate, judge, secs, survey};

pub const LIST: &str = include_str!("../../known-failures.txt");
const FAILURES_EXPLAINED: usize = 5;

fn parse(list: &str) -> impl Iterator<Item = (u64, String)> {
    let entries = list.lines().filter(|line| !line.starts_with('#'));
    entries.map(|line| {
        let entry = line.split_once(' ');
        let entry = entry.and_then(|(seed, check)| Some((seed.parse().ok()?, check.into())));
        entry.unwrap_or_else(|| panic!("{line:?} is not a seed and a check"))
    })
}

pub fn compare(found: &Survey, list: &str) -> Result<(), String> {
    let mut listed: BTreeSet<_> = parse(list)
        .filter(|(seed, _)| found.seeds.contains(seed))
        .collect();
    let mut new = Vec::new();
    for (seed, failure) in &found.failures {
        if !listed.remove(&(*seed, failure.check.to_string())) {
            new.push((*seed, failure));
        }
    }
    if new.is_empty() && listed.is_empty() {
        return Ok(());
    }
    let mut lines = vec![
        "the histories differ from known-failures.txt; replay one with MEMLIFT_SEED=<seed>".into(),
    ];
    for (seed, check) in listed {
        lines.push(format!("seed {seed}: listed, but passes {check}"));
    }
    for (seed, failure) in &new {
        lines.push(format!("seed {seed}: not listed: {failure}"));
    }
    for (seed, failure) in new.into_iter().take(FAILURES_EXPLAINED) {
        lines.push(format!("\n{}", judge(&generate(seed)).explain(failure)));
    }
    Err(lines.join("\n"))
}

/// Most listed seeds lie beyond the quick run.
#[test]
fn listed_histories_still_fail() {
    for seed in BTreeSet::from_iter(parse(LIST).map(|(seed, _)| seed)) {
        if let Err(differences) = compare(&survey(seed..seed + 1, |_| {}), LIST) {
            panic!("{differences}");
        }
    }
}

#[test]
fn list_has_to_match_in_seed_and_check() {
    let failure = Failure {
        check: Check::Storm,
        pod: 0,
        at: secs(1),
        complaint: String::new(),
    };
    let found = Survey {
        seeds: 0..10,
        failures: vec![(3, failure)],
        losses: Vec::new(),
    };
    for (list, matches) in [
        (found.list().as_str(), true),
        ("3 Storm\n10 Hold", true),
        ("", false),
        ("3 Hold", false),
        ("3 Storm\n3 Hold", false),
        ("3 Storm\n4 Storm", false),
    ] {
        assert_eq!(compare(&found, list).is_ok(), matches, "{list:?}");
    }
}
