//! Which bursts to send, in what order, and which of them share a batch of pods.

use rand::Rng;

use crate::pace::dice;
use crate::results::{Arm, Cell};

/// Containers in one pod. More start sooner, but make each of the pod's syncs slower.
pub const POD_SIZE: usize = 6;
const BATCH_SIZE: usize = 3 * POD_SIZE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    pub cell: Cell,
    pub arm: Arm,
}

impl Trial {
    /// Slow growth takes little CPU and much time, so such bursts run together.
    pub fn is_slow(self) -> bool {
        self.cell.rate.is_some_and(|rate| rate <= 25)
    }

    pub fn resizes(self) -> bool {
        matches!(self.arm, Arm::Poller | Arm::Memlift)
    }

    /// The memory that must stay free for it until its batch ends.
    fn room_mib(self) -> u64 {
        match self.arm {
            Arm::None => self.cell.limit_mib,
            Arm::Large if !self.is_slow() => 0,
            _ => self.cell.ceiling_mib(),
        }
    }
}

/// Runs for each of `Arm::ALL`.
type Row = (&'static str, [usize; 4]);

const FULL: &[Row] = &[
    ("64:6:1", [1, 2, 3, 8]),
    ("64:10:1", [1, 2, 3, 10]),
    ("64:50:1", [1, 2, 3, 15]),
    ("64:200:1", [1, 2, 2, 15]),
    ("64:max:1", [1, 5, 2, 44]),
    ("64:max:16", [1, 5, 2, 32]),
    ("64:max:64", [1, 3, 1, 20]),
    ("256:10:1", [2, 2, 4, 7]),
    ("256:25:1", [2, 2, 4, 7]),
    ("256:50:1", [2, 1, 4, 4]),
    ("256:100:1", [2, 2, 4, 6]),
    ("256:200:1", [2, 2, 3, 6]),
    ("256:400:1", [2, 2, 3, 6]),
    ("256:max:1", [2, 3, 3, 10]),
    ("256:max:16", [1, 3, 1, 6]),
    ("256:max:64", [1, 2, 1, 4]),
    ("2048:200:1", [1, 1, 1, 2]),
    ("2048:max:1", [1, 1, 1, 2]),
    ("2048:max:16", [1, 1, 1, 1]),
    ("2048:max:64", [0, 1, 0, 1]),
];

const SMOKE: &[Row] = &[
    ("64:max:1", [1, 1, 0, 2]),
    ("64:max:16", [0, 1, 0, 1]),
    ("64:6:1", [0, 1, 1, 1]),
];

pub fn standard(smoke: bool) -> Vec<Trial> {
    let rows = if smoke { SMOKE } else { FULL };
    interleave(rows.iter().flat_map(|(cell, runs)| {
        let cell = cell.parse().expect("the tables hold valid cells");
        Arm::ALL
            .into_iter()
            .zip(*runs)
            .map(move |(arm, runs)| (Trial { cell, arm }, runs))
    }))
}

/// The large limit always runs, because time added is measured against it.
pub fn chosen(cells: &[Cell], arms: &[Arm], runs: usize) -> Vec<Trial> {
    let runs_of = |arm: Arm| match arm {
        _ if arms.contains(&arm) => runs,
        Arm::Large => runs.min(3),
        _ => 0,
    };
    interleave(
        cells
            .iter()
            .flat_map(|&cell| Arm::ALL.map(|arm| (Trial { cell, arm }, runs_of(arm)))),
    )
}

/// Spreads each kind of trial over the run, so that drift on the node hits all arms alike.
/// The other arms end a little sooner, so that a run cut short still has them.
fn interleave(counts: impl Iterator<Item = (Trial, usize)>) -> Vec<Trial> {
    let (mut dice, mut placed) = (dice(), Vec::new());
    for (trial, runs) in counts {
        let span = if trial.arm == Arm::Memlift { 1.0 } else { 0.8 };
        placed.extend((0..runs).map(|run| {
            (
                span * (run as f64 + dice.random::<f64>()) / runs as f64,
                trial,
            )
        }));
    }
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, trial)| trial).collect()
}

/// Takes the first trial, and the next ones of its pace that fit beside it.
pub fn take_batch(queue: &mut Vec<Trial>, room_mib: u64) -> Vec<Trial> {
    let mut batch: Vec<Trial> = Vec::new();
    queue.retain(|&trial| {
        let room: u64 = batch.iter().map(|taken| taken.room_mib()).sum();
        let large = batch.iter().filter(|taken| taken.arm == Arm::Large).count();
        let has_container = match trial.arm {
            Arm::Large => large < POD_SIZE,
            _ => batch.len() - large < BATCH_SIZE,
        };
        let fits = batch.first().is_none_or(|first| {
            first.is_slow() == trial.is_slow()
                && has_container
                && room + trial.room_mib() <= room_mib
        });
        if fits {
            batch.push(trial);
        }
        !fits
    });
    batch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_plan_has_200_memlift_runs_in_batches_that_fit() {
        let mut queue = standard(false);
        assert!(
            queue
                .iter()
                .filter(|trial| trial.arm == Arm::Memlift)
                .count()
                >= 200
        );
        let mut left = queue.len();
        while !queue.is_empty() {
            let batch = take_batch(&mut queue, 9000);
            assert!(batch.iter().map(|trial| trial.room_mib()).sum::<u64>() <= 9000);
            assert!(
                batch
                    .iter()
                    .all(|trial| trial.is_slow() == batch[0].is_slow())
            );
            left -= batch.len();
        }
        assert_eq!(left, 0);
    }

    #[test]
    fn the_smoke_plan_has_every_arm() {
        let plan = standard(true);
        assert!(
            Arm::ALL
                .iter()
                .all(|arm| plan.iter().any(|trial| trial.arm == *arm))
        );
    }
}
