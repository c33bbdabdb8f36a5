//! Whether a pod's cgroups are read at all, and how often.

use std::time::Duration;

use memlift_api::{BrakeOff, Bytes};

use super::brakes::NextBrake;
use super::situation::Situation;
use crate::container::run::Run;
use crate::container::{Container, Enrolment, arming_gate, line};
use crate::pod::state::PodState;
use crate::tuning::{self, FAST_SAMPLING, SLOW_SAMPLING};

/// `None` if there is nothing to look for.
pub(super) fn period(situation: &Situation, brakes: &[NextBrake]) -> Option<Duration> {
    let pod = situation.pod;
    let is_involved = |container: &Container| {
        container.is_enrolled() || container.enrolment == Enrolment::Unresizable
    };
    // Wherever there is a baseline, an earlier agent may have left a raise in the kernel.
    let is_wanted =
        pod.is_busy() || pod.baselines.exists() || pod.containers.iter().any(is_involved);
    let periods = brakes.iter().map(|next| period_of(situation, next));
    let period = periods.min().filter(|_| pod.sampler.is_current());
    (is_wanted && situation.node.can_resize()).then(|| period.unwrap_or(SLOW_SAMPLING))
}

fn period_of(situation: &Situation, next: &NextBrake) -> Duration {
    let needs_a_close_look = |container: &Container| {
        container.guard().is_some()
            || (container.is_raised() && container.give_back.quiet.awaits_peak(situation.now))
    };
    let (container, run) = (next.container, next.run);
    let could_grow =
        situation.pod.has_room(situation.node) && container.is_some_and(Container::has_headroom);
    let is_idle = next.brake.margin() == Bytes::ZERO
        && run.trend.is_flat()
        && container.is_some_and(|container| !container.is_raised())
        && !situation.pod.is_busy();
    let period = match next.brake.why_off() {
        None if is_idle => tuning::IDLE_SAMPLING,
        None => SLOW_SAMPLING,
        Some(BrakeOff::FarFromLimit) => arming_gate::sample_period(run.distance()),
        Some(BrakeOff::Blocked(_) | BrakeOff::HoldSpent | BrakeOff::Observing) => SLOW_SAMPLING,
        // It can have no brake, so only samples notice a burst.
        Some(_) if could_grow => FAST_SAMPLING,
        Some(_) => SLOW_SAMPLING,
    };
    if container.is_some_and(needs_a_close_look)
        || run.demand.awaits_proof()
        || run.sample.may_be_waiting_for_disk()
    {
        return period.min(FAST_SAMPLING);
    }
    period
}

/// For how long after a sample a change in `memory.events` can bring no news that matters.
pub(in crate::pod) fn pause_after_sample(pod: &PodState) -> Duration {
    let pause = |run: &Run| {
        let limit = run.sample.limits.limit;
        let distance = run.brake.line().unwrap_or(line::tripwire(limit)) - run.load().pinned;
        // The least time in which pinned memory can replace the cache under the line.
        let to_line = Duration::from_millis(distance.scaled(1000, tuning::FASTEST_RECLAIM.0).0);
        let is_still = run.trend.recent_rate() < tuning::RESTING_RATE.of(limit);
        if run.brake.holding_since().is_some() || (is_still && run.brake.margin() > Bytes::ZERO) {
            to_line.max(tuning::EVENTS_PAUSE_WITH_MARGIN)
        } else {
            to_line
        }
    };
    pod.runs()
        .map(pause)
        .fold(tuning::LONGEST_EVENTS_PAUSE, Duration::min)
}
