//! One run of a container, from its cgroup appearing to its going.

use memlift_api::Bytes;

use super::arming_gate::ArmingGate;
use super::brake::Brake;
use super::brake::State::{Holding, Off};
use super::demand::Demand;
use super::held_time::HeldTime;
use super::line::{self, Load, PendingLimit};
use super::trend::Trend;
use crate::context::Turn;
use crate::io::{Limits, LogLine, MetricEvent, Occupancy, RunSample};
use crate::reporter::Reporter;
use crate::time::Moment;
use crate::tuning;

/// What is known of a run's age when its cgroup is first seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// It was not there a moment ago, so all that it holds is growth.
    Started,
    /// The pod's status named it before memlift looked.
    Found,
    /// Nothing tells: memlift was not looking, and the status may be far behind.
    Unknown,
}

/// How its container is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Match {
    ByStatus,
    /// At best a presumption: no other container that could be starting has its limit.
    ByLimit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Life {
    /// Its cgroup has no process yet.
    Unborn,
    Alive,
    /// Its processes are on their way out.
    Killed(Moment),
    Over,
}

impl Life {
    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Killed(_) | Self::Over)
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) sample: RunSample,
    /// The limit at the first sample.
    pub(crate) first_limit: Bytes,
    pub(crate) first_seen: Moment,
    pub(crate) matched: Match,
    pub(crate) life: Life,
    pub(crate) trend: Trend,
    pub(crate) demand: Demand,
    pub(crate) gate: ArmingGate,
    pub(crate) brake: Brake,
    pub(crate) held: HeldTime,
    /// The `oom_kill` count that has been dealt with.
    pub(crate) kills_seen: u64,
    pub(crate) write_failed_at: Option<Moment>,
    /// Whether it has been past the limit that it would have without memlift.
    has_outgrown: bool,
    /// How much of its limit the rest of the pod has taken.
    taken: Load,
    /// As much of that as would lie in an init container's limit, but for a raise.
    slack: Bytes,
    pod_limits: Limits,
}

impl Run {
    pub(crate) fn new(now: Moment, sample: RunSample, origin: Origin) -> Self {
        let (pinned_before, kills_seen) = match origin {
            Origin::Started => (Bytes::ZERO, 0),
            Origin::Found | Origin::Unknown => (sample.pinned, sample.oom_kill),
        };
        let gate = match origin {
            Origin::Found => ArmingGate::Far,
            Origin::Started | Origin::Unknown => ArmingGate::Starting { since: now },
        };
        Self {
            first_limit: sample.limits.limit,
            first_seen: now,
            matched: Match::ByLimit,
            life: match sample.occupancy {
                Occupancy::Populated => Life::Alive,
                Occupancy::Empty => Life::Unborn,
            },
            trend: Trend::new(now, &sample, pinned_before),
            demand: Demand::default(),
            gate,
            brake: Brake::new(),
            held: HeldTime::default(),
            kills_seen,
            write_failed_at: None,
            has_outgrown: false,
            taken: Load::default(),
            slack: Bytes::ZERO,
            pod_limits: Limits::default(),
            sample,
        }
    }

    /// Growth that is seen only after a gap may have ended long ago, so it is no trend.
    pub(crate) fn observe_sample(&mut self, now: Moment, sample: RunSample, is_after_gap: bool) {
        self.life = match (self.life, sample.occupancy) {
            (Life::Unborn, Occupancy::Populated) => Life::Alive,
            (Life::Alive | Life::Killed(_), Occupancy::Empty) => Life::Over,
            // The kill was in a cgroup of the workload's own making.
            (Life::Killed(at), Occupancy::Populated) if now.since(at) >= tuning::DYING_TAKES => {
                Life::Alive
            }
            (life, _) => life,
        };
        if is_after_gap {
            self.trend = Trend::new(now, &sample, sample.pinned);
        }
        self.trend.record(now, &sample);
        self.sample = sample;
    }

    pub(crate) fn observe_baseline(&mut self, baseline: Bytes, spare_in_pod: Bytes) {
        let (most, load) = (
            baseline.min(self.sample.limits.by_kubelet),
            self.load().pinned,
        );
        let is_crowded_out = load > most && spare_in_pod == Bytes::ZERO;
        self.has_outgrown |= self.sample.pinned > most || is_crowded_out;
        self.slack = (load + spare_in_pod - most).min(self.taken.pinned);
    }

    /// The load that it could have without memlift, unless it would be dead by now.
    pub(crate) fn entitled(&self, baseline: Bytes) -> Bytes {
        let most = baseline.min(self.sample.limits.by_kubelet) + self.slack;
        if self.has_outgrown { Bytes::ZERO } else { most }
    }

