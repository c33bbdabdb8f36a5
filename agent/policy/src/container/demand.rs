//! From a container's samples to the raise that it wants: when, and how large.

use memlift_api::Bytes;

use super::line::{self, Load};
use super::trend::Trend;
use crate::io::Trigger;
use crate::tuning::{self, BURST_LOOKAHEAD, LOOKAHEAD, SMALLEST_STEP, STEP_COVERS};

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

/// What a container's demand is judged against.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) limit: Bytes,
    pub(crate) baseline: Bytes,
    pub(crate) sensing: Sensing,
    pub(crate) throttle: Throttle,
}

/// Whether the kubelet's own `memory.high` keeps the container from reaching its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Throttle {
    Clear,
    Reached,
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
    burst_step: Bytes,
    /// Whether its present growth would take it to its limit before a slow resize has landed.
    pub(crate) is_closing_in: bool,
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
        self.burst_step
    }

    /// For growth whose end is known. Thrashing is no growth.
    pub(crate) fn cut_to(&mut self, step: Bytes) {
        let cut = |want: Want| match want.trigger {
            Trigger::Thrashing(_) => Some(want),
            _ => want.at_most(step),
        };
        (self.want, self.early_want) = (self.want.and_then(cut), self.early_want.and_then(cut));
        self.burst_step = self.burst_step.min(step);
    }

    /// Whether the next sample may turn a forecast into a want.
    pub(crate) fn awaits_proof(&self) -> bool {
        self.foreseen_at.is_some() && self.want.is_none()
    }

    pub(crate) fn observe(&mut self, trend: &Trend, load: Load, terms: Terms) {
        let (limit, sensing, pinned) = (terms.limit, terms.sensing, load.pinned);
        let (threshold, proof_seconds) = match sensing {
            Sensing::Brake => (limit, tuning::PROOF_WITH_BRAKE),
            Sensing::SamplesOnly => (
                tuning::THRESHOLD_WITHOUT_BRAKE.of(limit),
                tuning::PROOF_WITHOUT_BRAKE,
            ),
        };
        let (recent, sustained) = (trend.recent_rate(), trend.sustained_rate(proof_seconds));
        let arrives_in = |seconds: u64, rate: Bytes| pinned + rate.scaled(seconds, 1) >= threshold;
        let growing = |per_second: Bytes| {
            Want::new(
                step_for(per_second, limit),
                Trigger::Growing(pinned, per_second),
            )
        };
        // No trend tells a burst from a peak that will fit. A brake leaves time to find out, so a
        // forecast counts only for a container that has outgrown its baseline anyway.
        let may_foresee = sensing == Sensing::SamplesOnly || pinned.min(limit) > terms.baseline;
        let has_arrived = match sensing {
            _ if terms.throttle == Throttle::Reached => true,
            Sensing::Brake => load.is_past(limit),
            Sensing::SamplesOnly => line::catches(threshold, pinned),
        };
        let is_bursting = arrives_in(BURST_LOOKAHEAD, recent);
        let is_caught = has_arrived
            || (may_foresee && is_bursting && line::catches(line::tripwire(limit), pinned));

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
            Burst::Caught { .. } | Burst::Rising if is_bursting => Burst::Rising,
            _ => Burst::None,
        };
        self.burst_step = match self.burst {
            Burst::Caught { rate, .. } => {
                let (least, most) = (
                    tuning::BURST_STEP.0.of(limit),
                    tuning::BURST_STEP.1.of(limit),
                );
                let step = if has_arrived && trend.has_jumped() {
                    most
                } else {
                    rate.scaled(STEP_COVERS, 1)
                };
                step.max(self.burst_step).clamp(least, most)
            }
            Burst::None | Burst::Rising => Bytes::ZERO,
        };
        let is_foreseen = may_foresee && arrives_in(LOOKAHEAD, sustained);
        self.foreseen_at = is_foreseen.then(|| self.foreseen_at.unwrap_or(pinned));
        self.want = match self.burst {
            Burst::Caught { rate, .. } if has_arrived => {
                // Under a raise that someone else has reverted, it can be far past the limit.
                let step = step_for(rate, limit).max((pinned - limit).scaled(2, 1).floor_mib());
                Some(Want::new(step, Trigger::Caught(pinned)))
            }
            Burst::Caught { rate, .. } => Some(growing(rate)),
            _ if self
                .foreseen_at
                .is_some_and(|then| pinned > then + tuning::FURTHER_GROWTH) =>
            {
                Some(growing(sustained.max(recent)))
            }
            _ if pinned >= tuning::THRASHING_FROM.of(limit) && trend.is_thrashing() => {
                let step = tuning::THRASHING_STEP.of(limit).max(SMALLEST_STEP);
                Some(Want::new(step.floor_mib(), Trigger::Thrashing(pinned)))
            }
            _ => None,
        };
        self.is_closing_in =
            recent > tuning::RESTING_RATE.of(limit) && arrives_in(LOOKAHEAD, recent);
        let in_earnest = pinned >= tuning::EARLY_WANT_FROM.of(limit) || self.burst != Burst::None;
        self.early_want = (in_earnest && is_bursting).then(|| growing(recent));
    }
}

