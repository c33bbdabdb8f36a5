//! The state machine of giving back, one for each container.
//!
//! ```text
//! Waiting ─▶ Reclaiming ─▶ Lowering
//!    ▲───────────┴────────────┘
//! ```
//!
//! A limit written below pinned memory kills. So a line guards the lower limit from before the
//! lowering is sent. Once that is in the spec, the ledger keeps the line for as long as it can land.

use memlift_api::Bytes;

use super::line::PendingLimit;
use super::quiet::Quiet;
use crate::call::Backoff;
use crate::io::Motive;
use crate::time::Moment;
use crate::tuning;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    /// For a raise, or for the quiet time to pass.
    Waiting,
    /// Since then, the brake drops cache, which the kubelet would count against the lower limit.
    Reclaiming(PendingLimit, Moment),
    /// The lower limit has been asked for.
    Lowering(PendingLimit),
}

#[derive(Debug)]
pub(crate) struct GiveBack {
    state: State,
    pub(crate) quiet: Quiet,
    /// Of the latest lowering.
    motive: Motive,
    /// Lowerings that did not get through. They hold up the next lowering, but no raise.
    failures: Backoff,
    /// A neighbour is held for a recall, so one that comes to nothing must not come again and again.
    recalls: Backoff,
}

impl GiveBack {
    pub(crate) fn new(now: Moment) -> Self {
        Self {
            state: State::Waiting,
            quiet: Quiet::new(now),
            motive: Motive::Quiet,
            failures: Backoff::default(),
            recalls: Backoff::default(),
        }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    pub(crate) fn motive(&self) -> Motive {
        self.motive
    }

    /// Where the limit is going.
    pub(crate) fn target(&self) -> Option<PendingLimit> {
        match self.state {
            State::Waiting => None,
            State::Reclaiming(target, _) | State::Lowering(target) => Some(target),
        }
    }

    pub(crate) fn may_begin(&self, now: Moment) -> bool {
        self.state == State::Waiting && self.failures.is_over(now)
    }

    pub(crate) fn may_be_recalled(&self, now: Moment) -> bool {
        self.recalls.is_over(now)
    }

    /// No resize is hoped for any more, and the kubelet has applied this limit.
    pub(crate) fn observe_no_resize(&mut self, now: Moment, applied: Bytes) {
        if let State::Lowering(target) = self.state {
            if applied > target.limit {
                self.failures.fail(now, tuning::REFUSAL_PAUSES);
                self.quiet.restart(now);
            }
            self.state = State::Waiting;
        }
    }

    /// Any resize that lands shows that the next one is worth a try.
    pub(crate) fn note_landing(&mut self) {
        (self.failures, self.recalls) = Default::default();
    }

    pub(crate) fn reclaim(&mut self, now: Moment, target: PendingLimit, motive: Motive) {
        (self.state, self.motive) = (State::Reclaiming(target, now), motive);
        if motive == Motive::Recall {
            self.recalls.fail(now, tuning::REFUSAL_PAUSES);
        }
    }

    pub(crate) fn lower(&mut self, target: PendingLimit) {
        self.quiet.forget_raise();
        self.state = State::Lowering(target);
    }

    /// The memory is needed after all, which is no failure.
    pub(crate) fn call_off(&mut self, now: Moment) {
        if std::mem::replace(&mut self.state, State::Waiting) != State::Waiting {
            self.quiet.restart(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, mib};

    fn target() -> PendingLimit {
        PendingLimit::new(mib(256), mib(100), Bytes::ZERO)
    }

    #[test]
    fn only_a_lowering_that_has_not_landed_holds_up_the_next() {
        let may_begin = |applied| {
            let mut give_back = GiveBack::new(at(0.0));
            give_back.lower(target());
            assert!(!give_back.may_begin(at(45.0)));
            give_back.observe_no_resize(at(45.0), mib(applied));
            [54.0, 55.0].map(|second| give_back.may_begin(at(second)))
        };
        assert_eq!([256, 512].map(may_begin), [[true, true], [false, true]]);
    }

    #[test]
    fn reclaiming_that_is_called_off_starts_the_quiet_time_again() {
        let mut give_back = GiveBack::new(at(0.0));
        give_back.reclaim(at(0.0), target(), Motive::Quiet);
        give_back.call_off(at(100.0));
        assert_eq!(give_back.target(), None);
        assert!(!give_back.quiet.has_lasted(at(101.0), tuning::BRIEF_QUIET));
    }
}
