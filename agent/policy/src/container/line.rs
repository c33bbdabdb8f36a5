//! Where `memory.high`, the line, belongs for a limit, and what the kernel does at it.

use std::time::Duration;

use memlift_api::Bytes;

use crate::tuning;

/// The kernel rounds a line down to a page, and no page is larger.
pub(crate) const LARGEST_PAGE: Bytes = Bytes(64 * 1024);

pub(crate) fn tripwire(limit: Bytes) -> Bytes {
    limit - gap(limit)
}

pub(crate) fn gap(limit: Bytes) -> Bytes {
    tuning::GAP
        .of(limit)
        .max(tuning::SMALLEST_GAP)
        .min(tuning::LARGEST_GAP.of(limit))
}

pub(crate) fn margin(limit: Bytes) -> Bytes {
    let (least, most) = tuning::MARGIN_BOUNDS;
    tuning::MARGIN.of(limit).clamp(least, most)
}

/// A limit that the kubelet has yet to write. That write kills a container which has pinned more,
/// so a line under it takes the margin's place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PendingLimit {
    pub limit: Bytes,
    pub line: Bytes,
}

impl PendingLimit {
    /// The line stays well clear of `fits`, and slows nothing within `entitled`.
    pub(crate) fn new(limit: Bytes, fits: Bytes, entitled: Bytes) -> Self {
        let halfway = (fits.min(limit) + limit).scaled(1, 2);
        let line = halfway.floor_to(LARGEST_PAGE).max(hard(limit, entitled));
        Self { limit, line }
    }

    /// Whether the line is too weak to stop the container short of the limit.
    pub(crate) fn is_slipping(self, pinned: Bytes) -> bool {
        pinned > self.line + tuning::SLIP.of(self.limit - self.line)
    }
}

/// The last resort against a write of `limit` by the kubelet: its long sleeps outlast that write.
pub(crate) fn hard(limit: Bytes, entitled: Bytes) -> Bytes {
    let line = limit - tuning::MARGIN_UNDER_PENDING.of(limit).max(gap(limit));
    let least = tuning::SLEEPLESS_LINE.of(entitled.min(limit));
    line.floor_to(LARGEST_PAGE).max(least.ceil_to(LARGEST_PAGE))
}

/// Whether reclaim has nothing left to take, so that the kernel slows the container at `line`.
pub(crate) fn catches(line: Bytes, pinned: Bytes) -> bool {
    pinned + Bytes::MIB >= line
}

/// Whether `usage` is so far over `line` that the kernel puts threads to sleep.
pub(crate) fn is_overrun(line: Bytes, usage: Bytes) -> bool {
    usage > tuning::SLEEPLESS_UP_TO.of(line)
}

/// How long the kernel puts a thread to sleep for each 64 pages that it takes.
pub(crate) fn sleep(line: Bytes, usage: Bytes) -> Duration {
    let overage = (usage - line).0.min(line.0) as f64 / line.0.max(1) as f64;
    tuning::SLEEP_FACTOR
        .mul_f64(overage * overage)
        .min(tuning::LONGEST_SLEEP)
}

/// What counts against a container's limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Load {
    pub(crate) pinned: Bytes,
    /// Cache included.
    pub(crate) usage: Bytes,
}

impl Load {
    /// Whether it would be dead by now without a margin.
    pub(crate) fn is_past(self, limit: Bytes) -> bool {
        self.usage > limit && catches(limit, self.pinned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mib;

    #[test]
    fn the_gap_is_a_tenth_but_at_least_32_mib_and_at_most_a_quarter() {
        assert_eq!(
            [64, 256, 1000].map(|limit| tripwire(mib(limit))),
            [48, 224, 900].map(mib)
        );
    }

    #[test]
    fn the_line_under_a_pending_limit_stays_clear_of_what_fits() {
        let line = |fits| PendingLimit::new(mib(1000), mib(fits), Bytes::ZERO).line;
        assert_eq!([100, 900].map(line), [800, 950].map(mib));
    }

    #[test]
    fn no_line_under_a_pending_limit_slows_what_the_container_is_entitled_to() {
        let line = PendingLimit::new(mib(1000), mib(100), mib(1000)).line;
        assert!(line < mib(1000) && !is_overrun(line, mib(1000)));
    }
}
