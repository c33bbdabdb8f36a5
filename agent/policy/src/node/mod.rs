//! The policy's entry point: routes each input to its pod and keeps the timers.

mod allocate;
mod lease;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::cause::Cause;
use crate::config::{Config, Mode};
use crate::eligibility;
use crate::link::Link;
use crate::message::{Action, CallKind, Input, Outcome};
use crate::outbox::Outbox;
use crate::outlook::{Outlook, Room, Support};
use crate::pod::Pod;
use crate::reserve::Reserve;
use crate::snapshot::Snapshot;
use crate::units::{Bytes, Moment, PodUid};
use crate::view::{ApiServer, NodeView, Phase, PodView, Readiness, Role};
pub use lease::Lease;

/// What is kept of every pod on the node.
#[derive(Clone, Copy, Debug)]
struct Booking {
    revision: u64,
    booked: Bytes,
}

#[derive(Debug)]
struct Managed {
    pod: Pod,
    wake_at: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Survey {
    Due(Moment),
    Asked,
}

#[derive(Debug)]
pub struct Node {
    outlook: Outlook,
    api: Option<ApiServer>,
    view: Option<NodeView>,
    /// `None` until the first full list.
    listed_at: Option<Moment>,
    bookings: BTreeMap<PodUid, Booking>,
    pods: BTreeMap<PodUid, Managed>,
    reserve: Option<Reserve>,
    timers: BTreeSet<(Moment, PodUid)>,
    /// When the node's memory is next read and shared out.
    survey: Survey,
    /// Pods whose claims the last survey could not meet. They wait for the next.
    waiting: BTreeSet<PodUid>,
    room: Bytes,
    link: Link,
    now: Moment,
    out: Outbox,
}

impl Node {
    pub fn new(config: Config) -> Self {
        Self {
            outlook: Outlook {
                config,
                support: Support::Unknown,
                outage: None,
                room: Room::Full,
                freed_at: None,
            },
            api: None,
            view: None,
            listed_at: None,
            bookings: BTreeMap::new(),
            pods: BTreeMap::new(),
            reserve: None,
            timers: BTreeSet::new(),
            survey: Survey::Due(Moment::default()),
            waiting: BTreeSet::new(),
            room: Bytes::ZERO,
            link: Link::default(),
            now: Moment::default(),
            out: Outbox::default(),
        }
    }

