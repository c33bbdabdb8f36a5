//! Shorthands for sizes, which are bytes, and for times, which count from a scenario's start.

use std::time::Duration;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub(crate) const PAGE: u64 = 4096;

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn whole_pages(bytes: u64) -> u64 {
    bytes - bytes % PAGE
}

/// What arrives in `span` at `rate` bytes a second.
pub(crate) fn amount(rate: u64, span: Duration) -> u64 {
    (u128::from(rate) * span.as_nanos() / 1_000_000_000) as u64
}

/// The shortest span in which `bytes` arrive at `rate` bytes a second.
pub(crate) fn time_for(bytes: u64, rate: u64) -> Duration {
    Duration::from_nanos((u128::from(bytes) * 1_000_000_000).div_ceil(u128::from(rate)) as u64)
}
