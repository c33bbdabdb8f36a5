//! The checks on where there may be a line, a margin and a mark.

use std::time::Duration;

use crate::stopwatch::Stopwatch;
use crate::violation::require;
use crate::{Cgroup, Growth, Limits, Observation, Protection, Tolerances, Violation};

const MIB: u64 = 1 << 20;
/// How long the keeper waits for an agent that had no brake on.
const IDLE_LEASE: Duration = Duration::from_secs(15);

/// Where the limit may go from here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) ceiling: u64,
    /// A lowering that has been sent. Even once it is undone, the kubelet may still apply it.
    pub(crate) lowering: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BrakeCheck {
    trespassing: Stopwatch,
    abandoned: Stopwatch,
    spare_mark: Stopwatch,
    armed_in_vain: Stopwatch,
    margin_in_vain: Stopwatch,
    guarding: Stopwatch,
}

impl BrakeCheck {
    pub(crate) fn step(
        &mut self,
        before: &Observation,
        bounds: Bounds,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let Some(cgroup) = before.cgroup else {
            *self = Self::default();
            return Ok(());
        };
        self.check_ownership(before, &cgroup, span, tolerances)
            .and(self.check_purpose(before, &cgroup, bounds, span, tolerances))
    }

    fn check_ownership(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let (protection, own, at) = (before.terms.protection, cgroup.own, before.at + span);
        let is_unmarked = |it: Limits| it.high.is_some() && !it.marked;
        let is_protected = matches!(protection, Protection::Full | Protection::Withdrawn);
        let trespass = own
            .foreign_high
            .map_or(is_unmarked(own), |theirs| own.high != Some(theirs))
            || cgroup
                .pod
                .is_some_and(|pod| is_unmarked(pod.limits) || (pod.hands_off && pod.limits.marked))
            || (!is_protected && (own.marked || tolerances.is_short(own.limit, before.spec.limit)));
        require!(
            self.trespassing.run(trespass, span) <= tolerances.reaction,
            HandsOff,
            at,
            "the cgroup was touched with protection {protection:?}: {cgroup:?}"
        );
        let abandoned = cgroup.awaits_keeper(before.faults.agent);
        require!(
            self.abandoned.run(abandoned, span) <= tolerances.keeper,
            BrakeOnlyWhileGrowable,
            at,
            "a brake outlived the agent: {cgroup:?}"
        );
        let has_spare_mark = cgroup.has_spare_mark(before.faults.agent);
        require!(
            self.spare_mark.run(has_spare_mark, span) <= IDLE_LEASE + tolerances.keeper,
            BrakeOnlyWhileGrowable,
            at,
            "a mark outlived the agent: {cgroup:?}"
        );
        Ok(())
    }

    fn check_purpose(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        Bounds { ceiling, lowering }: Bounds,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let (own, at) = (cgroup.own, before.at + span);
        // Steps are whole MiB, so less than one is no room.
        let at_ceiling = own.limit + MIB > ceiling + tolerances.page;
        // An agent that is cut off cannot know of an opt-out or a full node.
        let futile = !before.faults.api_unusable
            && (at_ceiling
                || before.growth == Growth::Impossible
                || before.terms.protection == Protection::Withdrawn);
        // Under a lowering, the memory that the container waits for is its own.
        let guards = own
            .line()
            .zip(lowering)
            .is_some_and(|(line, limit)| line <= limit);
        let guarded = self.guarding.run(futile && guards, span);
        require!(
            guarded <= 2 * tolerances.drift,
            BrakeOnlyWhileGrowable,
            at,
            "a lowering has been guarded for {guarded:?}: {cgroup:?}"
        );
        let armed = self
            .armed_in_vain
            .run(futile && !guards && own.line().is_some(), span);
        let margin = self.margin_in_vain.run(futile && own.max > own.limit, span);
        require!(
            armed <= tolerances.squeeze && margin <= tolerances.reaction,
            BrakeOnlyWhileGrowable,
            at,
            "a line for {armed:?} and a margin for {margin:?} with no raise possible \
             (ceiling {ceiling}, growth {:?}): {cgroup:?}",
            before.growth
        );
        Ok(())
    }
}
