//! The checks that compare the spec with `memory.max`.

use crate::stopwatch::Stopwatch;
use crate::violation::require;
use crate::{Observation, PodCgroup, Tolerances, Violation, Writer};

#[derive(Clone, Debug)]
pub(crate) struct DriftCheck {
    /// Every limit that the spec has had.
    limits: Vec<u64>,
    /// Who set the present limit. Someone else's stuck resize is not memlift's to undo.
    author: Writer,
    apart: Stopwatch,
    unexplained: Stopwatch,
}

impl DriftCheck {
    pub(crate) fn new(first: &Observation) -> Self {
        Self {
            limits: vec![first.spec.limit],
            author: Writer::Other,
            apart: Stopwatch::default(),
            unexplained: Stopwatch::default(),
        }
    }

    pub(crate) fn step(
        &mut self,
        before: &Observation,
        now: &Observation,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let verdict = self.check(before, now, tolerances);
        if now.spec != before.spec {
            self.author = now.resized_by;
            if !self.limits.contains(&now.spec.limit) {
                self.limits.push(now.spec.limit);
            }
        }
        // A kernel that moves is following the spec, if some steps behind.
        if now.cgroup.map(|cgroup| cgroup.max) != before.cgroup.map(|cgroup| cgroup.max) {
            self.apart.reset();
        }
        verdict
    }

    fn check(
        &mut self,
        before: &Observation,
        now: &Observation,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let Some(cgroup) = before.cgroup else {
            return Ok(());
        };
        let span = now.at.saturating_sub(before.at);
        let (spec, max, faults) = (before.spec.limit, cgroup.max, before.faults);
        let same = |limit: &u64| tolerances.same_limit(*limit, max);
        require!(
            self.unexplained
                .run(!self.limits.iter().rev().any(same), span)
                <= tolerances.reaction,
            OnlyKubeletWritesMax,
            now.at,
            "memory.max is {max}, but the spec has only had {:?}",
            self.limits
        );
        let can_mend =
            self.author == Writer::Memlift && faults.agent_is_informed() && !faults.cannot_lower;
        let differs = !same(&spec) || cgroup.pod == PodCgroup::TooSmall;
        let apart = self.apart.run(can_mend && differs, span);
        require!(
            apart <= tolerances.drift,
            NoDrift,
            now.at,
            "for {apart:?} the spec has said {spec} and the kernel {cgroup:?}"
        );
        Ok(())
    }
}
