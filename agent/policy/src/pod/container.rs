//! What memlift keeps about a container across its runs.

use crate::cause::Cause;
use crate::demand::Trigger;
use crate::eligibility::{ContainerFault, Enrolment};
use crate::giveback::{Guard, Overshoot, Quiet};
use crate::settings::Settings;
use crate::units::{Bytes, Moment, Resources, RunId};

use super::Pod;

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) spec: Resources,
    /// What the kernel holds, or what a container that is not running would start with.
    pub(super) held: Resources,
    /// `held.limit`, or less while the pod's cgroup is too small.
    pub(super) usable: Bytes,
}

/// The limit that a kill has earned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Debt {
    pub(super) limit: Bytes,
    pub(super) since: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rehearsal {
    None,
    /// Observe mode has reported the need that was last seen at this moment.
    Reported(Moment),
}

#[derive(Debug)]
pub(super) struct Container {
    /// `None` without a limit, and until the first sample.
    pub(super) size: Option<Size>,
    /// Its live run, as an index into the pod's.
    pub(super) run: Option<usize>,
    /// The limit on which spec and kernel last agreed.
    pub(super) settled: Option<Bytes>,
    /// What the latest raise was for.
    pub(super) trigger: Option<Trigger>,
    /// When the patch that has yet to land was sent.
    pub(super) patched_at: Option<Moment>,
    pub(super) rehearsal: Rehearsal,
    pub(super) peak: Option<Bytes>,
    pub(super) guard: Option<Guard>,
    pub(super) overshoot: Option<Overshoot>,
    pub(super) quiet: Quiet,
    /// The peaks of its whole usage, cache included.
    pub(super) usage: Quiet,
    /// When memory last went back, or else when this agent first saw the container.
    pub(super) lowered_at: Moment,
    pub(super) debt: Option<Debt>,
    /// The run during which the pod's cgroup was last repaired.
    pub(super) repaired: Option<RunId>,
    /// The latest run seen alive, and why its brake was off then.
    pub(super) last_seen: Option<(RunId, Option<Cause>)>,
    /// The latest runs whose end or kill has been dealt with, and when.
    pub(super) judged: Vec<(RunId, Moment)>,
    /// Since when the status has named a run that has no cgroup.
    pub(super) missing_since: Option<Moment>,
    /// What only its cgroup reveals.
    pub(super) fault: Option<ContainerFault>,
}

impl Container {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            size: None,
            run: None,
            settled: None,
            trigger: None,
            patched_at: None,
            rehearsal: Rehearsal::None,
            peak: None,
            guard: None,
            overshoot: None,
            quiet: Quiet::new(now),
            usage: Quiet::new(now),
            lowered_at: now,
            debt: None,
            repaired: None,
            last_seen: None,
            judged: Vec::new(),
            missing_since: None,
            fault: None,
        }
    }

    pub(super) fn forget_cgroup(&mut self) {
        (self.size, self.run, self.settled, self.guard) = (None, None, None, None);
    }
}

impl Pod {
    pub(super) fn is_enrolled(&self, index: usize) -> bool {
        matches!(self.verdict.enrolments[index], Enrolment::Protected { .. })
    }

    /// `None` unless the container is protected.
    pub(super) fn ceiling(&self, index: usize) -> Option<Bytes> {
        match (self.verdict.enrolments[index], self.containers[index].fault) {
            (Enrolment::Protected { ceiling, .. }, None) => Some(ceiling),
            _ => None,
        }
    }

    pub(super) fn settings(&self, index: usize) -> Option<Settings> {
        match self.verdict.enrolments[index] {
            Enrolment::Protected { settings, .. } | Enrolment::Leaving(settings) => Some(settings),
            Enrolment::Unprotected => None,
        }
    }

    pub(super) fn live_run(&self, index: usize) -> Option<&crate::run::Run> {
        self.runs.get(self.containers[index].run?)
    }

    pub(super) fn spec(&self, index: usize) -> Option<Resources> {
        Some(self.view.containers[index].memory.as_ref()?.resources)
    }

    pub(super) fn baseline(&self, index: usize) -> Option<Resources> {
        self.ledger.baseline(self.name(index))
    }

    pub(super) fn has_siblings(&self) -> bool {
        self.view
            .containers
            .iter()
            .filter(|container| container.kind.is_resizable())
            .count()
            > 1
    }

    pub(super) fn is_raised(&self, index: usize) -> bool {
        let limits = self.spec(index).zip(self.baseline(index));
        limits.is_some_and(|(spec, baseline)| spec.limit > baseline.limit)
    }
}
