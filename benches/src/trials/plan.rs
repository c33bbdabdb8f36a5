//! Which trials to run, and in what order.

use rand::Rng;

use crate::options::Effort;
use crate::pace::dice;
use crate::results::Arm::{self, Large, Late, Memlift, Poller};
use crate::results::{Cell, Part, Trial};

/// Enough for their median to have an interval.
const FEWEST_BARE: usize = 7;
const TRIALS_PER_BARE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Bare,
    Trial(Trial),
}

impl Step {
    pub fn trial(self) -> Option<Trial> {
        match self {
            Self::Bare => None,
            Self::Trial(trial) => Some(trial),
        }
    }
}

/// How often each arm runs one kind of trial.
type Row<'a> = (Part, Cell, &'a [(Arm, usize)]);

const fn fast(limit_mib: u64, threads: u64) -> Cell {
    Cell::new(limit_mib, None, threads)
}

/// Under 256Mi and the default ceiling.
const fn modest(peak_mib: u64, rate: Option<u64>) -> Cell {
    Cell {
        peak_mib,
        ceiling_mib: 512,
        ..Cell::new(256, rate, 1)
    }
}

const SMALL_PEAK: Cell = Cell {
    peak_mib: 58,
    ..fast(64, 1)
};
const RIVALS: &[(Arm, usize)] = &[(Memlift, 3), (Poller, 3), (Arm::None, 1)];
const STANDARD: &[Row] = &[
    (Part::Bursts, fast(64, 1), &[(Memlift, 36), (Large, 8)]),
    (Part::Bursts, fast(64, 16), &[(Memlift, 28), (Large, 8)]),
    (Part::Bursts, fast(64, 64), &[(Memlift, 30)]),
    (Part::Bursts, fast(256, 1), &[(Memlift, 8), (Large, 6)]),
    (Part::Bursts, fast(256, 16), &[(Memlift, 6), (Large, 6)]),
    (Part::Bursts, fast(2048, 1), &[(Memlift, 3)]),
    (
        Part::Late,
        fast(64, 1),
        &[(Late, 5), (Memlift, 4), (Large, 2)],
    ),
    (
        Part::Late,
        fast(64, 16),
        &[(Late, 5), (Memlift, 4), (Large, 2)],
    ),
    (Part::Peak, SMALL_PEAK, &[(Memlift, 6), (Large, 6)]),
    (Part::Peak, modest(247, None), &[(Memlift, 6), (Large, 6)]),
    (Part::Http, fast(64, 1), &[(Memlift, 8), (Large, 8)]),
    (
        Part::Files,
        modest(200, None),
        &[(Memlift, 8), (Arm::None, 8)],
    ),
    (Part::Rivals, modest(384, Some(50)), RIVALS),
    (Part::Rivals, modest(384, Some(100)), RIVALS),
    (Part::Rivals, modest(384, Some(400)), RIVALS),
    (Part::Rivals, modest(384, None), RIVALS),
    (Part::Picture, modest(420, Some(400)), &[(Memlift, 1)]),
];

pub fn standard(parts: &[Part], effort: Effort) -> Vec<Step> {
    let rows = STANDARD.iter().filter(|row| parts.contains(&row.0));
    let rows: Vec<Row> = rows.copied().collect();
    if rows.is_empty() && !parts.contains(&Part::Crowd) {
        return Vec::new();
    }
    interleave(&rows, effort)
}

/// These bursts and a few peaks, each with its control.
pub fn chosen(cells: &[Cell], runs: usize) -> Vec<Step> {
    let arms = [(Memlift, runs), (Large, runs.min(3))];
    let rows: Vec<Row> = cells
        .iter()
        .map(|cell| (Part::Bursts, *cell, &arms[..]))
        .chain([(Part::Peak, SMALL_PEAK, &[(Memlift, 3), (Large, 3)][..])])
        .collect();
    interleave(&rows, Effort { percent: 100 })
}

/// Spreads each arm evenly over the run, so that drift on the node hits all alike. Arms of one row
/// that run equally often alternate.
fn interleave(rows: &[Row], effort: Effort) -> Vec<Step> {
    let spread = |step: Step, runs: usize, phase: f64| {
        (0..runs).map(move |run| ((run as f64 + phase) / runs as f64, step))
    };
    let (mut dice, mut placed) = (dice(), Vec::new());
    for &(part, cell, arms) in rows {
        let phase = dice.random();
        for &(arm, runs) in arms {
            placed.extend(spread(
                Step::Trial(Trial { part, cell, arm }),
                effort.of(runs),
                phase,
            ));
        }
    }
    placed.extend(spread(
        Step::Bare,
        FEWEST_BARE.max(placed.len() / TRIALS_PER_BARE),
        0.5,
    ));
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, step)| step).collect()
}

/// The first step that can run. It may pass a few that wait for a container, but none of its own
/// row: the arms that never wait would all run first.
pub fn next(queue: &[Step], can_run: impl Fn(Step) -> bool) -> Option<usize> {
    const LOOKAHEAD: usize = 8;
    let row = |step: &Step| step.trial().map(|trial| (trial.part, trial.cell));
    (0..queue.len().min(LOOKAHEAD)).find(|&index| {
        let step = queue[index];
        can_run(step)
            && queue[..index]
                .iter()
                .all(|earlier| row(earlier) != row(&step))
    })
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::super::crowd;
    use super::*;

    const FULL: Effort = Effort { percent: 100 };

    #[test]
    fn a_full_run_sends_memlift_200_bursts() {
        let trials = standard(Part::value_variants(), FULL)
            .into_iter()
            .filter_map(Step::trial);
        let bursts = trials.filter(|trial| trial.is_rescue()).count();
        assert!(bursts + crowd::ROUNDS * crowd::SIZE >= 200, "{bursts}");
    }

    #[test]
    fn arms_alternate_even_while_one_of_them_waits() {
        let queue = standard(&[Part::Files], FULL);
        let trials: Vec<Step> = queue
            .into_iter()
            .filter(|step| *step != Step::Bare)
            .collect();
        assert!(trials.len() > 2 && trials.windows(2).all(|pair| pair[0] != pair[1]));
        assert_eq!(next(&trials, |step| step != trials[0]), None);
        assert_eq!(
            next(&[trials[0], Step::Bare], |step| step != trials[0]),
            Some(1)
        );
    }

    #[test]
    fn a_part_that_runs_alone_has_bare_patches_of_its_own() {
        assert_eq!(standard(&[Part::Crowd], FULL), [Step::Bare; FEWEST_BARE]);
        assert_eq!(standard(&[Part::Footprint], FULL), []);
    }
}
