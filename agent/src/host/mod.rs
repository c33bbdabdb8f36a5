//! The engine's thread on Linux: it sleeps until the kernel, the mailbox or a deadline calls for a turn.

mod cgroup_source;
mod container;
mod linux;
mod node_memory;
mod pod;
#[cfg(test)]
mod tests;
mod tokens;
mod tracker;
mod worker;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use memlift_cgroup::{Access, Watcher, Writers};
use memlift_engine::{Engine, FromEngine, Host, MESSAGES_PER_TURN, Note, Policy};
use memlift_policy::{Moment, Node};

use crate::heartbeat;
use crate::mailbox::{Channels, ToEngine};
pub use cgroup_source::CgroupSource;
use linux::Linux;
use node_memory::NodeMemory;
use tracker::Tracker;
pub use worker::INTERRUPT;

const NO_HEARTBEAT: &str = "cannot write the heartbeat";

/// What the engine reads of the machine, besides its cgroups.
pub struct Machine {
    clock: fn() -> Moment,
    meminfo: PathBuf,
}

impl Machine {
    pub fn real() -> Self {
        Self {
            clock: heartbeat::now,
            meminfo: "/proc/meminfo".into(),
        }
    }
}

pub struct EngineThread<P = Node> {
    engine: Engine<P>,
    host: Linux,
}

impl<P: Policy> EngineThread<P> {
    pub fn new(
        policy: P,
        source: CgroupSource,
        watcher: Watcher,
        machine: Machine,
        channels: Channels,
    ) -> Self {
        let tracker = Tracker::new(source, watcher, NodeMemory::new(machine.meminfo));
        Self {
            engine: Engine::new(policy),
            host: Linux::new(tracker, channels, machine.clock),
        }
    }

    /// Returns at [`ToEngine::Shutdown`] or on an error, in both cases with the brakes released.
    pub fn run(&mut self) -> anyhow::Result<()> {
        self.release_leftovers();
        self.serve()
    }

    fn serve(&mut self) -> anyhow::Result<()> {
        let mut next = Ok(Some(Duration::ZERO));
        while let Ok(Some(timeout)) = next {
            next = self.turn(timeout);
        }
        (self.engine.shut_down(&mut self.host)).context(NO_HEARTBEAT)?;
        next.map(drop)
    }

    /// Sleeps for at most `timeout` first. Returns the next one, or `None` at shutdown.
    fn turn(&mut self, timeout: Duration) -> anyhow::Result<Option<Duration>> {
        let notifications = self.host.tracker.wait(timeout)?;
        let (mut messages, mut replies) = (Vec::new(), Vec::new());
        for mail in self.host.channels.inbox.try_iter().take(MESSAGES_PER_TURN) {
            match mail {
                ToEngine::Message(message) => messages.push(message),
                ToEngine::Snapshot(reply) => replies.push(reply),
                ToEngine::Shutdown => return Ok(None),
            }
        }
        let has_more = messages.len() + replies.len() == MESSAGES_PER_TURN;
        (self.engine.turn(&mut self.host, notifications, messages)).context(NO_HEARTBEAT)?;
        for reply in replies {
            let mut snapshot = self.engine.policy().snapshot();
            snapshot.history = self.engine.policy().history(self.host.now());
            drop(reply.send(snapshot));
        }
        let sleep = self.engine.next_deadline().since(self.host.now());
        Ok(Some(if has_more { Duration::ZERO } else { sleep }))
    }

    fn release_leftovers(&mut self) {
        let tree = self.host.tracker.source.tree();
        let Some(tree) = tree.filter(|tree| tree.access() == Access::ReadWrite) else {
            return;
        };
        let sweep = tree.release_all(Writers::Alone);
        let count = sweep.released.len();
        let failures = sweep
            .failed
            .iter()
            .map(|it| Note::CgroupError(it.to_string()));
        for note in failures.chain((count > 0).then_some(Note::ReleasedLeftovers(count))) {
            self.host.send(FromEngine::Note(note));
        }
    }
}
