//! Judges a range of seeds on all cores, and gathers what fails and what dies.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use crate::checks::Failure;
use crate::generate::generate;
use crate::judge::{Loss, Verdict, judge};

pub const QUICK_SEEDS: Range<u64> = 0..2000;
/// What `known-failures.txt` covers.
pub const WIDE_SEEDS: Range<u64> = 0..12_000;

const LIST_HEADER: &str = "\
# The seeded histories that fail, one line for each seed and check. To write it anew:
# cargo run -p memlift-sim --example known_failures > tests/sim/known-failures.txt
";

/// Both lists are in order of seed.
#[derive(Debug)]
pub struct Survey {
    pub seeds: Range<u64>,
    pub failures: Vec<(u64, Failure)>,
    pub losses: Vec<(u64, Loss)>,
}

pub fn survey(seeds: Range<u64>, inspect: impl Fn(&Verdict) + Sync) -> Survey {
    let queue = Mutex::new(seeds.clone());
    let next_seed = || queue.lock().unwrap().next();
    let found = Mutex::new(Survey {
        seeds,
        failures: Vec::new(),
        losses: Vec::new(),
    });
    let work = || {
        while let Some(seed) = next_seed() {
            let scenario = generate(seed);
            let verdict = judge(&scenario);
            inspect(&verdict);
            let failures = verdict.failures().into_iter().map(|it| (seed, it));
            let mut found = found.lock().unwrap();
            found.failures.extend(failures);
            found
                .losses
                .extend(verdict.losses.iter().map(|it| (seed, *it)));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut found = found.into_inner().unwrap();
    found.failures.sort_by_key(|(seed, _)| *seed);
    found.losses.sort_by_key(|(seed, _)| *seed);
    found
}

impl Survey {
    /// The failures, in the format of `known-failures.txt`.
    pub fn list(&self) -> String {
        let mut list = String::from(LIST_HEADER);
        for (seed, failure) in &self.failures {
            let _ = writeln!(list, "{seed} {}", failure.check);
        }
        list
    }

    /// How many histories fail, and every loss.
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "seeds {:?}: {} histories fail a check; {} containers die with memlift and live without it\n",
            self.seeds,
            self.failures.chunk_by(|a, b| a.0 == b.0).count(),
            self.losses.len()
        );
        for (seed, loss) in &self.losses {
            let _ = writeln!(summary, "  seed {seed}: {loss}");
        }
        summary
    }
}
