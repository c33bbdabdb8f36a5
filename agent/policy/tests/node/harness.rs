//! One protected pod on a node that is roomy at first. The API server says yes unless told otherwise; the kernel and
//! the kubelet do only what a test makes them do.

use std::time::Duration;

use memlift_api::*;
use memlift_policy::*;

use crate::common;

pub struct Harness {
    node: Node,
    now: Moment,
    pub pod: PodView,
    pub reading: Reading,
    /// The API server refuses a limit above this, and names no bound.
    pub largest_limit: Bytes,
    /// It refuses to edit the pod while its limit is above this.
    pub largest_editable: Bytes,
    pub edits_tried: usize,
    /// Each limit that was asked for, in MiB.
    pub asked: Vec<u64>,
    pub counts: Vec<MetricEvent>,
    pub samples_taken: usize,
    pub events: Vec<Event>,
}

impl Harness {
    /// Its container, of 256 MiB, has been running flat at `pinned` MiB for 5 s.
    pub fn new(annotations: &[(&str, &str)], pinned: u64) -> Self {
        Self::under(Config::default(), annotations, pinned)
    }

    pub fn under(config: Config, annotations: &[(&str, &str)], pinned: u64) -> Self {
        let mut pod = common::pod(&[annotations, &[("memlift.io/enabled", "true")]].concat());
        pod.containers[0].status.state = RunState::Running(RunId("one".into()));
        pod.kubelet = KubeletProgress::CaughtUp;
        let run = RunSample {
            id: RunId("one".into()),
            limits: Limits::plain(Bytes::mib(256)),
            ..RunSample::default()
        };
        let mut harness = Self {
            node: Node::new(config),
            now: Moment::default(),
            reading: Reading::Sample(PodSample {
                runs: vec![run],
                ..PodSample::default()
            }),
            largest_limit: Bytes::MAX,
            largest_editable: Bytes::MAX,
            edits_tried: 0,
            asked: Vec::new(),
            counts: Vec::new(),
            samples_taken: 0,
            events: Vec::new(),
            pod,
        };
        harness.pin(pinned);
        harness.handle(Input::ApiServer(ApiServer::Resizes(Version(34))));
        harness.set_allocatable(65536);
        harness.kubelet_applies();
        harness.handle(Input::PodsListed(vec![harness.pod.id.uid.clone()]));
        harness.pass(5);
        harness
    }

    pub fn set_allocatable(&mut self, mib: u64) {
        self.set_node(mib, Features::default());
    }

    pub fn set_features(&mut self, features: Features) {
        self.set_node(65536, features);
    }

    fn set_node(&mut self, mib: u64, features: Features) {
        self.handle(Input::Node(NodeView {
            allocatable: Bytes::mib(mib),
            huge_pages: Bytes::ZERO,
            kubelet: Version(34),
            readiness: Readiness::Ready,
            features,
        }));
    }

    pub fn sample(&mut self) -> &mut PodSample {
        match &mut self.reading {
            Reading::Sample(sample) => sample,
            other => panic!("{other:?}"),
        }
    }

    fn has_run(&self) -> bool {
        matches!(&self.reading, Reading::Sample(sample) if !sample.runs.is_empty())
    }

    pub fn run(&mut self) -> &mut RunSample {
        &mut self.sample().runs[0]
    }

    pub fn pin(&mut self, mib: u64) {
        (self.run().pinned, self.run().usage) = (Bytes::mib(mib), Bytes::mib(mib));
    }

    pub fn kernel_kills(&mut self) {
        self.sample().oom += 1;
        self.sample().oom_kill += 1;
        self.run().oom += 1;
        self.run().oom_kill += 1;
    }

    pub fn kubelet_applies(&mut self) {
        let spec = self.pod.containers[0].resources().unwrap();
        let limits = &mut self.run().limits;
        (limits.by_kubelet, limits.limit, limits.max) = (spec.limit, spec.limit, spec.limit);
        self.pod.containers[0].status.limit = Some(spec.limit);
        self.pod.containers[0].status.allocated = Some(spec.request);
        self.pod.traits.clear();
        self.publish();
    }

