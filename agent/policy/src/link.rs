//! Whether the API server answers. While it does not, no raise can land and no brake is armed.

use crate::message::Outcome;
use crate::retry::Failures;
use crate::units::Moment;

#[derive(Debug, Default)]
pub(crate) struct Link {
    failures: Failures,
    /// When to find out by reading a pod. Watches also end for harmless reasons.
    probe_at: Option<Moment>,
}

impl Link {
    pub(crate) fn handle_watch_failure(&mut self, now: Moment) {
        self.probe_at.get_or_insert(now);
    }

    pub(crate) fn handle_outcome(&mut self, now: Moment, outcome: &Outcome) {
        match outcome {
            Outcome::Failed(_) => self.probe_at = Some(now + self.failures.pause_after_error()),
            _ => *self = Self::default(),
        }
    }

    pub(crate) fn is_down(&self) -> bool {
        self.failures.is_outage()
    }

    pub(crate) fn probe_at(&self) -> Option<Moment> {
        self.probe_at
    }

    /// The probe's answer, or that of a call already under way, sets the next one.
    pub(crate) fn probe_sent(&mut self) {
        self.probe_at = None;
    }
}
