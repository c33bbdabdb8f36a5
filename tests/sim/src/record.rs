//! What happened in one run.

use std::time::Duration;

use memlift_invariants::{Cgroup, Resources, Violation};
use memlift_policy::{CallKind, Event, Reason, Snapshot};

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
    /// How often the node's available memory fell under the eviction threshold.
    pub pressure_spells: u64,
    pub(crate) trace: Vec<Line>,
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
    /// When memlift lifted its brake.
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
/// the unused part of every earlier one, with the eviction threshold to spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    OwnLimit,
    PodLimit,
    Node { raises_backed: bool },
    Evicted { raises_backed: bool },
    Probe,
    Sigkill,
}

impl Death {
    pub fn is_at_limit(self) -> bool {
        matches!(self, Self::OwnLimit | Self::PodLimit)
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
    pub fn messages(&self, reason: Reason) -> Vec<&str> {
        let matching = self
            .events
            .iter()
            .filter(|(_, event)| event.reason == reason);
        matching.map(|(_, event)| event.message.as_str()).collect()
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
