//! Where the brake's line, `memory.high`, sits under a limit, and what the kernel does at it.

use std::time::Duration;

use memlift_api::Bytes;

use crate::tuning;

pub(crate) fn under(limit: Bytes) -> Bytes {
    limit - gap(limit)
}

pub(crate) fn gap(limit: Bytes) -> Bytes {
    tuning::GAP
        .of(limit)
        .max(tuning::SMALLEST_GAP)
        .min(tuning::LARGEST_GAP.of(limit))
}

/// How far under the line a container has to be to count as clear of it.
pub(crate) fn clearance(limit: Bytes) -> Bytes {
    tuning::CLEARANCE.of(gap(limit))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mib;

    #[test]
    fn the_gap_is_a_tenth_but_at_least_32_mib_and_at_most_a_quarter() {
        assert_eq!(
            [64, 256, 1000].map(|limit| under(mib(limit))),
            [48, 224, 900].map(mib)
        );
    }
}
