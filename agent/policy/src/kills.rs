//! Whether a kill was at the container's own limit, told from the pod cgroup's counters.
//!
//! Those outlive the container. `oom` rises only when the pod or a container of it runs out;
//! `oom_kill` rises whoever ran out. Any other exit 137 moves neither.

use std::time::Duration;

use crate::sample::PodSample;
use crate::units::Moment;

/// How long the pod's status may take to name the victim.
const STATUS_LAG: Duration = Duration::from_secs(60);
/// Kills counted this close together share their cause.
const SAME_INSTANT: Duration = Duration::from_millis(300);
/// Kills that come to light this close together may have been one.
pub(crate) const SAME_INCIDENT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Killer {
    OwnLimit,
    Node,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    count: u64,
    rose_at: Moment,
    explained: u64,
}

impl Counter {
    fn record(&mut self, now: Moment, count: u64) {
        if count > self.count {
            self.rose_at = now;
        }
        self.count = count;
    }

    fn is_unexplained(self, now: Moment) -> bool {
        self.count > self.explained && now.since(self.rose_at) <= STATUS_LAG
    }
}

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    oom: Counter,
    oom_kill: Counter,
    last_verdict: Option<(Moment, Killer)>,
}

impl Evidence {
    pub(crate) fn record(&mut self, now: Moment, pod: &PodSample) {
        self.oom.record(now, pod.oom);
        self.oom_kill.record(now, pod.oom_kill);
    }

    pub(crate) fn has_unexplained_kill(&self, now: Moment) -> bool {
        self.oom_kill.is_unexplained(now)
    }

    /// Who is behind a kill that has just come to light; `None` if the counters saw nothing.
    pub(crate) fn judge(&mut self, now: Moment) -> Option<Killer> {
        // A kill that was counted before the last verdict belongs to it, however late it is named.
        let window = if self.has_unexplained_kill(now) {
            SAME_INSTANT
        } else {
            SAME_INCIDENT
        };
        let just_before = self.last_verdict.filter(|(at, _)| now.since(*at) <= window);
        let killer = if self.oom.is_unexplained(now) {
            Killer::OwnLimit
        } else if let Some((_, killer)) = just_before {
            killer
        } else if self.has_unexplained_kill(now) {
            Killer::Node
        } else {
            return None;
        };
        self.dismiss();
        self.last_verdict = Some((now, killer));
        Some(killer)
    }

    /// Takes all that has been counted so far as explained.
    pub(crate) fn dismiss(&mut self) {
        self.oom.explained = self.oom.count;
        self.oom_kill.explained = self.oom_kill.count;
    }
}
