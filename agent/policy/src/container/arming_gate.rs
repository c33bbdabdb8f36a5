//! When a brake that is allowed stays off all the same, because it would cost a healthy container
//! something. Faster sampling stands in for it, and arms it before a burst can arrive.

use std::time::Duration;

use memlift_api::{BrakeOff, Bytes};

use super::line;
use super::trend::Trend;
use crate::io::RunSample;
use crate::time::{Moment, Streak};
use crate::tuning;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ArmingGate {
    /// The container is young, and far enough from the line.
    Starting {
        since: Moment,
    },
    Far,
    /// It uses the cache above the line. `low` is the least pinned memory since the brake gave way.
    CacheInUse {
        low: Bytes,
    },
    /// The brake may be on.
    Open {
        far: Streak,
        overrun: Streak,
    },
}

impl ArmingGate {
    pub(crate) fn observe(&mut self, now: Moment, sample: &RunSample, trend: &Trend, limit: Bytes) {
        let (line, pinned) = (line::under(limit), sample.pinned);
        let distance = line - pinned;
        let (share, least) = tuning::ALARMING_RISE;
        let alarming_rise = |from: Bytes| share.of(line - from).max(least);
        let fills_the_line = sample.usage + line::gap(limit) > line;
        let open = Self::Open {
            far: Streak::default(),
            overrun: Streak::default(),
        };
        *self = match *self {
            _ if line::catches(line, pinned) => open,
            Self::Starting { since }
                if now.since(since) < tuning::START_UP && distance > tuning::FAR_AT_START_UP =>
            {
                *self
            }
            Self::Starting { .. } | Self::Far if distance > tuning::FAR => Self::Far,
            Self::CacheInUse { low } if pinned < low + alarming_rise(low) && fills_the_line => {
                Self::CacheInUse {
                    low: low.min(pinned),
                }
            }
            Self::Open {
                mut far,
                mut overrun,
            } => {
                far.update(now, distance > tuning::FAR);
                overrun.update(now, line::is_overrun(line, sample.usage));
                let steady = trend.recent_rate().scaled(2, 1) < alarming_rise(pinned);
                if far.has_lasted(now, tuning::FAR_FOR) {
                    Self::Far
                } else if overrun.has_lasted(now, tuning::OVERRUN_TOLERATED)
                    || (steady && fills_the_line && trend.brake_costs_cache())
                {
                    Self::CacheInUse { low: pinned }
                } else {
                    Self::Open { far, overrun }
                }
            }
            _ => open,
        };
    }

    pub(crate) fn why_closed(self) -> Option<BrakeOff> {
        match self {
            Self::Starting { .. } | Self::Far => Some(BrakeOff::FarFromLimit),
            Self::CacheInUse { .. } => Some(BrakeOff::CacheInUse),
            Self::Open { .. } => None,
        }
    }

    /// How often to sample a container whose pinned memory is `distance` under the line.
    pub(crate) fn sample_period(self, distance: Bytes) -> Duration {
        let [slowest, .., fastest] = tuning::SAMPLE_PERIODS;
        let keeps_up = |period: &Duration| {
            tuning::FASTEST_GROWTH.extrapolated(Duration::from_secs(1), *period) <= distance
        };
        match self {
            Self::Starting { .. } | Self::Far => tuning::SAMPLE_PERIODS
                .into_iter()
                .find(keeps_up)
                .unwrap_or(fastest),
            Self::Open { overrun, .. } if !overrun.is_running() => slowest,
            Self::Open { .. } | Self::CacheInUse { .. } => tuning::CACHE_SAMPLING,
        }
    }
}
