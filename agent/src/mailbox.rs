//! All that passes between the engine's thread and the rest of the agent.

use std::sync::mpsc::Sender;
use std::time::Instant;

use memlift_api::Snapshot;
use memlift_cgroup::Waker;
use memlift_policy::{
    ApiCall, CgroupId, Event, Input, LogLine, MetricEvent, PodRef, PodUid, Subject,
};
use tokio::sync::oneshot;

#[derive(Debug)]
pub enum ToEngine {
    Input(Input),
    /// A write on a worker thread has ended, so the pod is worth another look.
    WriteFinished(PodUid, CgroupId),
    Snapshot(oneshot::Sender<Snapshot>),
    Shutdown,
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

/// The engine's sign of life, for the probes.
#[derive(Clone, Copy, Debug)]
pub struct Pulse {
    pub at: Instant,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Starting,
    Ready,
}

#[derive(Clone, Debug)]
pub struct Mailbox {
    sender: Sender<ToEngine>,
    waker: Waker,
}

impl Mailbox {
    pub fn new(sender: Sender<ToEngine>, waker: Waker) -> Self {
        Self { sender, waker }
    }

    pub fn send(&self, message: ToEngine) {
        // It fails only once the engine has ended, and the process with it.
        if self.sender.send(message).is_ok() {
            self.waker.wake();
        }
    }

    pub fn input(&self, input: Input) {
        self.send(ToEngine::Input(input));
    }
}
