//! The node's pods. Those that concern memlift each have a timer, and take a step after every change.

use std::collections::{BTreeMap, BTreeSet};

use memlift_api::Bytes;

use super::history::History;
use crate::context::Turn;
use crate::io::{Phase, PodUid, PodView};
use crate::pod::{self, Account, Claim, Pod};
use crate::time::Moment;

/// What is kept of every pod, opted in or not.
#[derive(Clone, Copy, Debug)]
pub(super) struct Booking {
    pub(super) revision: u64,
    pub(super) booked: Bytes,
    pub(super) rank: Option<Rank>,
}

/// How the scheduler sees a pod.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rank {
    pub(super) priority: i32,
    pub(super) preempts_below: Option<i32>,
    pub(super) releasing: Bytes,
}

impl Rank {
    /// `None` for a pod that no longer takes up room.
    pub(super) fn of(pod: &PodView) -> Option<Self> {
        (pod.phase != Phase::Finished).then(|| Self {
            priority: pod.priority,
            preempts_below: pod.preempts_below(),
            releasing: pod.releasing,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Pods {
    pub(super) bookings: BTreeMap<PodUid, Booking>,
    pub(super) managed: BTreeMap<PodUid, Pod>,
    timers: BTreeSet<(Moment, PodUid)>,
    /// Those whose last step ended with a claim.
    pub(super) claimants: BTreeSet<PodUid>,
    pub(super) history: History,
}

impl Pods {
    pub(super) fn wake_at(&self) -> Option<Moment> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub(super) fn take_stock(&self, turn: &Turn) -> (Vec<(PodUid, Account)>, Vec<Claim>) {
        let (mut accounts, mut claims) = (Vec::new(), Vec::new());
        for (uid, booking) in &self.bookings {
            let pod = self.managed.get(uid);
            let lent = pod.map(|pod| pod.take_stock(turn, &mut claims));
            let mut account = lent.unwrap_or_default();
            account.booked += booking.booked;
            accounts.push((uid.clone(), account));
        }
        (accounts, claims)
    }

    /// The pod's step is left to the caller, who may have more to tell it.
    pub(super) fn handle_view(&mut self, view: PodView, turn: &Turn) {
        let uid = view.id.uid.clone();
        if let Some(pod) = self.managed.get_mut(&uid) {
            pod.handle_view(view, turn);
        } else if pod::concerns(&view, &turn.node.config) {
            self.history.add_pod(&view, turn);
            self.managed.insert(uid, Pod::new(view, turn));
        }
    }

    pub(super) fn handle_memory_events(&mut self, uid: &PodUid, turn: &mut Turn) {
        let pod = self.managed.get_mut(uid);
        if pod.is_some_and(|pod| pod.handle_memory_events(turn.now)) {
            self.wake(uid, turn);
        }
    }

    pub(super) fn handle_timeout(&mut self, turn: &mut Turn) {
        let due = self.timers.iter().take_while(|(at, _)| *at <= turn.now);
        let due: Vec<PodUid> = due.map(|(_, uid)| uid.clone()).collect();
        due.iter().for_each(|uid| self.wake(uid, turn));
    }

    /// A sample brings a step, so where one is due, a step now would only do the work twice.
    fn wake(&mut self, uid: &PodUid, turn: &mut Turn) {
        let pod = self.managed.get_mut(uid);
        if !pod.is_some_and(|pod| pod.sample_if_due(turn)) {
            self.step(uid, turn);
        }
    }

    pub(super) fn step(&mut self, uid: &PodUid, turn: &mut Turn) {
        self.update(uid, turn, |_, _| {});
    }

    pub(super) fn step_all(&mut self, turn: &mut Turn) {
        let uids: Vec<PodUid> = self.managed.keys().cloned().collect();
        uids.iter().for_each(|uid| self.step(uid, turn));
    }

    /// Applies `change` to a pod, and then takes its step.
    pub(super) fn update(
        &mut self,
        uid: &PodUid,
        turn: &mut Turn,
        change: impl FnOnce(&mut Pod, &mut Turn),
    ) {
        let Some(pod) = self.managed.get_mut(uid) else {
            return;
        };
        let earlier_actions = turn.actions.len();
        change(pod, turn);
        if !pod.matters(&turn.node.config) {
            return self.close(uid, turn);
        }
        self.timers
            .remove(&(pod.wake_at.unwrap_or_default(), uid.clone()));
        self.claimants.remove(uid);
        self.claimants.extend(pod.step(turn).then(|| uid.clone()));
        self.timers.extend(pod.wake_at.map(|at| (at, uid.clone())));
        self.history.observe(uid, pod, turn, earlier_actions);
    }

    /// Lets go of a pod that is gone, or no longer concerns memlift.
    pub(super) fn close(&mut self, uid: &PodUid, turn: &mut Turn) {
        if let Some(pod) = self.managed.remove(uid) {
            self.timers
                .remove(&(pod.wake_at.unwrap_or_default(), uid.clone()));
            self.claimants.remove(uid);
            self.history.remove_pod(uid, turn.now);
            pod.close(turn);
        }
    }
}
