//! What keeps a container from getting more memory right now.

use super::why::Why;

pub(super) const HIGHER_LIMIT: &str = "Give it a higher limit if this recurs";
pub(super) const LONGER_HOLD: &str = "Raise memlift.io/hold, and check the kubelet's health";
pub(super) const SEE_THE_LOG: &str = "See the agent's log for the error";
const CHECK_THE_CLUSTER: &str = "Check the health of the cluster";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    NotProtected,
    Ending,
    AtCeiling,
    NodeFull,
    Refused,
    Deferred,
    /// The API server accepted a resize, and the kubelet has not applied it in time.
    NotApplied,
    ApiUnreachable,
    NodeNotReady,
    ForeignResize,
    StartingSidecar,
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
                "the container is not protected",
                HIGHER_LIMIT,
            ),
            Self::Ending => (
                "ending",
                "the container is not running, or its pod is ending",
                HIGHER_LIMIT,
            ),
            Self::AtCeiling => (
                "ceiling",
                "the limit is at its ceiling",
                "Raise memlift.io/max (or the install's cap), or look for a leak",
            ),
            Self::NodeFull => (
                "node_full",
                "the node is full",
                "Set the chart's reserve, or leave more room on the node",
            ),
            Self::Refused => (
                "refused",
                "the resize was refused, by a quota, a LimitRange, an admission policy or the kubelet",
                "See the ResizeRefused Event, and raise the quota or bound that it names",
            ),
            Self::Deferred => (
                "deferred",
                "the kubelet deferred the resize",
                "See the ResizeRolledBack Event for the kubelet's reason",
            ),
            Self::NotApplied => (
                "hold_ran_out",
                "the hold ran out before the kubelet applied the resize",
                LONGER_HOLD,
            ),
            Self::ApiUnreachable => (
                "api_unreachable",
                "the API server is not answering",
                CHECK_THE_CLUSTER,
            ),
            Self::NodeNotReady => ("node_not_ready", "the node is not ready", CHECK_THE_CLUSTER),
            Self::ForeignResize => (
                "foreign_resize",
                "someone else's resize of the pod is still open",
                "Finish or undo that resize",
            ),
            Self::StartingSidecar => (
                "starting",
                "the kubelet does not resize a sidecar before its startup probe has passed",
                HIGHER_LIMIT,
            ),
            Self::CgroupUnreadable => (
                "cgroup_unreadable",
                "the pod's cgroups cannot be read",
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
