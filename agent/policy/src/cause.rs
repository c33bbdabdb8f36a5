//! Why a brake is off, and what that means for a container that was killed.

use crate::snapshot::Why;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the container is not protected")]
    NotProtected,
    #[error("the container is not running, or its pod is ending")]
    Ending,
    #[error("the limit is at its ceiling")]
    AtCeiling,
    #[error("the node is full")]
    NodeFull,
    #[error("the resize was refused, by a quota, a LimitRange, an admission policy or the kubelet")]
    Refused,
    #[error("the kubelet deferred the resize")]
    Deferred,
    #[error("the hold ran out before the kubelet applied the resize")]
    NotLanding,
    #[error("the hold ran out")]
    HoldSpent,
    #[error("the API server is not answering")]
    ApiUnreachable,
    #[error("the node is not ready")]
    NodeNotReady,
    #[error("someone else's resize of the pod is still open")]
    ForeignResize,
    #[error("the brake is off")]
    BrakeOff,
    #[error("the brake is off, because this install of memlift has none")]
    NoBrake,
    #[error("the brake is off, because the container's probes tolerate no pause")]
    StrictProbe,
    #[error("the brake is off, because someone else has set memory.high")]
    ForeignBrake,
    #[error("the brake is off, because memory.high cannot be written")]
    CannotArm,
    #[error("pinned memory is far below the limit")]
    Far,
    #[error("the container is using the cache that the brake would cost it")]
    CacheInUse,
    #[error("memlift was not watching yet")]
    NotWatching,
    #[error("the kubelet does not resize a sidecar before its startup probe has passed")]
    StartingSidecar,
    #[error("memlift is in observe mode")]
    Observing,
}

impl From<Cause> for Why {
    fn from(cause: Cause) -> Self {
        Self {
            reason: cause.label().into(),
            message: cause.to_string(),
        }
    }
}

impl Why {
    /// What to change, if this keeps a container from growing until someone acts.
    pub fn cure(&self) -> Option<&'static str> {
        use Cause::{AtCeiling, Deferred, ForeignResize, HoldSpent, NodeFull, Refused};
        let lasting = [
            AtCeiling,
            NodeFull,
            Refused,
            Deferred,
            HoldSpent,
            ForeignResize,
        ];
        let cause = lasting
            .into_iter()
            .find(|cause| cause.label() == self.reason);
        cause.map(Cause::cure)
    }
}

impl Cause {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::NotProtected => "not_protected",
            Self::Ending => "ending",
            Self::AtCeiling => "ceiling",
            Self::NodeFull => "node_full",
            Self::Refused => "refused",
            Self::Deferred => "deferred",
            Self::NotLanding | Self::HoldSpent => "hold_ran_out",
            Self::ApiUnreachable => "api_unreachable",
            Self::NodeNotReady => "node_not_ready",
            Self::ForeignResize => "foreign_resize",
            Self::BrakeOff
            | Self::NoBrake
            | Self::StrictProbe
            | Self::ForeignBrake
            | Self::CannotArm => "brake_off",
            Self::StartingSidecar => "starting",
            Self::Far => "far",
            Self::CacheInUse => "cache_in_use",
            Self::NotWatching => "not_watching",
            Self::Observing => "observing",
        }
    }

    /// Whether the brake was only standing by, and would have been on in time for slower growth.
    pub(crate) fn is_standby(self) -> bool {
        matches!(self, Self::Far | Self::CacheInUse)
    }

    /// Why a container died at its limit and what to change; `None` if its brake was on.
    pub(crate) fn post_mortem(cause: Option<Self>) -> String {
        let Some(cause) = cause else {
            return "it grew too fast for the raise to arrive. Give it a higher limit to start from".into();
        };
        format!("{cause}. {}", cause.cure())
    }

    fn cure(self) -> &'static str {
        match self {
            Self::AtCeiling => "Raise memlift.io/max (or the install's cap), or look for a leak",
            Self::NodeFull => "Set the chart's reserve, or leave more room on the node",
            Self::Refused => {
                "See the ResizeRefused Event, and raise the quota or bound that it names"
            }
            Self::NotLanding | Self::HoldSpent => {
                "Raise memlift.io/hold, and check the kubelet's health"
            }
            Self::Deferred => "See the ResizeRolledBack Event for the kubelet's reason",
            Self::ApiUnreachable | Self::NodeNotReady => "Check the health of the cluster",
            Self::ForeignResize => "Finish or undo that resize",
            Self::BrakeOff => "Turn memlift.io/brake on, or give it a higher limit",
            Self::NoBrake => {
                "Give it a higher limit, or install the chart with defaults.brake=true"
            }
            Self::StrictProbe => "Allow its liveness and startup probes more failures",
            Self::ForeignBrake => "Turn off the kubelet's MemoryQoS, or give it a higher limit",
            Self::Observing => "Opt the pod in and set the chart's mode to enforce",
            Self::CannotArm => "See the agent's log for the error",
            _ => "Give it a higher limit if this recurs",
        }
    }
}
