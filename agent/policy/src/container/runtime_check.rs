//! What rules a container out but only shows once it runs.

use memlift_api::ContainerFault;

use crate::config::Scope;
use crate::io::Swap;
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
    fault: Option<ContainerFault>,
}

impl RuntimeCheck {
    pub(crate) fn fault(&self) -> Option<ContainerFault> {
        self.fault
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
