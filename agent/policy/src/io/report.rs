//! What the policy has to tell: Events, log lines and counts. They are codes and figures here, and
//! get their words in the agent's `report` module. Their strings are other people's text, as it came.

use std::time::Duration;

use memlift_api::{
    Blocker, Bound, BrakeOff, Bytes, Fault, KillCause, NoOvercommit, Reason, Resources, VolumeBound,
};

use super::api_call::CallKind;
use super::ids::PodRef;
use super::sample::KillScope;
use super::view::Queue;
use crate::time::Moment;

/// What a report is about: a pod, or one of its containers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub pod: PodRef,
    pub container: Option<String>,
}

/// A change of a limit or of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    pub from: Bytes,
    pub to: Bytes,
}

/// A container's request and limit, before and after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resized {
    pub from: Resources,
    pub to: Resources,
}

/// A memory-backed volume that holds all that it can.
#[derive(Clone, Debug, PartialEq)]
pub struct FullVolume {
    /// Volumes of the same size cannot be told apart, so it is one of these.
    pub names: Vec<String>,
    pub size: Bytes,
    pub bound: VolumeBound,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// With the time that the container was held for it, if it runs. Neither that nor the trigger
    /// is known of a raise that an earlier agent sent.
    Raised(Resized, Option<Trigger>, Queue, Option<Duration>),
    /// Only a repair has a trigger.
    Lowered(Resized, Option<Trigger>),
    /// Of a request, with what is still overcommitted.
    CaughtUp(Move, Bytes),
    WouldRaise(Move, Trigger),
    AtCeiling(Bytes, Bound),
    NodeFull(NoOvercommit),
    VolumeFull(FullVolume),
    Refused(Refusal),
    RolledBack(RollbackReason),
    /// With the limit at the time.
    Killed(KillScope, Bytes, KillCause),
    NotProtected(Vec<Fault>),
}

impl Event {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Raised(..) => Reason::MemoryRaised,
            Self::Lowered(..) => Reason::MemoryLowered,
            Self::CaughtUp(..) => Reason::MemoryRequestRaised,
            Self::WouldRaise(..) => Reason::MemoryWouldRaise,
            Self::AtCeiling(..) => Reason::MemoryAtCeiling,
            Self::NodeFull(_) => Reason::MemoryNodeFull,
            Self::VolumeFull(_) => Reason::MemoryVolumeFull,
            Self::Refused(_) => Reason::ResizeRefused,
            Self::RolledBack(_) => Reason::ResizeRolledBack,
            Self::Killed(..) => Reason::MemoryOOMKilled,
            Self::NotProtected(_) => Reason::NotProtected,
        }
    }

    /// What sets it apart from other Events of its reason. It is also a metric's label.
    pub fn code(&self) -> Option<&'static str> {
        Some(match self {
            Self::Raised(_, trigger, ..) => trigger.map_or("adopted", Trigger::code),
            Self::WouldRaise(_, trigger) => trigger.code(),
            Self::NodeFull(_) => Blocker::NodeFull.code(),
            Self::Refused(refusal) => refusal.code(),
            Self::RolledBack(reason) => reason.code(),
            Self::Killed(.., cause) => cause.code(),
            Self::Lowered(..)
            | Self::CaughtUp(..)
            | Self::AtCeiling(..)
            | Self::VolumeFull(_)
            | Self::NotProtected(_) => return None,
        })
    }
}

/// What a raise is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// This and the next two hold the pinned memory at the time.
    Caught(Bytes),
    /// Also with its growth per second.
    Growing(Bytes, Bytes),
    Thrashing(Bytes),
    Killed,
    /// The kubelet has left the pod's cgroup too small, and sets it anew with any resize.
    Repair,
}

impl Trigger {
    /// Whether the container itself needs the memory.
    pub fn is_need(self) -> bool {
        self != Self::Repair
    }

    pub fn code(self) -> &'static str {
        match self {
            Self::Caught(..) => "caught",
            Self::Growing(..) => "growing",
            Self::Thrashing(..) => "thrashing",
            Self::Killed => "killed",
            Self::Repair => "repair",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// By the API server.
    Denied(String),
    /// By the kubelet.
    Infeasible(String),
    /// A raise that did not land, and that Kubernetes 1.33 cannot take back.
    Stranded(RollbackReason),
    /// One that did not land, and stays open because its memory is in use.
    InUse(RollbackReason),
    BaselineDenied(String),
    /// The API server stored something else than it was sent.
    BaselineChanged,
}

impl Refusal {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Denied(_) => "denied",
            Self::Infeasible(_) => "infeasible",
            Self::Stranded(_) => "stranded",
            Self::InUse(_) => "in_use",
            Self::BaselineDenied(_) | Self::BaselineChanged => "baseline",
        }
    }
}

/// Why a resize is taken back. The first three hold the kubelet's message.
#[derive(Clone, Debug, PartialEq)]
pub enum RollbackReason {
    Deferred(String),
    Infeasible(String),
    Failed(String),
    Silence,
    /// A lowering is called off, and the container keeps its memory. This is no fault.
    Needed,
}

impl RollbackReason {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Deferred(_) => "deferred",
            Self::Infeasible(_) => "infeasible",
            Self::Failed(_) => "failed",
            Self::Silence => "silence",
            Self::Needed => "needed",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricEvent {
    /// An Event's reason and code, whether or not the Event was held back as a repeat.
    Occurred(Reason, Option<&'static str>),
    /// From sending a patch to seeing that the kubelet has applied it.
    Applied(Duration),
    /// A hold has ended.
    Held(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub enum LogLine {
    /// With the brake's line.
    Caught(Bytes),
    /// A hold has ended, and the brake stays on at this line.
    RunningFreely(Bytes),
    /// A hold has ended with the brake.
    Released(BrakeOff),
    /// What was granted, and what was wanted.
    Rationed(Bytes, Bytes),
    /// With the moment since which the brake has been holding the container.
    Patched(Move, Option<Moment>),
    RequestPatched(Move),
    ReservePatched(Move),
    /// memlift has written a raise ahead of the kubelet.
    Granted(Bytes),
    Applied(Bytes),
    GivingBack(Bytes, Motive),
    CallFailed(CallKind, String),
    WriteFailed(String),
    OutageBegan(Blocker),
    OutageEnded,
    Unsupported(Fault),
    /// On Kubernetes 1.33.
    CannotLower,
}

/// Why memory goes back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motive {
    Quiet,
    /// The burst that earned the raise did not need all of it.
    Overshoot,
    /// The peak stayed within the old limit.
    Needless,
    /// Another container needs it.
    Recall,
}
