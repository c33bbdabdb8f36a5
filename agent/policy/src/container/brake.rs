//! The brake's state machine, one for each run of a container, and its hold clock.
//!
//! ```text
//! Off(why) ◀─▶ Watching ◀─▶ Holding
//!    ▲──────────────────────────┘  the hold is spent, or no memory will come
//! ```
//!
//! It is told where its line belongs (`pod::plan::brakes`) and for how long it may hold
//! (`allowance`), and knows nothing else of the pod.

use std::time::Duration;

use memlift_api::{BrakeOff, Bytes};

use super::line;
use crate::time::{Moment, Streak};
use crate::tuning::{self, LONGEST_SLEEP};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Off(BrakeOff),
    /// `memory.high` is set, and the container is under it.
    Watching {
        line: Bytes,
    },
    /// The kernel is slowing the container. `caught_with` is the load when that began.
    Holding {
        line: Bytes,
        since: Moment,
        caught_with: Bytes,
    },
}

/// Where the brake belongs, and how the container stands to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub(crate) limit: Bytes,
    pub(crate) line: Bytes,
    /// The memory that counts against the line.
    pub(crate) load: Bytes,
}

impl Position {
    fn tight_line(self) -> Bytes {
        self.line.min(tuning::TIGHT_LINE.of(self.limit).floor_mib())
    }

    /// Each thread takes 64 pages between sleeps, so many threads creep through the gap in a second
    /// or two. Long sleeps stop that, but they outlast the raise: they are the last resort.
    fn is_slipping(self, caught_with: Bytes, held: Duration) -> bool {
        let (gap, gained) = (self.limit - self.line, self.load - caught_with);
        let ((share, within), (depth, while_held)) = (tuning::QUICK_SLIP, tuning::DEEP_SLIP);
        (held <= within && gained > share.of(gap))
            || (self.load > self.line + depth.of(gap) && gained > while_held.of(gap))
    }
}

/// Held time since the container first ran into the brake, under `limit`.
#[derive(Clone, Copy, Debug)]
struct Episode {
    limit: Bytes,
    held: Duration,
    clear: Streak,
}

impl Episode {
    fn new(limit: Bytes, held: Duration) -> Self {
        Self {
            limit,
            held,
            clear: Streak::default(),
        }
    }

