//! Instants on the caller's clock.

use std::ops::Add;
use std::time::Duration;

/// A point on the caller's monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Duration);

impl Moment {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    /// The next multiple of `period`, so that everything with that period shares one wake-up.
    pub fn next_tick(self, period: Duration) -> Self {
        let period = period.as_millis() as u64;
        let ticks = self.0.as_millis() as u64 / period + 1;
        Self(Duration::from_millis(ticks * period))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

/// Since when a condition has held without a break.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Streak(Option<Moment>);

impl Streak {
    pub(crate) fn update(&mut self, now: Moment, holds: bool) {
        self.0 = holds.then(|| self.0.unwrap_or(now));
    }

    /// `None` while the condition does not hold.
    pub(crate) fn length(self, now: Moment) -> Option<Duration> {
        self.0.map(|start| now.since(start))
    }

    pub(crate) fn has_lasted(self, now: Moment, span: Duration) -> bool {
        self.length(now).is_some_and(|length| length >= span)
    }
}
