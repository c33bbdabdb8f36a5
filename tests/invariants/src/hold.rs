//! The checks on who is slowed, and for how long.

use std::time::Duration;

use crate::stopwatch::Stopwatch;
use crate::violation::require;
use crate::{Agent, Cgroup, Kill, Kubelet, Limits, Observation, Tolerances, Violation};

/// Time spent past the line of one cgroup.
#[derive(Clone, Debug, Default)]
struct HoldClock {
    held: Duration,
    /// The highest line at which that was run up: the brake may drop to hold a container harder.
    line: u64,
    within_limit: Stopwatch,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct HoldCheck {
    own: HoldClock,
    pod: HoldClock,
    baseline: Option<u64>,
    /// Whether this run would be dead by now without memlift.
    outgrown: bool,
    /// Whether a line has held it with no agent running.
    unattended: bool,
}

impl HoldCheck {
    pub(crate) fn step(
        &mut self,
        before: &Observation,
        now: &Observation,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let Some(cgroup) = before.cgroup else {
            return Ok(());
        };
        let next = now.cgroup.filter(|next| next.run == cgroup.run);
        let baseline = before.baseline.unwrap_or(before.spec).limit;
        // A higher one counts only once the kubelet has applied it.
        let earlier = self
            .baseline
            .filter(|_| before.kubelet != Kubelet::CaughtUp);
        let baseline = *self
            .baseline
            .insert(baseline.min(earlier.unwrap_or(baseline)));
        self.outgrown |= cgroup.own.pinned > baseline.min(cgroup.own.by_kubelet)
            || cgroup.pod.is_some_and(|pod| pod.is_outgrown);
        let outgrown = self.outgrown;
        let own = (cgroup.own, next.map(|it| it.own));
        let own = self.own.step(before, own, outgrown, span, tolerances);
        let pod = cgroup.pod.map_or(Ok(()), |pod| {
            let next = next.and_then(|it| Some(it.pod?.limits));
            self.pod
                .step(before, (pod.limits, next), outgrown, span, tolerances)
        });
        // Where files have kept the pod large, a raise brings memory without moving the pod's limit.
        if next.is_some_and(|it| it.own.limit > cgroup.own.limit) {
            self.pod.restart();
        }
        let probe = self.check_probe(before, &cgroup, now);
        if next.is_none() {
            *self = Self::default();
        }
        probe.and(own).and(pod)
    }

    fn check_probe(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        now: &Observation,
    ) -> Result<(), Violation> {
        let is_unattended = before.faults.agent != Agent::Running;
        // Only for the stall that began then.
        self.unattended = (is_unattended || self.unattended) && cgroup.is_stalled();
        require!(
            now.kill != Some(Kill::ByProbe) || self.outgrown || self.unattended,
            NoDisruption,
            now.at,
            "its liveness probe failed within its limit: {cgroup:?}"
        );
        Ok(())
    }
}

impl HoldClock {
    fn restart(&mut self) {
        (self.held, self.line) = (Duration::ZERO, 0);
    }

    fn step(
        &mut self,
        seen: &Observation,
        (before, next): (Limits, Option<Limits>),
        outgrown: bool,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        // The last sleep outlasts a release, and is held time all the same.
        let line = before.line().or(before.asleep_past);
        if let Some(line) = line.filter(|line| before.pinned > *line) {
            (self.held, self.line) = (self.held + span, self.line.max(line));
        }
        let (held, hold, at) = (self.held, seen.terms.hold, seen.at + span);
        if let Some(next) = next {
            let memory_came =
                next.limit > before.limit || next.line().is_some_and(|line| line > self.line);
            if memory_came || (!next.is_held() && next.pinned <= self.line) {
                self.restart();
            }
        }
        let slowed = if outgrown {
            before.is_held() && !before.is_past_limit() && seen.kubelet == Kubelet::CaughtUp
        } else {
            before.puts_to_sleep()
        };
        let slowed = self.within_limit.run(slowed, span);
        if seen.faults.agent != Agent::Running {
            // An agent that comes back starts afresh.
            self.within_limit.reset();
        }
        require!(
            held <= hold + tolerances.hold,
            Hold,
            at,
            "held for {held:?} with a hold of {hold:?}: {before:?}"
        );
        require!(
            slowed <= tolerances.wake || seen.faults.agent != Agent::Running,
            NotHeldWithinLimit,
            at,
            "held for {slowed:?} within its limit: {before:?}"
        );
        Ok(())
    }
}