    pub fn handle(&mut self, now: Moment, input: Input) {
        self.now = now;
        match input {
            Input::ApiServer(api) => self.api = Some(api),
            Input::Node(view) => self.view = Some(view),
            Input::Pod(view) => {
                let uid = view.id.uid.clone();
                self.handle_view(*view);
                self.advance(&uid);
            }
            Input::PodDeleted(uid) => self.remove(&uid),
            Input::PodsListed(uids) => {
                let present: BTreeSet<PodUid> = uids.into_iter().collect();
                let gone: Vec<PodUid> = self
                    .bookings
                    .keys()
                    .filter(|uid| !present.contains(*uid))
                    .cloned()
                    .collect();
                gone.iter().for_each(|uid| self.remove(uid));
                self.listed_at = Some(now);
            }
            Input::WatchFailed => self.link.suspect(now),
            Input::Reply { pod, call, outcome } => self.handle_reply(&pod, call, &outcome),
            Input::PodStirred(uid) => self.handle_stir(&uid),
            Input::PodSampled(uid, sample) => {
                self.update(&uid, |pod, outlook, out| {
                    pod.handle_sample(now, sample, outlook, out)
                });
            }
            Input::NodeSampled(memory) => self.allocate(memory),
            Input::ArmFailed(uid, run, error) => {
                self.update(&uid, |pod, _, out| {
                    pod.handle_arm_failure(now, &run, &error, out)
                });
            }
            Input::Timeout => {
                let due = self.timers.iter().take_while(|(at, _)| *at <= now);
                let due: Vec<PodUid> = due.map(|(_, uid)| uid.clone()).collect();
                due.iter().for_each(|uid| self.wake(uid));
            }
        }
        self.review_outlook();
        self.probe_when_due();
        if self.survey_at().is_some_and(|at| now >= at) {
            self.survey = Survey::Asked;
            self.out.push(Action::SampleNode);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.out.pop()
    }

    pub fn poll_timeout(&self) -> Option<Moment> {
        let pods = self.timers.first().map(|(at, _)| *at);
        let probe = self.link.probe_at().filter(|at| *at > self.now);
        [pods, probe, self.survey_at()].into_iter().flatten().min()
    }

    /// The least time for which any brake that is on may still hold its container.
    pub fn shortest_hold(&self, now: Moment) -> Option<Duration> {
        self.pods
            .values()
            .filter_map(|managed| managed.pod.shortest_hold(now))
            .min()
    }

    /// The lease to give the keeper now.
    pub fn lease(&self, now: Moment) -> Lease {
        Lease::new(now, self.shortest_hold(now), self.is_ready())
    }

    /// Whether the cluster, the node and its pods are known.
    pub fn is_ready(&self) -> bool {
        self.outlook.support != Support::Unknown
    }

    pub fn snapshot(&self) -> Snapshot {
        let pods: Vec<_> = self
            .pods
            .values()
            .map(|managed| managed.pod.snapshot(self.now, &self.outlook))
            .collect();
        let containers = pods.iter().flat_map(|pod| &pod.containers);
        Snapshot {
            mode: self.outlook.config.mode,
            outage: self.outlook.outage.map(Into::into),
            unsupported: match &self.outlook.support {
                Support::Lacking(why) => Some(why.clone()),
                _ => None,
            },
            room: self.room,
            reserve: self.reserve.as_ref().map(Reserve::request),
            unable_to_grow: containers
                .filter(|container| container.cannot_grow.is_some())
                .count(),
            pods,
        }
    }

    fn handle_view(&mut self, mut view: PodView) {
        let uid = view.id.uid.clone();
        let before = self.bookings.get(&uid).copied();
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
            self.survey_now();
        }
        self.bookings.insert(
            uid.clone(),
            Booking {
                revision: view.revision,
                booked: view.booked,
            },
        );
        if view.role == Role::Reserve && self.outlook.config.mode == Mode::Enforce {
            match &mut self.reserve {
                _ if view.phase != Phase::Live => {
                    self.reserve = self
                        .reserve
                        .take()
                        .filter(|known| known.view().id.uid != uid)
                }
                Some(reserve) if reserve.view().id.uid == uid => reserve.handle_view(view),
                _ => self.reserve = Some(Reserve::new(view)),
            }
        } else if let Some(managed) = self.pods.get_mut(&uid) {
            managed.pod.handle_view(self.now, view, &self.outlook);
        } else if eligibility::concerns(&view, &self.outlook.config) {
            let pod = Pod::new(self.now, view, &self.outlook);
            self.pods.insert(uid, Managed { pod, wake_at: None });
        }
    }

    fn handle_stir(&mut self, uid: &PodUid) {
        if self
            .pods
            .get_mut(uid)
            .is_some_and(|managed| managed.pod.handle_stir())
        {
            self.wake(uid);
        }
    }

    /// A sample advances its pod, so where one is due, advancing now would only do the work twice.
    fn wake(&mut self, uid: &PodUid) {
        let managed = self.pods.get_mut(uid);
        if !managed.is_some_and(|managed| managed.pod.sample_if_due(self.now, &mut self.out)) {
            self.advance(uid);
        }
    }

    fn handle_reply(&mut self, uid: &PodUid, call: CallKind, outcome: &Outcome) {
        let now = self.now;
        self.link.handle_outcome(now, call, outcome);
        match (call, outcome) {
            _ if !self.bookings.contains_key(uid) => return,
            (CallKind::Fetch, Outcome::Gone) => return self.remove(uid),
            (_, Outcome::Done(view)) => self.handle_view(PodView::clone(view)),
            _ => {}
        }
        if let Some(reserve) = self
            .reserve
            .as_mut()
            .filter(|reserve| reserve.view().id.uid == *uid)
        {
            reserve.handle_outcome(now, call, outcome, &mut self.out);
            self.survey_now();
        }
        self.update(uid, |pod, _, out| {
            pod.handle_outcome(now, call, outcome, out)
        });
    }

