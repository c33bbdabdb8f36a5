//! Writing the baseline annotation: one call at a time, retried until the pod carries it.

use crate::cause::Cause;
use crate::message::{Call, Outcome};
use crate::retry::Failures;
use crate::units::Moment;

#[derive(Debug, Default)]
enum State {
    #[default]
    Idle,
    Sent(Option<String>),
    BackingOff(Moment),
}

#[derive(Debug, Default)]
pub(crate) struct Store {
    state: State,
    failures: Failures,
    trouble: Option<Cause>,
}

impl Store {
    pub(crate) fn is_ready(&mut self, now: Moment) -> bool {
        if self.deadline().is_some_and(|until| now >= until) {
            self.state = State::Idle;
        }
        matches!(self.state, State::Idle)
    }

    pub(crate) fn is_sending(&self) -> bool {
        matches!(self.state, State::Sent(_))
    }

    pub(crate) fn send(&mut self, annotation: Option<String>) -> Call {
        self.state = State::Sent(annotation.clone());
        Call::Store(annotation)
    }

    /// Returns the message of a refusal.
    pub(crate) fn handle_outcome(&mut self, now: Moment, outcome: &Outcome) -> Option<String> {
        let State::Sent(sent) = &self.state else {
            return None;
        };
        let refusal = match outcome {
            Outcome::Done(pod) if pod.annotations.get(crate::BASELINE_KEY) == sent.as_ref() => {
                *self = Self::default();
                return None;
            }
            Outcome::Done(_) => "something in admission changes it",
            Outcome::Forbidden { message, .. } | Outcome::Invalid(message) => message,
            Outcome::Gone | Outcome::Failed(_) => {
                self.state = State::BackingOff(now + self.failures.pause_after_error());
                self.trouble = self.failures.is_outage().then_some(Cause::ApiUnreachable);
                return None;
            }
        };
        self.state = State::BackingOff(now + self.failures.pause_after_refusal());
        self.trouble = Some(Cause::Refused);
        Some(refusal.into())
    }

    /// Why the last write did not get through.
    pub(crate) fn trouble(&self) -> Option<Cause> {
        self.trouble
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        match self.state {
            State::BackingOff(until) => Some(until),
            _ => None,
        }
    }
}
