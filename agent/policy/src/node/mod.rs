//! The policy's entry point: routes each input to its pod, and starts the rounds.

mod allocator;
mod api_health;
mod history;
mod lease;
mod pods;
mod preemption;
mod recall;
mod reserve;
mod round;

use std::collections::BTreeSet;

use memlift_api::{Blocker, Bytes, History, OvercommitSnapshot, Snapshot, Why};

use crate::config::Config;
use crate::context::{Room, Support, Turn};
use crate::io::{
    Action, ApiServer, CallKind, Features, Input, LogLine, NodeSample, NodeView, Outcome, Phase,
    PodUid, PodView, Role,
};
use crate::pod::Pod;
use crate::time::Moment;
use crate::tuning::ROUND_PERIOD_WHEN_FULL;
use api_health::ApiHealth;
pub use lease::Lease;
use pods::{Booking, Pods, Rank};
use reserve::Reserve;

/// A round begins with a reading of the node's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
enum NextRound {
    Due(Moment),
    Asked,
}

/// What has to be known before anything is done.
#[derive(Debug, Default)]
struct Cluster {
    api_server: Option<ApiServer>,
    node: Option<NodeView>,
    pods_listed_at: Option<Moment>,
}

#[derive(Debug)]
pub struct Node {
    turn: Turn,
    cluster: Cluster,
    api_health: ApiHealth,
    pods: Pods,
    reserve: Option<Reserve>,
    next_round: NextRound,
    /// Pods whose claims the last round could not meet. They wait for the next.
    waiting: BTreeSet<PodUid>,
    /// By the last round.
    left: round::Left,
}

impl Node {
    pub fn new(config: Config) -> Self {
        Self {
            turn: Turn::new(config, Support::Unknown),
            cluster: Cluster::default(),
            api_health: ApiHealth::default(),
            pods: Pods::default(),
            reserve: None,
            next_round: NextRound::Due(Moment::default()),
            waiting: BTreeSet::new(),
            left: round::Left::default(),
        }
    }

