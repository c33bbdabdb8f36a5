//! What the API server says, reduced to what decisions need.

use std::collections::BTreeMap;

use memlift_api::{Bytes, Resources, WorkloadId};

use super::ids::{PodRef, RunId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub id: PodRef,
    /// The kind of `id.workload`.
    pub workload_kind: String,
    /// The `resourceVersion`. Replies and the watch overtake each other; the higher one wins.
    pub revision: u64,
    pub phase: Phase,
    pub role: Role,
    /// The annotations for which [`memlift_api::is_memlift_key`] holds.
    pub annotations: BTreeMap<String, String>,
    /// The label keys for which [`memlift_api::is_memlift_key`] holds.
    pub labels: Vec<String>,
    /// Who last wrote the baseline annotation.
    pub baseline_owner: Owner,
    pub traits: Vec<PodTrait>,
    /// The whole pod's memory request, by its spec. What is allocated counts in its place while
    /// `Infeasible`, and if it is more while `Deferred`. A pod-level request that is being lowered
    /// counts in full until the kubelet has applied that.
    pub booked: Bytes,
    /// What the scheduler counts beyond `booked`, until the kubelet reports a lowering as applied.
    pub releasing: Bytes,
    pub priority: i32,
    /// The part of `booked` that only an init container needed. Raises use it up first.
    pub init_surplus: Bytes,
    /// The memory in `spec.resources`. A limit that is not set reads as zero.
    pub memory: Option<MemorySpec>,
    /// What its runtime class adds to the limit of the pod's cgroup.
    pub overhead: Bytes,
    pub qos: QosClass,
    /// `PodResizePending`, if it describes the present spec.
    pub pending: Option<Pending>,
    /// The message of a `PodResizeInProgress` with reason `Error`, if it describes the present spec.
    pub resize_error: Option<String>,
    pub kubelet: KubeletProgress,
    /// Its init containers, then the others. Ephemeral ones have no limit, and are left out.
    pub containers: Vec<ContainerView>,
    pub memory_volumes: Vec<MemoryVolume>,
}

/// An `emptyDir` whose medium is `Memory`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryVolume {
    pub name: String,
    pub size_limit: Option<Bytes>,
}

impl PodView {
    pub fn workload(&self) -> WorkloadId {
        WorkloadId {
            namespace: self.id.namespace.clone(),
            kind: self.workload_kind.clone(),
            name: self.id.workload.clone(),
        }
    }

    /// Whether the kubelet has nothing left to write for this spec.
    pub(crate) fn is_applied(&self) -> bool {
        self.kubelet != KubeletProgress::Behind
            && self.pending.is_none()
            && !self.traits.contains(&PodTrait::ResizeInProgress)
    }

    /// The scheduler may evict pods of any lower priority to make room for this one.
    pub(crate) fn preempts_below(&self) -> Option<i32> {
        (!self.traits.contains(&PodTrait::NeverPreempts)).then_some(self.priority)
    }

    /// `pending`, unless the kubelet may only be waiting for CPU that someone else has asked for.
    pub(crate) fn objection(&self) -> Option<&Pending> {
        let awaits_cpu = self.traits.contains(&PodTrait::CpuDeferred);
        self.pending.as_ref().filter(|_| !awaits_cpu)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Live,
    Terminating,
    /// `Succeeded` or `Failed`.
    Finished,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Workload,
    /// It runs memlift as a sidecar, so the node's agent leaves it alone.
    SelfProtected,
    /// This node's `memlift-reserve` pod.
    Reserve,
}

/// A pod with a memory limit is never `BestEffort`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum QosClass {
    #[default]
    Burstable,
    Guaranteed,
}

/// Something about a whole pod that bears on a resize.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodTrait {
    Static,
    CriticalPriority,
    PodLevelResources,
    RuntimeClass(String),
    /// Its resize is deferred, and changes a CPU request. That says nothing against more memory.
    CpuDeferred,
    /// Its `preemptionPolicy` is `Never`.
    NeverPreempts,
    /// The kubelet has admitted a resize, and has yet to finish it.
    ResizeInProgress,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pending {
    Deferred(String),
    Infeasible(String),
}

/// `status.observedGeneration` against `metadata.generation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KubeletProgress {
    /// Kubelets before 1.34 do not say.
    #[default]
    Unreported,
    Behind,
    CaughtUp,
}

/// Who manages a field, by `managedFields`. A field shared with memlift counts as memlift's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    Memlift,
    Other,
    /// Set by admission, or the pod's `managedFields` were cleared.
    #[default]
    Nobody,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerView {
    pub name: String,
    pub kind: ContainerKind,
    /// Its place in `containers` or `initContainers`.
    pub index: usize,
    /// `None` without a memory limit, but for the reserve's container, whose limit reads as zero.
    pub memory: Option<MemorySpec>,
    pub traits: Vec<ContainerTrait>,
    pub status: ContainerStatus,
}

impl ContainerView {
    pub fn resources(&self) -> Option<Resources> {
        self.memory.as_ref().map(|memory| memory.resources)
    }

