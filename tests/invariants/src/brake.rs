//! The checks on `memory.high`.

use std::time::Duration;

use crate::stopwatch::Stopwatch;
use crate::violation::require;
use crate::{
    Agent, Cgroup, Growth, Kill, Observation, PodCgroup, Protection, Tolerances, Violation,
};

const MIB: u64 = 1 << 20;

/// Where the limit may go from here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) ceiling: u64,
    /// A lowering that has been sent. Even once it is undone, the kubelet may still apply it.
    pub(crate) lowering: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BrakeCheck {
    held: Duration,
    /// The line at which `held` was last run up.
    line: u64,
    /// The highest such line: the brake may drop to hold a container harder.
    highest_line: u64,
    /// Whether `line` stood under less than `memory.max`: a lowering, or a small pod cgroup.
    confined: bool,
    trespassing: Stopwatch,
    abandoned: Stopwatch,
    armed_in_vain: Stopwatch,
    held_in_vain: Stopwatch,
    guarding: Stopwatch,
}

impl BrakeCheck {
    pub(crate) fn step(
        &mut self,
        before: &Observation,
        now: &Observation,
        bounds: Bounds,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let Some(cgroup) = before.cgroup else {
            return Ok(());
        };
        let span = match before.faults.agent {
            Agent::DownWithKeeper => Duration::ZERO,
            Agent::Running | Agent::Down => now.at.saturating_sub(before.at),
        };
        let verdict = self
            .check_hold(before, &cgroup, now, span, tolerances)
            .and(self.check_ownership(before, &cgroup, now.at, span, tolerances))
            .and(self.check_purpose(before, &cgroup, bounds, now.at, span, tolerances));
        if cgroup.is_held() {
            self.confined = bounds.lowering.is_some() || cgroup.pod == PodCgroup::TooSmall;
        }
        match now.cgroup {
            Some(next) if next.run == cgroup.run => {
                let freed = self.confined && next.brake().is_some_and(|line| next.pinned <= line);
                let fell = next.pinned <= self.line
                    || (!next.is_held() && next.pinned <= self.highest_line);
                if next.max > cgroup.max || freed || fell {
                    (self.held, self.highest_line) = (Duration::ZERO, 0);
                }
            }
            _ => *self = Self::default(),
        }
        verdict
    }

    fn check_hold(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        now: &Observation,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        if cgroup.is_held() {
            self.held += span;
            self.line = cgroup.high.unwrap_or_default();
            self.highest_line = self.highest_line.max(self.line);
        }
        let (held, hold) = (self.held, before.terms.hold);
        require!(
            held <= hold + tolerances.hold,
            Hold,
            now.at,
            "held for {held:?} with a hold of {hold:?}: {cgroup:?}"
        );
        require!(
            now.kill != Some(Kill::ByProbe) || before.faults.agent == Agent::DownWithKeeper,
            NoDisruption,
            now.at,
            "its liveness probe failed after it was held for {held:?}"
        );
        Ok(())
    }

    fn check_ownership(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        at: Duration,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let protection = before.terms.protection;
        let trespass = match (cgroup.foreign_high, protection) {
            (Some(theirs), _) => cgroup.high != Some(theirs),
            (None, _) if cgroup.high.is_some() && !cgroup.marked => true,
            (None, Protection::Full | Protection::Withdrawn) => false,
            (None, _) => cgroup.marked,
        };
        require!(
            self.trespassing.run(trespass, span) <= tolerances.reaction,
            HandsOff,
            at,
            "memory.high was touched with protection {protection:?}: {cgroup:?}"
        );
        Ok(())
    }

    fn check_purpose(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        Bounds { ceiling, lowering }: Bounds,
        at: Duration,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let abandoned = cgroup.marked && before.faults.agent != Agent::Running;
        require!(
            self.abandoned.run(abandoned, span) <= tolerances.reaction,
            BrakeOnlyWhileGrowable,
            at,
            "a brake or its mark outlived the agent: {cgroup:?}"
        );
        // Steps are whole MiB, so less than one is no room.
        // A repair of the pod's cgroup still brings memory.
        let at_ceiling =
            cgroup.max + MIB > ceiling + tolerances.page && cgroup.pod == PodCgroup::HasRoom;
        // An agent that is cut off cannot know of an opt-out or a full node.
        let known = !before.faults.api_unusable;
        let futile = known
            && (at_ceiling
                || before.growth == Growth::Impossible
                || before.terms.protection == Protection::Withdrawn);
        // Under a lowering, the memory that the container waits for is its own.
        let guards = cgroup
            .brake()
            .zip(lowering)
            .is_some_and(|(line, limit)| line < limit);
        let guarded = self.guarding.run(futile && guards, span);
        require!(
            guarded <= 2 * tolerances.drift,
            BrakeOnlyWhileGrowable,
            at,
            "a lowering has been guarded for {guarded:?}: {cgroup:?}"
        );
        let futile = futile && !guards;
        let armed = self
            .armed_in_vain
            .run(futile && cgroup.brake().is_some(), span);
        let held = self.held_in_vain.run(futile && cgroup.is_held(), span);
        require!(
            armed <= tolerances.squeeze && held <= tolerances.reaction,
            BrakeOnlyWhileGrowable,
            at,
            "armed for {armed:?} and held for {held:?} with no raise possible \
             (ceiling {ceiling}, growth {:?}): {cgroup:?}",
            before.growth
        );
        Ok(())
    }
}
