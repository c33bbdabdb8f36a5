//! One patch of `pods/resize`, and what it is for.

use memlift_api::{Bytes, Resources};

use crate::io::{ContainerView, Place, PodView, RollbackReason, Step};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    /// Or any other change that has a trigger.
    #[default]
    Raise,
    /// Gives memory back, and so gives way to a need.
    Lower,
    /// Moves only requests, up towards limits that were raised without them.
    CatchUp,
    /// Sets the spec to what the kernel holds.
    Rollback(RollbackReason),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Patch {
    pub(crate) kind: Kind,
    pub(crate) steps: Vec<Step>,
}

impl Patch {
    pub(crate) fn step_of(&self, container: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.container == container)
    }

    /// Whether `pod` shows the values that `side` picks, for every step.
    pub(super) fn is_shown_by(&self, pod: &PodView, side: fn(&Step) -> Resources) -> bool {
        self.steps.iter().all(|step| {
            let container = pod.containers.iter().find(|it| it.name == step.container);
            container.and_then(ContainerView::resources) == Some(side(step))
        })
    }

    pub(super) fn only_raises(&self) -> bool {
        self.steps.iter().all(|it| it.to.limit > it.from.limit)
    }

    pub(super) fn moves_only_requests(&self) -> bool {
        let does = |step: &Step| step.to.limit == step.from.limit && step.to != step.from;
        self.steps.iter().all(does)
    }

    /// How far it moves the pod's limit.
    pub(super) fn size(&self) -> Bytes {
        let size = |step: &Step| Bytes(step.to.limit.0.abs_diff(step.from.limit.0));
        let shared = self.steps.iter().find(|step| step.place == Place::Pod);
        shared.map_or_else(|| self.steps.iter().map(size).sum(), size)
    }
}