    /// A raise smaller than the gap gives the container nothing that it lacked without memlift,
    /// and a short dip is no fall. Neither starts the clock again.
    fn continued(mut self, now: Moment, at: Position, held: Duration) -> Option<Self> {
        self.clear.update(
            now,
            !line::catches(at.line - line::clearance(at.limit), at.load),
        );
        let is_over = at.line > self.limit || self.clear.has_lasted(now, LONGEST_SLEEP);
        (!is_over).then_some(Self { held, ..self })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Brake {
    state: State,
    episode: Option<Episode>,
    allowance: Duration,
    updated_at: Moment,
}

impl Brake {
    pub(crate) fn new() -> Self {
        Self {
            state: State::Off(BrakeOff::NotWatching),
            episode: None,
            allowance: Duration::ZERO,
            updated_at: Moment::default(),
        }
    }

    /// For a container found past its line: an earlier agent may have used up its hold.
    pub(crate) fn spent(limit: Bytes) -> Self {
        Self {
            episode: Some(Episode::new(limit, Duration::MAX)),
            ..Self::new()
        }
    }

    pub(crate) fn state(self) -> State {
        self.state
    }

    pub(crate) fn why_off(self) -> Option<BrakeOff> {
        match self.state {
            State::Off(why) => Some(why),
            _ => None,
        }
    }

    pub(crate) fn is_spent(self) -> bool {
        self.state == State::Off(BrakeOff::HoldSpent)
    }

    pub(crate) fn holding_since(self) -> Option<Moment> {
        match self.state {
            State::Holding { since, .. } => Some(since),
            _ => None,
        }
    }

    fn held(self, now: Moment) -> Duration {
        let before = self.episode.map_or(Duration::ZERO, |episode| episode.held);
        let since_update = self.holding_since().map(|_| now.since(self.updated_at));
        before.saturating_add(since_update.unwrap_or_default())
    }

    /// What is left of the hold; `None` while off.
    pub(crate) fn time_left(self, now: Moment) -> Option<Duration> {
        self.why_off()
            .is_none()
            .then(|| self.allowance.saturating_sub(self.held(now)))
    }

    /// When the present hold runs out.
    pub(crate) fn deadline(self) -> Option<Moment> {
        let left = self.holding_since().and(self.time_left(self.updated_at))?;
        Some(self.updated_at + left)
    }

    /// `permit` is for how long the brake may hold, or why it must be off.
    pub(crate) fn next(
        self,
        now: Moment,
        at: Position,
        permit: Result<Duration, BrakeOff>,
    ) -> Self {
        let mut held = self.held(now);
        if let (State::Holding { line, .. }, Err(_)) = (self.state, permit) {
            // Threads sleep on after a release, which counts if the brake comes back on.
            held = held.saturating_add(line::sleep(line, at.load));
        }
        let mut episode = self
            .episode
            .and_then(|episode| episode.continued(now, at, held));
        let held = episode.map_or(Duration::ZERO, |episode| episode.held);
        let state = match permit {
            Err(why) => State::Off(why),
            Ok(allowance) if held >= allowance => State::Off(BrakeOff::HoldSpent),
            // A short hold sets only half of itself aside for the last sleep.
            Ok(allowance)
                if allowance < LONGEST_SLEEP
                    && held + line::sleep(at.line, at.load) >= allowance * 2 =>
            {
                episode = Some(Episode::new(at.limit, allowance));
                State::Off(BrakeOff::HoldSpent)
            }
            Ok(allowance) if line::catches(at.line, at.load) => {
                episode.get_or_insert(Episode::new(at.limit, held));
                self.holding(now, at, allowance)
            }
            Ok(_) => State::Watching { line: at.line },
        };
        Self {
            state,
            episode,
            allowance: permit.unwrap_or_default(),
            updated_at: now,
        }
    }

    fn holding(self, now: Moment, at: Position, allowance: Duration) -> State {
        let (since, caught_with) = match self.state {
            State::Holding {
                since, caught_with, ..
            } => (since, caught_with),
            // Huge pages can fill the gap before the first sample.
            State::Watching { line } => (now, at.load.min(line)),
            State::Off(_) => (now, at.load),
        };
        let tight = at.tight_line();
        let was_tight = matches!(self.state, State::Holding { line, .. } if line == tight);
        let is_slipping =
            allowance >= LONGEST_SLEEP && at.is_slipping(caught_with, now.since(since));
        let line = if was_tight || is_slipping {
            tight
        } else {
            at.line
        };
        State::Holding {
            line,
            since,
            caught_with,
        }
    }
}

#[cfg(test)]
mod tests {
    use memlift_api::Blocker;

    use super::*;
    use crate::testing::{at, mib};

    const EIGHT_SECONDS: Result<Duration, BrakeOff> = Ok(Duration::from_secs(8));
    const SPENT: State = State::Off(BrakeOff::HoldSpent);

    fn position(limit: u64, load: u64) -> Position {
        Position {
            limit: mib(limit),
            line: line::under(mib(limit)),
            load: mib(load),
        }
    }

    /// The brake after each (second, limit, load). Under 256 MiB the line is at 224.
    fn after(history: &[(f64, u64, u64)]) -> Brake {
        history
            .iter()
            .fold(Brake::new(), |brake, &(second, limit, load)| {
                brake.next(at(second), position(limit, load), EIGHT_SECONDS)
            })
    }

    #[test]
    fn it_watches_until_the_line_is_reached_and_holds_until_the_allowance_ends() {
        assert_eq!(
            after(&[(0.0, 256, 100)]).state(),
            State::Watching { line: mib(224) }
        );
        assert_eq!(
            after(&[(0.0, 256, 100), (1.0, 256, 225)]).deadline(),
            Some(at(9.0))
        );
        assert_eq!(after(&[(1.0, 256, 225), (9.0, 256, 225)]).state(), SPENT);
    }

    #[test]
    fn a_raise_past_the_old_limit_starts_the_clock_again_and_a_smaller_one_does_not() {
        let raised_to =
            |limit, load| after(&[(0.0, 256, 225), (5.0, limit, 225), (6.0, limit, load)]);
        assert_eq!(raised_to(512, 461).deadline(), Some(at(14.0)));
        assert_eq!(raised_to(272, 241).deadline(), Some(at(9.0)));
    }

    #[test]
    fn a_fall_starts_the_clock_again_and_a_dip_does_not() {
        let back_at = |second: f64| {
            after(&[
                (0.0, 256, 225),
                (8.0, 256, 225),
                (9.0, 256, 100),
                (second, 256, 100),
                (second, 256, 225),
            ])
        };
        assert_eq!(back_at(10.0).state(), SPENT);
        assert_eq!(back_at(11.0).deadline(), Some(at(19.0)));
    }

    #[test]
    fn held_time_adds_up_across_a_release() {
        let refused = Err(Blocker::Refused.into());
        let off = after(&[(0.0, 256, 224)]).next(at(3.0), position(256, 224), refused);
        assert_eq!(off.why_off(), Some(BrakeOff::Blocked(Blocker::Refused)));
        let again = off.next(at(20.0), position(256, 224), EIGHT_SECONDS);
        assert_eq!(again.deadline(), Some(at(25.0)));
    }

    #[test]
    fn threads_that_creep_through_the_gap_get_the_tight_line() {
        let line_at = |second, load| match after(&[(0.0, 256, 225), (second, 256, load)]).state() {
            State::Holding { line, .. } => line,
            other => panic!("{other:?}"),
        };
        assert_eq!(line_at(0.05, 235), mib(102));
        assert_eq!(line_at(1.0, 235), mib(224));
        assert_eq!(line_at(1.0, 247), mib(102));
    }

    #[test]
    fn a_container_found_past_its_line_is_not_held_again() {
        let found = Brake::spent(mib(256)).next(at(0.0), position(256, 240), EIGHT_SECONDS);
        assert_eq!(found.state(), SPENT);
    }
}
