//! What the kernel says.

use std::time::Duration;

use memlift_api::Bytes;

use super::ids::RunId;
use crate::tuning;

/// What came of reading a pod's cgroups.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Sample(PodSample),
    /// The kubelet has not made it yet, or has removed it.
    NoCgroup,
    /// They may well be there. The engine has released their brakes.
    Unreadable,
}

/// A pod's cgroup, read after its containers' so that its counters include theirs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSample {
    /// `None` if it has no limit.
    pub limits: Option<Limits>,
    /// How often the pod or any cgroup in it, past or present, ran out at its own limit.
    pub oom: u64,
    /// Processes killed in the pod, whoever ran out.
    pub oom_kill: u64,
    pub pod_level: PodLevelUsage,
    /// The container cgroups that have a memory limit.
    pub runs: Vec<RunSample>,
}

/// What counts against the pod's limit but belongs to none of its runs: a debug container's memory, and
/// the cache and tmpfs files that earlier runs have left. Zero under [`crate::POD_LEVEL_NOISE`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodLevelUsage {
    pub usage: Bytes,
    pub pinned: Bytes,
    pub shmem: Bytes,
}

/// The cgroup of one run of a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunSample {
    pub id: RunId,
    pub occupancy: Occupancy,
    pub limits: Limits,
    /// `memory.current`.
    pub usage: Bytes,
    /// Usage that reclaim cannot free.
    pub pinned: Bytes,
    /// The part of `pinned` that is in a tmpfs, or is other shared memory.
    pub shmem: Bytes,
    /// Cache that has yet to reach the disk.
    pub dirty: Bytes,
    pub swap: Swap,
    pub kill_scope: KillScope,
    /// How often it ran out at its own limit. The pod's cgroup takes the count if that is as full.
    pub oom: u64,
    /// How often a cgroup that it made inside itself ran out at a limit of its own.
    pub nested_oom: u64,
    pub oom_kill: u64,
    /// Cache that was evicted and read again, in total.
    pub refaulted: Bytes,
    /// Cache that was evicted, in total.
    pub evicted: Bytes,
    /// The part of `refaulted` that the kernel took for working set. The multi-generation LRU takes
    /// nearly all of it for that.
    pub reactivated: Bytes,
    /// The part that had been working set before its eviction: mostly mapped files, such as code.
    pub restored: Bytes,
    /// PSI's `some` total; `None` where PSI is off.
    pub stalled: Option<Duration>,
}

impl RunSample {
    /// Whether the kernel may be holding its writers back for their dirty pages. It goes by the
    /// count that the last read of `memory.stat` left behind, for up to 2 s. So a read that finds
    /// many has to be followed by another, or the writers wait long after the disk has caught up.
    pub fn may_be_waiting_for_disk(&self) -> bool {
        let (share, least) = tuning::MANY_DIRTY_PAGES;
        let line = self.limits.line().or(self.limits.foreign_line());
        let room = line.unwrap_or(self.limits.limit) - self.pinned;
        self.dirty >= share.of(room).max(least)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Occupancy {
    #[default]
    Populated,
    /// Not started yet, or already over.
    Empty,
}

/// A cgroup's `memory.max` and `memory.high`, as memlift's mark explains them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The last `memory.max` that was not memlift's.
    pub by_kubelet: Bytes,
    /// `memory.max` without the margin: the kubelet's value, or a raise that memlift has applied.
    pub limit: Bytes,
    pub max: Bytes,
    pub brake: BrakeReading,
    pub is_marked: bool,
}

impl Limits {
    /// With nothing of memlift's.
    pub fn plain(limit: Bytes) -> Self {
        Self {
            by_kubelet: limit,
            limit,
            max: limit,
            ..Self::default()
        }
    }

    /// Whether memlift has written a limit ahead of the kubelet.
    pub(crate) fn is_early(self) -> bool {
        self.limit > self.by_kubelet
    }

    pub fn line(self) -> Option<Bytes> {
        match self.brake {
            BrakeReading::Armed(line) => Some(line),
            _ => None,
        }
    }

    pub fn foreign_line(self) -> Option<Bytes> {
        match self.brake {
            BrakeReading::Foreign(line) => Some(line),
            _ => None,
        }
    }
}

/// Whose `memory.high` is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BrakeReading {
    #[default]
    Off,
    Armed(Bytes),
    /// Someone else's `memory.high`, such as the kubelet's under MemoryQoS.
    Foreign(Bytes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Swap {
    #[default]
    Off,
    On,
}

/// What an OOM kill takes, by `memory.oom.group`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KillScope {
    #[default]
    Container,
    Process,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeSample {
    pub total: Bytes,
    /// The least of what the kernel and the kubelet's eviction signals count as available.
    pub available: Bytes,
    /// `memory.max` of the cgroup above all pods.
    pub pods_limit: Option<Bytes>,
}
