//! The plan of one history: a cluster, its pods, and what happens to them.

use std::ops::RangeInclusive;
use std::time::Duration;

use memlift_api::{LowerAfter, Mode, Switch};
use memlift_invariants::{Ceiling, Protection, Resources, Terms};
use memlift_policy::{ContainerKind, KillScope, Role};

use crate::incident::Incident;
use crate::news::SIGNAL_PAUSE;
use crate::units::{GIB, MIB, millis, secs, whole_pages};
use crate::workload::Workload;

#[derive(Clone, Debug)]
pub struct Scenario {
    /// Decides every delay and every chance failure.
    pub seed: u64,
    pub length: Duration,
    pub cluster: Cluster,
    pub pods: Vec<PodPlan>,
    pub incidents: Vec<(Duration, Incident)>,
}

impl Scenario {
    /// `pods` on a healthy node with plenty of room.
    pub fn new(length: Duration, pods: Vec<PodPlan>) -> Self {
        Self {
            seed: 0,
            length,
            cluster: Cluster::default(),
            pods,
            incidents: Vec::new(),
        }
    }

    pub fn with(mut self, at: Duration, incident: Incident) -> Self {
        self.incidents.push((at, incident));
        self
    }

    /// What all the pods and the reserve request.
    pub fn requested(&self) -> u64 {
        let pods = self
            .pods
            .iter()
            .map(|pod| pod.total(|index| pod.containers[index].spec.request));
        pods.sum::<u64>() + self.cluster.reserve
    }

    /// Shrinks the node until only `room` is unrequested.
    pub fn leaving_room(mut self, room: u64) -> Self {
        self.cluster.allocatable = self.requested() + room;
        self
    }
}

#[derive(Clone, Debug)]
pub struct Cluster {
    /// The minor version of API server and kubelet.
    pub version: u32,
    pub allocatable: u64,
    /// Memory outside `allocatable` that the system leaves unused.
    pub slack: u64,
    pub driver: Driver,
    pub psi: Psi,
    pub kill_scope: KillScope,
    /// From a change of the spec to the change of the cgroup.
    pub kubelet_delay: RangeInclusive<Duration>,
    /// From a container's directory appearing to its first allocation.
    pub start_delay: RangeInclusive<Duration>,
    /// How often a resize of a container that is not running leaves the pod's cgroup small
    /// (kubernetes#138760).
    pub small_pod_chance: f64,
    /// Between two of the kubelet's readings of usage, by which it checks a lowering.
    pub usage_period: RangeInclusive<Duration>,
    /// Between two signals for reclaim that only reading files causes. The kernel's 10 ms bring the
    /// policy ten samples a second or more, so a longer pause makes a history much cheaper.
    pub reclaim_signal_pause: Duration,
    /// Whether the scheduler evicts pods of lower priority for a deferred resize that does not fit.
    pub resize_preemption: Switch,
    /// A ResourceQuota on the sum of all limits.
    pub quota: Option<u64>,
    /// A LimitRange's maximum for one container.
    pub limit_range: Option<u64>,
    /// The chart's `mode`, `cap`, `reserve` and `overcommit`.
    pub mode: Mode,
    pub cap: Option<u64>,
    pub reserve: u64,
    pub overcommit: u64,
    pub installed_at: Duration,
}

impl Cluster {
    pub(crate) fn resizes_pods(&self) -> bool {
        self.version >= 36
    }

    pub(crate) fn resizes(&self, kind: ContainerKind) -> bool {
        kind.is_long_running() || self.version >= 36
    }
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            version: 34,
            allocatable: 16 * GIB,
            slack: 512 * MIB,
            driver: Driver::Systemd,
            psi: Psi::On,
            kill_scope: KillScope::Container,
            kubelet_delay: millis(420)..=millis(650),
            start_delay: millis(30)..=millis(200),
            small_pod_chance: 0.0,
            usage_period: secs(10)..=secs(30),
            reclaim_signal_pause: SIGNAL_PAUSE,
            resize_preemption: Switch::Off,
            quota: None,
            limit_range: None,
            mode: Mode::Enforce,
            cap: None,
            reserve: 0,
            overcommit: 0,
            installed_at: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Each write sets `memory.high` back to `max`, and systemd remembers the limit.
    Systemd,
    Cgroupfs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Psi {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enrolment {
    OptedIn,
    NotOptedIn,
    /// The rest are opted in too.
    ExcludedNamespace,
    CriticalPriority,
    RestartsOnResize,
    /// The kubelet finds each of its resizes `Infeasible`, as under the static memory manager.
    Infeasible,
}

/// A pod's `restartPolicy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restarts {
    Always,
    Never,
}

/// Memory in `spec.resources`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodLevel {
    /// Every container has a limit too. The pod's request is what theirs come to.
    Limit(u64),
    /// The containers from this index on have no limit of their own. Their `spec` is the pod's.
    SharedFrom(usize),
}

