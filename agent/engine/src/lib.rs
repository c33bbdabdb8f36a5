//! The loop that owns the policy and every deadline. It never waits for the network or for reclaim,
//! so holds end on time whatever hangs. The agent runs it on Linux, and the simulator on a kernel of
//! its own: each is a [`Host`].
//!
//! ```text
//! a turn: notifications ─▶ messages ─▶ deadlines ─▶ the lease
//!         each of them ─▶ Input ─▶ policy ─▶ Action ─▶ Host
//! ```

mod host;
mod job;
mod pod;
mod workers;

use std::collections::BTreeMap;
use std::io;

use memlift_policy::{Action, CgroupId, Input, Lease, Moment, Node, PodUid, Reading, Write};

use host::LastError;
pub use host::{FromEngine, Host, Message, Note, Notification, Stage};
pub use job::{Job, limits_for_policy};
use pod::Pod;
use workers::Workers;

/// Messages taken in one turn, so that a long list of pods delays no hold.
pub const MESSAGES_PER_TURN: usize = 64;

/// The policy, or a test's wrapper around it.
pub trait Policy {
    fn node(&self) -> &Node;
    fn handle(&mut self, now: Moment, input: Input);
    fn poll_action(&mut self) -> Option<Action>;
}

impl Policy for Node {
    fn node(&self) -> &Node {
        self
    }

    fn handle(&mut self, now: Moment, input: Input) {
        Node::handle(self, now, input);
    }

    fn poll_action(&mut self) -> Option<Action> {
        Node::poll_action(self)
    }
}

/// Its methods fail only if the lease cannot be written.
pub struct Engine<P = Node> {
    policy: P,
    /// Those that the policy has asked about.
    pods: BTreeMap<PodUid, Pod>,
    workers: Workers,
    lease: Lease,
    node_error: LastError,
    /// Since when a read of the node has been put off.
    node_read_due: Option<Moment>,
}

impl<P: Policy> Engine<P> {
    pub fn new(policy: P) -> Self {
        Self {
            policy,
            pods: BTreeMap::new(),
            workers: Workers::default(),
            lease: Lease::default(),
            node_error: LastError::default(),
            node_read_due: None,
        }
    }

    pub fn policy(&self) -> &Node {
        self.policy.node()
    }

    /// When a turn is due, even if nothing happens.
    pub fn next_deadline(&self) -> Moment {
        let others = [self.policy().poll_timeout(), self.node_read_due];
        (others.into_iter().flatten()).fold(self.lease.renew_at, Moment::min)
    }

    pub fn turn(
        &mut self,
        host: &mut dyn Host,
        notifications: Vec<(PodUid, Notification)>,
        messages: Vec<Message>,
    ) -> io::Result<()> {
        for (uid, is_urgent) in self.take_note(notifications) {
            if is_urgent {
                self.look_at(host, uid);
            } else {
                (self.policy).handle(host.now(), Input::MemoryEventsChanged(uid));
            }
            self.act(host)?;
        }
        for message in messages {
            match message {
                Message::Input(input) => self.policy.handle(host.now(), input),
                Message::WorkerEnded(uid, result) => self.handle_worker_end(host, uid, result),
            }
            self.act(host)?;
        }
        if self.node_read_due.take().is_some() {
            self.sample_node(host);
            self.act(host)?;
        }
        let timeout = self.policy().poll_timeout();
        if timeout.is_some_and(|at| host.now() >= at) {
            self.policy.handle(host.now(), Input::Timeout);
            self.act(host)?;
        }
        if host.now() >= self.lease.renew_at {
            self.renew_lease(host)?;
        }
        Ok(())
    }

    /// Releases every brake, and ends the lease.
    pub fn shut_down(&mut self, host: &mut dyn Host) -> io::Result<()> {
        let tracked = self.pods.iter().map(|(uid, pod)| (uid, pod.release()));
        let mut last_note = Some(Note::Stopped);
        for (uid, job) in self.workers.releases().chain(tracked) {
            host.interrupt_worker(uid);
            if let Err(error) = host.run(uid, &job) {
                host.send(FromEngine::Note(Note::CgroupError(error.to_string())));
                last_note = None;
            }
        }
        last_note
            .into_iter()
            .for_each(|note| host.send(FromEngine::Note(note)));
        host.write_lease(Moment::default(), Stage::Starting)
    }

    /// Returns the pods concerned, and whether each has to be read at once. For a mere count in
    /// `memory.events`, the policy decides when.
    fn take_note(&mut self, notifications: Vec<(PodUid, Notification)>) -> BTreeMap<PodUid, bool> {
        let mut concerned = BTreeMap::new();
        for (uid, notification) in notifications {
            if let Some(pod) = self.pods.get_mut(&uid) {
                *concerned.entry(uid).or_default() |= notification != Notification::MemoryEvents;
                pod.notify(notification);
            }
        }
        concerned
    }

