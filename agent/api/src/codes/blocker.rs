//! What keeps a container from getting more memory right now.

use super::bound::Bound;
use super::why::Why;

pub(super) const HIGHER_LIMIT: &str = "Give it a higher limit if this recurs";
pub(super) const SEE_THE_LOG: &str = "See the agent's log for the error";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    NotProtected,
    /// The node cannot resize such a container.
    PlainInit,
    Ending,
    AtCeiling,
    NodeFull,
    Refused,
    Deferred,
    /// The API server accepted a resize, and the kubelet has not applied it in time.
    NotApplied,
    ApiUnreachable,
    ForeignResize,
    CgroupUnreadable,
}

impl Blocker {
    pub fn code(self) -> &'static str {
        self.texts().0
    }

    /// The code, the cause and the cure.
    pub(super) fn texts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::NotProtected => (
                "not_protected",
                "memlift was not protecting it yet",
                HIGHER_LIMIT,
            ),
            Self::PlainInit => (
                "plain_init_container",
                "it is a plain init container, which cannot be resized here",
                "Give it a higher limit, or run memlift's node agent on Kubernetes 1.36 or later",
            ),
            Self::Ending => ("ending", "the container or its pod has ended", HIGHER_LIMIT),
            Self::AtCeiling => Bound::Max.texts(),
            Self::NodeFull => (
                "node_full",
                "the node is full",
                "Set or raise the chart's reserve or, for a Burstable pod, its overcommit",
            ),
            Self::Refused => (
                "refused",
                "the resize was refused, by a quota, a LimitRange, an admission policy or the kubelet",
                "Read the ResizeRefused Event, and raise the quota or change the rule that it names",
            ),
            Self::Deferred => (
                "deferred",
                "the kubelet deferred the resize",
                "Read the kubelet's reason in the ResizeRolledBack or ResizeRefused Event",
            ),
            Self::NotApplied => (
                "hold_ran_out",
                "the kubelet has not applied the last resize",
                "See the pod's ResizeRefused and ResizeRolledBack Events, and the kubelet's log",
            ),
            Self::ApiUnreachable => (
                "api_unreachable",
                "the API server is not answering",
                "Check the API server, and the node's connection to it",
            ),
            Self::ForeignResize => (
                "foreign_resize",
                "someone else's resize of the pod is still open",
                "Finish or undo that resize",
            ),
            Self::CgroupUnreadable => (
                "cgroup_unreadable",
                "the pod's cgroups or the node's memory cannot be read",
                SEE_THE_LOG,
            ),
        }
    }
}

impl From<Blocker> for Why {
    fn from(blocker: Blocker) -> Self {
        let (code, cause, cure) = blocker.texts();
        Self::new(code, cause, cure)
    }
}
