//! The resize's state machine, one for each pod, because the kubelet admits a pod's changes whole.
//!
//! ```text
//! Idle ─▶ (Squeezing) ─▶ Sent ─▶ Accepted ─▶ Idle
//!                         │         ├─▶ RollingBack ─▶ Sent ─▶ BackingOff ─▶ Idle
//!                     Rereading     └─▶ Stranded
//! ```
//!
//! What is open is read off the difference between spec and kernel, so a restarted agent, or one
//! that lost a reply, picks up where things stand.

use std::time::Duration;

use crate::cause::Cause;
use crate::demand::SMALLEST_STEP;
use crate::message::{Outcome, Step};
use crate::retry::Failures;
use crate::text::relayed;
use crate::units::{Bytes, Moment};
use crate::view::{Pending, PodView};

/// Leaves time for retries within the 60 s that a rollback may take.
const SILENCE_TOLERATED: Duration = Duration::from_secs(45);
/// While `Deferred`, the scheduler counts the larger request and some operators restart the pod.
const DEFERRAL_TOLERATED: Duration = Duration::from_secs(10);
/// A kubelet that has just been given room by someone else tries again within this time.
const DEFERRAL_GRACE: Duration = Duration::from_secs(2);
const LONGEST_SQUEEZE: Duration = Duration::from_secs(30);
/// Smaller steps tried after a refusal, before standing down.
const SMALLER_TRIES: u32 = 4;

/// Why a resize is taken back.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Setback {
    #[error("the kubelet deferred it: {0}")]
    Deferred(String),
    #[error("the kubelet found it infeasible: {0}")]
    Infeasible(String),
    #[error("the kubelet could not apply it: {0}")]
    Failed(String),
    #[error("the kubelet did not apply it within {SILENCE_TOLERATED:?}")]
    Silence,
    #[error("the container keeps the memory that it has")]
    Needed,
}