/// The raise for growth of `rate` a second under `limit`.
fn step_for(rate: Bytes, limit: Bytes) -> Bytes {
    let least = tuning::LEAST_STEP
        .of(limit)
        .max(limit.min(tuning::LEAST_STEP_UP_TO));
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
    fn after(sensing: Sensing, baseline: u64, pinned: &[u64]) -> Demand {
        let mut trend = Trend::new(at(0.0), &run("a", 256, pinned[0]), mib(pinned[0]));
        let mut demand = Demand::default();
        let terms = Terms {
            limit: mib(256),
            baseline: mib(baseline),
            sensing,
            throttle: Throttle::Clear,
        };
        for (second, pinned) in pinned.iter().enumerate() {
            trend.record(at(second as f64), &run("a", 256, *pinned));
            demand.observe(
                &trend,
                Load {
                    pinned: mib(*pinned),
                    usage: mib(*pinned),
                },
                terms,
            );
        }
        demand
    }

    fn wanted(sensing: Sensing, baseline: u64, pinned: &[u64]) -> Option<(&'static str, Bytes)> {
        let want = after(sensing, baseline, pinned).want();
        want.map(|want| (want.trigger.code(), want.step))
    }

    #[test]
    fn nothing_within_the_baseline_wants_a_raise() {
        for pinned in [
            &[20, 250][..],
            &[20, 256, 256, 256],
            &[200, 210, 220, 230, 240, 250],
        ] {
            assert_eq!(wanted(Sensing::Brake, 256, pinned), None);
        }
    }

    #[test]
    fn a_caught_burst_keeps_its_rate_while_it_is_held() {
        let held = [57, 257, 258, 258, 258, 258];
        assert_eq!(
            wanted(Sensing::Brake, 256, &held),
            Some(("caught", mib(512)))
        );
        let steady = [57, 157, 257, 258, 258, 258, 258];
        assert_eq!(after(Sensing::Brake, 256, &steady).burst_step(), mib(1000));
    }

    #[test]
    fn a_burst_from_a_plateau_may_be_of_any_pace_and_a_leak_is_slow() {
        let step = |pinned: &[u64]| after(Sensing::Brake, 256, pinned).burst_step();
        assert_eq!(step(&[243, 243, 243, 257]), mib(11 * 256));
        assert_eq!(step(&[0, 0, 0, 257]), mib(11 * 256));
        assert_eq!(step(&[251, 253, 255, 257]), mib(256));
    }

    #[test]
    fn past_its_baseline_growth_is_raised_ahead_of_the_limit_and_a_plateau_is_not() {
        let wanted = |pinned: &[u64]| wanted(Sensing::Brake, 128, pinned);
        assert_eq!(wanted(&[170, 180, 190, 200, 210]), None);
        assert_eq!(
            wanted(&[170, 180, 190, 200, 210, 220]),
            Some(("growing", mib(100)))
        );
        assert_eq!(wanted(&[130, 230]), Some(("growing", mib(512))));
        assert_eq!(wanted(&[250, 250, 250]), None);
    }

    #[test]
    fn without_a_brake_four_fifths_of_the_limit_are_enough() {
        assert_eq!(
            wanted(Sensing::SamplesOnly, 256, &[205]),
            Some(("caught", mib(64)))
        );
    }
}
