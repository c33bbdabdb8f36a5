//! A pod as the API server, the kubelet and the kernel each know it.

use std::collections::BTreeMap;
use std::iter::once;
use std::time::Duration;

use memlift_invariants::{Resources, Writer};
use memlift_policy::{ContainerStatus, Owner, Pending, PodRef};

use crate::cgroup::{Cgroup, Controls};
use crate::observer::Witness;
use crate::scenario::{ContainerPlan, PodLevel, PodPlan};
use crate::view;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub(crate) pod: usize,
    pub(crate) container: usize,
}

/// A cgroup that has limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    Pod(usize),
    Container(Slot),
}

impl Target {
    pub(crate) fn pod(self) -> usize {
        match self {
            Self::Pod(pod) | Self::Container(Slot { pod, .. }) => pod,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Unscheduled,
    Present,
    /// Deleted, while the kubelet is still stopping its containers.
    Terminating,
    Deleted,
}

/// How far the kubelet is with a resize that it has admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actuation {
    Idle,
    Due(Duration),
    /// The runtime has been called. The pod's cgroup follows if it held more than it should.
    Applying {
        pod_follows: bool,
    },
}

/// Where the kubelet is with a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It waits for an init container or a sidecar ahead of it.
    Queued,
    Down,
    Starting,
    PostStart,
    /// It runs, but its startup probe has not passed.
    Probing,
    Up,
    /// In its `preStop` hook or its grace period.
    Stopping,
    /// An init container that has done its work.
    Completed,
}

/// What runs that have ended left charged to the pod's cgroup.
#[derive(Debug, Default)]
pub(crate) struct Leftovers {
    pub(crate) cache: u64,
    pub(crate) tmpfs: u64,
}

#[derive(Debug)]
pub(crate) struct Pod<'a> {
    pub(crate) plan: &'a PodPlan,
    pub(crate) id: PodRef,
    pub(crate) presence: Presence,
    pub(crate) opted_out: bool,
    pub(crate) object: Object,
    /// What the kubelet will publish next.
    pub(crate) status: Status,
    pub(crate) actuation: Actuation,
    pub(crate) controls: Controls,
    /// The limit that the kubelet last gave systemd, which may write it again at any time.
    pub(crate) actuated: u64,
    /// Whether the kubelet has someone's change of CPU to apply, which writes every limit anew.
    pub(crate) cpu_resized: bool,
    pub(crate) write_failed_at: Option<Duration>,
    pub(crate) unreadable_at: Option<Duration>,
    /// When the agent learns what came of its latest call.
    pub(crate) answered_at: Duration,
    pub(crate) last_call_failed: bool,
    /// Whether a resize has been refused or deferred since the kubelet last set its cgroup.
    pub(crate) was_refused: bool,
    /// When it was last seen past its limit.
    pub(crate) full_at: Option<Duration>,
    /// The pod cgroup's `oom` and `oom_kill`.
    pub(crate) oom: u64,
    pub(crate) oom_kill: u64,
    /// The counts of cgroups that are gone, and of reclaim at the pod's own limit.
    pub(crate) past_events: u64,
    pub(crate) left: Leftovers,
    /// Its usage when the kubelet last measured it.
    pub(crate) measured: u64,
    pub(crate) containers: Vec<Container<'a>>,
}

/// What the API server stores, apart from the containers' specs.
#[derive(Debug, Default)]
pub(crate) struct Object {
    pub(crate) revision: u64,
    pub(crate) generation: u64,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) baseline_owner: Owner,
    pub(crate) status: Status,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Status {
    pub(crate) observed_generation: u64,
    pub(crate) pending: Option<Pending>,
    pub(crate) error: Option<String>,
    /// `PodResizeInProgress`.
    pub(crate) is_resizing: bool,
    pub(crate) containers: Vec<ContainerStatus>,
}

#[derive(Debug)]
pub(crate) struct Container<'a> {
    pub(crate) plan: &'a ContainerPlan,
    pub(crate) name: String,
    pub(crate) spec: Resources,
    pub(crate) request_owner: Owner,
    pub(crate) limit_owner: Owner,
    pub(crate) resized_by: Writer,
    /// What the kubelet has admitted, and what it last told the runtime.
    pub(crate) allocated: Resources,
    pub(crate) actuated: Resources,
    pub(crate) stage: Stage,
    pub(crate) back_off: Duration,
    /// Its part of the tmpfs files that are left in the pod.
    pub(crate) left_tmpfs: u64,
    pub(crate) cgroup: Option<Cgroup>,
    /// The workload's phase, and when it reached that phase's target.
    pub(crate) phase: usize,
    pub(crate) reached: Option<Duration>,
    /// The phase that a restart interrupted, which follows the start-up.
    pub(crate) resume_at: usize,
    /// Only the latest `Event::Step` counts.
    pub(crate) ticket: u64,
    pub(crate) witness: Witness,
}

