//! Notices that a new limit is in force, and that the kubelet has applied it.

use std::time::Duration;

use memlift_api::Bytes;

use super::ledger::Ledger;
use crate::io::{Move, Trigger};
use crate::time::Moment;

/// The kubelet's own write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Landing {
    pub(crate) moved: Move,
    /// Since this agent sent the patch.
    pub(crate) took: Option<Duration>,
}

#[derive(Debug, Default)]
pub(crate) struct LandingWatch {
    in_force: Option<Bytes>,
    settled: Option<Bytes>,
    /// Of memlift's latest patch. A lowering has none, unless it is for something else than giving back.
    pub(super) trigger: Option<Trigger>,
    sent_at: Option<Moment>,
}

impl LandingWatch {
    /// The limit on which spec and kubelet last agreed.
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

    /// Whoever wrote it.
    pub(crate) fn observe_kernel(&mut self, ledger: &Ledger) -> Option<Move> {
        arrival(&mut self.in_force, ledger.limit(), ledger.accepted())
    }

    pub(crate) fn observe_kubelet(&mut self, now: Moment, ledger: &Ledger) -> Option<Landing> {
        let moved = arrival(&mut self.settled, ledger.by_kubelet(), ledger.accepted())?;
        let took = self.sent_at.take().map(|at| now.since(at));
        Some(Landing { moved, took })
    }
}

/// `last` is the value at which `limit` last agreed with `spec`.
fn arrival(last: &mut Option<Bytes>, limit: Bytes, spec: Bytes) -> Option<Move> {
    let from = *last.get_or_insert(limit);
    (limit == spec && from != spec).then(|| {
        *last = Some(spec);
        Move { from, to: spec }
    })
}
