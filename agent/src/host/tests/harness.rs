//! Drives an engine turn by turn, and plays the API server. No other file here names a type of the
//! policy's.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use memlift_api::{BASELINE_KEY, Bytes, Resources};
use memlift_cgroup::{Watcher, page_size};
use memlift_engine::{FromEngine, Message, Note, Policy, Stage};
use memlift_policy::{
    Action, ApiCall, ApiServer, BrakeReading, CallKind, CgroupId, Config, ContainerStatus,
    ContainerView, Fall, Input, KillScope, Limits, LogLine, MemorySpec, MetricEvent, Moment, Node,
    NodeView, Outcome, Owner, PodRef, PodSample, PodUid, PodView, Readiness, Reading, RunId,
    RunState, Version, Write,
};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;

use super::kernel::{Kernel, LIMIT, POD_UID};
use super::node::id;
use crate::heartbeat::Heartbeat;
use crate::host::{CgroupSource, EngineThread, INTERRUPT, Machine};
use crate::mailbox::{Channels, Mailbox, Pulse, ToEngine};

const NAMESPACE: &str = "shop";
/// Enough for the engine to see its own writes, and the replies to its calls.
const TURNS_TO_SETTLE: usize = 5;
/// Only a failing test waits this long.
const WORKER_TIMEOUT: Duration = Duration::from_secs(30);

thread_local! {
    static NOW: Cell<Moment> = const { Cell::new(Moment(Duration::from_secs(1000))) };
}

/// What the engine has sent to the rest of the agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sent {
    Resize,
    OtherCall,
    Kill,
    Failure,
    OtherReport,
}

/// A sample of the pod, in MiB.
#[derive(Debug, PartialEq)]
pub struct Sample {
    pub limit: Option<u64>,
    pub oom_kill: u64,
    pub pod_level_usage: u64,
    pub pod_level_pinned: u64,
    pub containers: Vec<ContainerSample>,
}

#[derive(Debug, PartialEq)]
pub struct ContainerSample {
    pub number: u32,
    pub limit: u64,
    pub pinned: u64,
    pub oom_group: bool,
}

#[derive(Debug, PartialEq)]
pub enum NoSample {
    NoCgroup,
    Unreadable,
}

/// What a test asks of the engine in the policy's name, and the latest answer.
#[derive(Default)]
struct Aside {
    action: Option<Action>,
    reading: Option<Reading>,
    /// So many more reads of the node are slow, and call for another.
    slow_reads: u32,
}

struct Overheard(Node, Rc<RefCell<Aside>>);

impl Policy for Overheard {
    fn node(&self) -> &Node {
        &self.0
    }

    fn handle(&mut self, now: Moment, input: Input) {
        if let Input::PodSampled(_, reading) = &input {
            self.1.borrow_mut().reading = Some(reading.clone());
        }
        let mut aside = self.1.borrow_mut();
        if matches!(input, Input::NodeSampled(_)) && aside.slow_reads > 0 {
            aside.slow_reads -= 1;
            aside.action = Some(Action::SampleNode);
            NOW.set(now + Duration::from_millis(100));
        }
        self.0.handle(now, input);
    }

    fn poll_action(&mut self) -> Option<Action> {
        (self.1.borrow_mut().action.take()).or_else(|| self.0.poll_action())
    }
}

pub struct Harness {
    pub kernel: Kernel,
    pub sent: Vec<Sent>,
    engine: EngineThread<Overheard>,
    aside: Rc<RefCell<Aside>>,
    inbox: Sender<ToEngine>,
    outbox: UnboundedReceiver<FromEngine>,
    /// Kept from the engine until [`Self::finish_worker`], so that a test can tell who wrote.
    from_workers: Receiver<ToEngine>,
    keeper: Heartbeat,
    heartbeat_dir: TempDir,
    pod: PodView,
}

impl Harness {
    /// An engine that knows its cluster and its node, which has no pods.
    pub fn new() -> Self {
        // Workers inherit the mask. With no handler, the signal would end every test.
        SigSet::from(INTERRUPT).thread_block().unwrap();
        let (kernel, heartbeat_dir) = (Kernel::new(), TempDir::new().unwrap());
        let heartbeat = || Heartbeat::open(&heartbeat_dir.path().join("heartbeat")).unwrap();
        let watcher = Watcher::new().unwrap();
        let (inbox, engine_inbox) = mpsc::channel();
        let (workers, from_workers) = mpsc::channel();
        let (engine_outbox, outbox) = unbounded_channel();
        let channels = Channels {
            inbox: engine_inbox,
            mailbox: Mailbox::new(workers, watcher.waker()),
            outbox: engine_outbox,
            pulse: watch::Sender::new(Pulse {
                at: Instant::now(),
                stage: Stage::Starting,
            }),
            heartbeat: Some(heartbeat()),
        };
        let policy = Node::new(Config {
            enabled_namespaces: [NAMESPACE.into()].into(),
            page_size: Bytes(page_size().0),
            ..Config::default()
        });
        let aside = Rc::default();
        let policy = Overheard(policy, Rc::clone(&aside));
        let machine = Machine {
            clock: || NOW.get(),
            meminfo: kernel.meminfo(),
        };
        let source = CgroupSource::Tree(kernel.tree());
        let mut harness = Self {
            engine: EngineThread::new(policy, source, watcher, machine, channels),
            aside,
            keeper: heartbeat(),
            kernel,
            sent: Vec::new(),
            inbox,
            outbox,
            from_workers,
            heartbeat_dir,
            pod: PodView::default(),
        };
        harness.send(Input::ApiServer(ApiServer::Resizes(Version(34))));
        harness.send(Input::Node(NodeView {
            allocatable: Bytes::mib(16_000),
            huge_pages: Bytes::ZERO,
            kubelet: Version(34),
            readiness: Readiness::Ready,
            features: Default::default(),
        }));
        harness.send(Input::PodsListed(Vec::new()));
        harness.settle();
        harness
    }

