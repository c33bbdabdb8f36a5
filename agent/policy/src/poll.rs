//! Reading a pod while something about it is in doubt, so that a dead watch hides nothing.

use std::time::Duration;

use crate::message::Outcome;
use crate::retry::Failures;
use crate::units::Moment;

const SHORTEST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Doubt {
    None,
    /// The pod should change soon.
    Expecting,
    /// Nothing can go on without a fresh read.
    Blocking,
}

#[derive(Debug, Default)]
pub(crate) struct Poll {
    asked_at: Option<Moment>,
    doubt_since: Option<Moment>,
    due: Option<Moment>,
    not_before: Moment,
    failures: Failures,
}

impl Poll {
    pub(crate) fn update(&mut self, now: Moment, doubt: Doubt) {
        self.doubt_since = (doubt != Doubt::None).then(|| self.doubt_since.unwrap_or(now));
        self.due = self.doubt_since.map(|since| match doubt {
            Doubt::Blocking => now,
            _ => self
                .due
                .unwrap_or(now + (now.since(since) / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD)),
        });
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.due
            .filter(|_| self.asked_at.is_none())
            .map(|due| due.max(self.not_before))
    }

    /// Whether to send a read: not while one is under way.
    pub(crate) fn ask(&mut self, now: Moment) -> bool {
        let free = self.asked_at.is_none();
        self.asked_at.get_or_insert(now);
        free
    }

    /// Returns when the read was sent.
    pub(crate) fn handle_outcome(&mut self, now: Moment, outcome: &Outcome) -> Option<Moment> {
        self.due = None;
        match outcome {
            Outcome::Done(_) => self.failures = Failures::default(),
            _ => self.not_before = now + self.failures.pause_after_error(),
        }
        self.asked_at.take()
    }
}
