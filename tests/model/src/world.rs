//! One state of the pod and of everyone who writes to it, and the steps that lead on from there.

use memlift_api::Bytes;
use memlift_cgroup::Writers;

use crate::agent::Agent;
use crate::judge::{Case, Race, Verdict};
use crate::kernel::{ALL, CONTAINERS, Id, Kernel, Op};
use crate::kubelet::{Deed, Kubelet, write_back_max};
use crate::story::{Act, HIGH, LOW, SIDE_LIMIT, Sabotage, Scene, Story};
use crate::thread::{Task, Thread};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    NextAct,
    /// One file operation. An idle agent begins a turn with it.
    Agent,
    /// The same for a sample that runs beside a job.
    Reader,
    /// The same for the keeper, which begins a sweep.
    Keeper,
    Kubelet,
    /// One half of a write-back.
    Systemd(Id),
    Load(Id, Bytes),
    AgentCrashes,
    AgentStarts,
    KeeperCrashes,
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) struct World {
    pub(crate) kernel: Kernel,
    pub(crate) agent: Option<Agent>,
    pub(crate) keeper: Option<Thread>,
    pub(crate) kubelet: Kubelet,
    /// The cgroup whose line systemd has lifted, and whose limit it writes next.
    pub(crate) systemd: Option<Id>,
    pub(crate) played: usize,
    turns: u8,
    crashes: u8,
    sweeps: u8,
    write_backs: u8,
    /// On the last step alone.
    pub(crate) verdict: Verdict,
    /// Whether the last step ended a sample that took one of memlift's values for the kubelet's.
    pub(crate) has_misread: bool,
}

impl World {
    pub(crate) fn new(story: &Story) -> Self {
        let mut world = Self {
            kernel: Kernel::new(story),
            agent: Some(Agent::default()),
            keeper: None,
            kubelet: Kubelet::new(story.limit),
            systemd: None,
            played: 0,
            turns: 0,
            crashes: 0,
            sweeps: 0,
            write_backs: 0,
            verdict: Verdict::default(),
            has_misread: false,
        };
        for _ in story.before {
            world.take(story, Step::NextAct);
            world.take_turn(story);
        }
        Self { turns: 0, ..world }
    }

    /// A whole turn of the agent's, with nobody in between.
    pub(crate) fn take_turn(&mut self, story: &Story) {
        self.take(story, Step::Agent);
        while !self.is_agent_idle() {
            self.take(story, Step::Agent);
        }
    }

    pub(crate) fn scene(&self, story: &Story) -> Scene {
        story.scene(self.played)
    }

    pub(crate) fn is_agent_idle(&self) -> bool {
        self.agent.as_ref().is_none_or(Agent::is_idle)
    }

    pub(crate) fn steps(&self, story: &Story, steps: &mut Vec<Step>) {
        let mut offer = |step, is_possible: bool| steps.extend(is_possible.then_some(step));
        // The policy decides within a turn, but the API server answers at any time.
        let is_due = |act| matches!(act, Act::Resize(_)) || self.is_agent_idle();
        offer(
            Step::NextAct,
            story.script().nth(self.played).is_some_and(is_due),
        );
        if let Some(agent) = &self.agent {
            let may_turn = story.turns.is_none_or(|most| self.turns < most);
            let may_read = story.samples_beside_jobs && agent.is_writing();
            offer(
                Step::Agent,
                agent.thread.is_some() || (agent.is_idle() && may_turn),
            );
            offer(Step::Reader, agent.reader.is_some() || may_read);
            offer(Step::AgentCrashes, self.crashes < story.crashes);
        } else {
            // A keeper that is alone holds the lock that a new agent waits for.
            let is_alone = |it: &Thread| matches!(it.task(), Task::Sweep(Writers::Alone));
            offer(
                Step::AgentStarts,
                !self.keeper.as_ref().is_some_and(is_alone),
            );
        }
        offer(
            Step::Keeper,
            self.keeper.is_some() || self.sweeps < story.sweeps,
        );
        offer(Step::KeeperCrashes, self.keeper.is_some());
        let spec = self.scene(story).spec;
        offer(Step::Kubelet, self.kubelet.can_step(spec, &self.kernel));
        for id in ALL
            .into_iter()
            .filter(|id| *id != Id::Side || !story.is_side_still())
        {
            let may_begin = self.systemd.is_none() && self.write_backs < story.write_backs;
            offer(Step::Systemd(id), may_begin || self.systemd == Some(id));
        }
        for (id, loads) in CONTAINERS.into_iter().zip(story.loads) {
            for size in loads.iter().map(|mib| Bytes::mib(*mib)) {
                let is_new = size != self.kernel[id].held;
                offer(
                    Step::Load(id, size),
                    is_new && self.kernel.can_hold(id, size),
                );
            }
        }
    }