impl<'a> Pod<'a> {
    pub(crate) fn new(index: usize, plan: &'a PodPlan) -> Self {
        let containers = plan.containers.iter().enumerate();
        let status = Status {
            containers: vec![ContainerStatus::default(); plan.containers.len()],
            ..Status::default()
        };
        Self {
            plan,
            id: view::pod_ref(index, plan),
            presence: Presence::Unscheduled,
            opted_out: false,
            object: Object {
                annotations: view::annotations(plan),
                status: status.clone(),
                ..Object::default()
            },
            status,
            actuation: Actuation::Idle,
            controls: Controls::default(),
            actuated: 0,
            cpu_resized: false,
            write_failed_at: None,
            unreadable_at: None,
            answered_at: Duration::ZERO,
            last_call_failed: false,
            was_refused: false,
            full_at: None,
            oom: 0,
            oom_kill: 0,
            past_events: 0,
            left: Leftovers::default(),
            measured: 0,
            containers: containers
                .map(|(index, plan)| Container::new(index, plan))
                .collect(),
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        matches!(self.presence, Presence::Present | Presence::Terminating)
    }

    /// One worker of the kubelet serves a pod, so a resize waits for whatever else it is doing.
    pub(crate) fn is_worker_busy(&self) -> bool {
        self.is_worker_waiting() || self.containers.iter().any(|it| it.stage == Stage::Starting)
    }

    /// Whether that worker waits for a hook or a stop, which holds up the next start too.
    pub(crate) fn is_worker_waiting(&self) -> bool {
        let waits = |it: &Container| matches!(it.stage, Stage::PostStart | Stage::Stopping);
        self.presence == Presence::Terminating || self.containers.iter().any(waits)
    }

    pub(crate) fn total(&self, value: impl Fn(&Container<'a>) -> u64) -> u64 {
        if self.is_present() {
            self.plan.total(|index| value(&self.containers[index]))
        } else {
            0
        }
    }

    /// The pod's limit, if its containers have these.
    pub(crate) fn limit(&self, limit: impl Fn(&Container<'a>) -> u64) -> u64 {
        match self.plan.pod_level {
            Some(PodLevel::Limit(first)) => {
                (first + self.total(limit)).saturating_sub(self.total(|it| it.plan.spec.limit))
            }
            _ => self.total(limit),
        }
    }

    /// What `spec.resources` holds, if the pod has it.
    pub(crate) fn spec(&self) -> Resources {
        Resources {
            request: self.total(|it| it.spec.request),
            limit: self.limit(|it| it.spec.limit),
        }
    }

    /// The scheduler counts the larger of what is asked for and what is allocated.
    pub(crate) fn scheduled(&self) -> u64 {
        self.requests(u64::max)
    }

    /// The agent takes the spec for granted unless the kubelet has objected.
    pub(crate) fn booked(&self, version: u32) -> u64 {
        match self
            .object
            .status
            .pending
            .as_ref()
            .filter(|_| self.conditions_are_current(version))
        {
            Some(_) => self.scheduled(),
            None => self.requests(|spec, _| spec),
        }
    }

    /// Before 1.34 there is no `observedGeneration`, and an earlier resize's condition passes for
    /// this one's.
    pub(crate) fn conditions_are_current(&self, version: u32) -> bool {
        version < 34 || self.object.status.observed_generation == self.object.generation
    }

    fn requests(&self, count: fn(u64, u64) -> u64) -> u64 {
        if !self.is_present() {
            return 0;
        }
        let status = &self.object.status;
        self.plan.total(|index| {
            let spec = self.containers[index].spec.request;
            let allocated = status.containers[index]
                .allocated
                .map_or(spec, |bytes| bytes.0);
            match status.pending {
                Some(Pending::Infeasible(_)) => allocated,
                _ => count(spec, allocated),
            }
        })
    }

    /// The request that its status shows as allocated.
    pub(crate) fn published_request(&self) -> u64 {
        if !self.is_present() {
            return 0;
        }
        let containers = &self.object.status.containers;
        self.plan
            .total(|index| containers[index].allocated.map_or(0, |bytes| bytes.0))
    }

    pub(crate) fn pinned(&self) -> u64 {
        self.left.tmpfs + self.containers.iter().map(Container::pinned).sum::<u64>()
    }

    pub(crate) fn shmem(&self) -> u64 {
        self.left.tmpfs + self.containers.iter().map(Container::shmem).sum::<u64>()
    }

    fn cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.containers.iter().filter_map(|it| it.cgroup.as_ref())
    }

    pub(crate) fn usage(&self) -> u64 {
        self.left.cache + self.left.tmpfs + self.cgroups().map(Cgroup::usage).sum::<u64>()
    }

    /// The pod's counts include its containers'.
    pub(crate) fn counts(&self) -> u64 {
        let of_containers: u64 = self.cgroups().map(|cgroup| cgroup.events).sum();
        self.past_events + self.oom + self.oom_kill + of_containers
    }

    /// Brings all its cgroups up to `now`.
    pub(crate) fn advance(&mut self, now: Duration) {
        for container in &mut self.containers {
            container.advance(now);
        }
        self.reclaim_at_limit();
    }

    /// Drops the cache that the pod's limits have no room for. What runs have left is the oldest, and
    /// goes first.
    pub(crate) fn reclaim_at_limit(&mut self) {
        let (controls, pinned) = (self.controls, self.pinned());
        for cgroup in self.containers.iter_mut().flat_map(|it| &mut it.cgroup) {
            (cgroup.pod, cgroup.beside) = (controls, pinned - cgroup.pinned);
        }
        let excess = self.usage().saturating_sub(controls.reclaim_line());
        let mut remaining = excess;
        let cgroups = self.containers.iter_mut().flat_map(|it| &mut it.cgroup);
        for cache in once(&mut self.left.cache).chain(cgroups.map(|it| &mut it.cache)) {
            let dropped = remaining.min(*cache);
            *cache -= dropped;
            remaining -= dropped;
        }
        self.past_events += u64::from(remaining < excess);
    }

    pub(crate) fn next_reclaim(&self) -> Option<Duration> {
        let next = |it: &Container| it.cgroup.as_ref()?.next_reclaim(it.plan.workload.files);
        self.containers.iter().filter_map(next).min()
    }
}

impl<'a> Container<'a> {
    fn new(index: usize, plan: &'a ContainerPlan) -> Self {
        Self {
            plan,
            name: format!("c{index}"),
            spec: plan.spec,
            request_owner: Owner::Other,
            limit_owner: Owner::Other,
            resized_by: Writer::Other,
            allocated: plan.spec,
            actuated: plan.spec,
            stage: Stage::Queued,
            back_off: Duration::ZERO,
            left_tmpfs: 0,
            cgroup: None,
            phase: 0,
            reached: None,
            resume_at: 0,
            ticket: 0,
            witness: Witness::default(),
        }
    }

    pub(crate) fn running(&self) -> Option<&Cgroup> {
        self.cgroup.as_ref().filter(|cgroup| cgroup.is_populated())
    }

    pub(crate) fn pinned(&self) -> u64 {
        self.cgroup.as_ref().map_or(0, |cgroup| cgroup.pinned)
    }

    /// The first memory that a run pins is its files.
    pub(crate) fn shmem(&self) -> u64 {
        (self.plan.workload.tmpfs - self.left_tmpfs).min(self.pinned())
    }

    /// Brings the cgroup's counters up to `now`.
    pub(crate) fn advance(&mut self, now: Duration) -> Option<&mut Cgroup> {
        let cgroup = self.cgroup.as_mut()?;
        cgroup.advance(now, self.plan.workload.files);
        Some(cgroup)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::MIB;
    use crate::workload::Workload;

    #[test]
    fn pod_limit_takes_the_cache_that_was_left_and_then_a_containers() {
        let plan = PodPlan::running(Workload::steady(0));
        let mut pod = Pod::new(0, &plan);
        pod.left.cache = 30 * MIB;
        pod.containers[0].cgroup = Some(Cgroup {
            controls: Controls::new(300 * MIB, None),
            pinned: 100 * MIB,
            cache: 200 * MIB,
            ..Cgroup::default()
        });
        for (max, left) in [(310 * MIB, 10 * MIB), (256 * MIB, 0)] {
            pod.controls = Controls::new(max, None);
            pod.reclaim_at_limit();
            assert_eq!((pod.usage(), pod.left.cache), (max, left));
        }
    }
}
