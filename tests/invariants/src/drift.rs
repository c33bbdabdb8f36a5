//! The checks that compare the spec with `memory.max`.

use std::time::Duration;

use crate::stopwatch::Stopwatch;
use crate::violation::require;
use crate::{Cgroup, Fit, Limits, Observation, PodCgroup, Rollback, Tolerances, Violation, Writer};

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct DriftCheck {
    /// Every limit that the spec has had.
    limits: Vec<u64>,
    /// Who set the present limit. Someone else's stuck resize is not memlift's to undo.
    author: Writer,
    /// A limit that someone else has taken out of the spec, until the kernel's has moved.
    reverted: u64,
    apart: Stopwatch,
    undoable: Stopwatch,
    makeshift: Stopwatch,
    unaccepted: Stopwatch,
    left_over: Stopwatch,
}

impl DriftCheck {
    pub(crate) fn new(first: &Observation) -> Self {
        Self {
            limits: vec![first.spec.limit],
            author: Writer::Other,
            reverted: 0,
            apart: Stopwatch::default(),
            undoable: Stopwatch::default(),
            makeshift: Stopwatch::default(),
            unaccepted: Stopwatch::default(),
            left_over: Stopwatch::default(),
        }
    }

    pub(crate) fn step(
        &mut self,
        before: &Observation,
        now: &Observation,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let verdict = before.cgroup.map_or(Ok(()), |cgroup| {
            self.check_accepted(before, &cgroup, span, tolerances)
                .and(self.check_finished(before, &cgroup, span, tolerances))
        });
        if now.spec != before.spec {
            self.author = now.resized_by;
            if self.author == Writer::Other {
                self.reverted = self.reverted.max(before.spec.limit);
            }
            if !self.limits.contains(&now.spec.limit) {
                self.limits.push(now.spec.limit);
            }
        }
        // A kernel that moves is following the spec, if some steps behind.
        let limit = |it: &Observation| it.cgroup.map(|cgroup| cgroup.own.limit);
        if limit(now) != limit(before) {
            self.reverted = self
                .reverted
                .min(limit(now).unwrap_or_default() + tolerances.page);
            self.apart.reset();
            self.makeshift.reset();
        }
        verdict
    }

    fn check_accepted(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let (own, spec) = (cgroup.own, before.spec.limit);
        let is_the_kubelets = self
            .limits
            .iter()
            .any(|it| tolerances.same_limit(*it, own.by_kubelet));
        // What someone else has taken out of the spec cannot go at once.
        let highest = self
            .limits
            .iter()
            .filter(|_| self.author == Writer::Other)
            .fold(spec.max(self.reverted), |a, b| a.max(*b));
        let is_short = |it: &u64| {
            (it / tolerances.page * tolerances.page)
                .abs_diff(own.limit + tolerances.page)
                .is_multiple_of(MIB)
        };
        let is_early = own.limit < highest && self.limits.iter().any(is_short);
        let is_marked = |it: Limits| it.max == it.by_kubelet || it.marked;
        let has_line = own.max == own.limit || own.high.is_some_and(|line| line <= own.limit);
        let pod_is_accepted = |pod: PodCgroup| {
            let Limits {
                max, limit, high, ..
            } = pod.limits;
            let most = pod.accepted.max(pod.limits.by_kubelet + pod.left_files);
            let is_kept = pod.limits.is_past_limit()
                || (pod.needs_its_margin() && !before.faults.agent_is_informed());
            let has_line = max == limit || high.is_some() || is_kept;
            // `BrakeCheck` says what the keeper owes it. Only the agent takes a raise back, once it
            // knows the spec.
            let is_within = limit <= most || before.faults.api_unusable;
            // Beside files, containers that are within their limits can use the pod's raise.
            let is_within = is_within
                || (pod.left_files > 0 && pod.limits.pinned + MIB > pod.limits.by_kubelet);
            is_marked(pod.limits) && ((is_within && has_line) || !before.faults.agent_can_write())
        };
        let is_accepted = is_the_kubelets
            && (own.limit == own.by_kubelet || is_early)
            && is_marked(own)
            && own.max - own.limit <= (own.limit / 4).max(64 * MIB)
            && has_line
            && cgroup.pod.is_none_or(pod_is_accepted);
        let is_left_over = own.limit > spec.max(own.by_kubelet)
            && before.faults.agent_is_informed()
            && can_take_back(before, own);
        require!(
            self.left_over.run(is_left_over, span) <= tolerances.reaction,
            WithinAcceptedSpec,
            before.at + span,
            "the spec says {spec}, and the kernel keeps a raise that is not in use: {cgroup:?}"
        );
        require!(
            self.unaccepted.run(!is_accepted, span) <= tolerances.reaction,
            WithinAcceptedSpec,
            before.at + span,
            "the spec says {spec} and has had {:?}, but the kernel holds {cgroup:?}",
            self.limits
        );
        Ok(())
    }

    fn check_finished(
        &mut self,
        before: &Observation,
        cgroup: &Cgroup,
        span: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let (own, spec, faults) = (cgroup.own, before.spec.limit, before.faults);
        let can_mend =
            self.author == Writer::Memlift && faults.agent_is_informed() && !faults.cannot_lower;
        let fit = cgroup
            .pod
            .filter(|_| !faults.rules_out_repair())
            .map(|pod| pod.fit);
        let differs = !tolerances.same_limit(spec, own.limit) || fit == Some(Fit::TooSmall);
        let apart = self.apart.run(can_mend && differs, span);
        let undoable = self.undoable.run(can_take_back(before, own), span);
        require!(
            apart <= tolerances.drift || undoable <= tolerances.reaction,
            NoDrift,
            before.at + span,
            "for {apart:?} the spec has said {spec} and the kernel {cgroup:?}"
        );
        // Nothing lacks memory meanwhile, and the kubelet may hold a repair back more than once.
        let makeshift = self
            .makeshift
            .run(can_mend && fit == Some(Fit::Makeshift), span);
        require!(
            makeshift <= 3 * tolerances.drift || undoable <= tolerances.reaction,
            NoDrift,
            before.at + span,
            "for {makeshift:?} the kubelet has left the pod too small: {cgroup:?}"
        );
        Ok(())
    }
}

fn can_take_back(seen: &Observation, own: Limits) -> bool {
    let is_in_use = own.limit > own.by_kubelet && own.pinned + MIB >= own.by_kubelet;
    // A raise may also have landed unseen.
    let is_open = own.limit > own.by_kubelet || seen.spec.limit >= own.by_kubelet + MIB;
    let is_stuck = is_open && seen.faults.cgroups_unusable;
    !is_in_use && !is_stuck && seen.rollback == Rollback::Possible
}
