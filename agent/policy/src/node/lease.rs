//! The keeper's lease: the time by which the engine promises to have written again. Once it has
//! passed, the keeper releases every brake.

use std::time::Duration;

use crate::time::Moment;
use crate::tuning::{HEAD_START, LEASE_WITH_NO_BRAKE, LONGEST_LEASE};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lease {
    pub until: Moment,
    pub renew_at: Moment,
}

impl Lease {
    pub(super) fn new(now: Moment, shortest_hold: Option<Duration>, ready: bool) -> Self {
        let length = match shortest_hold {
            Some(left) => (left + HEAD_START).min(LONGEST_LEASE),
            None if ready => LEASE_WITH_NO_BRAKE,
            // Frequent renewals let the readiness probe pass soon.
            None => LONGEST_LEASE,
        };
        // On the ticks that samples use, so that a renewal costs no wake-up of its own.
        let tick = now.next_tick(length.max(LONGEST_LEASE) / 3);
        Self {
            until: now + length,
            renew_at: tick.min(now + length / 2),
        }
    }

    /// Whether a brake may go on under this lease, when the policy now calls for `needed`.
    /// The keeper must know of a shorter hold before it can begin.
    pub fn covers(self, now: Moment, needed: Self) -> bool {
        now < self.until && self.until <= needed.until
    }
}
