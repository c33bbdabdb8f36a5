//! The moves that a plan can call for. `pod::apply` carries them out.

use memlift_api::Bytes;

use crate::container::give_back::Guard;
use crate::container::{Container, Name};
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
    /// The request moves with the limit.
    pub(in crate::pod) fn new(of: &Container, to: Bytes, trigger: Option<Trigger>) -> Option<Self> {
        let memory = of.view.memory.as_ref()?;
        let step = Step::new(&of.view, memory, memory.resources.moved_to(to));
        Some(Self { step, trigger })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::pod) struct Lowering {
    pub(in crate::pod) container: Name,
    pub(in crate::pod) guard: Guard,
    pub(in crate::pod) freed: Bytes,
}
