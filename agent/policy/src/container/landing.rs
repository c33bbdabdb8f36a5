//! Notices that a new limit has reached the kernel.

use std::time::Duration;

use memlift_api::Bytes;

use super::size::Size;
use crate::io::{Move, Trigger};
use crate::time::Moment;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Landing {
    pub(crate) moved: Move,
    /// Of memlift's latest patch. A lowering has none, unless it is a repair.
    pub(crate) trigger: Option<Trigger>,
    /// Since this agent sent that patch.
    pub(crate) took: Option<Duration>,
}

#[derive(Debug, Default)]
pub(crate) struct LandingWatch {
    settled: Option<Bytes>,
    trigger: Option<Trigger>,
    sent_at: Option<Moment>,
}

impl LandingWatch {
    /// The limit on which spec and kernel last agreed.
    pub(crate) fn settled(&self) -> Option<Bytes> {
        self.settled
    }

    pub(crate) fn note_patch(&mut self, now: Moment, trigger: Option<Trigger>) {
        (self.sent_at, self.trigger) = (Some(now), trigger);
    }

    /// The trigger stays, because what was rolled back may land all the same.
    pub(crate) fn note_rollback(&mut self) {
        self.sent_at = None;
    }

    pub(crate) fn observe(&mut self, now: Moment, size: Size) -> Option<Landing> {
        let (from, to) = (
            *self.settled.get_or_insert(size.applied.limit),
            size.spec.limit,
        );
        if size.applied != size.spec || from == to {
            return None;
        }
        self.settled = Some(to);
        let took = self.sent_at.take().map(|at| now.since(at));
        Some(Landing {
            moved: Move { from, to },
            trigger: self.trigger,
            took,
        })
    }
}
