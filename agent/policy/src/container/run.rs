//! One run of a container, from its cgroup appearing to its going.

use memlift_api::Bytes;

use super::arming_gate::ArmingGate;
use super::brake::Brake;
use super::brake::State::{Holding, Off, Watching};
use super::demand::Demand;
use super::line;
use super::trend::Trend;
use crate::context::Turn;
use crate::io::{Action, BrakeReading, LogLine, MetricEvent, Occupancy, RunSample};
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
    /// `memory.max` at the first sample.
    pub(crate) first_limit: Bytes,
    pub(crate) first_seen: Moment,
    pub(crate) matched: Match,
    pub(crate) life: Life,
    pub(crate) trend: Trend,
    pub(crate) demand: Demand,
    pub(crate) gate: ArmingGate,
    pub(crate) brake: Brake,
    /// The `oom_kill` count that has been dealt with.
    pub(crate) kills_seen: u64,
    pub(crate) arm_failed_at: Option<Moment>,
    /// `memory.high` as it was last read or written.
    memory_high: BrakeReading,
}

impl Run {
    pub(crate) fn new(now: Moment, sample: RunSample, origin: Origin) -> Self {
        let (pinned_before, kills_seen) = match origin {
            Origin::Started => (Bytes::ZERO, 0),
            Origin::Found | Origin::Unknown => (sample.pinned, sample.oom_kill),
        };
        let (gate, brake) = match origin {
            Origin::Found if line::catches(line::under(sample.limit), sample.pinned) => {
                (ArmingGate::Far, Brake::spent(sample.limit))
            }
            Origin::Found => (ArmingGate::Far, Brake::new()),
            Origin::Started | Origin::Unknown => {
                (ArmingGate::Starting { since: now }, Brake::new())
            }
        };
        Self {
            first_limit: sample.limit,
            first_seen: now,
            matched: Match::ByLimit,
            life: match sample.occupancy {
                Occupancy::Populated => Life::Alive,
                Occupancy::Empty => Life::Unborn,
            },
            trend: Trend::new(now, &sample, pinned_before),
            demand: Demand::default(),
            gate,
            brake,
            kills_seen,
            arm_failed_at: None,
            memory_high: sample.brake,
            sample,
        }
    }

    pub(crate) fn observe_sample(&mut self, now: Moment, sample: RunSample) {
        self.life = match (self.life, sample.occupancy) {
            (Life::Unborn, Occupancy::Populated) => Life::Alive,
            (Life::Alive | Life::Killed(_), Occupancy::Empty) => Life::Over,
            // The kill was in a cgroup of the workload's own making.
            (Life::Killed(at), Occupancy::Populated) if now.since(at) >= tuning::DYING_TAKES => {
                Life::Alive
            }
            (life, _) => life,
        };
        self.trend.record(now, &sample);
        self.memory_high = sample.brake;
        self.sample = sample;
    }

    /// `usable` is less than its own limit while the pod's cgroup binds first.
    pub(crate) fn observe_limit(&mut self, now: Moment, usable: Bytes) {
        self.gate.observe(
            now,
            &self.sample,
            &self.trend,
            usable.min(self.sample.limit),
        );
    }

    /// How much more it can pin before it reaches the line.
    pub(crate) fn distance(&self) -> Bytes {
        line::under(self.sample.limit) - self.sample.pinned
    }

    /// Brings the kernel in line with `brake`, and tells when a hold begins or ends.
    pub(crate) fn set_brake(&mut self, brake: Brake, reporter: &Reporter, turn: &mut Turn) {
        let before = std::mem::replace(&mut self.brake, brake).state();
        let wanted = match brake.state() {
            Off(_) => BrakeReading::Off,
            Watching { line } | Holding { line, .. } => BrakeReading::Armed(line),
        };
        if self.memory_high != wanted && self.memory_high != BrakeReading::Foreign {
            self.memory_high = wanted;
            let (pod, run) = (reporter.subject.pod.uid.clone(), self.sample.id.clone());
            turn.act(match wanted {
                BrakeReading::Armed(line) => Action::Arm(pod, run, line),
                _ => Action::Release(pod, run),
            });
        }
        let pinned = self.sample.pinned;
        let line = match (before, brake.state()) {
            (Holding { line: earlier, .. }, Holding { line, .. }) if line <= earlier => return,
            (_, Holding { line, .. }) if line::catches(line, pinned) => LogLine::Caught(line),
            (Holding { .. }, Watching { line }) => LogLine::RunningFreely(line),
            (Holding { .. }, Off(why)) => LogLine::Released(why),
            _ => return,
        };
        if let (Holding { since, .. }, None) = (before, brake.holding_since()) {
            reporter.count(MetricEvent::Held(turn.now.since(since)), turn);
        }
        reporter.log(line, turn);
    }
}
