//! A pod as the API server, the kubelet and the kernel each know it.

use std::collections::BTreeMap;
use std::time::Duration;

use memlift_invariants::{Resources, Writer};
use memlift_policy::{ContainerStatus, Owner, Pending, PodRef};

use crate::cgroup::Cgroup;
use crate::observer::Witness;
use crate::scenario::{ContainerPlan, PodPlan};
use crate::view;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) pod: usize,
    pub(crate) container: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Unscheduled,
    Present,
    Deleted,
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
    /// Whether the kubelet is between admitting a resize and applying it.
    pub(crate) actuating: bool,
    /// The pod cgroup's `memory.max`, `oom` and `oom_kill`.
    pub(crate) max: u64,
    pub(crate) oom: u64,
    pub(crate) oom_kill: u64,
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
    pub(crate) back_off: Duration,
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
            actuating: false,
            max: 0,
            oom: 0,
            oom_kill: 0,
            containers: containers
                .map(|(index, plan)| Container::new(index, plan))
                .collect(),
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    pub(crate) fn total(&self, value: impl Fn(&Container<'a>) -> u64) -> u64 {
        if self.is_present() {
            self.plan.total(|index| value(&self.containers[index]))
        } else {
            0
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
        self.containers.iter().map(Container::pinned).sum()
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
            back_off: Duration::ZERO,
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

    /// Brings the cgroup's counters up to `now`.
    pub(crate) fn advance(&mut self, now: Duration) -> Option<&mut Cgroup> {
        let cgroup = self.cgroup.as_mut()?;
        cgroup.advance(now, self.plan.workload.files);
        Some(cgroup)
    }
}
