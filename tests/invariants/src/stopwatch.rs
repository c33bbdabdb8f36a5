//! Times a condition that is known only at observations.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stopwatch(Duration);

impl Stopwatch {
    /// Accounts for `span`, and returns how long `condition` has now held without a break.
    pub(crate) fn run(&mut self, condition: bool, span: Duration) -> Duration {
        self.0 = if condition {
            self.0 + span
        } else {
            Duration::ZERO
        };
        self.0
    }

    pub(crate) fn reset(&mut self) {
        self.0 = Duration::ZERO;
    }
}
