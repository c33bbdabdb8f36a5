//! One call to the API server at a time, with pauses that double, so that nothing that keeps
//! failing becomes a storm. The resize, the baseline, the reserve and every read use it.

use std::time::Duration;

use memlift_api::Blocker;

use crate::time::Moment;
use crate::tuning;

/// Failures in a row, and the end of the pause that the last one earned.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    until: Moment,
}

impl Backoff {
    /// Returns the end of the pause.
    pub(crate) fn fail(&mut self, now: Moment, (first, longest): (Duration, Duration)) -> Moment {
        self.until = now
            + first
                .saturating_mul(2u32.saturating_pow(self.failures))
                .min(longest);
        self.failures = self.failures.saturating_add(1);
        self.until
    }

    pub(crate) fn is_over(self, now: Moment) -> bool {
        now >= self.until
    }
}

#[derive(Debug, Default)]
enum State<T> {
    #[default]
    Idle,
    InFlight(T),
    RetryAt(Moment),
}

/// `T` is what the owner has to know of the call when its reply comes.
#[derive(Debug, Default)]
pub(crate) struct Call<T> {
    state: State<T>,
    errors: Backoff,
    refusals: Backoff,
    blocker: Option<Blocker>,
}

impl<T: Default> Call<T> {
    pub(crate) fn is_ready(&self, now: Moment) -> bool {
        match self.state {
            State::Idle => true,
            State::InFlight(_) => false,
            State::RetryAt(at) => now >= at,
        }
    }

    pub(crate) fn in_flight(&self) -> Option<&T> {
        match &self.state {
            State::InFlight(sent) => Some(sent),
            _ => None,
        }
    }

    pub(crate) fn retry_at(&self) -> Option<Moment> {
        match self.state {
            State::RetryAt(at) => Some(at),
            _ => None,
        }
    }

    /// What the last failure means for a container that needs memory. A few errors mean nothing.
    pub(crate) fn blocker(&self) -> Option<Blocker> {
        self.blocker
    }

    /// The same, but only until the next call may go.
    pub(crate) fn blocker_while_paused(&self, now: Moment) -> Option<Blocker> {
        self.blocker
            .filter(|_| self.retry_at().is_some_and(|at| now < at))
    }

    pub(crate) fn was_refused(&self) -> bool {
        self.refusals.failures > 0
    }

    pub(crate) fn send(&mut self, sent: T) {
        self.state = State::InFlight(sent);
    }

    /// The call has done its job, so every failure is forgotten.
    pub(crate) fn succeed(&mut self) {
        *self = Self::default();
    }

    /// The next call may go at once, but a later refusal still doubles the pause.
    pub(crate) fn resume(&mut self) {
        *self = Self {
            refusals: self.refusals,
            ..Self::default()
        };
    }

    /// After a call that got no verdict.
    pub(crate) fn fail(&mut self, now: Moment) {
        self.state = State::RetryAt(self.errors.fail(now, tuning::ERROR_PAUSES));
        self.blocker =
            (self.errors.failures >= tuning::OUTAGE_ERRORS).then_some(Blocker::ApiUnreachable);
    }

    /// After a no. Returns the end of the pause.
    pub(crate) fn refuse(&mut self, now: Moment, blocker: Blocker) -> Moment {
        let until = self.refusals.fail(now, tuning::REFUSAL_PAUSES);
        (self.state, self.blocker) = (State::RetryAt(until), Some(blocker));
        until
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn errors_double_the_pause_and_the_fifth_is_an_outage() {
        let mut call = Call::default();
        let mut seen = Vec::new();
        for _ in 0..8 {
            call.send(());
            assert!(!call.is_ready(at(100.0)));
            call.fail(at(0.0));
            seen.push((call.retry_at().unwrap(), call.blocker().is_some()));
        }
        let pauses = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 10.0, 10.0];
        assert_eq!(seen, pauses.map(|pause| (at(pause), pause >= 4.0)));
    }

    #[test]
    fn only_a_success_forgets_a_refusal() {
        let mut call = Call::<()>::default();
        assert_eq!(call.refuse(at(0.0), Blocker::Refused), at(10.0));
        assert!(!call.is_ready(at(9.0)) && call.is_ready(at(10.0)));
        call.resume();
        assert_eq!(call.refuse(at(0.0), Blocker::Refused), at(20.0));
        call.succeed();
        assert_eq!(call.refuse(at(0.0), Blocker::Refused), at(10.0));
    }
}
