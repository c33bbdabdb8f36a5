//! What a pod remembers of its repair.

use crate::container::Container;
use crate::io::{RunId, Trigger};
use crate::time::Streak;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Fit {
    #[default]
    Enough,
    /// The kubelet may still act, and nothing is short of memory meanwhile.
    Short,
    NeedsRepair,
}

#[derive(Debug, Default)]
pub(in crate::pod) struct Repair {
    pub(super) fit: Fit,
    pub(super) short: Streak,
    /// The runs whose resize has not helped.
    pub(super) tried: Vec<RunId>,
}

impl Repair {
    pub(in crate::pod) fn is_needless(&self) -> bool {
        self.fit == Fit::Enough
    }

    /// The kubelet has just applied a resize of `container`.
    pub(in crate::pod) fn note_landing(&mut self, container: &Container) {
        let run = container
            .run()
            .filter(|_| container.trigger() == Some(Trigger::Repair));
        self.tried.extend(run.map(|run| run.sample.id.clone()));
    }
}
