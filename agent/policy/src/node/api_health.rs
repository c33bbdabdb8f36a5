//! Whether the API server answers. While it does not, no raise can land and no brake is on.

use crate::call::Backoff;
use crate::io::{CallKind, Outcome};
use crate::time::Moment;
use crate::tuning;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Up,
    FailingSince(Moment),
    Down,
}

#[derive(Debug, Default)]
pub(super) struct ApiHealth {
    state: State,
    failures: Backoff,
    /// When to find out, by reading a pod.
    pub(super) probe_at: Option<Moment>,
}

impl ApiHealth {
    /// Watches end for harmless reasons, and a write may fail on one namespace's webhook.
    pub(super) fn suspect(&mut self, now: Moment) {
        self.probe_at.get_or_insert(now);
    }

    pub(super) fn handle_outcome(&mut self, now: Moment, call: CallKind, outcome: &Outcome) {
        match (call, outcome) {
            (CallKind::Fetch, Outcome::Failed(_)) => {
                self.probe_at = Some(self.failures.fail(now, tuning::ERROR_PAUSES));
                self.state = match self.state {
                    State::Up => State::FailingSince(now),
                    State::FailingSince(since) if now.since(since) < tuning::OUTAGE_LASTS => {
                        self.state
                    }
                    _ => State::Down,
                };
            }
            (_, Outcome::Failed(_)) => self.suspect(now),
            _ => *self = Self::default(),
        }
    }

    pub(super) fn is_down(&self) -> bool {
        self.state == State::Down
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn only_reads_that_fail_for_three_seconds_are_an_outage_and_any_answer_ends_it() {
        let (mut health, failed) = (ApiHealth::default(), Outcome::Failed(String::new()));
        let history = [
            (0.0, CallKind::Resize, &failed),
            (5.0, CallKind::Fetch, &failed),
            (7.9, CallKind::Fetch, &failed),
            (8.0, CallKind::Fetch, &failed),
            (9.0, CallKind::Store, &Outcome::Gone),
        ];
        let is_down = history.map(|(second, call, outcome)| {
            health.handle_outcome(at(second), call, outcome);
            health.is_down()
        });
        assert_eq!(is_down, [false, false, false, true, false]);
    }
}
