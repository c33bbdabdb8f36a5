//! Everything that is due to happen, in order of time and then of scheduling.

use std::collections::BTreeMap;
use std::time::Duration;

use memlift_policy::{ApiCall, Input};

use crate::pod::Slot;

#[derive(Debug)]
pub(crate) enum Event {
    Incident(usize),
    HogEnds(u64),
    Arrive(usize),
    /// A workload moves on, unless it has been replanned since this ticket was issued.
    Step(Slot, u64),
    /// The run with this serial starts allocating.
    Populate(Slot, u64),
    RemoveCgroup(Slot, u64),
    Kubelet(Chore),
    NodeStatus,
    /// A call of the agent with this incarnation reaches the API server.
    Serve(u64, usize, ApiCall),
    ApiRecovers,
    Relist,
    Deliver(u64, Input),
    /// The kernel may signal this pod's `memory.events`.
    Signal(usize),
    /// The engine's job for this pod may have ended.
    WorkerEnds(usize),
    /// The kubelet reads this pod's usage.
    Measure(usize),
    /// A pod's grace period is over.
    Delete(usize),
    /// The grace period of the run with this serial is over.
    Kill(Slot, u64),
    AgentReturns,
    KeeperReturns,
    KeeperLooks,
}

/// The kubelet's work, which waits while it is stopped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Chore {
    Admit(usize),
    /// Checks usage and grows the pod's cgroup.
    Prepare(usize),
    Apply(usize),
    /// Lowers the pod's cgroup, if that is due.
    Finish(usize),
    Publish(usize),
    /// Begins a start that takes this long to reach the cgroup.
    Launch(Slot, Duration),
    Start(Slot),
    /// The `postStart` hook of the run with this serial has returned.
    EndHook(Slot, u64),
    PassStartupProbe(Slot, u64),
    BackOff(Slot),
    /// The probe's verdict on a stall that began at this time.
    Probe(Slot, Duration),
    Evict,
}

#[derive(Debug, Default)]
pub(crate) struct Agenda {
    events: BTreeMap<(Duration, u64), Event>,
    issued: u64,
}

impl Agenda {
    pub(crate) fn add(&mut self, at: Duration, event: Event) {
        self.issued += 1;
        self.events.insert((at, self.issued), event);
    }

    pub(crate) fn next_time(&self) -> Option<Duration> {
        self.events.first_key_value().map(|((at, _), _)| *at)
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.events.pop_first().map(|(_, event)| event)
    }
}
