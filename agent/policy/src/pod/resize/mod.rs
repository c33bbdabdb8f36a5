//! The resize's state machine, one for each pod, because the kubelet admits a pod's changes whole.
//!
//! ```text
//! Idle ─▶ Sent ─▶ Accepted ─▶ Idle
//!          │       ▲  ├─▶ GivenUp ─▶ Sent (a rollback) ─▶ Idle, after a pause
//!          ▼       │  └─▶ Stranded, until it can be given up
//!       InDoubt ───┘      or, once a read shows that it failed, back to where it was sent from
//! ```
//!
//! What is open is read off the difference between spec and kernel, so a restarted agent, or one
//! that lost a reply, picks up where things stand.

mod patch;
mod step_cap;
#[cfg(test)]
mod tests;

use std::time::Duration;

use memlift_api::{Blocker, Bytes};

use crate::call::Call;
use crate::container::ledger::{Author, Drift};
use crate::io::{Event, Outcome, Pending, PodView, Refusal, RollbackReason};
use crate::time::{Moment, Streak};
use crate::tuning::{DEFERRAL_GRACE, DEFERRAL_TOLERATED, SILENCE_TOLERATED};
pub(super) use patch::{Kind, Patch};
use step_cap::StepCap;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Idle,
    Sent,
    /// After a 422 (with its message) or a lost reply, only a fresh read tells what happened.
    InDoubt {
        since: Moment,
        invalid: Option<String>,
    },
    Accepted {
        kind: Kind,
        since: Moment,
        deferred: Streak,
    },
    /// It will not land, or should not, and has to be rolled back.
    GivenUp(RollbackReason),
    /// A raise that the kubelet has not applied and that cannot be taken back: its memory is in
    /// use, or the cluster runs Kubernetes 1.33.
    Stranded(RollbackReason),
}

/// Whether the pod needs memory that the open resize does not bring, or that it takes away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Urge {
    Calm,
    NeedsMemory,
}

#[derive(Debug, Default)]
pub(super) struct Resize {
    state: State,
    call: Call<Patch>,
    /// It may yet land, even after a read has not shown it.
    latest: Option<Patch>,
    cap: Option<StepCap>,
    /// Why the latest rollback was needed, until a resize lands.
    setback: Option<RollbackReason>,
    /// Until then, a deferral may only mean that the kubelet has not counted freed room yet.
    patient_until: Moment,
}

impl Resize {
    pub(super) fn state(&self) -> &State {
        &self.state
    }

    /// Whether spec and kernel may differ on memlift's account.
    pub(super) fn is_open(&self) -> bool {
        self.state != State::Idle
    }

    /// Whether another resize may begin.
    pub(super) fn is_ready(&self, now: Moment) -> bool {
        !self.is_open() && self.call.is_ready(now)
    }

    /// The patch whose fate is not known yet.
    pub(super) fn in_flight(&self) -> Option<&Patch> {
        self.call.in_flight()
    }

    /// Of the resize that has been sent and is still hoped for.
    pub(super) fn kind(&self) -> Option<&Kind> {
        match &self.state {
            State::Accepted { kind, .. } => Some(kind),
            _ => self.in_flight().map(|patch| &patch.kind),
        }
    }

    /// Who has made the spec what `pod` shows, where `managedFields` do not tell.
    pub(super) fn author_of(&self, pod: &PodView) -> Author {
        match &self.latest {
            Some(patch) if patch.is_shown_by(pod, |step| step.to) => Author::Memlift,
            _ => Author::Other,
        }
    }

    pub(super) fn retry_at(&self) -> Option<Moment> {
        self.call.retry_at()
    }

    /// Whether the pod has had a no since its last resize landed.
    pub(super) fn was_refused(&self) -> bool {
        self.call.was_refused()
    }

    pub(super) fn was_infeasible(&self) -> bool {
        matches!(self.setback, Some(RollbackReason::Infeasible(_)))
    }

    /// The most to ask for in all, after a recent no.
    pub(super) fn cap(&self) -> Option<Bytes> {
        self.cap.map(|cap| cap.largest)
    }

    pub(super) fn is_about_to_ask_for_less(&self, now: Moment) -> bool {
        self.is_ready(now) && self.cap.is_some_and(|cap| cap.is_fresh(now))
    }

