//! The policy's whole interface: an [`Input`] goes in, [`Action`]s come out.

use crate::happening::Happening;
use crate::sample::{NodeSample, PodSample};
use crate::units::{Bytes, Moment, PodUid, Resources, RunId};
use crate::view::{
    ApiServer, ContainerKind, ContainerView, MemorySpec, NodeView, PodRef, PodView, Spelling,
};

#[derive(Clone, Debug)]
pub enum Input {
    ApiServer(ApiServer),
    Node(NodeView),
    /// A pod of this node, opted in or not, from the watch.
    Pod(Box<PodView>),
    PodDeleted(PodUid),
    /// A full list has ended; any other pod is gone.
    PodsListed(Vec<PodUid>),
    /// A watch failed, so the API server may be out of reach.
    WatchFailed,
    /// The one answer to an [`Action::Call`].
    Reply {
        pod: PodUid,
        call: CallKind,
        outcome: Outcome,
    },
    /// A count in a tracked pod's `memory.events` has risen. Plain reclaim of cache does that a
    /// hundred times a second, so the policy decides how soon that is worth a sample.
    PodStirred(PodUid),
    /// Answers [`Action::SamplePod`], and also comes unasked when a tracked pod's cgroups change:
    /// one appears or goes, or `memory.max` or `memory.high` is written.
    /// `None` if the pod has no cgroup.
    PodSampled(PodUid, Option<PodSample>),
    /// Answers [`Action::SampleNode`].
    NodeSampled(NodeSample),
    /// An [`Action::Arm`] failed, and why.
    ArmFailed(PodUid, RunId, String),
    /// The time from `poll_timeout` has come.
    Timeout,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Read this pod's cgroups now, and watch them from now on.
    SamplePod(PodUid),
    /// Release this pod's brakes and stop watching its cgroups.
    Untrack(PodUid),
    /// Read the node's memory now.
    SampleNode,
    /// Set the mark and `memory.high`.
    Arm(PodUid, RunId, Bytes),
    /// Lift memlift's `memory.high` and remove the mark.
    Release(PodUid, RunId),
    /// Call the API server, with a deadline.
    Call(PodRef, Call),
    Event(PodRef, Event),
    Log(Note),
    /// Count this, for the pod or the named container.
    Count(PodRef, Option<String>, Happening),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// Read the pod.
    Fetch,
    /// Set the baseline annotation, or with `None` remove it.
    Store(Option<String>),
    /// One patch of `pods/resize` that fails with 422 unless the uid and every `from` still hold.
    Resize(Vec<Step>),
}

impl Call {
    pub fn kind(&self) -> CallKind {
        match self {
            Self::Fetch => CallKind::Fetch,
            Self::Store(_) => CallKind::Store,
            Self::Resize(_) => CallKind::Resize,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Fetch,
    Store,
    Resize,
}

/// One container's part of a resize.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub container: String,
    pub kind: ContainerKind,
    pub index: usize,
    pub from: Resources,
    pub from_spelling: Spelling,
    pub to: Resources,
}

impl Step {
    pub fn new(container: &ContainerView, memory: &MemorySpec, to: Resources) -> Self {
        Self {
            container: container.name.clone(),
            kind: container.kind,
            index: container.index,
            from: memory.resources,
            from_spelling: memory.spelling.clone(),
            to,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The pod as the call left it.
    Done(Box<PodView>),
    /// 404, or another pod has the name now.
    Gone,
    /// 403. `excess` is by how much the request was over a quota, a LimitRange or the node's size.
    Forbidden {
        message: String,
        excess: Option<Bytes>,
    },
    /// 422: a refusal, or only a failed `test`.
    Invalid(String),
    /// No verdict (a timeout, 429, 5xx). The call may have taken effect all the same.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub reason: Reason,
    pub container: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    MemoryRaised,
    MemoryLowered,
    MemoryAtCeiling,
    MemoryNodeFull,
    ResizeRefused,
    ResizeRolledBack,
    MemoryOOMKilled,
    NotProtected,
    /// Only in observe mode.
    MemoryWouldRaise,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MemoryRaised => "MemoryRaised",
            Self::MemoryLowered => "MemoryLowered",
            Self::MemoryAtCeiling => "MemoryAtCeiling",
            Self::MemoryNodeFull => "MemoryNodeFull",
            Self::ResizeRefused => "ResizeRefused",
            Self::ResizeRolledBack => "ResizeRolledBack",
            Self::MemoryOOMKilled => "MemoryOOMKilled",
            Self::NotProtected => "NotProtected",
            Self::MemoryWouldRaise => "MemoryWouldRaise",
        }
    }

    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::MemoryRaised | Self::MemoryLowered | Self::MemoryWouldRaise
        )
    }
}

/// A line for the agent's log.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub topic: Topic,
    pub pod: Option<PodRef>,
    pub container: Option<String>,
    pub message: String,
    /// For a patch, since when the brake has been holding the container.
    pub caught_at: Option<Moment>,
}

impl Note {
    pub fn new(topic: Topic, message: String) -> Self {
        Self {
            topic,
            pod: None,
            container: None,
            message,
            caught_at: None,
        }
    }

    pub(crate) fn about(self, pod: &PodRef, container: Option<&str>) -> Self {
        Self {
            pod: Some(pod.clone()),
            container: container.map(String::from),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Caught,
    Rationed,
    Patched,
    Applied,
    Released,
    Squeezing,
    /// A call to the API server, or the use of a cgroup, went wrong.
    Failed,
    /// The node or the cluster as a whole.
    Node,
}

impl Topic {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Caught => "caught",
            Self::Rationed => "rationed",
            Self::Patched => "patched",
            Self::Applied => "applied",
            Self::Released => "released",
            Self::Squeezing => "squeezing",
            Self::Failed => "failed",
            Self::Node => "node",
        }
    }
}
