//! When a tripwire on the container's own cgroup stays off, because runtimes that see it take it for
//! the limit. Faster sampling stands in for it, and arms it before a burst can arrive.

use std::time::Duration;

use memlift_api::Bytes;

use crate::time::{Moment, Streak};
use crate::tuning;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ArmingGate {
    /// The container is young, and far enough from the tripwire.
    Starting {
        since: Moment,
    },
    Far,
    Open {
        far: Streak,
    },
}

impl ArmingGate {
    /// `distance` is from pinned memory to the tripwire.
    pub(crate) fn observe(&mut self, now: Moment, distance: Bytes) {
        *self = match *self {
            Self::Starting { since }
                if now.since(since) < tuning::START_UP && distance > tuning::FAR_AT_START_UP =>
            {
                *self
            }
            Self::Starting { .. } | Self::Far if distance > tuning::FAR => Self::Far,
            Self::Starting { .. } | Self::Far => Self::Open {
                far: Streak::default(),
            },
            Self::Open { mut far } => {
                far.update(now, distance > tuning::FAR);
                if far.has_lasted(now, tuning::FAR_FOR) {
                    Self::Far
                } else {
                    Self::Open { far }
                }
            }
        };
    }

    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Open { .. })
    }
}

/// How often to sample a container that is `distance` from a tripwire which is off.
pub(crate) fn sample_period(distance: Bytes) -> Duration {
    let [.., fastest] = tuning::SAMPLE_PERIODS;
    let keeps_up = |period: &Duration| {
        tuning::FASTEST_GROWTH.extrapolated(Duration::from_secs(1), *period) <= distance
    };
    let mut periods = tuning::SAMPLE_PERIODS.into_iter();
    periods.find(keeps_up).unwrap_or(fastest)
}
