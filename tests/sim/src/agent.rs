//! The agent's process: started, stopped, killed and shut down.

use std::time::Duration;

use memlift_cgroup::Writers;
use memlift_engine::Message;
use memlift_invariants::Agent as Health;

use crate::agenda::Event;
use crate::engine::Process;
use crate::world::{Install, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Schedule {
    Running,
    /// By SIGSTOP. Its news and its mail wait.
    Stopped,
    ShuttingDown,
}

pub(crate) struct Agent {
    install: Install,
    /// `None` while there is no process.
    pub(crate) process: Option<Process>,
    schedule: Schedule,
    /// Counts the agent's starts, so that nothing reaches a successor by mistake.
    pub(crate) incarnation: u64,
    down_until: Duration,
    pub(crate) writes_fail_until: Duration,
    pub(crate) reads_fail_until: Duration,
    pub(crate) node_reads_fail_until: Duration,
}

impl Agent {
    pub(crate) fn new(install: Install) -> Self {
        Self {
            install,
            process: None,
            schedule: Schedule::Running,
            incarnation: 0,
            down_until: Duration::ZERO,
            writes_fail_until: Duration::ZERO,
            reads_fail_until: Duration::ZERO,
            node_reads_fail_until: Duration::ZERO,
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.process.is_some()
    }

    pub(crate) fn running(&self) -> Option<&Process> {
        let process = self.process.as_ref();
        process.filter(|_| self.schedule == Schedule::Running)
    }
}

impl World<'_> {
    pub(crate) fn agent_health(&self) -> Health {
        match self.agent.running() {
            Some(_) => Health::Running,
            None if self.now < self.keeper.down_until => Health::DownWithKeeper,
            None if self.agent.exists() && self.agent.schedule == Schedule::Stopped => {
                Health::Stopped
            }
            None => Health::Down,
        }
    }

    pub(crate) fn revive_agent(&mut self) {
        let Install::With(saboteur) = self.agent.install else {
            return;
        };
        if self.now < self.agent.down_until.max(self.cluster.installed_at) {
            return;
        }
        self.agent.schedule = Schedule::Running;
        if !self.agent.exists() {
            self.note(None, || "the agent starts".into());
            self.release_all(Writers::Alone);
            self.agent.incarnation += 1;
            self.agent.process = Some(Process::new(self.scenario.seed, self.cluster, saboteur));
            self.relist();
        }
        self.observe_all();
    }

    fn take_agent_down(&mut self, span: Duration) {
        self.await_lease();
        self.agent.down_until = self.agent.down_until.max(self.now + span);
        self.after(span, Event::AgentReturns);
    }

    pub(crate) fn kill_agent(&mut self, span: Duration) {
        self.take_agent_down(span);
        self.agent.process = None;
    }

    pub(crate) fn stop_agent(&mut self, span: Duration) {
        self.take_agent_down(span);
        self.agent.schedule = Schedule::Stopped;
    }

    pub(crate) fn shut_agent_down(&mut self, span: Duration) {
        if self.agent.running().is_some() {
            self.agent.schedule = Schedule::ShuttingDown;
            self.shut_engine_down();
        }
        self.kill_agent(span);
    }

    pub(crate) fn deliver(&mut self, incarnation: u64, message: Message) {
        if let Some(process) = &mut self.agent.process
            && incarnation == self.agent.incarnation
        {
            process.post(self.now, message);
        }
    }
}
