//! A pod as the plan finds it. Nothing here applies a plan, unless a test says so.

use memlift_api::{BASELINE_KEY, Bytes, Resources};

use crate::context::Turn;
use crate::io::{
    CgroupId, ContainerStatus, KubeletProgress, Limits, Owner, PodSample, PodTrait, PodView,
    Reading, RunId, RunState,
};
use crate::pod::plan::change::Change;
use crate::pod::plan::situation::Situation;
use crate::pod::plan::{Plan, Wait};
use crate::pod::{Pod, apply, observe};
use crate::testing::{at, container, memory, mib, run, turn};

pub(super) struct Scene {
    pod: Pod,
    pub(super) turn: Turn,
    pub(super) view: PodView,
    pub(super) sample: PodSample,
}

impl Scene {
    /// It has opted in, and has a running container for each (limit, pinned). They are `0`, `1`, ….
    pub(super) fn unstored(containers: &[(u64, u64)]) -> Self {
        let mut view = PodView {
            annotations: [("memlift.io/enabled".into(), "true".into())].into(),
            kubelet: KubeletProgress::CaughtUp,
            ..PodView::default()
        };
        let mut sample = PodSample::default();
        for (index, &(limit, pinned)) in containers.iter().enumerate() {
            let mut container = container(&index.to_string(), limit);
            container.status = ContainerStatus {
                state: RunState::Running(RunId(container.name.as_str().into())),
                allocated: Some(mib(limit)),
                limit: Some(mib(limit)),
                last_exit: None,
            };
            sample.runs.push(run(&container.name, limit, pinned));
            view.containers.push(container);
        }
        sample.limits = Some(Limits::plain(mib(containers.iter().map(|it| it.0).sum())));
        let mut turn = turn(0.0);
        (turn.node.real_room, turn.node.margin_share) = (mib(4096), mib(2048));
        let mut scene = Self {
            pod: Pod::new(view.clone(), &turn),
            turn,
            view,
            sample,
        };
        scene.restart_agent().observe(1.0);
        scene
    }

    /// The same, with its baseline stored and its brakes on.
    pub(super) fn new(containers: &[(u64, u64)]) -> Self {
        let mut scene = Self::unstored(containers);
        scene.store();
        scene.settle();
        scene
    }

    /// All that is left is what the pod and its cgroups say.
    pub(super) fn restart_agent(&mut self) -> &mut Self {
        self.pod = Pod::new(self.view.clone(), &self.turn);
        self.pod.state.sampler.ask(&self.view.id, &mut self.turn);
        self
    }

    fn store(&mut self) {
        let state = &self.pod.state;
        let stored = state.baselines.render(&state.containers);
        self.view.annotations.insert(BASELINE_KEY.into(), stored);
        self.view.baseline_owner = Owner::Memlift;
        self.pod.handle_view(self.view.clone(), &self.turn);
    }

    /// Shows the pod the view and the sample as they now are.
    pub(super) fn observe(&mut self, second: f64) -> &mut Self {
        self.turn.now = at(second);
        self.pod.handle_view(self.view.clone(), &self.turn);
        let reading = Reading::Sample(self.sample.clone());
        self.pod.handle_reading(reading, &mut self.turn);
        observe::present(&mut self.pod.state, &mut self.turn);
        if self.pod.state.baselines.exists() {
            self.store();
        }
        self
    }

    /// The same at every second until then, as an agent that is not stopped would.
    pub(super) fn watch_until(&mut self, second: u64) -> &mut Self {
        for second in self.turn.now.0.as_secs() + 1..=second {
            self.observe(second as f64);
        }
        self
    }

    pub(super) fn pin(&mut self, container: usize, pinned: u64) -> &mut Self {
        let run = &mut self.sample.runs[container];
        (run.pinned, run.usage) = (mib(pinned), mib(pinned));
        self
    }

    /// The API server has accepted this, and the kubelet has yet to apply it.
    pub(super) fn resize(&mut self, container: usize, size: u64, by: Owner) -> &mut Self {
        self.view.containers[container].memory = Some(memory(size, by));
        self.view.traits = vec![PodTrait::ResizeInProgress];
        self
    }

    /// For a pod of one container.
    pub(super) fn kubelet_applies(&mut self) -> &mut Self {
        let Resources { request, limit } = self.view.containers[0].resources().unwrap();
        let status = &mut self.view.containers[0].status;
        (status.allocated, status.limit) = (Some(request), Some(limit));
        self.view.traits.clear();
        self.sample.runs[0].limits = Limits::plain(limit);
        self.sample.limits = Some(Limits::plain(limit));
        self
    }

    pub(super) fn situation(&self) -> Situation<'_> {
        Situation::new(&self.pod.state, &self.turn)
    }

    pub(super) fn change(&self) -> Option<Change> {
        match Plan::new(&self.situation()) {
            Plan::Change(change) => Some(change),
            Plan::Wait(_) => None,
        }
    }

    pub(super) fn apply(&mut self, change: Change) {
        apply::change(&mut self.pod.state, change, &mut self.turn);
    }

    /// Makes the writes that are planned, whatever else is due.
    pub(super) fn settle(&mut self) -> Wait {
        let wait = super::super::wait(&self.situation());
        apply::wait(&mut self.pod.state, &wait, &mut self.turn);
        for write in &wait.writes {
            let mut runs = self.sample.runs.iter_mut();
            match runs.find(|run| write.cgroup == CgroupId::Run(run.id.clone())) {
                Some(run) => run.limits = write.to,
                None => self.sample.limits = Some(write.to),
            }
        }
        wait
    }

    /// Each container's `memory.max` and line, and then the pod's, to the nearest MiB.
    pub(super) fn cgroups(&mut self) -> Vec<(u64, Option<u64>)> {
        self.settle();
        let in_mib = |size: Bytes| size.nearest_mib().0 >> 20;
        let runs = self.sample.runs.iter().map(|run| run.limits);
        let all = runs.chain(self.sample.limits);
        all.map(|it| (in_mib(it.max), it.line().map(in_mib)))
            .collect()
    }
}
