//! What happened in one run.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use memlift_api::{Reason, Snapshot};
use memlift_invariants::{Cgroup, Resources, Violation};
use memlift_policy::{CallKind, Event};

use crate::excuses::Excuse;
use crate::scenario::PodPlan;

#[derive(Debug, Default)]
pub struct Record {
    /// In the scenario's order, followed by the reserve if there is one.
    pub pods: Vec<PodRecord>,
    /// The policy's state at the end, if the agent is running.
    pub snapshot: Option<Snapshot>,
    pub deferrals: u64,
    pub lost_replies: u64,
    pub keeper_releases: u64,
    pub failed_writes: u64,
    pub failed_reads: u64,
    /// Raises that memlift wrote ahead of the kubelet, and those that it took back.
    pub early_raises: u64,
    pub raises_taken_back: u64,
    /// How often the kernel signalled a pod's `memory.events`.
    pub memory_events_signals: u64,
    /// Samples that showed memory of a pod outside its containers.
    pub pod_level_samples: u64,
    /// How often a resize found the pod's worker starting or stopping a container, or in a hook.
    pub resizes_kept_waiting: u64,
    /// How often the kubelet held a lowering back for a usage that no longer held.
    pub stale_refusals: u64,
    /// How often the node's available memory fell under the eviction threshold.
    pub pressure_spells: u64,
    /// The most that was overcommitted on the node just after memlift had raised a limit alone.
    pub most_overcommitted: u64,
    /// The pods that paid, by an eviction or a kill, when the node ran short.
    pub victims: Vec<(usize, Victim)>,
    pub(crate) excuses: BTreeSet<Excuse>,
    pub(crate) trace: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Victim {
    Overcommitted,
    AboveItsRequest,
    WithinItsRequest,
}

#[derive(Debug, Default)]
pub struct PodRecord {
    pub scheduled: bool,
    pub calls: Vec<(Duration, CallKind)>,
    pub events: Vec<(Duration, Event)>,
    /// The baseline annotation at the end.
    pub baseline: Option<String>,
    pub containers: Vec<ContainerRecord>,
}

#[derive(Clone, Debug, Default)]
pub struct ContainerRecord {
    pub deaths: Vec<(Duration, Death)>,
    /// memlift's accepted patches.
    pub resizes: Vec<Resize>,
    /// All the time that the brake held it.
    pub held: Duration,
    /// When memlift lifted its line.
    pub releases: Vec<Duration>,
    /// Its most pinned memory.
    pub peak: u64,
    /// Spec and cgroup at the end.
    pub spec: Resources,
    pub cgroup: Option<Cgroup>,
    /// The first breach of each invariant.
    pub violations: Vec<Violation>,
}

/// `raises_backed`: when memlift last asked for a raise, the node's available memory covered it and
/// the unused part of every earlier one, with the eviction threshold to spare. Before the first
/// raise, the same goes for margins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    OwnLimit,
    PodLimit,
    /// memlift itself put the pod's `memory.max` below what the pod held.
    PodWrite,
    /// A container with its brake off died before its raise had landed, so the kubelet left the pod's
    /// limit as it was (kubernetes#138760). Or memlift's write of that limit failed.
    SmallPod,
    /// Every container was within its limit, but the tmpfs files of an ended run filled the pod.
    LeftFiles,
    /// At its own limit, while someone else's raise of that was waiting for room, or behind a lowering.
    Deferred,
    /// The kubelet applied a lower limit that the container had outgrown by then.
    LateLowering,
    /// systemd or the runtime wrote the kubelet's limit over a margin or an early raise.
    WrittenBack,
    Node {
        raises_backed: bool,
    },
    Evicted {
        raises_backed: bool,
    },
    Probe,
    Sigkill,
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OwnLimit => "killed at its own limit",
            Self::PodLimit => "killed at its pod's limit",
            Self::PodWrite => "killed by memlift's write of its pod's limit",
            Self::SmallPod => "killed at a pod's limit that had not followed a raise",
            Self::LeftFiles => "killed in a pod that an earlier run's files had filled",
            Self::Deferred => "killed while someone else's raise had to wait",
            Self::LateLowering => "killed by the kubelet's write of a limit that it had outgrown",
            Self::WrittenBack => "killed as the old limit was written back",
            Self::Node {
                raises_backed: true,
            } => "the node ran out, after raises that it had room for",
            Self::Node {
                raises_backed: false,
            } => "the node ran out",
            Self::Evicted {
                raises_backed: true,
            } => "evicted, after raises that the node had room for",
            Self::Evicted {
                raises_backed: false,
            } => "evicted",
            Self::Probe => "failed its liveness probe",
            Self::Sigkill => "killed by the scenario",
        })
    }
}

impl Death {
    pub fn is_at_limit(self) -> bool {
        !matches!(
            self,
            Self::Node { .. } | Self::Evicted { .. } | Self::Probe | Self::Sigkill
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resize {
    pub at: Duration,
    pub kind: Move,
    pub to: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Raise,
    Lowering,
    /// Of the request alone, towards the limit.
    CatchUp,
    /// Back to what the kernel holds.
    Rollback,
    /// One MiB, to make the kubelet write the pod's cgroup.
    Repair,
    /// Of the reserve.
    HandOver,
    Refill,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub(crate) at: Duration,
    pub(crate) pod: Option<usize>,
    pub(crate) text: String,
}

impl Record {
    pub(crate) fn new<'a>(plans: impl Iterator<Item = &'a PodPlan>) -> Self {
        let blank = |plan: &PodPlan| PodRecord {
            containers: vec![ContainerRecord::default(); plan.containers.len()],
            ..PodRecord::default()
        };
        Self {
            pods: plans.map(blank).collect(),
            ..Self::default()
        }
    }

    /// The first container of a pod.
    pub fn app(&self, pod: usize) -> &ContainerRecord {
        &self.pods[pod].containers[0]
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerRecord> {
        self.pods.iter().flat_map(|pod| &pod.containers)
    }

    /// The last `most` lines up to `until`, about the node and one pod, or all pods.
    pub fn history(&self, pod: Option<usize>, until: Duration, most: usize) -> String {
        let relevant = |line: &&Line| {
            line.at <= until && (pod.is_none() || line.pod.is_none() || line.pod == pod)
        };
        let lines: Vec<&Line> = self.trace.iter().filter(relevant).collect();
        let print = |line: &&Line| {
            let subject = line.pod.map_or("node".into(), |pod| format!("p{pod}"));
            format!("{:9.3} {subject:4} {}\n", line.at.as_secs_f64(), line.text)
        };
        lines[lines.len().saturating_sub(most)..]
            .iter()
            .map(print)
            .collect()
    }
}

impl PodRecord {
    pub fn events_of(&self, reason: Reason) -> Vec<&Event> {
        let events = self.events.iter().map(|(_, event)| event);
        events.filter(|event| event.reason() == reason).collect()
    }
}

impl ContainerRecord {
    pub fn moves(&self, kind: Move) -> Vec<Resize> {
        self.resizes
            .iter()
            .filter(|resize| resize.kind == kind)
            .copied()
            .collect()
    }

    /// The highest limit that memlift has asked for.
    pub fn highest_limit(&self) -> Option<u64> {
        self.resizes.iter().map(|resize| resize.to.limit).max()
    }
}
