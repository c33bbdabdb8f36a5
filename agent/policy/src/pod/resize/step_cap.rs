//! After a no, a pod asks for less, for a while.

use memlift_api::Bytes;

use crate::time::Moment;
use crate::tuning::{REFUSAL_REMEMBERED, SMALLER_TRIES, SMALLEST_STEP, URGENT_ROUND_PERIOD};

#[derive(Clone, Copy, Debug)]
pub(super) struct StepCap {
    /// The most to ask for, over all containers.
    pub(super) largest: Bytes,
    pub(super) smaller_tries: u32,
    until: Moment,
}

impl StepCap {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            largest: Bytes::MAX,
            smaller_tries: 0,
            until: now + REFUSAL_REMEMBERED,
        }
    }

    /// `None` if asking for `size` at once is not worth it.
    pub(super) fn lowered_to(self, now: Moment, size: Bytes) -> Option<Self> {
        let lowered = Self {
            largest: size.floor_mib(),
            smaller_tries: self.smaller_tries + 1,
            ..Self::new(now)
        };
        (size >= SMALLEST_STEP && self.smaller_tries < SMALLER_TRIES).then_some(lowered)
    }

    pub(super) fn kept_past(self, pause_end: Moment) -> Self {
        Self {
            until: pause_end + REFUSAL_REMEMBERED,
            ..self
        }
    }

    pub(super) fn is_fresh(self, now: Moment) -> bool {
        self.until.since(now) + URGENT_ROUND_PERIOD > REFUSAL_REMEMBERED
    }

    pub(super) fn has_expired(self, now: Moment) -> bool {
        now >= self.until
    }
}
