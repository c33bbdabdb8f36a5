//! What rules a container out but only shows once it runs.

use memlift_api::ContainerFault;

use super::ledger::Drift;
use crate::config::Scope;
use crate::io::{PodView, Swap};
use crate::time::{Moment, Streak};
use crate::tuning;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cgroup {
    Found(Swap),
    /// The status says that the container runs, and no cgroup of its has ever been seen.
    Missing,
    /// Between two runs, for example.
    NotExpected,
}

#[derive(Debug, Default)]
pub(crate) struct RuntimeCheck {
    missing: Streak,
    /// Since when `memory.max` has been above the spec with no resize to explain it.
    above_spec: Streak,
    limit_fault: Option<ContainerFault>,
    fault: Option<ContainerFault>,
}

impl RuntimeCheck {
    pub(crate) fn fault(&self) -> Option<ContainerFault> {
        self.fault.or(self.limit_fault)
    }

    /// A resize would replace such a limit, perhaps with a lower one.
    pub(crate) fn observe_limit(&mut self, now: Moment, drift: Drift, pod: &PodView) {
        let is_above = drift == Drift::SpecBelow;
        self.above_spec.update(now, is_above && pod.is_applied());
        let is_foreign =
            self.limit_fault.is_some() || self.above_spec.has_lasted(now, tuning::CGROUP_OVERDUE);
        self.limit_fault = (is_above && is_foreign).then_some(ContainerFault::ForeignLimit);
    }

    pub(crate) fn observe(&mut self, now: Moment, cgroup: Cgroup, scope: Scope) {
        self.missing.update(now, cgroup == Cgroup::Missing);
        self.fault = match (cgroup, scope) {
            (Cgroup::Found(Swap::On), _) => Some(ContainerFault::Swap),
            (Cgroup::Found(Swap::Off), _) => None,
            _ if !self.missing.has_lasted(now, tuning::CGROUP_OVERDUE) => self.fault,
            (_, Scope::Pod) => Some(ContainerFault::Hidden),
            (_, Scope::Node) => Some(ContainerFault::NoCgroup),
        };
    }
}