impl Setback {
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Deferred(_) => "deferred",
            Self::Infeasible(_) => "infeasible",
            Self::Failed(_) => "failed",
            Self::Silence => "silence",
            Self::Needed => "needed",
        }
    }

    fn cause(&self) -> Option<Cause> {
        match self {
            Self::Deferred(_) => Some(Cause::Deferred),
            Self::Infeasible(_) => Some(Cause::Refused),
            Self::Failed(_) | Self::Silence => Some(Cause::NotLanding),
            Self::Needed => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Purpose {
    Raise,
    Lower,
    /// Sets the spec to what the kernel holds.
    Rollback(Setback),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Patch {
    pub(crate) steps: Vec<Step>,
    pub(crate) purpose: Purpose,
}

impl Patch {
    /// Whether `pod` shows the values that `side` picks, for every step.
    fn shown_by(&self, pod: &PodView, side: fn(&Step) -> crate::Resources) -> bool {
        self.steps.iter().all(|step| {
            let container = pod
                .containers
                .iter()
                .find(|container| container.name == step.container);
            container
                .and_then(|container| container.memory.as_ref())
                .map(|memory| memory.resources)
                == Some(side(step))
        })
    }

    fn size(&self) -> Bytes {
        let distance =
            |step: &Step| step.to.limit.max(step.from.limit) - step.to.limit.min(step.from.limit);
        self.steps.iter().map(distance).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum State {
    #[default]
    Idle,
    Squeezing {
        since: Moment,
    },
    Sent(Patch),
    /// After a 422 (with its message) or a lost reply, only a fresh read tells what happened.
    Rereading {
        patch: Patch,
        since: Moment,
        invalid: Option<String>,
    },
    Accepted {
        purpose: Purpose,
        since: Moment,
        deferred_since: Option<Moment>,
    },
    RollingBack {
        setback: Setback,
        send_at: Moment,
    },
    /// A raise that the kubelet will not apply and that 1.33 cannot take back.
    Stranded(Setback),
    BackingOff {
        until: Moment,
        cause: Option<Cause>,
    },
}

/// How the spec of the containers that memlift resized stands to the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Drift {
    None,
    SpecAbove,
    SpecBelow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lowering {
    Allowed,
    Forbidden,
}

/// Whether the pod needs something that the open resize does not bring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Urge {
    Calm,
    NeedsMemory,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts<'a> {
    pub(crate) pod: &'a PodView,
    pub(crate) drift: Drift,
    pub(crate) urge: Urge,
    pub(crate) lowering: Lowering,
}

/// What the pod's owner should hear about.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum News {
    Refused(String),
    RolledBack(Setback),
    Stranded(Setback),
}

#[derive(Debug, Default)]
pub(crate) struct Resize {
    state: State,
    errors: Failures,
    refusals: Failures,
    lowerings: Failures,
    /// Early returns since one last landed, and when the next may begin.
    recalls: (Failures, Moment),
    smaller_tries: u32,
    /// The most to ask for in all, after a larger raise was refused.
    largest_raise: Option<Bytes>,
    /// A lowering that did not get through holds up the next lowering, but no raise.
    no_lowering_before: Moment,
    /// Until then, a deferral may only mean that the kubelet has not counted freed room yet.
    patient_until: Moment,
}

impl Resize {
    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state == State::Idle
    }

    pub(crate) fn may_lower(&self, now: Moment) -> bool {
        self.is_idle() && now >= self.no_lowering_before
    }

    /// Whether spec and kernel may differ on memlift's account.
    pub(crate) fn is_open(&self) -> bool {
        !matches!(
            self.state,
            State::Idle | State::Squeezing { .. } | State::BackingOff { .. }
        )
    }

    /// The patch whose fate is not known yet.
    pub(crate) fn in_flight(&self) -> Option<&Patch> {
        match &self.state {
            State::Sent(patch) | State::Rereading { patch, .. } => Some(patch),
            _ => None,
        }
    }

    /// Whether the pod has had a no since its last resize landed.
    pub(crate) fn was_refused(&self) -> bool {
        self.refusals.any()
    }

    pub(crate) fn largest_raise(&self) -> Bytes {
        self.largest_raise.unwrap_or(Bytes::MAX)
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.state {
            State::Idle => "idle",
            State::Squeezing { .. } => "squeezing",
            State::Sent(_) | State::Rereading { .. } => "sent",
            State::Accepted { .. } => "accepted",
            State::RollingBack { .. } => "rollingBack",
            State::Stranded(_) => "stranded",
            State::BackingOff { .. } => "backingOff",
        }
    }

    /// Why no memory can be expected for a container whose brake may hold it for `allowance`.
    pub(crate) fn hindrance(&self, now: Moment, allowance: Duration) -> Option<Cause> {
        match &self.state {
            State::Idle | State::Squeezing { .. } => None,
            State::Sent(Patch {
                purpose: Purpose::Rollback(setback),
                ..
            })
            | State::Rereading {
                patch:
                    Patch {
                        purpose: Purpose::Rollback(setback),
                        ..
                    },
                ..
            }
            | State::RollingBack { setback, .. }
            | State::Stranded(setback) => setback.cause(),
            State::Sent(_) | State::Rereading { .. } => {
                self.errors.is_outage().then_some(Cause::ApiUnreachable)
            }
            State::Accepted {
                deferred_since: Some(at),
                ..
            } if now.since(*at) >= DEFERRAL_GRACE && now >= self.patient_until => {
                Some(Cause::Deferred)
            }
            State::Accepted { purpose, since, .. } => (*purpose == Purpose::Raise
                && now.since(*since) >= allowance)
                .then_some(Cause::NotLanding),
            State::BackingOff { cause, .. } => *cause,
        }
    }

    /// Deadlines that cannot wait for the next sample.
    pub(crate) fn deadline(&self) -> Option<Moment> {
        match self.state {
            State::RollingBack { send_at: at, .. } | State::BackingOff { until: at, .. } => {
                Some(at)
            }
            _ => None,
        }
    }

    /// The kubelet counts a lowering only once the donor's status has been through the API server.
    pub(crate) fn expect_freed_room(&mut self, freed_at: Moment) {
        self.patient_until = freed_at + DEFERRAL_TOLERATED;
    }

    pub(crate) fn may_recall(&self, now: Moment) -> bool {
        now >= self.recalls.1
    }

    /// A neighbour is held for a recall, so one that comes to nothing must not come again and again.
    pub(crate) fn note_recall(&mut self, now: Moment) {
        self.recalls.1 = now + self.recalls.0.pause_after_refusal();
    }

    pub(crate) fn squeeze(&mut self, now: Moment) {
        self.state = State::Squeezing { since: now };
    }

    pub(crate) fn send(&mut self, patch: Patch) {
        self.state = State::Sent(patch);
    }

    pub(crate) fn handle_room_freed(&mut self) {
        if matches!(
            self.state,
            State::BackingOff {
                cause: Some(Cause::Deferred),
                ..
            }
        ) {
            self.state = State::Idle;
        }
    }

    pub(crate) fn advance(&mut self, now: Moment, facts: Facts<'_>) -> Option<News> {
        let roll_back = |setback: Setback| State::RollingBack {
            setback,
            send_at: now,
        };
        match (&mut self.state, facts.drift) {
            (State::Sent(_) | State::Rereading { .. }, _) => {}
            (
                State::Accepted { .. } | State::RollingBack { .. } | State::Stranded(_),
                Drift::None,
            ) => {
                *self = Self::default();
            }
            (State::RollingBack { .. } | State::Stranded(_), Drift::SpecBelow)
            | (State::RollingBack { .. }, Drift::SpecAbove) => {}
            (State::Stranded(setback), Drift::SpecAbove) => {
                if facts.lowering == Lowering::Allowed {
                    self.state = roll_back(setback.clone());
                }
            }
            (
                State::Accepted {
                    purpose,
                    since,
                    deferred_since,
                },
                drift,
            ) => {
                let deferred = matches!(facts.pod.pending, Some(Pending::Deferred(_)));
                *deferred_since = deferred.then(|| deferred_since.unwrap_or(now));
                let deferred_since = deferred_since.filter(|_| now >= self.patient_until);
                let setback = setback(now, facts, purpose, *since, deferred_since)?;
                if drift == Drift::SpecAbove && facts.lowering == Lowering::Forbidden {
                    self.state = State::Stranded(setback.clone());
                    return Some(News::Stranded(setback));
                }
                self.state = roll_back(setback);
            }
            (_, Drift::SpecAbove) => self.accept(now, Purpose::Raise),
            // Nobody is guarding this lowering, or a raise landed just as it was rolled back.
            (_, Drift::SpecBelow) => self.state = roll_back(Setback::Needed),
            (State::Squeezing { since }, _) => {
                if facts.urge == Urge::NeedsMemory || now.since(*since) >= LONGEST_SQUEEZE {
                    self.state = State::Idle;
                }
            }
            (State::BackingOff { until, .. }, _) if now >= *until => self.state = State::Idle,
            (State::Idle | State::BackingOff { .. }, _) => {}
        }
        None
    }

    pub(crate) fn handle_outcome(&mut self, now: Moment, outcome: &Outcome) -> Option<News> {
        let State::Sent(patch) = self.state.clone() else {
            return None;
        };
        let invalid = match outcome {
            Outcome::Done(_) => return self.accepted(now, patch),
            Outcome::Forbidden { message, excess } => {
                return self.refused(now, patch, message, *excess);
            }
            Outcome::Invalid(message) => Some(message.clone()),
            Outcome::Gone | Outcome::Failed(_) => None,
        };
        self.state = State::Rereading {
            patch,
            since: now,
            invalid,
        };
        None
    }

    /// `pod` is the answer to a read that was sent at `asked`.
    pub(crate) fn handle_reread(
        &mut self,
        now: Moment,
        asked: Moment,
        pod: &PodView,
    ) -> Option<News> {
        let State::Rereading {
            patch,
            since,
            invalid,
        } = self.state.clone()
        else {
            return None;
        };
        if asked < since {
            return None;
        }
        if patch.shown_by(pod, |step| step.to) {
            return self.accepted(now, patch);
        }
        match invalid {
            _ if !patch.shown_by(pod, |step| step.from) => self.state = State::Idle,
            Some(message) => return self.refused(now, patch, &message, None),
            None => {
                let until = now + self.errors.pause_after_error();
                let cause = self.errors.is_outage().then_some(Cause::ApiUnreachable);
                self.retry(patch, until, cause);
            }
        }
        None
    }

    fn accept(&mut self, now: Moment, purpose: Purpose) {
        self.state = State::Accepted {
            purpose,
            since: now,
            deferred_since: None,
        };
    }

    fn accepted(&mut self, now: Moment, patch: Patch) -> Option<News> {
        self.errors = Failures::default();
        let Purpose::Rollback(setback) = patch.purpose.clone() else {
            self.accept(now, patch.purpose);
            return None;
        };
        self.state = State::Idle;
        if patch
            .steps
            .iter()
            .all(|step| step.to.limit > step.from.limit)
        {
            if setback != Setback::Needed {
                self.no_lowering_before = now + self.lowerings.pause_after_refusal();
            }
            return Some(News::RolledBack(setback));
        }
        let smaller = matches!(setback, Setback::Infeasible(_)) && self.smaller_tries == 0;
        if !(smaller && self.try_smaller(patch.size().scaled(1, 2))) && setback != Setback::Needed {
            let until = now + self.refusals.pause_after_refusal();
            self.state = State::BackingOff {
                until,
                cause: setback.cause(),
            };
        }
        Some(News::RolledBack(setback))
    }

    fn refused(
        &mut self,
        now: Moment,
        patch: Patch,
        message: &str,
        excess: Option<Bytes>,
    ) -> Option<News> {
        if patch.purpose == Purpose::Raise {
            let allowed = excess.map_or(patch.size().scaled(1, 2), |excess| patch.size() - excess);
            if self.try_smaller(allowed) {
                self.state = State::Idle;
                return None;
            }
            if excess.is_some() {
                // The next refusal names its own bound again.
                (self.smaller_tries, self.largest_raise) = (0, None);
            }
        }
        let pause = match patch.purpose {
            Purpose::Rollback(_) => self.errors.pause_after_error(),
            Purpose::Lower => self.lowerings.pause_after_refusal(),
            Purpose::Raise => self.refusals.pause_after_refusal(),
        };
        self.retry(patch, now + pause, Some(Cause::Refused));
        Some(News::Refused(relayed(message)))
    }

    fn try_smaller(&mut self, size: Bytes) -> bool {
        let worth_it = size >= SMALLEST_STEP && self.smaller_tries < SMALLER_TRIES;
        if worth_it {
            self.smaller_tries += 1;
            self.largest_raise = Some(size.floor_mib());
        }
        worth_it
    }

    fn retry(&mut self, patch: Patch, until: Moment, cause: Option<Cause>) {
        self.state = match patch.purpose {
            Purpose::Rollback(setback) => State::RollingBack {
                setback,
                send_at: until,
            },
            Purpose::Lower => {
                self.no_lowering_before = until;
                State::Idle
            }
            Purpose::Raise => State::BackingOff { until, cause },
        };
    }
}

/// Why a resize that has been open since `since` should be given up now.
fn setback(
    now: Moment,
    facts: Facts<'_>,
    purpose: &Purpose,
    since: Moment,
    deferred_since: Option<Moment>,
) -> Option<Setback> {
    let patience = match facts.urge {
        Urge::NeedsMemory if *purpose == Purpose::Lower => return Some(Setback::Needed),
        Urge::NeedsMemory => DEFERRAL_GRACE,
        Urge::Calm => DEFERRAL_TOLERATED,
    };
    match (&facts.pod.pending, deferred_since) {
        (Some(Pending::Infeasible(why)), _) => Some(Setback::Infeasible(relayed(why))),
        (Some(Pending::Deferred(why)), Some(at)) if now.since(at) >= patience => {
            Some(Setback::Deferred(relayed(why)))
        }
        _ if now.since(since) < SILENCE_TOLERATED => None,
        _ => Some(
            facts
                .pod
                .resize_error
                .as_deref()
                .map_or(Setback::Silence, |why| Setback::Failed(relayed(why))),
        ),
    }
}
