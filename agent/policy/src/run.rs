//! One run of a container, from its cgroup appearing to its going.

use std::time::Duration;

use crate::brake::{self, Brake, State};
use crate::demand::Demand;
use crate::message::Action;
use crate::sample::{BrakeReading, Occupancy, RunSample};
use crate::standby::Standby;
use crate::trend::Trend;
use crate::units::{Bytes, Moment, PodUid};

const DYING_TAKES: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// It began while memlift was watching.
    Started,
    Found,
}

/// Which of the pod's containers a cgroup belongs to, by index.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Identity {
    /// The pod's status says so.
    Named(usize),
    /// Its limit matches no other container that could be starting.
    Presumed(usize),
    OneOf(Vec<usize>),
}

impl Identity {
    pub(crate) fn candidates(&self) -> &[usize] {
        match self {
            Self::Named(index) | Self::Presumed(index) => std::slice::from_ref(index),
            Self::OneOf(indices) => indices,
        }
    }

    pub(crate) fn container(&self) -> Option<usize> {
        match self {
            Self::Named(index) | Self::Presumed(index) => Some(*index),
            Self::OneOf(_) => None,
        }
    }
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
    pub(crate) identity: Identity,
    pub(crate) life: Life,
    pub(crate) trend: Trend,
    pub(crate) demand: Demand,
    pub(crate) standby: Standby,
    pub(crate) brake: Brake,
    /// The `oom_kill` count that has been dealt with.
    pub(crate) kills_seen: u64,
    pub(crate) arm_failed_at: Option<Moment>,
    /// What the brake was told since the last sample.
    ordered: Option<BrakeReading>,
}

impl Run {
    pub(crate) fn new(now: Moment, sample: RunSample, origin: Origin) -> Self {
        let (pinned_before, kills_seen, standby) = match origin {
            Origin::Started => (Bytes::ZERO, 0, Standby::Starting { since: now }),
            Origin::Found => (sample.pinned, sample.oom_kill, Standby::Far),
        };
        let found_caught = brake::catches(brake::line(sample.limit), pinned_before);
        Self {
            first_limit: sample.limit,
            identity: Identity::OneOf(Vec::new()),
            life: match sample.occupancy {
                Occupancy::Populated => Life::Alive,
                Occupancy::Empty => Life::Unborn,
            },
            trend: Trend::new(now, &sample, pinned_before),
            demand: Demand::default(),
            standby,
            brake: if found_caught {
                Brake::spent(sample.limit)
            } else {
                Brake::new()
            },
            kills_seen,
            arm_failed_at: None,
            ordered: None,
            sample,
        }
    }

    pub(crate) fn record(&mut self, now: Moment, sample: RunSample) {
        self.life = match (self.life, sample.occupancy) {
            (Life::Unborn, Occupancy::Populated) => Life::Alive,
            (Life::Alive | Life::Killed(_), Occupancy::Empty) => Life::Over,
            // The kill was in a cgroup of the workload's own making.
            (Life::Killed(at), Occupancy::Populated) if now.since(at) >= DYING_TAKES => Life::Alive,
            (life, _) => life,
        };
        self.trend.record(now, &sample);
        self.sample = sample;
        self.ordered = None;
    }

    /// The write that brings the kernel in line with the brake's state, if one is needed.
    pub(crate) fn poll_write(&mut self, pod: &PodUid) -> Option<Action> {
        let wanted = match self.brake.state() {
            State::Released(_) => BrakeReading::Off,
            State::Armed { line } | State::Holding { line, .. } => BrakeReading::Armed(line),
        };
        let present = self.ordered.unwrap_or(self.sample.brake);
        if present == wanted || present == BrakeReading::Foreign {
            return None;
        }
        self.ordered = Some(wanted);
        let (pod, run) = (pod.clone(), self.sample.id.clone());
        Some(match wanted {
            BrakeReading::Armed(line) => Action::Arm(pod, run, line),
            _ => Action::Release(pod, run),
        })
    }
}