    pub(crate) fn observe_pod(&mut self, now: Moment, taken: Load, pod_limits: Limits) {
        (self.taken, self.pod_limits) = (taken, pod_limits);
        self.gate.observe(now, self.distance());
    }

    pub(crate) fn own_load(&self) -> Load {
        self.load_without(Bytes::MAX)
    }

    /// With what the rest of the pod has taken, so that it reaches its limit as the pod does.
    pub(crate) fn load(&self) -> Load {
        self.load_without(Bytes::ZERO)
    }

    /// The same, if the rest of the pod had taken so much less.
    pub(crate) fn load_without(&self, less: Bytes) -> Load {
        let (pinned, limits) = (self.sample.pinned, self.sample.limits);
        // While systemd has lifted the line, mere cache can run into the margin.
        let most = limits
            .line()
            .map_or(limits.limit.max(pinned), |_| Bytes::MAX);
        Load {
            pinned: pinned + (self.taken.pinned - less),
            usage: self.sample.usage.min(most) + (self.taken.usage - less),
        }
    }

    /// Its share of the pod's limit, once the kubelet has written what is pending. If it has outgrown
    /// that, its siblings are not the ones to pay.
    pub(crate) fn bound(&self, limit: Bytes, pending: Option<PendingLimit>) -> Bytes {
        pending.map_or(limit, |pending| {
            pending.limit.max(self.sample.pinned).min(limit)
        })
    }

    /// Someone else's line stays where it is. Under the limit it does for memlift's, but above it
    /// nothing would slow the container in a margin.
    pub(crate) fn has_foreign_line_above_limit(&self) -> bool {
        let is_above = |it: Limits| it.foreign_line().is_some_and(|line| line > it.limit);
        is_above(self.sample.limits) || is_above(self.pod_limits)
    }

    /// Whether it is growing into a line that the kubelet has set, which would slow it to a crawl
    /// short of its limit. That line lies above the request, and a raise moves both.
    pub(crate) fn is_throttled_by_kubelet(&self, request: Bytes) -> bool {
        let is_at_line = |limits: Limits, pinned: Bytes| {
            let line = limits.foreign_line().filter(|line| *line > request);
            line.is_some_and(|line| line::catches(line, pinned))
        };
        let is_at_a_line = is_at_line(self.sample.limits, self.sample.pinned)
            || is_at_line(self.pod_limits, self.load().pinned);
        is_at_a_line && self.trend.recent_rate() > Bytes::ZERO
    }

    /// How much more it can pin before it reaches the tripwire.
    pub(crate) fn distance(&self) -> Bytes {
        line::tripwire(self.sample.limits.limit) - self.load().pinned
    }

    /// Tells when a hold begins or ends.
    pub(crate) fn set_brake(&mut self, brake: Brake, reporter: &Reporter, turn: &mut Turn) {
        let is_caught = brake.holding_since() > self.brake.holding_since();
        turn.node.is_room_stale |= is_caught || brake.margin() > self.brake.margin();
        let before = std::mem::replace(&mut self.brake, brake).state();
        let pinned = self.load().pinned;
        let line = match (before, brake.state()) {
            (Holding { line: earlier, .. }, Holding { line, .. }) if line <= earlier => return,
            (_, Holding { line, .. }) if line::catches(line, pinned) => LogLine::Caught(line),
            (_, Holding { .. }) => return,
            (Holding { .. }, Off(why)) => LogLine::Released(why),
            (Holding { .. }, _) => LogLine::RunningFreely(brake.line().unwrap_or_default()),
            _ => return,
        };
        if let (Holding { since, .. }, None) = (before, brake.holding_since()) {
            self.held.note_hold_ended(turn.now.since(since));
            reporter.count(MetricEvent::Held(turn.now.since(since)), turn);
        }
        reporter.log(line, turn);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, mib, run};

    #[test]
    fn files_that_lay_in_an_init_containers_limit_take_nothing_of_what_a_run_is_entitled_to() {
        let entitled = |spare: u64| {
            let mut run = Run::new(at(0.0), run("a", 352, 100), Origin::Found);
            let (pinned, usage) = (mib(74), mib(74));
            run.observe_pod(at(0.0), Load { pinned, usage }, Limits::default());
            run.observe_baseline(mib(256), mib(spare));
            run.entitled(mib(256))
        };
        assert_eq!([256 - 174, 320 - 174].map(entitled), [256, 320].map(mib));
    }
}
