//! From a container's samples to the raise that it wants: when, and how large.

use memlift_api::Bytes;

use super::line;
use super::trend::Trend;
use crate::io::Trigger;
use crate::tuning::{self, LOOKAHEAD, SMALLEST_STEP, STEP_COVERS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Want {
    pub(crate) step: Bytes,
    pub(crate) trigger: Trigger,
}

impl Want {
    pub(crate) fn new(step: Bytes, trigger: Trigger) -> Self {
        Self { step, trigger }
    }

    /// `None` if that leaves nothing.
    pub(crate) fn at_most(self, most: Bytes) -> Option<Self> {
        let step = self.step.min(most);
        (step > Bytes::ZERO).then_some(Self { step, ..self })
    }
}

/// What notices a burst.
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
    /// At the threshold under `limit`. A held container hardly grows, so `rate` is the steepest
    /// growth seen since it got there.
    Caught { limit: Bytes, rate: Bytes },
    /// It was caught, and has been rising fast since.
    Rising,
}

#[derive(Debug, Default)]
pub(crate) struct Demand {
    burst: Burst,
    want: Option<Want>,
    early_want: Option<Want>,
    /// Pinned memory when the trend first pointed at the threshold. Growth may have ended just
    /// before, so only more of it earns the raise.
    foreseen_at: Option<Bytes>,
}

impl Demand {
    pub(crate) fn want(&self) -> Option<Want> {
        self.want
    }

    /// Growth too fresh to ask for a resize of its own, but worth a place in a sibling's: otherwise
    /// containers that burst together take turns, and each waits for two resizes.
    pub(crate) fn early_want(&self) -> Option<Want> {
        self.early_want
    }

    /// What a caught burst's rate calls for. It gets this much only where room is plentiful.
    pub(crate) fn burst_step(&self) -> Bytes {
        match self.burst {
            Burst::Caught { limit, rate } => rate
                .scaled(STEP_COVERS, 1)
                .min(tuning::LARGEST_BURST_STEP.of(limit)),
            Burst::None | Burst::Rising => Bytes::ZERO,
        }
    }

    /// Whether the next sample may turn a forecast into a want.
    pub(crate) fn awaits_proof(&self) -> bool {
        self.foreseen_at.is_some() && self.want.is_none()
    }

    pub(crate) fn observe(&mut self, trend: &Trend, pinned: Bytes, limit: Bytes, sensing: Sensing) {
        let (threshold, proof_seconds) = match sensing {
            Sensing::Brake => (line::under(limit), tuning::PROOF_WITH_BRAKE),
            Sensing::SamplesOnly => (
                tuning::THRESHOLD_WITHOUT_BRAKE.of(limit),
                tuning::PROOF_WITHOUT_BRAKE,
            ),
        };
        let (recent, sustained) = (trend.recent_rate(), trend.sustained_rate(proof_seconds));
        let arrives_soon = |rate: Bytes| pinned + rate.scaled(LOOKAHEAD, 1) >= threshold;
        let growing = |per_second: Bytes| {
            Want::new(
                step_for(per_second, limit),
                Trigger::Growing(pinned, per_second),
            )
        };

        let is_caught = line::catches(threshold, pinned);
        self.burst = match self.burst {
            Burst::Caught {
                limit: before,
                rate,
            } if is_caught && before == limit => Burst::Caught {
                limit,
                rate: rate.max(recent),
            },
            _ if is_caught => Burst::Caught {
                limit,
                rate: recent,
            },
            Burst::Caught { .. } | Burst::Rising if arrives_soon(recent) => Burst::Rising,
            _ => Burst::None,
        };
        self.foreseen_at = arrives_soon(sustained).then(|| self.foreseen_at.unwrap_or(pinned));
        self.want = if let Burst::Caught { rate, .. } = self.burst {
            Some(Want::new(step_for(rate, limit), Trigger::Caught(pinned)))
        } else if self
            .foreseen_at
            .is_some_and(|then| pinned > then + tuning::FURTHER_GROWTH)
        {
            Some(growing(sustained.max(recent)))
        } else if pinned >= tuning::THRASHING_FROM.of(limit) && trend.is_thrashing() {
            let step = tuning::THRASHING_STEP
                .of(limit)
                .max(SMALLEST_STEP)
                .floor_mib();
            Some(Want::new(step, Trigger::Thrashing(pinned)))
        } else {
            None
        };
        let in_earnest = pinned >= tuning::EARLY_WANT_FROM.of(limit) || self.burst != Burst::None;
        self.early_want = (in_earnest && arrives_soon(recent)).then(|| growing(recent));
    }
}

/// The raise for growth of `rate` a second under `limit`.
fn step_for(rate: Bytes, limit: Bytes) -> Bytes {
    let two_gaps = line::gap(limit).scaled(2, 1).min(tuning::TWO_GAPS_UP_TO);
    let least = tuning::LEAST_STEP.of(limit).max(two_gaps);
    let step = rate
        .scaled(STEP_COVERS, 1)
        .clamp(least, tuning::LARGEST_STEP.of(limit));
    step.max(SMALLEST_STEP).floor_mib()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, mib, run};

    /// The demand under 256 MiB after these MiB were pinned, a second apart.
    fn after(sensing: Sensing, pinned: &[u64]) -> Demand {
        let mut trend = Trend::new(at(0.0), &run("a", 256, pinned[0]), mib(pinned[0]));
        let mut demand = Demand::default();
        for (second, pinned) in pinned.iter().enumerate() {
            trend.record(at(second as f64), &run("a", 256, *pinned));
            demand.observe(&trend, mib(*pinned), mib(256), sensing);
        }
        demand
    }

    fn wanted(sensing: Sensing, pinned: &[u64]) -> Option<(&'static str, Bytes)> {
        after(sensing, pinned)
            .want()
            .map(|want| (want.trigger.code(), want.step))
    }

    #[test]
    fn a_jump_to_a_plateau_under_the_line_wants_nothing() {
        assert_eq!(wanted(Sensing::Brake, &[20, 215, 215, 215, 215, 215]), None);
    }

    #[test]
    fn a_caught_burst_keeps_its_rate_while_it_is_held() {
        let held = [24, 224, 225, 225, 225, 225];
        assert_eq!(wanted(Sensing::Brake, &held), Some(("caught", mib(512))));
        assert_eq!(after(Sensing::Brake, &held).burst_step(), mib(2000));
    }

    #[test]
    fn steady_growth_is_raised_before_it_reaches_the_line() {
        assert_eq!(wanted(Sensing::Brake, &[140, 150, 160, 170, 180]), None);
        assert_eq!(
            wanted(Sensing::Brake, &[140, 150, 160, 170, 180, 190]),
            Some(("growing", mib(100)))
        );
    }

    #[test]
    fn without_a_brake_four_fifths_of_the_limit_are_enough() {
        assert_eq!(
            wanted(Sensing::SamplesOnly, &[205]),
            Some(("caught", mib(64)))
        );
    }
}