    fn act(&mut self, host: &mut dyn Host) -> io::Result<()> {
        // A held container waits for the calls, so they go out ahead of these.
        let mut reports = Vec::new();
        // Reads of the node and of its pods call for each other. On a starved CPU one is always due,
        // and the turn would never reach the API server's replies or the lease.
        let mut has_read_node = false;
        while let Some(action) = self.policy.poll_action() {
            match action {
                Action::SamplePod(uid) => {
                    self.pods.entry(uid.clone()).or_default();
                    self.look_at(host, uid);
                }
                Action::Untrack(uid) => {
                    if let Some(pod) = self.pods.remove(&uid) {
                        self.workers.release(host, &uid, pod.release());
                        self.close_if_done(host, &uid);
                    }
                }
                Action::SampleNode if has_read_node => self.node_read_due = Some(host.now()),
                Action::SampleNode => {
                    has_read_node = true;
                    self.sample_node(host);
                }
                Action::Write(uid, writes) => self.write(host, uid, writes)?,
                Action::Call(pod, call) => host.send(FromEngine::Call(pod, call)),
                Action::Event(subject, event) => reports.push(FromEngine::Event(subject, event)),
                Action::Count(subject, event) => reports.push(FromEngine::Count(subject, event)),
                Action::Log(subject, line) => reports.push(FromEngine::Log(subject, line)),
            }
        }
        reports.into_iter().for_each(|report| host.send(report));
        Ok(())
    }

    fn look_at(&mut self, host: &mut dyn Host, uid: PodUid) {
        let Some(pod) = self.pods.get_mut(&uid) else {
            return;
        };
        let now = host.now();
        let reading = pod.read(host, &uid);
        // Nothing would show that a brake had caught a container which the policy cannot see.
        let unseen = match reading {
            Reading::Unreadable => Some(pod.release()),
            _ => pod.release_of_unlimited(),
        };
        if let Some(release) = unseen {
            self.workers.release(host, &uid, release);
        }
        self.policy.handle(now, Input::PodSampled(uid, reading));
    }

    fn sample_node(&mut self, host: &mut dyn Host) {
        let input = match host.read_node() {
            Ok(sample) => {
                self.node_error = LastError::default();
                Input::NodeSampled(sample)
            }
            Err(error) => {
                let error = format!("cannot read the node's memory: {error}");
                self.node_error.tell(host, error);
                Input::NodeUnreadable
            }
        };
        self.policy.handle(host.now(), input);
    }

    fn write(&mut self, host: &mut dyn Host, uid: PodUid, writes: Vec<Write>) -> io::Result<()> {
        let now = host.now();
        let arms = |write: &Write| write.to.line().is_some() || write.to.max > write.to.limit;
        if writes.iter().any(arms) && !self.lease.covers(now, self.policy().lease(now)) {
            self.renew_lease(host)?;
        } else if !writes.iter().all(arms) {
            // The lease may end with this hold.
            self.lease.renew_at = now;
        }
        if let Some(pod) = self.pods.get_mut(&uid).filter(|pod| pod.is_readable()) {
            pod.note_written(writes.iter().map(|write| &write.cgroup));
            if let Err(error) = self.workers.write(host, &uid, writes) {
                self.handle_write_failure(host, uid, error);
            }
        }
        Ok(())
    }

    /// Every write begins with the mark, so the next one would not take the brakes off either.
    fn handle_write_failure(&mut self, host: &mut dyn Host, uid: PodUid, error: String) {
        if let Some(pod) = self.pods.get(&uid) {
            self.workers.release(host, &uid, pod.release());
        }
        (self.policy).handle(host.now(), Input::WriteFailed(uid, error));
    }

    fn handle_worker_end(&mut self, host: &mut dyn Host, uid: PodUid, result: Result<(), String>) {
        let written: Result<Vec<CgroupId>, String> = self.workers.end(host, &uid, result);
        match (written, self.pods.get_mut(&uid)) {
            (_, None) => self.close_if_done(host, &uid),
            (Err(error), Some(_)) => self.handle_write_failure(host, uid, error),
            (Ok(written), Some(_)) if written.is_empty() => {}
            (Ok(written), Some(pod)) => {
                pod.note_written(&written);
                self.look_at(host, uid);
            }
        }
    }

    fn close_if_done(&mut self, host: &mut dyn Host, uid: &PodUid) {
        if !self.workers.is_busy(uid) {
            host.close(uid);
        }
    }

    fn renew_lease(&mut self, host: &mut dyn Host) -> io::Result<()> {
        self.lease = self.policy().lease(host.now());
        let stage = if self.policy().is_ready() {
            Stage::Ready
        } else {
            Stage::Starting
        };
        host.write_lease(self.lease.until, stage)
    }
}
