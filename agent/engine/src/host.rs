//! All that the engine asks of the machine, and all that passes between it and the rest of the agent.

use std::io;
use std::time::Duration;

use memlift_api::Bytes;
use memlift_cgroup::{Limits, MemoryEvents, Result};
use memlift_policy::{
    ApiCall, CgroupId, Event, Input, KillScope, LogLine, MetricEvent, Moment, NodeSample,
    PodLevelUsage, PodRef, PodUid, RunId, RunSample, Subject, Swap,
};

use crate::job::Job;

/// A read of a cgroup that is not there fails with `Error::Gone`.
pub trait Host {
    fn now(&self) -> Moment;
    fn send(&mut self, message: FromEngine);
    fn write_lease(&mut self, until: Moment, stage: Stage) -> io::Result<()>;
    fn read_node(&mut self) -> Result<NodeSample, String>;

    /// The pod's container cgroups, or `None` if it has no cgroup. From now until [`Self::close`],
    /// every change in them is a [`Notification`].
    fn list(&mut self, pod: &PodUid) -> Result<Option<Vec<RunId>>>;
    /// Bounds what those can miss.
    fn list_every(&self) -> Duration;
    fn close(&mut self, pod: &PodUid);

    /// `memory.current`, which is cheap to read.
    fn read_current(&mut self, pod: &PodUid, cgroup: &CgroupId) -> Result<Bytes>;
    fn read_limits(&mut self, pod: &PodUid, cgroup: &CgroupId) -> Result<Limits>;
    /// What else of a run only changes by a write.
    fn read_settings(&mut self, pod: &PodUid, run: &RunId) -> Result<(Swap, KillScope)>;
    /// Fills in the rest of the sample.
    fn read_counters(&mut self, pod: &PodUid, run: &mut RunSample) -> Result<()>;
    /// Of the whole pod, its containers included.
    fn read_pod_usage(&mut self, pod: &PodUid) -> Result<PodLevelUsage>;
    fn read_pod_events(&mut self, pod: &PodUid) -> Result<MemoryEvents>;

    /// On the engine's own thread, once the pod's worker has ended.
    fn run(&mut self, pod: &PodUid, job: &Job) -> Result<()>;
    /// On another thread, which ends with [`Message::WorkerEnded`].
    fn start_worker(&mut self, pod: &PodUid, job: Job) -> io::Result<()>;
    /// Cuts its reclaim short, and keeps it from lowering any further `memory.max`.
    fn interrupt_worker(&mut self, pod: &PodUid);
}

/// What the kernel announces of a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notification {
    /// A count in `memory.events` rose.
    MemoryEvents,
    LimitWritten(CgroupId),
    /// A cgroup came or went.
    Subdirectories,
}

#[derive(Debug)]
pub enum Message {
    Input(Input),
    WorkerEnded(PodUid, Result<(), String>),
}

#[derive(Debug)]
pub enum FromEngine {
    Call(PodRef, ApiCall),
    Event(Subject, Event),
    Count(Subject, MetricEvent),
    Log(Option<Subject>, LogLine),
    Note(Note),
}

/// What the engine has to say for itself.
#[derive(Debug)]
pub enum Note {
    /// So many brakes that an earlier agent had left on.
    ReleasedLeftovers(usize),
    Stopped,
    CgroupError(String),
}

/// An error is told once, however many reads or writes it spoils.
#[derive(Default)]
pub(crate) struct LastError(Option<String>);

impl LastError {
    pub(crate) fn tell(&mut self, host: &mut dyn Host, error: String) {
        if self.0.replace(error.clone()).as_ref() != Some(&error) {
            host.send(FromEngine::Note(Note::CgroupError(error)));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Starting,
    Ready,
}
