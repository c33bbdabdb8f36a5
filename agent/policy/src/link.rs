//! Whether the API server answers. While it does not, no raise can land and no brake is armed.

use std::time::Duration;

use crate::message::{CallKind, Outcome};
use crate::retry::Failures;
use crate::units::Moment;

/// One reset connection fails many calls at once, so an outage is measured in time.
const OUTAGE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Up,
    FailingSince(Moment),
    Down,
}

#[derive(Debug, Default)]
pub(crate) struct Link {
    state: State,
    failures: Failures,
    /// When to find out by reading a pod.
    probe_at: Option<Moment>,
}

impl Link {
    /// Watches end for harmless reasons, and a write may fail on one namespace's webhook.
    pub(crate) fn suspect(&mut self, now: Moment) {
        self.probe_at.get_or_insert(now);
    }

    pub(crate) fn handle_outcome(&mut self, now: Moment, call: CallKind, outcome: &Outcome) {
        match (call, outcome) {
            (CallKind::Fetch, Outcome::Failed(_)) => {
                self.probe_at = Some(now + self.failures.pause_after_error());
                self.state = match self.state {
                    State::Up => State::FailingSince(now),
                    State::FailingSince(since) if now.since(since) < OUTAGE => self.state,
                    _ => State::Down,
                };
            }
            (_, Outcome::Failed(_)) => self.suspect(now),
            _ => *self = Self::default(),
        }
    }

    pub(crate) fn is_down(&self) -> bool {
        self.state == State::Down
    }

    pub(crate) fn probe_at(&self) -> Option<Moment> {
        self.probe_at
    }

    /// The probe's answer, or that of a read already under way, sets the next one.
    pub(crate) fn probe_sent(&mut self) {
        self.probe_at = None;
    }
}