    fn remove(&mut self, uid: &PodUid) {
        self.reserve = self
            .reserve
            .take()
            .filter(|reserve| reserve.view().id.uid != *uid);
        self.close(uid);
        if self.bookings.remove(uid).is_some() {
            self.handle_room_freed();
        }
    }

    fn close(&mut self, uid: &PodUid) {
        if let Some(Managed { pod, wake_at }) = self.pods.remove(uid) {
            self.timers
                .remove(&(wake_at.unwrap_or_default(), uid.clone()));
            pod.close(&mut self.out);
        }
    }

    fn handle_room_freed(&mut self) {
        self.pods
            .values_mut()
            .for_each(|managed| managed.pod.handle_room_freed());
        self.survey_now();
    }

    fn advance(&mut self, uid: &PodUid) {
        self.update(uid, |_, _, _| {});
    }

    fn advance_all(&mut self) {
        let uids: Vec<PodUid> = self.pods.keys().cloned().collect();
        uids.iter().for_each(|uid| self.advance(uid));
    }

    /// Applies `change` to a pod, then works out what follows.
    fn update(&mut self, uid: &PodUid, change: impl FnOnce(&mut Pod, &Outlook, &mut Outbox)) {
        let Some(Managed { pod, wake_at }) = self.pods.get_mut(uid) else {
            return;
        };
        change(pod, &self.outlook, &mut self.out);
        if !pod.is_busy() && !eligibility::concerns(pod.view(), &self.outlook.config) {
            return self.close(uid);
        }
        let next = pod.advance(self.now, &self.outlook, &mut self.out);
        if next != *wake_at {
            self.timers
                .remove(&(wake_at.unwrap_or_default(), uid.clone()));
            self.timers.extend(next.map(|at| (at, uid.clone())));
            *wake_at = next;
        }
        if !self.waiting.contains(uid) && !pod.claims(self.now, &self.outlook).is_empty() {
            self.survey_now();
        }
    }

    fn review_outlook(&mut self) {
        let (Some(api), Some(view), Some(_)) = (self.api, self.view, self.listed_at) else {
            return;
        };
        let support = Support::of(&self.outlook.config, api, view);
        let outage = (self.link.is_down().then_some(Cause::ApiUnreachable))
            .or((view.readiness == Readiness::NotReady).then_some(Cause::NodeNotReady));
        if (&support, outage) == (&self.outlook.support, self.outlook.outage) {
            return;
        }
        if outage != self.outlook.outage {
            self.outlook.outage = outage;
            self.out.log_node(match outage {
                Some(cause) => format!("every brake is off: {cause}"),
                None => "resizes can land again, so the brakes go back on".into(),
            });
        }
        if support != self.outlook.support {
            if let Some(remark) = support.remark() {
                self.out.log_node(remark);
            }
            self.outlook.support = support;
            self.pods
                .values_mut()
                .for_each(|managed| managed.pod.assess(&self.outlook));
        }
        self.advance_all();
    }

    /// With no pod to read, the probe waits for one.
    fn probe_when_due(&mut self) {
        if self.link.probe_at().is_some_and(|at| self.now >= at)
            && let Some(managed) = self
                .pods
                .values_mut()
                .find(|managed| managed.pod.is_tracked())
        {
            managed.pod.fetch(self.now, &mut self.out);
            self.link.probe_sent();
        }
    }

    fn survey_now(&mut self) {
        if let Survey::Due(at) = &mut self.survey {
            *at = self.now;
        }
    }

    fn survey_at(&self) -> Option<Moment> {
        let needed = matches!(self.outlook.support, Support::Resizes(_))
            && (!self.timers.is_empty() || self.reserve.is_some());
        match self.survey {
            Survey::Due(at) if needed => Some(at),
            _ => None,
        }
    }
}
