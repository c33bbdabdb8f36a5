//! All that passes between the engine's thread and the rest of the agent.

use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use memlift_api::Snapshot;
use memlift_cgroup::Waker;
use memlift_engine::{FromEngine, Message, Stage};
use memlift_policy::Input;
use tokio::sync::{mpsc, oneshot, watch};

use crate::heartbeat::Heartbeat;

/// The engine's ends.
pub struct Channels {
    pub inbox: Receiver<ToEngine>,
    pub mailbox: Mailbox,
    pub outbox: mpsc::UnboundedSender<FromEngine>,
    pub pulse: watch::Sender<Pulse>,
    /// `None` for a sidecar, which has no brake and so no keeper.
    pub heartbeat: Option<Heartbeat>,
}

#[derive(Debug)]
pub enum ToEngine {
    Message(Message),
    Snapshot(oneshot::Sender<Snapshot>),
    Shutdown,
}

/// The engine's sign of life, for the probes.
#[derive(Clone, Copy, Debug)]
pub struct Pulse {
    pub at: Instant,
    pub stage: Stage,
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
        self.send(ToEngine::Message(Message::Input(input)));
    }
}
