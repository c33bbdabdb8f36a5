//! The policy's whole interface: an [`Input`] goes in, [`Action`]s come out.

mod api_call;
mod ids;
mod report;
mod sample;
mod view;

use memlift_api::Bytes;

pub use api_call::*;
pub use ids::*;
pub use report::*;
pub use sample::*;
pub use view::*;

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
    MemoryEventsChanged(PodUid),
    /// Answers [`Action::SamplePod`], and also comes unasked when a tracked pod's cgroups change:
    /// one appears or goes, or `memory.max` or `memory.high` is written.
    PodSampled(PodUid, Reading),
    /// This and the next answer [`Action::SampleNode`].
    NodeSampled(NodeSample),
    NodeUnreadable,
    /// An [`Action::Write`] failed, and why.
    WriteFailed(PodUid, String),
    /// The time from `poll_timeout` has come.
    Timeout,
}

/// New limits for a cgroup, unless the kubelet's is no longer `from`. Someone else's line stays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub cgroup: CgroupId,
    pub from: Bytes,
    pub to: Limits,
    pub fall: Fall,
}

/// Whether `memory.max` may fall below what the cgroup holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fall {
    IfItFits,
    EndsHold,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Read this pod's cgroups now, and watch them from now on.
    SamplePod(PodUid),
    /// Release this pod's brakes and stop watching its cgroups.
    Untrack(PodUid),
    /// Read the node's memory now.
    SampleNode,
    /// The pod's own cgroup comes last.
    Write(PodUid, Vec<Write>),
    /// Call the API server, with a deadline.
    Call(PodRef, ApiCall),
    Event(Subject, Event),
    /// With no subject, it is about the node.
    Log(Option<Subject>, LogLine),
    Count(Subject, MetricEvent),
}
