//! The agent's shell around the real policy, and the keeper.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use memlift_invariants::Agent;
use memlift_policy::{Action, Bytes, Call, Config, Input, Moment, Node, PodUid, RunId, Snapshot};

use crate::agenda::Event;
use crate::pod::Slot;
use crate::units::{millis, secs};
use crate::view::{EXCLUDED_NAMESPACE, pod_index};
use crate::world::{Install, World};

const LONGEST_LEASE: Duration = secs(3);
const LEASE_WITH_NO_BRAKE: Duration = secs(15);
const LEASE_MARGIN: Duration = millis(250);
/// How late the keeper may wake on a busy node.
const KEEPER_DELAY: Duration = millis(500);
/// More inputs than this at one instant mean that the real engine would spin.
const MOST_INPUTS_AT_ONCE: u32 = 100_000;

/// Stands between the policy and the world, to show that the checks catch what it does.
#[derive(Clone, Copy, Debug)]
pub struct Saboteur {
    pub input: fn(&mut Input),
    /// `None` drops the action.
    pub action: fn(Action) -> Option<Action>,
}

impl Default for Saboteur {
    fn default() -> Self {
        Self {
            input: |_| {},
            action: Some,
        }
    }
}

pub(crate) struct Engine {
    install: Install,
    process: Option<Process>,
    /// Counts the agent's starts, so that nothing reaches a successor by mistake.
    pub(crate) incarnation: u64,
    down_until: Duration,
    keeper_down_until: Duration,
    /// When the last lease of an agent that is not running ends.
    lease: Duration,
}

struct Process {
    policy: Node,
    timer: Option<Duration>,
    tracked: BTreeSet<usize>,
    /// Pods whose notification has not been read yet.
    stirred: BTreeSet<usize>,
    /// What has arrived since SIGSTOP; `None` while it runs.
    backlog: Option<Vec<Input>>,
    /// The latest instant, and how many inputs it has seen.
    burst: (Duration, u32),
}

impl Engine {
    pub(crate) fn new(install: Install) -> Self {
        Self {
            install,
            process: None,
            incarnation: 0,
            down_until: Duration::ZERO,
            keeper_down_until: Duration::ZERO,
            lease: Duration::ZERO,
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.process.is_some()
    }

    fn running(&self) -> Option<&Process> {
        self.process
            .as_ref()
            .filter(|process| process.backlog.is_none())
    }

    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        Some(self.running()?.policy.snapshot())
    }

    pub(crate) fn timer(&self) -> Option<Duration> {
        self.running()?.timer
    }

    pub(crate) fn health(&self, now: Duration) -> Agent {
        match self.running() {
            Some(_) => Agent::Running,
            None if now < self.keeper_down_until => Agent::DownWithKeeper,
            None => Agent::Down,
        }
    }
}

