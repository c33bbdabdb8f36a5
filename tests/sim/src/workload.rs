//! What a container's processes try to do with memory.

use std::time::Duration;

use crate::units::{MIB, secs};

#[derive(Clone, Debug)]
pub struct Workload {
    pub(crate) phases: Vec<Phase>,
    pub threads: u64,
    pub files: Files,
    /// How much of its pinned memory is files in a memory-backed `emptyDir`, which outlive the run.
    pub tmpfs: u64,
    pub after_kill: AfterKill,
}

/// A phase begins no sooner than `at`, and only once the one before has reached its target, so a
/// burst cannot be waited out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Phase {
    pub(crate) at: Duration,
    /// Pinned memory. It is freed at once and allocated at `rate` bytes a second.
    pub(crate) target: u64,
    pub(crate) rate: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    None,
    /// Reads new data at this many bytes a second.
    Stream(u64),
    /// Loops at this rate over more than any limit holds: refaults, but no working set.
    Rescan(u64),
    /// Keeps returning to this many bytes.
    WorkingSet(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterKill {
    /// It tries the same again: a crash loop.
    Retry,
    /// The work that killed it is lost.
    MoveOn,
}

impl Workload {
    /// Allocates `pinned` as it starts, and stays there.
    pub fn steady(pinned: u64) -> Self {
        Self::starting(pinned, 500 * MIB)
    }

    pub fn starting(target: u64, rate: u64) -> Self {
        Self {
            phases: vec![Phase {
                at: Duration::ZERO,
                target,
                rate,
            }],
            threads: 1,
            files: Files::None,
            tmpfs: 0,
            after_kill: AfterKill::MoveOn,
        }
    }

    pub fn then(mut self, at: Duration, target: u64, rate: u64) -> Self {
        self.phases.push(Phase { at, target, rate });
        self
    }

    /// Runs up to `peak` at `at`, and is back where it started ten seconds later.
    pub fn burst(self, at: Duration, peak: u64, rate: u64) -> Self {
        let Phase {
            target,
            rate: start_up,
            ..
        } = self.phases[0];
        self.then(at, peak, rate)
            .then(at + secs(10), target, start_up)
    }

    pub fn with_files(self, files: Files) -> Self {
        Self { files, ..self }
    }

    pub fn retrying(self) -> Self {
        Self {
            after_kill: AfterKill::Retry,
            ..self
        }
    }

    pub fn peak(&self) -> u64 {
        self.phases
            .iter()
            .map(|phase| phase.target)
            .max()
            .unwrap_or_default()
    }

    /// Where pinned memory ends up.
    pub fn last_level(&self) -> u64 {
        self.phases.last().map_or(0, |phase| phase.target)
    }
}
