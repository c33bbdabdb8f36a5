//! From a container's samples to the raise that it wants.

use crate::brake;
use crate::trend::Trend;
use crate::units::Bytes;

/// A smaller raise is not worth a resize.
pub const SMALLEST_STEP: Bytes = Bytes::mib(8);
/// Seconds ahead that steady growth is followed: the slowest usual resize.
const LOOKAHEAD: u64 = 5;
/// Seconds of growth that one step should cover.
const STEP_COVERS: u64 = 10;
/// The most that a step, and a leap, adds: in multiples of the limit.
const LARGEST_STEP: u64 = 2;
const LARGEST_LEAP: u64 = 9;

/// The whole MiB between a limit and its ceiling.
pub(crate) fn headroom(limit: Bytes, ceiling: Bytes) -> Bytes {
    (ceiling - limit).floor_mib()
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Trigger {
    #[error("pinned memory reached {0}")]
    Caught(Bytes),
    #[error("pinned memory was at {0} and growing by {1} a second")]
    Growing(Bytes, Bytes),
    #[error("pinned memory of {0} left so little cache that the container was thrashing")]
    Thrashing(Bytes),
    #[error("it was OOM-killed at its limit")]
    Killed,
    #[error("the kubelet had left the pod's cgroup too small, which another resize repairs")]
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Want {
    pub(crate) step: Bytes,
    pub(crate) trigger: Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sensing {
    Brake,
    /// Nothing will catch a burst, so raises have to come earlier.
    SamplesOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Burst {
    #[default]
    None,
    /// It was caught, and has been rising fast since.
    Caught,
}

#[derive(Debug, Default)]
pub(crate) struct Demand {
    /// The limit under which the container was caught, and the steepest growth seen since.
    /// A held container hardly grows, so its rate says nothing by the time the step is sized.
    caught: Option<(Bytes, Bytes)>,
    want: Option<Want>,
    hunch: Option<Want>,
    burst: Burst,
    /// Pinned memory when the trend first pointed at the line. Growth may have ended just before,
    /// so only more of it earns the raise.
    foreseen_at: Option<Bytes>,
}

impl Demand {
    pub(crate) fn want(&self) -> Option<Want> {
        self.want
    }

    /// Growth too fresh to ask for a resize of its own, but worth a place in a sibling's: otherwise
    /// containers that burst together take turns, and each waits for two resizes.
    pub(crate) fn hunch(&self) -> Option<Want> {
        self.hunch
    }

    /// What a caught burst's rate calls for. A second resize would keep it waiting three times as
    /// long as the first, so it may have this much where room is plentiful and can be returned.
    pub(crate) fn leap(&self) -> Bytes {
        self.caught.map_or(Bytes::ZERO, |(limit, rate)| {
            rate.scaled(STEP_COVERS, 1)
                .min(limit.scaled(LARGEST_LEAP, 1))
        })
    }

    /// Whether the next sample may turn a forecast into a want.
    pub(crate) fn awaits_proof(&self) -> bool {
        self.foreseen_at.is_some() && self.want.is_none()
    }

    pub(crate) fn update(&mut self, trend: &Trend, pinned: Bytes, limit: Bytes, sensing: Sensing) {
        let (threshold, proof_seconds) = match sensing {
            Sensing::Brake => (brake::line(limit), 4),
            Sensing::SamplesOnly => (limit.scaled(4, 5), 2),
        };
        let least = limit
            .scaled(1, 8)
            .max(brake::gap(limit).scaled(2, 1).min(Bytes::mib(64)));
        let step_for = |rate: Bytes| {
            let step = rate
                .scaled(STEP_COVERS, 1)
                .clamp(least, limit.scaled(LARGEST_STEP, 1));
            step.max(SMALLEST_STEP).floor_mib()
        };
        self.caught = brake::catches(threshold, pinned).then(|| {
            let before = self
                .caught
                .filter(|(under, _)| *under == limit)
                .unwrap_or_default();
            (limit, before.1.max(trend.recent_rate()))
        });
        let rate = trend.sustained_rate(proof_seconds);
        let foreseen = pinned + rate.scaled(LOOKAHEAD, 1) >= threshold;
        self.foreseen_at = foreseen.then(|| self.foreseen_at.unwrap_or(pinned));
        let want = if let Some((_, rate)) = self.caught {
            Some((step_for(rate), Trigger::Caught(pinned)))
        } else if self
            .foreseen_at
            .is_some_and(|then| pinned > then + Bytes::MIB.scaled(1, 2))
        {
            let rate = rate.max(trend.recent_rate());
            Some((step_for(rate), Trigger::Growing(pinned, rate)))
        } else if pinned >= limit.scaled(3, 4) && trend.is_thrashing() {
            let step = limit.scaled(1, 2).max(SMALLEST_STEP).floor_mib();
            Some((step, Trigger::Thrashing(pinned)))
        } else {
            None
        };
        self.want = want.map(|(step, trigger)| Want { step, trigger });
        let rate = trend.recent_rate();
        // Every container grows fast as it starts. One that was just caught is still in its burst.
        let in_earnest = pinned >= limit.scaled(1, 2) || self.burst == Burst::Caught;
        let rising = pinned + rate.scaled(LOOKAHEAD, 1) >= threshold;
        self.burst = match (self.caught, rising) {
            (Some(_), _) => Burst::Caught,
            (None, true) => self.burst,
            (None, false) => Burst::None,
        };
        self.hunch = (rising && in_earnest).then(|| Want {
            step: step_for(rate),
            trigger: Trigger::Growing(pinned, rate),
        });
    }
}

impl Trigger {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Caught(_) => "caught",
            Self::Growing(..) => "growing",
            Self::Thrashing(_) => "thrashing",
            Self::Killed => "killed",
            Self::Repair => "repair",
        }
    }
}