    /// Why no memory can be expected.
    pub(super) fn blocker(&self, now: Moment) -> Option<Blocker> {
        match (&self.state, self.kind()) {
            (State::Stranded(reason), _) => blocker_after(reason).or(Some(Blocker::NotApplied)),
            (State::GivenUp(reason), _) | (_, Some(Kind::Rollback(reason))) => {
                blocker_after(reason)
            }
            (State::Idle, _) => self.call.blocker_while_paused(now),
            (State::Sent | State::InDoubt { .. }, _) => self
                .call
                .blocker()
                .filter(|blocker| *blocker == Blocker::ApiUnreachable),
            (State::Accepted { deferred, .. }, _)
                if self.is_deferred_for(now, *deferred, DEFERRAL_GRACE) =>
            {
                Some(Blocker::Deferred)
            }
            (State::Accepted { .. }, _) => None,
        }
    }

    fn is_deferred_for(&self, now: Moment, deferred: Streak, span: Duration) -> bool {
        deferred.has_lasted(now, span) && now >= self.patient_until
    }

    /// `drift` is that of the containers that memlift has resized.
    pub(super) fn observe(&mut self, now: Moment, drift: Drift, pending: Option<&Pending>) {
        match (&self.state, drift) {
            (State::Accepted { .. } | State::GivenUp(_) | State::Stranded(_), Drift::None) => {
                *self = Self::default()
            }
            (State::Idle, Drift::SpecAbove) => self.accept(now, Kind::Raise),
            (State::Idle, _) => self.cap = self.cap.filter(|cap| !cap.has_expired(now)),
            _ => {}
        }
        if let State::Accepted { deferred, .. } = &mut self.state {
            deferred.update(now, matches!(pending, Some(Pending::Deferred(_))));
        }
    }

    pub(super) fn reason_to_give_up(
        &self,
        now: Moment,
        pod: &PodView,
        drift: Drift,
        urge: Urge,
    ) -> Option<RollbackReason> {
        let State::Accepted {
            kind,
            since,
            deferred,
        } = &self.state
        else {
            // Nobody is guarding this lowering, or a raise landed just as it was rolled back.
            return (self.state == State::Idle && drift == Drift::SpecBelow)
                .then_some(RollbackReason::Needed);
        };
        let patience = match urge {
            Urge::NeedsMemory if *kind == Kind::Lower => return Some(RollbackReason::Needed),
            Urge::NeedsMemory => DEFERRAL_GRACE,
            Urge::Calm => DEFERRAL_TOLERATED,
        };
        match &pod.pending {
            Some(Pending::Infeasible(why)) => Some(RollbackReason::Infeasible(why.clone())),
            Some(Pending::Deferred(why)) if self.is_deferred_for(now, *deferred, patience) => {
                Some(RollbackReason::Deferred(why.clone()))
            }
            _ if now.since(*since) < SILENCE_TOLERATED => None,
            _ => Some(
                pod.resize_error
                    .clone()
                    .map_or(RollbackReason::Silence, RollbackReason::Failed),
            ),
        }
    }

    /// The rollback that may be sent now.
    pub(super) fn rollback_due(&self, now: Moment) -> Option<&RollbackReason> {
        match &self.state {
            State::GivenUp(reason) if self.call.is_ready(now) => Some(reason),
            _ => None,
        }
    }

    pub(super) fn send(&mut self, patch: Patch) {
        (self.state, self.latest) = (State::Sent, Some(patch.clone()));
        self.call.send(patch);
    }

    pub(super) fn give_up(&mut self, reason: RollbackReason) {
        self.state = State::GivenUp(reason);
        self.call.resume();
    }

    pub(super) fn strand(&mut self, reason: RollbackReason) {
        self.state = State::Stranded(reason);
    }

    /// The kubelet counts a lowering only once the donor's status has been through the API server.
    pub(super) fn expect_freed_room(&mut self, freed_at: Option<Moment>) {
        self.patient_until = freed_at.map_or(Moment::default(), |at| at + DEFERRAL_TOLERATED);
    }

    /// A pod has left the node, so a raise that was deferred is worth another try at once.
    pub(super) fn handle_room_freed(&mut self) {
        if self.state == State::Idle && self.call.blocker() == Some(Blocker::Deferred) {
            self.call.resume();
        }
    }

    pub(super) fn handle_outcome(&mut self, now: Moment, outcome: &Outcome) -> Option<Event> {
        let is_sent = self.state == State::Sent;
        let patch = self.in_flight().filter(|_| is_sent)?.clone();
        let invalid = match outcome {
            Outcome::Done(_) => return self.handle_success(now, patch),
            Outcome::Forbidden { message, excess } => {
                return self.handle_refusal(now, patch, message, *excess);
            }
            Outcome::Invalid(message) => Some(message.clone()),
            Outcome::Gone | Outcome::Failed(_) => None,
        };
        self.state = State::InDoubt {
            since: now,
            invalid,
        };
        None
    }

