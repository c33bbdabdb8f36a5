//! The state of one run, and its event loop. Each part of the model adds its own methods.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::time::Duration;

use memlift_engine::Message;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::agenda::{Agenda, Event};
use crate::agent::Agent;
use crate::api::Api;
use crate::engine::{Process, Saboteur};
use crate::keeper::Keeper;
use crate::kubelet::Kubelet;
use crate::observer::Observer;
use crate::pod::{Container, Pod, Slot, Target};
use crate::record::{Line, Record};
use crate::scenario::{Cluster, PodPlan, Scenario};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Install {
    Without,
    With(Saboteur),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracing {
    On,
    Off,
}

pub(crate) struct World<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) cluster: &'a Cluster,
    pub(crate) now: Duration,
    pub(crate) pods: Vec<Pod<'a>>,
    pub(crate) api: Api,
    pub(crate) kubelet: Kubelet,
    pub(crate) agent: Agent,
    pub(crate) keeper: Keeper,
    pub(crate) observer: Observer,
    /// Memory taken by processes outside all pods, beyond the system's usual share.
    pub(crate) hogged: u64,
    pub(crate) record: Record,
    agenda: Agenda,
    tracing: Tracing,
}

pub(crate) fn run(scenario: &Scenario, install: Install, tracing: Tracing) -> Record {
    let cluster = &scenario.cluster;
    let reserve = (cluster.reserve > 0).then(|| PodPlan::reserve(cluster.reserve));
    let plans = || scenario.pods.iter().chain(&reserve);
    let mut world = World {
        scenario,
        cluster,
        now: Duration::ZERO,
        pods: plans()
            .enumerate()
            .map(|(index, plan)| Pod::new(index, plan))
            .collect(),
        api: Api::default(),
        kubelet: Kubelet::default(),
        agent: Agent::new(install),
        keeper: Keeper::default(),
        observer: Observer::default(),
        hogged: 0,
        record: Record::new(plans()),
        agenda: Agenda::default(),
        tracing,
    };
    for (index, plan) in plans().enumerate() {
        world.after(plan.arrives, Event::Arrive(index));
    }
    world.after(cluster.installed_at, Event::AgentReturns);
    for (index, (at, _)) in scenario.incidents.iter().enumerate() {
        world.after(*at, Event::Incident(index));
    }
    world.play();
    world.record
}

impl<'a> World<'a> {
    fn play(&mut self) {
        loop {
            let event = self.agenda.next_time().unwrap_or(Duration::MAX);
            let timer = self
                .agent
                .running()
                .map_or(Duration::MAX, Process::next_turn);
            if event.min(timer) > self.scenario.length {
                break;
            }
            self.now = self.now.max(event.min(timer));
            if timer < event {
                self.take_turn();
            } else if let Some(event) = self.agenda.pop() {
                self.dispatch(event);
            }
        }
        self.now = self.scenario.length;
        self.close_record();
    }

    fn dispatch(&mut self, event: Event) {
        let now = self.now;
        match event {
            Event::Incident(index) => self.suffer(&self.scenario.incidents[index].1),
            Event::HogEnds(size) => self.hogged -= size,
            Event::Arrive(pod) => self.schedule_pod(pod),
            Event::Step(slot, ticket) if self.container(slot).ticket == ticket => {
                // The step may free memory, so the node's peak is now.
                self.container(slot).advance(now);
                self.relieve_node();
                if self.container(slot).ticket == ticket {
                    self.step(slot);
                }
            }
            Event::Step(..) => {}
            Event::Populate(slot, serial) => self.populate(slot, serial),
            Event::RemoveCgroup(slot, serial) => self.remove_cgroup(slot, serial),
            Event::Kubelet(chore) => self.do_chore(chore),
            Event::NodeStatus => self.announce_node(),
            Event::Serve(incarnation, pod, call) => self.serve(incarnation, pod, call),
            Event::ApiRecovers => self.recover_api(),
            Event::Relist => self.relist(),
            Event::Deliver(incarnation, input) => self.deliver(incarnation, Message::Input(input)),
            Event::Signal(pod) => self.send_signal(pod),
            Event::WorkerEnds(pod) => self.end_worker(pod),
            Event::Measure(pod) => self.measure_usage(pod),
            Event::Delete(pod) => self.delete_pod(pod),
            Event::Kill(slot, serial) => self.finish_stop(slot, serial),
            Event::AgentReturns => self.revive_agent(),
            Event::KeeperReturns => self.revive_keeper(),
            Event::KeeperLooks => self.keeper_looks(),
        }
    }

    pub(crate) fn after(&mut self, delay: Duration, event: Event) {
        self.agenda.add(self.now + delay, event);
    }

    pub(crate) fn container(&mut self, slot: Slot) -> &mut Container<'a> {
        &mut self.pods[slot.pod].containers[slot.container]
    }

    pub(crate) fn slots_of(&self, pod: usize) -> impl Iterator<Item = Slot> + use<> {
        (0..self.pods[pod].containers.len()).map(move |container| Slot { pod, container })
    }

    /// A pod's containers, then the pod itself.
    pub(crate) fn targets_of(&self, pod: usize) -> impl Iterator<Item = Target> + use<> {
        self.slots_of(pod)
            .map(Target::Container)
            .chain([Target::Pod(pod)])
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        (0..self.pods.len())
            .flat_map(|pod| self.slots_of(pod))
            .collect()
    }

    /// Dice that depend only on the seed, the time and the question, so that what memlift does not
    /// affect turns out the same with it and without.
    pub(crate) fn dice(&self, question: &str, pod: usize) -> SmallRng {
        let mut hasher = DefaultHasher::new();
        (self.scenario.seed, self.now, question, pod).hash(&mut hasher);
        SmallRng::seed_from_u64(hasher.finish())
    }

    pub(crate) fn delay(
        &self,
        question: &str,
        pod: usize,
        range: RangeInclusive<Duration>,
    ) -> Duration {
        self.dice(question, pod).random_range(range)
    }

    pub(crate) fn note(&mut self, pod: Option<usize>, text: impl FnOnce() -> String) {
        if self.tracing == Tracing::On {
            self.record.trace.push(Line {
                at: self.now,
                pod,
                text: text(),
            });
        }
    }
}
