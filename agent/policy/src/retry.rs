//! Pauses that double, so that nothing that keeps failing becomes a storm.

use std::time::Duration;

/// A few calls may fail on a healthy cluster. This many in a row, which takes 4 s, mean an outage.
const OUTAGE: u32 = 5;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Failures(u32);

impl Failures {
    fn pause(&mut self, first: Duration, longest: Duration) -> Duration {
        let pause = first.saturating_mul(2u32.saturating_pow(self.0));
        self.0 = self.0.saturating_add(1);
        pause.min(longest)
    }

    /// After a call that got no verdict. The first retries come well within a hold.
    pub(crate) fn pause_after_error(&mut self) -> Duration {
        self.pause(Duration::from_millis(250), Duration::from_secs(10))
    }

    /// After a no.
    pub(crate) fn pause_after_refusal(&mut self) -> Duration {
        self.pause(Duration::from_secs(10), Duration::from_secs(300))
    }

    pub(crate) fn any(self) -> bool {
        self.0 > 0
    }

    pub(crate) fn is_outage(self) -> bool {
        self.0 >= OUTAGE
    }
}
