//! Judges a range of seeds on all cores, and gathers what fails and what dies.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use crate::checks::Failure;
use crate::excuses::Excuse;
use crate::generate::generate;
use crate::judge::{Loss, Verdict, judge};
use crate::record::{Death, Move};

pub const QUICK_SEEDS: Range<u64> = 0..2000;

/// The seeds of the wide run with this number. No two share one.
pub fn wide_seeds(run: u64) -> Range<u64> {
    const COUNT: u64 = 12_000;
    let start = QUICK_SEEDS.end + run * COUNT;
    start..start + COUNT
}

/// Both lists are in order of seed.
#[derive(Debug, Default)]
pub struct Survey {
    pub seeds: Range<u64>,
    pub failures: Vec<(u64, Failure)>,
    pub losses: Vec<(u64, Loss)>,
    /// Kills by the kubelet's write of a lower limit that the container had outgrown, and all lowerings.
    pub late_lowerings: (usize, usize),
    /// How many histories reach each.
    excuses: BTreeMap<Excuse, usize>,
}

pub fn survey(seeds: Range<u64>, inspect: impl Fn(&Verdict) + Sync) -> Survey {
    let queue = Mutex::new(seeds.clone());
    let next_seed = || queue.lock().unwrap().next();
    let found = Mutex::new(Survey {
        seeds,
        ..Survey::default()
    });
    let work = || {
        while let Some(seed) = next_seed() {
            let scenario = generate(seed);
            let verdict = judge(&scenario);
            inspect(&verdict);
            found.lock().unwrap().add(seed, &verdict);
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
    fn add(&mut self, seed: u64, verdict: &Verdict) {
        (self.failures).extend(verdict.failures().into_iter().map(|it| (seed, it)));
        (self.losses).extend(verdict.losses.iter().map(|it| (seed, *it)));
        for container in verdict.with.containers() {
            let deaths = container.deaths.iter();
            self.late_lowerings.0 += deaths.filter(|(_, it)| *it == Death::LateLowering).count();
            self.late_lowerings.1 += container.moves(Move::Lowering).len();
        }
        for excuse in &verdict.with.excuses {
            *self.excuses.entry(*excuse).or_default() += 1;
        }
    }

    /// How many histories fail, what the checks have excused, and the seed of every loss.
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "seeds {:?}: {} histories fail a check; {} containers die with memlift and live without it; \
             {} die of a late write by the kubelet, in {} lowerings\n  histories with an excuse: {:?}\n",
            self.seeds,
            self.failures.chunk_by(|a, b| a.0 == b.0).count(),
            self.losses.len(),
            self.late_lowerings.0,
            self.late_lowerings.1,
            self.excuses
        );
        let mut by_cause: BTreeMap<String, Vec<u64>> = BTreeMap::new();
        for (seed, loss) in &self.losses {
            by_cause
                .entry(loss.death.to_string())
                .or_default()
                .push(*seed);
        }
        for (cause, seeds) in by_cause {
            let _ = writeln!(summary, "  {} {cause}: seeds {seeds:?}", seeds.len());
        }
        summary
    }
}