#[derive(Clone, Debug)]
pub struct PodPlan {
    pub role: Role,
    /// It is scheduled then if its request fits, and otherwise never.
    pub arrives: Duration,
    /// The pod whose name it takes.
    pub succeeds: Option<usize>,
    pub priority: i32,
    pub enrolment: Enrolment,
    pub ceiling: Ceiling,
    pub brake: Switch,
    pub hold: Duration,
    pub lower_after: LowerAfter,
    pub pod_level: Option<PodLevel>,
    pub restarts: Restarts,
    /// A plain init container, if there is one, comes first, and sidecars before the rest.
    pub containers: Vec<ContainerPlan>,
}

impl PodPlan {
    /// Opted in, with a ceiling of 8x and a minute's quiet time.
    pub fn new(containers: Vec<ContainerPlan>) -> Self {
        Self {
            role: Role::Workload,
            arrives: secs(1),
            succeeds: None,
            priority: 0,
            enrolment: Enrolment::OptedIn,
            ceiling: Ceiling::Times(8.0),
            brake: Switch::On,
            hold: secs(10),
            lower_after: LowerAfter::Quiet(secs(60)),
            pod_level: None,
            restarts: Restarts::Always,
            containers,
        }
    }

    /// One container whose request and limit are 256 MiB.
    pub fn running(workload: Workload) -> Self {
        Self::new(vec![ContainerPlan::new(256 * MIB, workload)])
    }

    pub(crate) fn reserve(request: u64) -> Self {
        let mut idle = ContainerPlan::new(0, Workload::steady(0));
        idle.spec.request = request;
        Self {
            role: Role::Reserve,
            arrives: Duration::ZERO,
            enrolment: Enrolment::NotOptedIn,
            ..Self::new(vec![idle])
        }
    }

    pub(crate) fn is_guaranteed(&self) -> bool {
        let mut specs = self.containers.iter().map(|it| it.spec);
        specs.all(|spec| spec.request == spec.limit)
    }

    /// Adds a value up over the containers as Kubernetes does: an init container runs alone.
    pub(crate) fn total(&self, value: impl Fn(usize) -> u64) -> u64 {
        if let Some(PodLevel::SharedFrom(first)) = self.pod_level {
            return (first..self.containers.len()).map(value).max().unwrap_or(0);
        }
        let (mut together, mut alone) = (0, 0);
        for (index, container) in self.containers.iter().enumerate() {
            match container.kind {
                ContainerKind::Init => alone = value(index),
                _ => together += value(index),
            }
        }
        together.max(alone)
    }

    pub(crate) fn shares_pod_limit(&self, index: usize) -> bool {
        index >= self.first_sharer()
    }

    /// The number of its containers if none shares its limit.
    pub(crate) fn first_sharer(&self) -> usize {
        match self.pod_level {
            Some(PodLevel::SharedFrom(first)) => first,
            _ => self.containers.len(),
        }
    }

    /// What memlift owes the container at `index`.
    pub fn terms(&self, index: usize, cluster: &Cluster) -> Terms {
        let container = &self.containers[index];
        let protection = match self.enrolment {
            _ if cluster.mode == Mode::Observe => Protection::None,
            Enrolment::NotOptedIn | Enrolment::ExcludedNamespace => Protection::None,
            Enrolment::CriticalPriority | Enrolment::RestartsOnResize => Protection::ResizeDisrupts,
            _ if !cluster.resizes(container.kind) => Protection::None,
            _ if self.pod_level.is_some() && !cluster.resizes_pods() => Protection::None,
            _ if self.brake == Switch::Off => Protection::WithoutBrake,
            _ => Protection::Full,
        };
        Terms {
            protection,
            ceiling: self.ceiling,
            cap: cluster.cap,
            hold: self.hold,
            overcommit: if self.is_guaranteed() || self.pod_level.is_some() {
                0
            } else {
                cluster.overcommit
            },
        }
    }
}

#[derive(Clone, Debug)]
pub struct ContainerPlan {
    pub kind: ContainerKind,
    pub spec: Resources,
    /// The shortest stall that fails its liveness probe.
    pub probe_tolerance: Option<Duration>,
    /// How long its `postStart` hook runs.
    pub post_start: Option<Duration>,
    /// How long after that its startup probe passes. Only a sidecar's makes a difference.
    pub startup_probe: Option<Duration>,
    /// A `memory.high` that someone else keeps on it.
    pub foreign_high: Option<u64>,
    pub workload: Workload,
}

impl ContainerPlan {
    /// The kubelet's line lies between request and limit, so it moves as far as they do.
    pub(crate) fn kubelets_high(&self, limit: u64) -> Option<u64> {
        let gap = self.spec.limit - self.foreign_high?;
        Some(whole_pages(limit.saturating_sub(gap).max(limit / 2)))
    }

    pub fn new(limit: u64, workload: Workload) -> Self {
        Self {
            kind: ContainerKind::App,
            spec: Resources {
                request: limit,
                limit,
            },
            probe_tolerance: None,
            post_start: None,
            startup_probe: None,
            foreign_high: None,
            workload,
        }
    }
}
