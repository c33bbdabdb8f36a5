//! The states in which a check asks less of memlift than its invariant does. `docs/safety.md` names
//! each, and every survey counts the histories that reach it.

use memlift_invariants::{Limits, Observation, PodCgroup};

use crate::units::MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// A read or a write of the pod's cgroups has failed, so it goes without a brake for a while.
    CgroupsFailed,
    /// The kubelet has yet to apply a raise, and the cgroups cannot be read or written to take it back.
    RaiseStuck,
    /// The kubelet has left the pod's limit wrong for over a minute, with no resize to be had.
    RepairBlocked,
    /// The pod's `memory.max` is above the kubelet's, for files that an ended run has left.
    FilesKeepPodRaised,
    /// A raise has taken up the part of a pod's limit that an init container left, with files in it.
    FilesFillRaisedPod,
    /// It follows a kill by the node, which the pod's counters cannot always tell from its own.
    RaiseAfterNodeKill,
}

impl Excuse {
    pub(crate) fn of(seen: &Observation) -> impl Iterator<Item = Self> {
        let (cgroup, faults) = (seen.cgroup.unwrap_or_default(), seen.faults);
        let PodCgroup {
            limits,
            left_files,
            accepted,
            ..
        } = cgroup.pod.unwrap_or_default();
        let is_early = |it: Limits| it.limit > it.by_kubelet;
        let is_awaited = seen.cgroup.is_some() && seen.spec.limit >= cgroup.own.by_kubelet + MIB;
        let is_stuck =
            faults.cgroups_unusable && (is_awaited || is_early(cgroup.own) || is_early(limits));
        let is_kept = limits.limit > accepted || (limits.max > accepted && limits.high.is_none());
        [
            (faults.writes_fail, Self::CgroupsFailed),
            (is_stuck, Self::RaiseStuck),
            (is_kept && left_files > 0, Self::FilesKeepPodRaised),
        ]
        .into_iter()
        .filter_map(|(applies, excuse)| applies.then_some(excuse))
    }
}