    /// Whether it is a plain init container that has done its work.
    pub fn has_completed(&self) -> bool {
        self.kind == ContainerKind::Init
            && matches!(&self.status.state, RunState::Exited(exit) if exit.kind == ExitKind::Success)
    }

    /// Whether it has exited, and will not start again.
    pub(crate) fn has_finished(&self) -> bool {
        let has_exited = matches!(self.status.state, RunState::Exited(_));
        self.has_completed() || (has_exited && self.has(ContainerTrait::NeverRestarted))
    }

    /// Whether its status shows the memory that its spec asks for.
    pub(crate) fn is_reported(&self) -> bool {
        self.resources().is_none_or(|spec| {
            self.status.allocated == Some(spec.request)
                && self.status.limit.is_none_or(|it| it == spec.limit)
        })
    }

    pub(crate) fn queue(&self) -> Queue {
        if self.has(ContainerTrait::AdmittedByKueue) {
            Queue::Kueue
        } else {
            Queue::None
        }
    }

    pub(crate) fn has(&self, container_trait: ContainerTrait) -> bool {
        self.traits.contains(&container_trait)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ContainerKind {
    #[default]
    App,
    Sidecar,
    Init,
}

impl ContainerKind {
    pub fn is_long_running(self) -> bool {
        matches!(self, Self::App | Self::Sidecar)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerTrait {
    /// Its memory `resizePolicy` is `RestartContainer`.
    RestartsOnResize,
    /// A VerticalPodAutoscaler manages its memory.
    ManagedByVpa,
    /// Its VerticalPodAutoscaler had recommended nothing when the pod was made, so it may.
    AwaitsVpa,
    /// The kubelet does not start it again: after the exit that its status shows, or else after a kill.
    NeverRestarted,
    /// Kueue booked its first request against a queue's quota, and books no raise.
    AdmittedByKueue,
    /// It has no memory limit of its own, so its `memory` is the pod's.
    SharesPodLimit,
}

/// What admitted the pod against a quota that the API server does not enforce.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    None,
    Kueue,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemorySpec {
    pub resources: Resources,
    pub spelling: Spelling,
    pub request_owner: Owner,
    pub limit_owner: Owner,
}

/// Request and limit as the API server spells them, for the `test` in a patch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spelling {
    pub request: String,
    pub limit: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerStatus {
    pub state: RunState,
    /// How the run before the one in `state` ended; while `Waiting`, the latest run.
    pub last_exit: Option<Exit>,
    /// The memory request in `allocatedResources`.
    pub allocated: Option<Bytes>,
    /// The memory limit that the runtime was last given, or that the next run would start with.
    pub limit: Option<Bytes>,
}

impl ContainerStatus {
    pub(crate) fn latest_exit(&self) -> Option<&Exit> {
        match &self.state {
            RunState::Exited(exit) => Some(exit),
            _ => self.last_exit.as_ref(),
        }
    }

    pub(crate) fn is_running(&self, run: &RunId) -> bool {
        matches!(&self.state, RunState::Running(running) if running == run)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum RunState {
    #[default]
    Waiting,
    Running(RunId),
    Exited(Exit),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub run: RunId,
    pub kind: ExitKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitKind {
    Success,
    /// The reason `OOMKilled`.
    OomKilled,
    /// Exit code 137 with any other reason.
    Sigkill,
    Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeView {
    pub allocatable: Bytes,
    /// Memory set aside as huge pages, which `allocatable` leaves out.
    pub huge_pages: Bytes,
    pub kubelet: Version,
    pub readiness: Readiness,
    pub features: Features,
}

/// What newer releases can do with a resize. A node tells its side, and the API server has one too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    pub preemption: Preemption,
    pub plain_init: Resizable,
    /// A pod that has pod-level resources.
    pub pod_level: Resizable,
    /// The `sizeLimit` of a memory-backed volume.
    pub memory_volume: Resizable,
    pub pod_cgroup: PodCgroupUpdate,
}

/// When the kubelet resizes the pod's cgroup along with a container's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodCgroupUpdate {
    #[default]
    OnlyWhileRunning,
    /// For a container that is not running, at the latest as it starts.
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resizable {
    #[default]
    No,
    Yes,
}

impl From<bool> for Resizable {
    fn from(is_resizable: bool) -> Self {
        if is_resizable { Self::Yes } else { Self::No }
    }
}

/// Whether the scheduler may evict pods of lower priority to make room for a deferred resize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preemption {
    /// That depends on a feature gate of the scheduler's, which no object shows.
    #[default]
    Possible,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    NotReady,
}

/// The minor number of a Kubernetes 1.x release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

impl Version {
    pub const FIRST_WITH_RESIZE: Self = Self(33);
    pub const FIRST_WITH_LOWERING: Self = Self(34);
    pub const FIRST_WITH_PREEMPTION: Self = Self(37);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiServer {
    Resizes(Version),
    /// Discovery lists no `pods/resize`.
    CannotResize(Version),
}