impl World<'_> {
    pub(crate) fn revive_agent(&mut self) {
        let due = self.now >= self.engine.down_until.max(self.cluster.installed_at);
        if !due || matches!(self.engine.install, Install::Without) {
            return;
        }
        match &mut self.engine.process {
            None => self.start_agent(),
            Some(process) => {
                let (backlog, stirred) = (process.backlog.take(), process.stirred.clone());
                stirred.into_iter().for_each(|pod| self.wake_agent(pod));
                backlog
                    .into_iter()
                    .flatten()
                    .for_each(|input| self.handle(input));
            }
        }
        self.observe_all();
    }

    fn start_agent(&mut self) {
        self.note(None, || "the agent starts".into());
        self.release_all();
        let config = Config {
            excluded_namespaces: BTreeSet::from([EXCLUDED_NAMESPACE.into()]),
            mode: self.cluster.mode,
            cap: self.cluster.cap.map(Bytes),
            reserve: Bytes(self.cluster.reserve),
            ..Config::default()
        };
        self.engine.incarnation += 1;
        self.engine.process = Some(Process {
            policy: Node::new(config),
            timer: None,
            tracked: BTreeSet::new(),
            stirred: BTreeSet::new(),
            backlog: None,
            burst: (self.now, 0),
        });
        self.relist();
    }

    /// Takes the heartbeat to have come at the last moment, which gives the longest lease.
    fn lose_heartbeat(&mut self, span: Duration) {
        let now = self.now;
        if let Some(process) = self.engine.running() {
            let hold = process.policy.shortest_hold(Moment(now));
            let lease = hold.map_or(LEASE_WITH_NO_BRAKE, |hold| {
                LONGEST_LEASE.min(hold + LEASE_MARGIN)
            });
            self.engine.lease = now + lease;
            let late = self.delay("keeper", 0, Duration::ZERO..=KEEPER_DELAY);
            self.after(lease + late, Event::KeeperLooks);
        }
        self.engine.down_until = self.engine.down_until.max(now + span);
        self.after(span, Event::AgentReturns);
    }

    pub(crate) fn kill_agent(&mut self, span: Duration) {
        self.lose_heartbeat(span);
        self.engine.process = None;
    }

    pub(crate) fn stop_agent(&mut self, span: Duration) {
        self.lose_heartbeat(span);
        if let Some(process) = &mut self.engine.process {
            process.backlog.get_or_insert_default();
        }
    }

    pub(crate) fn shut_agent_down(&mut self, span: Duration) {
        let orderly = self.engine.running().is_some();
        self.kill_agent(span);
        if orderly {
            self.release_all();
        }
    }

    pub(crate) fn kill_keeper(&mut self, span: Duration) {
        self.engine.keeper_down_until = self.engine.keeper_down_until.max(self.now + span);
        self.after(span, Event::KeeperReturns);
    }

    pub(crate) fn revive_keeper(&mut self) {
        self.keeper_looks();
        self.after(
            self.engine.lease.saturating_sub(self.now),
            Event::KeeperLooks,
        );
        self.observe_all();
    }

    pub(crate) fn keeper_looks(&mut self) {
        if self.engine.health(self.now) == Agent::Down && self.now >= self.engine.lease {
            self.record.keeper_releases += self.release_all();
        }
    }

    /// Returns how many brakes there were.
    fn release_all(&mut self) -> u64 {
        let mut marked = self.slots();
        marked.retain(|slot| {
            self.container(*slot)
                .cgroup
                .as_ref()
                .is_some_and(|it| it.marked)
        });
        for slot in &marked {
            self.write_brake(*slot, None);
        }
        marked.len() as u64
    }

    /// Something has stirred in the pod's cgroups.
    pub(crate) fn notify(&mut self, pod: usize) {
        if let Some(process) = &mut self.engine.process
            && process.tracked.contains(&pod)
            && process.stirred.insert(pod)
        {
            let latency = self.delay("notify", pod, Duration::from_micros(200)..=millis(5));
            self.after(latency, Event::Notify(pod));
        }
    }

    pub(crate) fn wake_agent(&mut self, pod: usize) {
        if let Some(process) = &mut self.engine.process
            && process.backlog.is_none()
            && process.stirred.remove(&pod)
        {
            let sample = self.sample_pod(pod);
            self.handle(Input::PodSampled(self.pods[pod].id.uid.clone(), sample));
        }
    }

    pub(crate) fn deliver(&mut self, incarnation: u64, input: Input) {
        match &mut self.engine.process {
            _ if incarnation != self.engine.incarnation => {}
            Some(Process {
                backlog: Some(backlog),
                ..
            }) => backlog.push(input),
            _ => self.handle(input),
        }
    }

    pub(crate) fn fire_timer(&mut self) {
        self.handle(Input::Timeout);
    }

    fn handle(&mut self, input: Input) {
        let Install::With(saboteur) = self.engine.install else {
            return;
        };
        let now = self.now;
        let mut inputs = VecDeque::from([input]);
        while let (Some(mut input), Some(process)) = (inputs.pop_front(), &mut self.engine.process)
        {
            process.burst = (
                now,
                if process.burst.0 == now {
                    process.burst.1 + 1
                } else {
                    0
                },
            );
            assert!(
                process.burst.1 < MOST_INPUTS_AT_ONCE,
                "seed {}: the policy spins at {now:?} on {input:?}\n{}",
                self.scenario.seed,
                self.record.history(None, now, 30)
            );
            (saboteur.input)(&mut input);
            process.policy.handle(Moment(now), input);
            while let Some(action) = self
                .engine
                .process
                .as_mut()
                .and_then(|it| it.policy.poll_action())
            {
                inputs.extend((saboteur.action)(action).and_then(|action| self.act(action)));
            }
        }
        if let Some(process) = &mut self.engine.process {
            process.timer = process.policy.poll_timeout().map(|Moment(at)| at);
        }
    }

    /// Carries an action out, and returns its answer if that is immediate.
    fn act(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::SamplePod(uid) => {
                let pod = pod_index(&uid);
                self.engine.process.as_mut()?.tracked.insert(pod);
                return Some(Input::PodSampled(uid, self.sample_pod(pod)));
            }
            Action::SampleNode => return Some(Input::NodeSampled(self.sample_node())),
            Action::Untrack(uid) => {
                let (pod, process) = (pod_index(&uid), self.engine.process.as_mut()?);
                process.tracked.remove(&pod);
                process.stirred.remove(&pod);
                self.slots_of(pod)
                    .for_each(|slot| self.write_brake(slot, None));
            }
            Action::Arm(uid, run, line) => {
                self.write_brake(self.find_run(&uid, &run)?, Some(line.0))
            }
            Action::Release(uid, run) => self.write_brake(self.find_run(&uid, &run)?, None),
            Action::Call(id, call) => {
                let pod = pod_index(&id.uid);
                if let Call::Resize(steps) = &call {
                    self.weigh_raise(pod, steps);
                }
                self.send(pod, call);
            }
            Action::Event(id, event) => {
                let pod = pod_index(&id.uid);
                self.note(Some(pod), || {
                    format!("Event {:?}: {}", event.reason, event.message)
                });
                self.record.pods[pod].events.push((self.now, event));
            }
            Action::Count(..) => {}
            Action::Log(note) => {
                let pod = note.pod.as_ref().map(|id| pod_index(&id.uid));
                self.note(pod, || {
                    format!("log {}: {}", note.topic.as_str(), note.message)
                });
            }
        }
        None
    }

    fn find_run(&self, uid: &PodUid, run: &RunId) -> Option<Slot> {
        let pod = pod_index(uid);
        let mut cgroups = self.pods[pod]
            .containers
            .iter()
            .map(|container| container.cgroup.as_ref());
        let container = cgroups.position(|cgroup| cgroup.is_some_and(|it| it.id == *run))?;
        Some(Slot { pod, container })
    }
}
