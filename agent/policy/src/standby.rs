//! When a brake that is allowed stays off all the same, because it would cost a healthy container
//! something. Faster sampling stands in for it, and arms it before a burst can arrive.

use std::time::Duration;

use crate::brake;
use crate::cause::Cause;
use crate::sample::RunSample;
use crate::trend::Trend;
use crate::units::{Bytes, Moment};

/// The fastest growth, per second, that sampling has to keep up with.
const FASTEST_GROWTH: Bytes = Bytes::mib(20_000);
/// The same where cache has to be reclaimed first, which is when the kernel sends notifications.
const FASTEST_RECLAIM: Bytes = Bytes::mib(4_000);
const PERIODS: [Duration; 5] = [
    Duration::from_millis(1000),
    Duration::from_millis(500),
    Duration::from_millis(200),
    Duration::from_millis(100),
    Duration::from_millis(20),
];

/// Runtimes size their heaps as they start, and Node takes `memory.high` for the limit.
const START_UP: Duration = Duration::from_secs(60);
const FAR_AT_START_UP: Bytes = Bytes::mib(400);
const FAR: Bytes = Bytes::mib(2048);
/// After a raise the line is far away too, but the burst may not be over.
const FAR_FOR: Duration = Duration::from_secs(10);

/// Cache that reclaim cannot free in time, such as dirty pages, gets the container slowed too.
const OVERRUN_TOLERATED: Duration = Duration::from_millis(500);
/// At its limit the kernel reports every reclaim, so this only backs the notifications up.
const CACHE_PERIOD: Duration = Duration::from_millis(200);

/// The least time in which pinned memory can replace `cache`.
pub(crate) fn time_to_cross(cache: Bytes) -> Duration {
    Duration::from_millis(cache.scaled(1000, FASTEST_RECLAIM.0).0)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Standby {
    Starting {
        since: Moment,
    },
    Far,
    /// `low` is the least pinned memory since the brake gave way.
    Yielded {
        low: Bytes,
    },
    Engaged {
        far_since: Option<Moment>,
        overrun_since: Option<Moment>,
    },
}

const ENGAGED: Standby = Standby::Engaged {
    far_since: None,
    overrun_since: None,
};

impl Standby {
    pub(crate) fn update(&mut self, now: Moment, sample: &RunSample, trend: &Trend, limit: Bytes) {
        let (line, pinned) = (brake::line(limit), sample.pinned);
        let distance = line - pinned;
        // The rise over `low` that may be the start of a burst.
        let alarming = |low: Bytes| (line - low).scaled(1, 4).max(Bytes::mib(2));
        let fills_the_line = sample.usage + brake::gap(limit) > line;
        *self = match *self {
            _ if brake::catches(line, pinned) => ENGAGED,
            Self::Starting { since }
                if now.since(since) < START_UP && distance > FAR_AT_START_UP =>
            {
                *self
            }
            Self::Starting { .. } | Self::Far if distance > FAR => Self::Far,
            Self::Yielded { low } if pinned < low + alarming(low) && fills_the_line => {
                Self::Yielded {
                    low: low.min(pinned),
                }
            }
            Self::Engaged {
                far_since,
                overrun_since,
            } => {
                let since =
                    |earlier: Option<Moment>, holds: bool| holds.then(|| earlier.unwrap_or(now));
                let lasted = |since: Option<Moment>, span: Duration| {
                    since.is_some_and(|at| now.since(at) >= span)
                };
                let far_since = since(far_since, distance > FAR);
                let overrun_since = since(overrun_since, brake::overrun(line, sample.usage));
                let steady = trend.recent_rate().scaled(2, 1) < alarming(pinned);
                if lasted(far_since, FAR_FOR) {
                    Self::Far
                } else if lasted(overrun_since, OVERRUN_TOLERATED)
                    || (steady && fills_the_line && trend.brake_costs_cache())
                {
                    Self::Yielded { low: pinned }
                } else {
                    Self::Engaged {
                        far_since,
                        overrun_since,
                    }
                }
            }
            _ => ENGAGED,
        };
    }

    pub(crate) fn cause(self) -> Option<Cause> {
        match self {
            Self::Starting { .. } | Self::Far => Some(Cause::Far),
            Self::Yielded { .. } => Some(Cause::CacheInUse),
            Self::Engaged { .. } => None,
        }
    }

    /// How often to sample a container whose pinned memory is `distance` under the line.
    pub(crate) fn period(self, distance: Bytes) -> Duration {
        let [slowest, .., fastest] = PERIODS;
        match self {
            Self::Starting { .. } | Self::Far => PERIODS
                .into_iter()
                .find(|period| {
                    FASTEST_GROWTH.extrapolated(Duration::from_secs(1), *period) <= distance
                })
                .unwrap_or(fastest),
            Self::Yielded { .. }
            | Self::Engaged {
                overrun_since: Some(_),
                ..
            } => CACHE_PERIOD,
            Self::Engaged { .. } => slowest,
        }
    }
}