    /// With the cgroups of a pod that the policy has not heard of. Containers count from 1.
    pub fn with_cgroups(containers: u32) -> Self {
        let harness = Self::new();
        harness.kernel.create_pod(containers);
        (1..=containers).for_each(|number| harness.kernel.start_container(number));
        harness
    }

    /// With a pod whose brakes are on. One container alone is watched by the pod's line.
    pub fn with_pod(containers: u32) -> Self {
        let mut harness = Self::with_cgroups(containers);
        harness.add_pod(containers);
        harness.settle();
        assert!(harness.kernel.pod().is_armed());
        let has_own_line = |number| harness.kernel.container(number).is_armed();
        assert!((1..=containers).all(|number| has_own_line(number) == (containers > 1)));
        harness.sent.clear();
        harness
    }

    /// Tells the engine of a running, opted-in pod, in one turn.
    pub fn try_add_pod(&mut self, containers: u32) -> anyhow::Result<()> {
        self.pod = pod_view(containers);
        self.send(Input::Pod(Box::new(self.pod.clone())));
        self.engine.turn(Duration::ZERO).map(drop)
    }

    pub fn add_pod(&mut self, containers: u32) {
        self.try_add_pod(containers).unwrap();
    }

    pub fn delete_pod_in_one_turn(&mut self) {
        self.send(Input::PodDeleted(uid()));
        self.turn();
    }

    pub fn delete_pod(&mut self) {
        self.delete_pod_in_one_turn();
        self.settle();
    }

    pub fn turn(&mut self) {
        self.engine.turn(Duration::ZERO).unwrap();
        self.drain_outbox();
    }

    pub fn settle(&mut self) {
        (0..TURNS_TO_SETTLE).for_each(|_| self.turn());
    }

    pub fn pass_seconds(&mut self, seconds: u64) {
        for _ in 0..seconds {
            NOW.set(NOW.get() + Duration::from_secs(1));
            self.settle();
        }
    }

    /// Passes `seconds` at once, and takes the one turn in which a worker starts.
    pub fn pass_until_a_worker_starts(&mut self, seconds: u64) {
        NOW.set(NOW.get() + Duration::from_secs(seconds));
        self.turn();
    }

    /// Waits for a write on a worker's thread, and lets the engine hear of it. Call it before the
    /// next turn: unlike a cgroup's, an ordinary file is empty in the middle of a write.
    pub fn finish_worker(&mut self) {
        let message = self.from_workers.recv_timeout(WORKER_TIMEOUT);
        self.inbox.send(message.expect("no worker ran")).unwrap();
        self.settle();
    }

    /// Whether a worker ran that [`Self::finish_worker`] has not waited for. Without one, the
    /// channel closes with the engine.
    pub fn ran_a_worker(self) -> bool {
        drop(self.engine);
        self.from_workers.recv().is_ok()
    }

    /// Runs the engine from its start to an immediate shutdown.
    pub fn start_and_shut_down(&mut self) {
        self.inbox.send(ToEngine::Shutdown).unwrap();
        self.engine.run().unwrap();
    }

    pub fn shut_down(&mut self) -> anyhow::Result<()> {
        self.inbox.send(ToEngine::Shutdown).unwrap();
        self.engine.serve()
    }

    /// As on a starved CPU, where the next read of the node is due by the end of the last.
    pub fn starve_for(&mut self, reads: u32) {
        self.aside.borrow_mut().slow_reads = reads;
        // The next turn then has a deadline to act on.
        NOW.set(NOW.get() + Duration::from_secs(1));
        self.aside.borrow_mut().action = Some(Action::SampleNode);
    }

    pub fn is_starved(&self) -> bool {
        self.aside.borrow().slow_reads > 0
    }

    pub fn time_turn(&mut self) -> Duration {
        let began = NOW.get();
        self.turn();
        NOW.get().since(began)
    }

    /// How long the keeper would wait before it releases every brake.
    pub fn lease_left(&mut self) -> Duration {
        self.keeper.read().since(NOW.get())
    }

