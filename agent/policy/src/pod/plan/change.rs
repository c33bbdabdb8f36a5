//! The moves that a plan can call for. `pod::apply` carries them out.

use memlift_api::{Bytes, Resources};

use crate::container::line::PendingLimit;
use crate::container::{Container, Name, overcommit};
use crate::io::{Motive, RollbackReason, Step, Trigger};
use crate::pod::resize::Kind;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::pod) enum Change {
    /// Write the baseline annotation, or with `None` remove it.
    Store(Option<String>),
    Send(Kind, Vec<Target>),
    /// Begin to give memory back, by dropping cache.
    Reclaim(Vec<Lowering>, Motive),
    StopReclaiming,
    GiveUp(RollbackReason),
    Strand(RollbackReason),
}

/// One container's part of a resize, and what it is for.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::pod) struct Target {
    pub(in crate::pod) step: Step,
    pub(in crate::pod) trigger: Option<Trigger>,
}

impl Target {
    /// The request moves with the limit, but what is overcommitted goes back first.
    pub(in crate::pod) fn new(of: &Container, to: Bytes, trigger: Option<Trigger>) -> Option<Self> {
        let to = overcommit::moved_to(of.baseline.as_ref()?, of.spec()?, to);
        Self::exact(of, to, trigger)
    }

    pub(in crate::pod) fn limit_alone(of: &Container, to: Bytes, trigger: Trigger) -> Option<Self> {
        let request = of.spec()?.request;
        Self::exact(of, Resources { request, limit: to }, Some(trigger))
    }

    pub(super) fn exact(of: &Container, to: Resources, trigger: Option<Trigger>) -> Option<Self> {
        let step = Step::new(&of.view, of.view.memory.as_ref()?, to);
        Some(Self { step, trigger })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::pod) struct Lowering {
    pub(in crate::pod) container: Name,
    pub(in crate::pod) target: PendingLimit,
    pub(in crate::pod) freed: Bytes,
}