    pub fn publish(&mut self) {
        self.pod.revision += 1;
        self.handle(Input::Pod(self.pod.clone().into()));
    }

    pub fn kills(&self) -> usize {
        self.counts
            .iter()
            .filter(|count| matches!(count, MetricEvent::Occurred(Reason::MemoryOOMKilled, _)))
            .count()
    }

    pub fn stored(&self) -> Baseline {
        Baselines::parse(&self.pod.annotations[BASELINE_KEY])
            .unwrap()
            .containers["app"]
            .clone()
    }

    pub fn container(&self) -> ContainerSnapshot {
        self.node.snapshot().pods.remove(0).containers.remove(0)
    }

    pub fn history(&self) -> History {
        self.node.history(self.now)
    }

    pub fn delete_pod(&mut self) {
        self.handle(Input::PodDeleted(self.pod.id.uid.clone()));
    }

    pub fn is_asleep(&self) -> bool {
        self.node.poll_timeout().is_none()
    }

    /// The kernel first signals whatever the test has changed.
    pub fn pass(&mut self, seconds: u64) {
        self.handle(Input::MemoryEventsChanged(self.pod.id.uid.clone()));
        let end = self.now + Duration::from_secs(seconds);
        while let Some(at) = self.node.poll_timeout().filter(|at| *at <= end) {
            self.now = self.now.max(at);
            self.handle(Input::Timeout);
        }
        self.now = end;
    }

    fn handle(&mut self, input: Input) {
        self.node.handle(self.now, input);
        while let Some(action) = self.node.poll_action() {
            if let Some(answer) = self.answer(action) {
                self.node.handle(self.now, answer);
            }
        }
    }

    fn answer(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::SamplePod(uid) => {
                self.samples_taken += 1;
                return Some(Input::PodSampled(uid, self.reading.clone()));
            }
            Action::SampleNode => {
                let plenty = Bytes::mib(65536);
                return Some(Input::NodeSampled(NodeSample {
                    total: plenty,
                    available: plenty,
                    pods_limit: None,
                }));
            }
            Action::Call(pod, call) => {
                return Some(Input::Reply {
                    pod: pod.uid,
                    call: call.kind(),
                    outcome: self.serve(call),
                });
            }
            Action::Write(uid, writes)
                if self.has_run() && self.run().limits.by_kubelet == writes[0].from =>
            {
                self.run().limits = writes[0].to;
                return Some(Input::PodSampled(uid, self.reading.clone()));
            }
            Action::Count(.., count) => self.counts.push(count),
            Action::Event(_, event) => self.events.push(event),
            _ => {}
        }
        None
    }

    fn serve(&mut self, call: ApiCall) -> Outcome {
        self.edits_tried += usize::from(call == ApiCall::TryEdit);
        let is_editable =
            self.pod.containers[0].resources().unwrap().limit <= self.largest_editable;
        match call {
            ApiCall::Fetch => {}
            ApiCall::TryEdit | ApiCall::Store(_) if !is_editable => {
                return Outcome::Invalid("too much".into());
            }
            ApiCall::TryEdit => {}
            ApiCall::Store(value) => {
                _ = self
                    .pod
                    .annotations
                    .insert(BASELINE_KEY.into(), value.unwrap())
            }
            ApiCall::Resize(steps) => {
                self.asked.push(steps[0].to.limit.0 >> 20);
                if steps[0].to.limit > self.largest_limit {
                    return Outcome::Forbidden {
                        message: "no".into(),
                        excess: None,
                    };
                }
                let memory = self.pod.containers[0].memory.as_mut().unwrap();
                (memory.resources, memory.request_owner, memory.limit_owner) =
                    (steps[0].to, Owner::Memlift, Owner::Memlift);
                self.pod.traits = vec![PodTrait::ResizeInProgress];
            }
        }
        self.pod.revision += 1;
        Outcome::Done(self.pod.clone().into())
    }
}