    pub(crate) fn take(&mut self, story: &Story, step: Step) {
        (self.verdict, self.has_misread) = Default::default();
        match step {
            Step::NextAct => self.played += 1,
            Step::Agent | Step::Reader | Step::Keeper => self.run(story, step),
            Step::Kubelet => self.kubelet.step(self.scene(story).spec, &mut self.kernel),
            Step::Systemd(id) if self.systemd.take().is_some() => {
                write_back_max(id, &mut self.kernel);
            }
            Step::Systemd(id) => {
                (self.kernel[id].high, self.systemd) = (None, Some(id));
                self.write_backs += 1;
            }
            Step::Load(id, size) => self.kernel[id].held = size,
            Step::AgentCrashes => (self.agent, self.crashes) = (None, self.crashes + 1),
            Step::AgentStarts => self.agent = Some(Agent::restarted(story)),
            Step::KeeperCrashes => self.keeper = None,
        }
        // A turn that is under way may have read the limits while they were wrong.
        if self.is_agent_idle() {
            self.kernel.forget_repaired_losses();
        }
    }

    /// The thread of this step, which is started if there is none.
    pub(crate) fn thread(&mut self, story: &Story, step: Step) -> &mut Thread {
        let scene = self.scene(story);
        match (step, &mut self.agent) {
            (Step::Agent, Some(agent)) => {
                if agent.thread.is_none() {
                    self.turns += u8::from(story.turns.is_some());
                    agent.begin_turn(story, scene, self.kubelet.view(scene.spec));
                }
                agent.thread.as_mut().expect("a turn has begun")
            }
            (Step::Reader, Some(agent)) => {
                (agent.reader).get_or_insert_with(|| Thread::start(Task::Sample, None))
            }
            (_, agent) => self.keeper.get_or_insert_with(|| {
                self.sweeps += 1;
                let is_fooled = story.sabotage == Some(Sabotage::KeeperThinksItIsAlone);
                let writers = match agent {
                    Some(_) if !is_fooled => Writers::BesideTheAgent,
                    _ => Writers::Alone,
                };
                Thread::start(Task::Sweep(writers), story.sabotage)
            }),
        }
    }

    fn run(&mut self, story: &Story, step: Step) {
        // The order of a read does not matter if nobody else can write that file meanwhile. Such
        // reads go with the operation before them, which leaves out no outcome.
        let owns_marks = step == Step::Agent && story.sabotage.is_none();
        let is_private = |&(id, op): &(Id, Op)| {
            (op == Op::ReadMark && owns_marks) || (id == Id::Side && story.is_side_still())
        };
        let mut thread = self.thread(story, step).clone();
        let mut next = thread.next();
        while let Some((id, op)) = next {
            thread = self.apply(&thread, id, op);
            self.note_needless_repair(&thread, id);
            next = thread.next().filter(is_private);
        }
        if let Some(sample) = thread.sample() {
            let kubelets = [LOW, HIGH, SIDE_LIMIT, LOW + SIDE_LIMIT, HIGH + SIDE_LIMIT];
            self.has_misread = !(sample.limits.iter()).all(|it| kubelets.contains(&it.by_kubelet));
        }
        *self.thread(story, step) = thread;
        self.keeper.take_if(|it| it.next().is_none());
        let scene = self.scene(story);
        if let Some(agent) = &mut self.agent {
            agent.go_on(story, scene);
        }
    }

    /// The ledger has taken a newer write of the kubelet's for the loss of an older one.
    fn note_needless_repair(&mut self, writer: &Thread, id: Id) {
        let is_repair = writer
            .write_to(id)
            .is_some_and(|it| it.to.by_kubelet != it.from);
        let cgroup = &mut self.kernel[id];
        if is_repair && self.agent.as_ref().is_some_and(|it| it.is_behind) && !cgroup.is_lost {
            cgroup.is_lost = cgroup.is_misread();
            self.verdict.note(Race::StatusBehind, cgroup.is_lost);
        }
    }

    fn apply(&mut self, writer: &Thread, id: Id, op: Op) -> Thread {
        let Op::WriteMax(file, _) = op else {
            return writer.after(self.kernel.apply(id, op, None));
        };
        let (before, limit) = (self.kernel, writer.write_to(id).map(|it| it.to.limit));
        let answer = self.kernel.apply(id, op, limit);
        let case = Case {
            writer,
            id,
            file,
            before: &before,
            after: &self.kernel,
            pod_max: self.agent.as_ref().and_then(|it| it.pod_max),
            is_kubelet_halfway: self.kubelet.next().is_some_and(|it| it != Deed::Report),
        };
        self.verdict = case.verdict();
        self.kernel[id].is_lost |= self.verdict.has(Race::KubeletOverwritten);
        writer.after(answer)
    }
}
