//! The checks on how a test ends.

use std::time::Duration;

use crate::violation::require;
use crate::{Fit, Observation, Rollback, Tolerances, Violation};

/// How a container came through a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lived,
    /// First killed at this time: for memory, by its probe, or by an eviction.
    Killed(Duration),
}

/// Whatever lives without memlift lives with it: compares one container's fate in two runs of the
/// same workloads and faults.
pub fn check_survival(without: Fate, with: Fate) -> Result<(), Violation> {
    if let Fate::Killed(at) = with {
        require!(
            without != Fate::Lived,
            Survival,
            at,
            "killed with memlift, but lives without it"
        );
    }
    Ok(())
}

/// What must be true once every fault has ended and the node has had time to settle: nothing is
/// held, spec equals kernel, and nothing is left for the keeper if the agent is gone.
pub fn check_at_rest(last: &Observation, tolerances: &Tolerances) -> Result<(), Violation> {
    let Some(cgroup) = last.cgroup else {
        return Ok(());
    };
    require!(
        !cgroup.is_held(),
        Hold,
        last.at,
        "still held at rest: {cgroup:?}"
    );
    require!(
        !cgroup.awaits_keeper(last.faults.agent) && !cgroup.has_spare_mark(last.faults.agent),
        BrakeOnlyWhileGrowable,
        last.at,
        "a brake or its mark was left behind: {cgroup:?}"
    );
    let applied = tolerances.same_limit(last.spec.limit, cgroup.own.limit)
        && (last.faults.rules_out_repair() || cgroup.pod.is_none_or(|pod| pod.fit == Fit::HasRoom));
    require!(
        applied || last.faults.cannot_lower || last.rollback == Rollback::Harmful,
        NoDrift,
        last.at,
        "at rest the spec says {} and the kernel {cgroup:?}",
        last.spec.limit
    );
    Ok(())
}