    /// Makes every later write of the lease fail: a FIFO has no offset to write at.
    pub fn break_heartbeat(&mut self) {
        let fifo = self.heartbeat_dir.path().join("fifo");
        mkfifo(&fifo, Mode::S_IRWXU).unwrap();
        self.engine.host.channels.heartbeat = Some(Heartbeat::open(&fifo).unwrap());
    }

    /// What `/state` says that a container could be granted.
    pub fn room(&self) -> u64 {
        self.engine.engine.policy().snapshot().room.0 >> 20
    }

    pub fn count(&self, kind: Sent) -> usize {
        self.sent.iter().filter(|sent| **sent == kind).count()
    }

    /// Has the engine sample the pod, though the policy has not asked.
    pub fn read(&mut self) -> Result<Sample, NoSample> {
        self.ask(Action::SamplePod(uid()));
        match self.aside.take().reading.unwrap() {
            Reading::Sample(sample) => Ok(in_mib(sample)),
            Reading::NoCgroup => Err(NoSample::NoCgroup),
            Reading::Unreadable => Err(NoSample::Unreadable),
        }
    }

    pub fn sample(&mut self) -> Sample {
        self.read().unwrap()
    }

    /// Whether a write to this container is carried out. It is undone afterwards.
    pub fn may_write(&mut self, number: u32) -> bool {
        let from = Bytes::mib(LIMIT);
        let [is_armed, _] = [BrakeReading::Armed(from), BrakeReading::Off].map(|brake| {
            let write = Write {
                cgroup: CgroupId::Run(RunId(id(number).into())),
                from,
                to: Limits {
                    brake,
                    ..Limits::plain(from)
                },
                fall: Fall::IfItFits,
            };
            self.ask(Action::Write(uid(), vec![write]));
            self.kernel.container(number).is_armed()
        });
        is_armed
    }

    fn ask(&mut self, action: Action) {
        self.aside.borrow_mut().action = Some(action);
        // The engine takes actions only after an input.
        self.send(Input::Timeout);
        self.turn();
    }

    fn send(&self, input: Input) {
        let message = ToEngine::Message(Message::Input(input));
        self.inbox.send(message).unwrap();
    }

    fn drain_outbox(&mut self) {
        while let Ok(message) = self.outbox.try_recv() {
            self.sent.push(match &message {
                FromEngine::Call(_, ApiCall::Resize(_)) => Sent::Resize,
                FromEngine::Call(..) => Sent::OtherCall,
                FromEngine::Count(
                    _,
                    MetricEvent::Occurred(memlift_api::Reason::MemoryOOMKilled, _),
                ) => Sent::Kill,
                FromEngine::Note(Note::CgroupError(_))
                | FromEngine::Log(_, LogLine::WriteFailed(_) | LogLine::CallFailed(..)) => {
                    Sent::Failure
                }
                _ => Sent::OtherReport,
            });
            // No resize is sent before this is answered. Other calls stay in flight.
            if let FromEngine::Call(_, ApiCall::Store(Some(baseline))) = message {
                self.pod.annotations.insert(BASELINE_KEY.into(), baseline);
                self.pod.revision += 1;
                self.send(Input::Reply {
                    pod: uid(),
                    call: CallKind::Store,
                    outcome: Outcome::Done(Box::new(self.pod.clone())),
                });
            }
        }
    }
}

fn uid() -> PodUid {
    PodUid(POD_UID.into())
}

fn pod_view(containers: u32) -> PodView {
    let limit = Bytes::mib(LIMIT);
    let container = |number: u32| ContainerView {
        name: format!("app-{number}"),
        index: number as usize - 1,
        memory: Some(MemorySpec {
            resources: Resources {
                request: limit,
                limit,
            },
            request_owner: Owner::Other,
            limit_owner: Owner::Other,
            ..MemorySpec::default()
        }),
        status: ContainerStatus {
            state: RunState::Running(RunId(id(number).into())),
            ..ContainerStatus::default()
        },
        ..ContainerView::default()
    };
    PodView {
        id: PodRef {
            uid: uid(),
            namespace: NAMESPACE.into(),
            name: "cart".into(),
            workload: "cart".into(),
        },
        booked: limit.scaled(containers.into(), 1),
        containers: (1..=containers).map(container).collect(),
        ..PodView::default()
    }
}

fn in_mib(sample: PodSample) -> Sample {
    let mib = |bytes: Bytes| bytes.0 >> 20;
    let containers = sample.runs.iter().map(|run| ContainerSample {
        number: u32::from_str_radix(&run.id.0, 16).unwrap(),
        limit: mib(run.limits.limit),
        pinned: mib(run.pinned),
        oom_group: run.kill_scope == KillScope::Container,
    });
    Sample {
        limit: sample.limits.map(|limits| mib(limits.limit)),
        oom_kill: sample.oom_kill,
        pod_level_usage: mib(sample.pod_level.usage),
        pod_level_pinned: mib(sample.pod_level.pinned),
        containers: containers.collect(),
    }
}
