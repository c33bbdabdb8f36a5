//! The agent's engine thread: the real engine and policy, and what waits for their next turn.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::time::Duration;

use memlift_api::{Bytes, Snapshot};
use memlift_engine::{Engine, FromEngine, MESSAGES_PER_TURN, Message, Notification, Policy};
use memlift_policy::{Action, ApiCall, Config, Input, Moment, Node, PodUid, Subject};

use crate::files::Worker;
use crate::news::Signal;
use crate::scenario::Cluster;
use crate::view::{EXCLUDED_NAMESPACE, pod_index};
use crate::world::World;

/// More inputs than this at one instant mean that the engine would spin.
const MOST_INPUTS_AT_ONCE: u32 = 100_000;

/// Stands between the policy and the engine, to show that the checks catch what it does.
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

struct Watched {
    node: Node,
    saboteur: Saboteur,
    seed: u64,
    /// The latest instant, and how many inputs it has seen.
    inputs: (Moment, u32),
}

impl Policy for Watched {
    fn node(&self) -> &Node {
        &self.node
    }

    fn handle(&mut self, now: Moment, mut input: Input) {
        let (seed, (at, count)) = (self.seed, self.inputs);
        self.inputs = (now, if at == now { count + 1 } else { 0 });
        assert!(
            count < MOST_INPUTS_AT_ONCE,
            "seed {seed}: the policy spins at {now:?} on {input:?}"
        );
        (self.saboteur.input)(&mut input);
        self.node.handle(now, input);
    }

    fn poll_action(&mut self) -> Option<Action> {
        std::iter::from_fn(|| self.node.poll_action()).find_map(self.saboteur.action)
    }
}

/// What one process of the agent holds in memory.
pub(crate) struct Process {
    /// `None` during its turn.
    engine: Option<Box<Engine<Watched>>>,
    inbox: VecDeque<Message>,
    pub(crate) notifications: Vec<(PodUid, Notification)>,
    /// When the thread wakes for its notifications or its mail.
    pub(crate) roused_at: Option<Duration>,
    /// The pods whose cgroups it watches.
    pub(crate) signals: BTreeMap<usize, Signal>,
    pub(crate) workers: BTreeMap<usize, Worker>,
}

impl Process {
    pub(crate) fn new(seed: u64, cluster: &Cluster, saboteur: Saboteur) -> Self {
        let config = Config {
            excluded_namespaces: BTreeSet::from([EXCLUDED_NAMESPACE.into()]),
            mode: cluster.mode,
            cap: cluster.cap.map(Bytes),
            reserve: Bytes(cluster.reserve),
            overcommit: memlift_api::Overcommit::Size(Bytes(cluster.overcommit)),
            ..Config::default()
        };
        let policy = Watched {
            node: Node::new(config),
            saboteur,
            seed,
            inputs: Default::default(),
        };
        Self {
            engine: Some(Box::new(Engine::new(policy))),
            inbox: VecDeque::new(),
            notifications: Vec::new(),
            roused_at: None,
            signals: BTreeMap::new(),
            workers: BTreeMap::new(),
        }
    }

    fn engine(&self) -> &Engine<Watched> {
        self.engine.as_ref().expect("it is between two turns")
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.engine().policy().snapshot()
    }

    pub(crate) fn next_turn(&self) -> Duration {
        let Moment(deadline) = self.engine().next_deadline();
        self.roused_at.map_or(deadline, |at| at.min(deadline))
    }

    pub(crate) fn post(&mut self, now: Duration, message: Message) {
        self.inbox.push_back(message);
        self.roused_at = Some(now);
    }
}

impl World<'_> {
    pub(crate) fn process(&mut self) -> &mut Process {
        let process = self.agent.process.as_mut();
        process.expect("only an agent that exists takes turns")
    }

    fn with_engine(
        &mut self,
        act: impl FnOnce(&mut Engine<Watched>, &mut Self) -> std::io::Result<()>,
    ) {
        let mut engine = self.process().engine.take().expect("turns do not nest");
        act(&mut engine, self).expect("the lease can always be written here");
        self.process().engine = Some(engine);
    }

    pub(crate) fn take_turn(&mut self) {
        let now = self.now;
        let process = self.process();
        let count = process.inbox.len().min(MESSAGES_PER_TURN);
        let messages = process.inbox.drain(..count).collect();
        let notifications = take(&mut process.notifications);
        process.roused_at = (!process.inbox.is_empty()).then_some(now);
        self.with_engine(|engine, world| engine.turn(world, notifications, messages));
    }

    pub(crate) fn shut_engine_down(&mut self) {
        self.with_engine(|engine, world| engine.shut_down(world));
    }

    pub(crate) fn receive(&mut self, message: FromEngine) {
        match message {
            // No admission policy here judges edits, and an answer that admits one decides nothing.
            FromEngine::Call(_, ApiCall::TryEdit) | FromEngine::Count(..) => {}
            FromEngine::Call(id, call) => {
                let pod = pod_index(&id.uid);
                if let ApiCall::Resize(steps) = &call {
                    self.weigh_raise(pod, steps);
                }
                self.send(pod, call);
            }
            FromEngine::Event(subject, event) => {
                let pod = pod_index(&subject.pod.uid);
                self.note(Some(pod), || format!("Event {}{event:?}", prefix(&subject)));
                self.record.pods[pod].events.push((self.now, event));
            }
            FromEngine::Log(subject, line) => {
                let pod = subject.as_ref().map(|it| pod_index(&it.pod.uid));
                self.note(pod, || {
                    format!("log {}{line:?}", prefix(&subject.unwrap_or_default()))
                });
            }
            FromEngine::Note(note) => self.note(None, || format!("log {note:?}")),
        }
    }
}

fn prefix(subject: &Subject) -> String {
    let container = subject.container.as_ref();
    container.map_or_else(String::new, |name| format!("{name}: "))
}