    /// The watch may show a patch before any read has got through.
    pub(super) fn handle_view(&mut self, now: Moment, pod: &PodView) -> Option<Event> {
        let is_in_doubt = matches!(self.state, State::InDoubt { .. });
        let is_shown = |patch: &&Patch| is_in_doubt && patch.is_shown_by(pod, |step| step.to);
        let patch = self.in_flight().filter(is_shown)?.clone();
        self.handle_success(now, patch)
    }

    /// `pod` is the answer to a read that was sent at `asked_at`.
    pub(super) fn handle_read(
        &mut self,
        now: Moment,
        asked_at: Moment,
        pod: &PodView,
    ) -> Option<Event> {
        let success = self.handle_view(now, pod);
        let (State::InDoubt { since, invalid }, Some(patch)) =
            (self.state.clone(), self.in_flight().cloned())
        else {
            return success;
        };
        match invalid {
            _ if asked_at < since => {}
            // Someone else was quicker.
            _ if !patch.is_shown_by(pod, |step| step.from) => self.rest(),
            Some(message) => return self.handle_refusal(now, patch, &message, None),
            None => self.handle_failure(now, patch.kind),
        }
        None
    }

    fn rest(&mut self) {
        self.state = State::Idle;
        self.call.resume();
    }

    fn accept(&mut self, now: Moment, kind: Kind) {
        self.state = State::Accepted {
            kind,
            since: now,
            deferred: Streak::default(),
        };
        self.call.resume();
    }

    fn handle_success(&mut self, now: Moment, patch: Patch) -> Option<Event> {
        let Kind::Rollback(reason) = &patch.kind else {
            self.accept(now, patch.kind);
            return None;
        };
        self.rest();
        // That the node has no room for a request says nothing against a raise of the limit.
        if patch.moves_only_requests() {
            return Some(Event::RolledBack(reason.clone()));
        }
        self.setback = Some(reason.clone());
        // A lowering that was undone holds up the next lowering, in `GiveBack`, but no raise.
        if let Some(blocker) = blocker_after(reason).filter(|_| !patch.only_raises()) {
            let is_first_no = self.cap.is_none_or(|cap| cap.smaller_tries == 0);
            let half = (matches!(reason, RollbackReason::Infeasible(_)) && is_first_no)
                .then(|| patch.size().scaled(1, 2));
            if !half.is_some_and(|half| self.try_smaller(now, half)) {
                self.back_off(now, blocker);
            }
        }
        Some(Event::RolledBack(reason.clone()))
    }

    fn handle_refusal(
        &mut self,
        now: Moment,
        patch: Patch,
        message: &str,
        excess: Option<Bytes>,
    ) -> Option<Event> {
        match patch.kind {
            Kind::Lower | Kind::CatchUp | Kind::Rollback(_) => self.handle_failure(now, patch.kind),
            Kind::Raise => {
                self.rest();
                if self.try_smaller(
                    now,
                    excess.map_or(patch.size().scaled(1, 2), |excess| patch.size() - excess),
                ) {
                    return None;
                }
                // A refusal that names its bound will name it again.
                self.cap = self.cap.filter(|_| excess.is_none());
                self.back_off(now, Blocker::Refused);
            }
        }
        Some(Event::Refused(Refusal::Denied(message.into())))
    }

    fn handle_failure(&mut self, now: Moment, kind: Kind) {
        self.state = match kind {
            Kind::Lower | Kind::CatchUp => return self.rest(),
            Kind::Raise => State::Idle,
            Kind::Rollback(reason) => State::GivenUp(reason),
        };
        self.call.fail(now);
    }

    fn try_smaller(&mut self, now: Moment, size: Bytes) -> bool {
        let lowered = self.cap.unwrap_or(StepCap::new(now)).lowered_to(now, size);
        self.cap = lowered.or(self.cap);
        lowered.is_some()
    }

    fn back_off(&mut self, now: Moment, blocker: Blocker) {
        let pause_end = self.call.refuse(now, blocker);
        self.cap = Some(self.cap.unwrap_or(StepCap::new(now)).kept_past(pause_end));
    }
}

fn blocker_after(reason: &RollbackReason) -> Option<Blocker> {
    match reason {
        RollbackReason::Deferred(_) => Some(Blocker::Deferred),
        RollbackReason::Infeasible(_) => Some(Blocker::Refused),
        RollbackReason::Failed(_) => Some(Blocker::NotApplied),
        // A kubelet that has not objected need not be waited for.
        RollbackReason::Silence | RollbackReason::Needed => None,
    }
}