    pub fn handle(&mut self, now: Moment, input: Input) {
        self.turn.now = now;
        self.pods.history.begin(now);
        let (pods, turn) = (&mut self.pods, &mut self.turn);
        match input {
            Input::ApiServer(api_server) => self.cluster.api_server = Some(api_server),
            Input::Node(view) => self.cluster.node = Some(view),
            Input::Pod(view) => {
                let uid = view.id.uid.clone();
                self.handle_view(*view);
                self.pods.step(&uid, &mut self.turn);
            }
            Input::PodDeleted(uid) => self.remove(&uid),
            Input::PodsListed(uids) => self.handle_list(&uids.into_iter().collect()),
            Input::WatchFailed => self.api_health.suspect(now),
            Input::Reply { pod, call, outcome } => self.handle_reply(&pod, call, &outcome),
            Input::MemoryEventsChanged(uid) => pods.handle_memory_events(&uid, turn),
            Input::PodSampled(uid, reading) => {
                pods.update(&uid, turn, |pod, turn| pod.handle_reading(reading, turn));
            }
            Input::NodeSampled(memory) => self.run_round(memory),
            Input::NodeUnreadable => {
                if std::mem::replace(&mut turn.node.room, Room::Unknown) != Room::Unknown {
                    pods.step_all(turn);
                }
                self.next_round = NextRound::Due(now + ROUND_PERIOD_WHEN_FULL);
                self.waiting.clone_from(&pods.claimants);
            }
            Input::WriteFailed(uid, error) => {
                pods.update(&uid, turn, |pod, turn| {
                    pod.handle_write_failure(error, turn)
                });
            }
            Input::Timeout => pods.handle_timeout(turn),
        }
        self.review_context();
        self.probe_if_due();
        if std::mem::take(&mut self.turn.node.is_room_stale)
            || !self.pods.claimants.is_subset(&self.waiting)
        {
            self.hasten_round();
        }
        if self.round_at().is_some_and(|at| now >= at) {
            self.next_round = NextRound::Asked;
            self.turn.act(Action::SampleNode);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.turn.actions.pop_front()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        let probe_at = self.api_health.probe_at.filter(|at| *at > self.turn.now);
        let deadlines = [self.pods.wake_at(), probe_at, self.round_at()];
        deadlines.into_iter().flatten().min()
    }

    /// The lease to give the keeper now.
    pub fn lease(&self, now: Moment) -> Lease {
        let pods = self.pods.managed.values();
        let shortest_hold = pods.flat_map(|pod| pod.holds_left(now)).min();
        Lease::new(now, shortest_hold, self.is_ready())
    }

    /// Whether the cluster, the node and its pods are known.
    pub fn is_ready(&self) -> bool {
        self.turn.node.support != Support::Unknown
    }

    /// It ages while nothing else happens, so it takes the time.
    pub fn history(&self, now: Moment) -> History {
        self.pods.history.snapshot(now)
    }

    /// All but the [`Self::history`].
    pub fn snapshot(&self) -> Snapshot {
        let (node, pods) = (&self.turn.node, self.pods.managed.values());
        let pods: Vec<_> = pods.map(|pod| pod.snapshot(&self.turn)).collect();
        let containers = pods.iter().flat_map(|pod| &pod.containers);
        let allocatable = self.cluster.node.map_or(Bytes::ZERO, |it| it.allocatable);
        Snapshot {
            mode: node.config.mode,
            outage: node.outage.map(Why::from),
            unsupported: node.fault().map(Why::from),
            room: self.left.room,
            overcommit: OvercommitSnapshot {
                allowed: node.config.overcommit.of(allocatable),
                used: containers.clone().map(|it| it.overcommitted).sum(),
                room: self.left.to_overcommit,
            },
            reserve: self.reserve.as_ref().map(Reserve::request),
            unable_to_grow: containers
                .filter(|c| c.ceiling.is_some() && c.cannot_grow.is_some())
                .count(),
            pods,
            history: History::default(),
        }
    }

    fn handle_view(&mut self, mut view: PodView) {
        let before = self.pods.bookings.get(&view.id.uid).copied();
        if before.is_some_and(|known| known.revision > view.revision) {
            return;
        }
        if view.phase == Phase::Finished {
            view.booked = Bytes::ZERO;
            if before.is_some_and(|known| known.booked > Bytes::ZERO) {
                self.handle_room_freed();
            }
        }
        if before.is_none_or(|known| known.booked != view.booked) {
            self.hasten_round();
        }
        let (revision, booked, rank) = (view.revision, view.booked, Rank::of(&view));
        let booking = Booking {
            revision,
            booked,
            rank,
        };
        self.pods.bookings.insert(view.id.uid.clone(), booking);
        if view.role != Role::Reserve || self.turn.node.is_observing() {
            return self.pods.handle_view(view, &self.turn);
        }
        match &mut self.reserve {
            _ if view.phase != Phase::Live => {
                _ = self.reserve.take_if(|reserve| reserve.is(&view.id.uid))
            }
            Some(reserve) if reserve.is(&view.id.uid) => reserve.view = view,
            _ => self.reserve = Some(Reserve::new(view, self.turn.node.config.reserve)),
        }
    }

    fn handle_list(&mut self, present: &BTreeSet<PodUid>) {
        let known: BTreeSet<PodUid> = self.pods.bookings.keys().cloned().collect();
        known.difference(present).for_each(|uid| self.remove(uid));
        self.cluster.pods_listed_at = Some(self.turn.now);
    }

    fn handle_reply(&mut self, uid: &PodUid, call: CallKind, outcome: &Outcome) {
        let now = self.turn.now;
        self.api_health.handle_outcome(now, call, outcome);
        match (call, outcome) {
            _ if !self.pods.bookings.contains_key(uid) => return,
            (CallKind::Fetch, Outcome::Gone) => return self.remove(uid),
            (_, Outcome::Done(view)) => self.handle_view(PodView::clone(view)),
            _ => {}
        }
        if let Some(reserve) = self.reserve.as_mut().filter(|reserve| reserve.is(uid)) {
            reserve.handle_outcome(call, outcome, &mut self.turn);
            self.hasten_round();
        }
        self.pods.update(uid, &mut self.turn, |pod, turn| {
            pod.handle_outcome(call, outcome, turn)
        });
    }

    fn remove(&mut self, uid: &PodUid) {
        self.reserve.take_if(|reserve| reserve.is(uid));
        self.pods.close(uid, &mut self.turn);
        if self.pods.bookings.remove(uid).is_some() {
            self.handle_room_freed();
        }
    }

    fn handle_room_freed(&mut self) {
        self.pods
            .managed
            .values_mut()
            .for_each(Pod::handle_room_freed);
        self.hasten_round();
    }

    /// Works out anew which resizes the cluster allows, and whether any can land now.
    fn review_context(&mut self) {
        let Cluster {
            api_server, node, ..
        } = self.cluster;
        let Some((api_server, view)) = self.cluster.pods_listed_at.and(api_server.zip(node)) else {
            return;
        };
        let turn = &mut self.turn;
        let support = Support::of(&turn.node.config.cgroups, api_server, view);
        let outage = self.api_health.is_down().then_some(Blocker::ApiUnreachable);
        turn.node.readiness = view.readiness;
        let features = Features::of(api_server, view);
        let is_as_capable = (&support, features) == (&turn.node.support, turn.node.features);
        if is_as_capable && outage == turn.node.outage {
            return;
        }
        if outage != std::mem::replace(&mut turn.node.outage, outage) {
            turn.log(outage.map_or(LogLine::OutageEnded, LogLine::OutageBegan));
            let pods = self.pods.managed.values_mut();
            pods.filter(|_| outage.is_none())
                .for_each(Pod::handle_outage_ended);
        }
        if !is_as_capable {
            match &support {
                Support::Lacking(fault) => turn.log(LogLine::Unsupported(fault.clone())),
                Support::RaiseOnly => turn.log(LogLine::CannotLower),
                Support::Unknown | Support::RaiseAndLower => {}
            }
            (turn.node.support, turn.node.features) = (support, features);
            for pod in self.pods.managed.values_mut() {
                pod.handle_support_changed(&turn.node);
            }
        }
        self.pods.step_all(turn);
    }

    /// With no pod to read, the probe waits for one. Its answer sets the next.
    fn probe_if_due(&mut self) {
        let probe_at = &mut self.api_health.probe_at;
        if probe_at.is_some_and(|at| self.turn.now >= at)
            && let Some(pod) = self.pods.managed.values_mut().find(|pod| pod.is_tracked())
        {
            pod.fetch(&mut self.turn);
            *probe_at = None;
        }
    }

    fn run_round(&mut self, memory: NodeSample) {
        if let Some(node) = self.cluster.node {
            let (pods, reserve) = (&mut self.pods, self.reserve.as_mut());
            let (left, next) = round::run(node, memory, pods, reserve, &mut self.turn);
            (self.left, self.next_round) = (left, NextRound::Due(next));
            self.waiting.clone_from(&self.pods.claimants);
            self.turn.node.is_room_stale = false;
        }
    }

    fn hasten_round(&mut self) {
        if let NextRound::Due(at) = &mut self.next_round {
            *at = self.turn.now;
        }
    }

    /// With no pod to protect, a round only keeps the reported room fresh, and is not worth a wake-up.
    fn round_at(&self) -> Option<Moment> {
        let is_needed = self.pods.wake_at().is_some() || self.reserve.is_some();
        match self.next_round {
            _ if !self.turn.node.can_resize() => None,
            NextRound::Due(at) if is_needed || at <= self.turn.now => Some(at),
            _ => None,
        }
    }
}
