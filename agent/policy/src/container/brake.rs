//! The brake's state machine, one for each run of a container, and its hold clock.
//!
//! ```text
//! Off(why) ◀─▶ Watching ◀─▶ Braking ◀─▶ Holding
//!    ▲─────────────────────────────────────┘  the hold is spent, or no memory will come
//! ```
//!
//! While the kubelet has a limit to write there is no margin, so Watching leads straight to Holding.
//! The brake is told where it stands (`pod::plan::brakes`) and for how long it may hold
//! (`allowance`), and knows nothing else of the pod.

use std::time::Duration;

use memlift_api::{BrakeOff, Bytes};

use super::line::{self, Load, PendingLimit};
use crate::time::{Moment, Streak};
use crate::tuning::{self, LONGEST_SLEEP};

/// For how long a brake may hold, or why it must be off.
pub(crate) type Permit = Result<Duration, BrakeOff>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Off(BrakeOff),
    /// The line is under the limit, and the container under the line.
    Watching {
        line: Bytes,
    },
    /// The line is at the limit, and `memory.max` a margin above it.
    Braking {
        line: Bytes,
        margin: Bytes,
    },
    /// The container is past the line, and the kernel is slowing it.
    Holding {
        line: Bytes,
        margin: Bytes,
        since: Moment,
    },
}

/// Whether the container has lately read again what was evicted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cache {
    Spare,
    Needed,
}

/// How the container stands to its limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub(crate) limit: Bytes,
    pub(crate) pending: Option<PendingLimit>,
    pub(crate) load: Load,
    pub(crate) sampled_at: Moment,
    /// What it may use without being slowed, whatever the kubelet is about to write.
    pub(crate) entitled: Bytes,
    pub(crate) cache: Cache,
    pub(crate) is_growing: bool,
    /// The most that its margin may be.
    pub(crate) room: Bytes,
    /// How much more the pod can pin under a limit that the kubelet has yet to write for it.
    pub(crate) left_in_pod: Option<Bytes>,
}

impl Position {
    /// The line from which on the container is held.
    fn hold_line(self) -> Bytes {
        self.pending.map_or(self.limit, |pending| pending.line)
    }

    /// Whether usage has not fallen well back from the tripwire.
    fn is_near(self) -> bool {
        self.load.usage + tuning::CLEARANCE.of(line::gap(self.limit)) >= line::tripwire(self.limit)
    }

    /// Whether the tripwire slows the container, or costs it cache that it needs.
    fn trips(self) -> bool {
        let (tripwire, Load { pinned, usage }) = (line::tripwire(self.limit), self.load);
        let least_cache = line::gap(self.limit).scaled(tuning::LEAST_CACHE_IN_GAPS, 1);
        let is_cramped = line::catches(tripwire, usage) && pinned + least_cache >= tripwire;
        is_cramped
            || line::is_overrun(tripwire, usage)
            || (self.is_near() && self.cache == Cache::Needed)
    }
}

/// Held time since the container first crossed `line`.
#[derive(Clone, Copy, Debug)]
struct Episode {
    line: Bytes,
    held: Duration,
    clear: Streak,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Brake {
    state: State,
    episode: Option<Episode>,
    /// The line that the container was past at the last step, whether or not the brake was on.
    past: Option<Bytes>,
    /// Since when usage has been well under the tripwire.
    fallen: Streak,
    /// How long that has to last for the margin to go. It doubles each time, so nothing flaps.
    patience: Duration,
    allowance: Duration,
    updated_at: Moment,
    sampled_at: Moment,
}

impl Brake {
    pub(crate) fn new() -> Self {
        Self {
            state: State::Off(BrakeOff::NotWatching),
            episode: None,
            past: None,
            fallen: Streak::default(),
            patience: tuning::CLEAR_FOR.0,
            allowance: Duration::ZERO,
            updated_at: Moment::default(),
            sampled_at: Moment::default(),
        }
    }

    pub(crate) fn state(self) -> State {
        self.state
    }

    /// `None` while off.
    pub(crate) fn line(self) -> Option<Bytes> {
        match self.state {
            State::Off(_) => None,
            State::Watching { line }
            | State::Braking { line, .. }
            | State::Holding { line, .. } => Some(line),
        }
    }

    pub(crate) fn margin(self) -> Bytes {
        match self.state {
            State::Off(_) | State::Watching { .. } => Bytes::ZERO,
            State::Braking { margin, .. } | State::Holding { margin, .. } => margin,
        }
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
        self.line()
            .map(|_| self.allowance.saturating_sub(self.held(now)))
    }

    /// When the present hold runs out.
    pub(crate) fn deadline(self) -> Option<Moment> {
        let left = self.holding_since().and(self.time_left(self.updated_at))?;
        Some(self.updated_at + left)
    }

    pub(crate) fn next(self, now: Moment, at: Position, permit: Permit) -> Self {
        let held_at = self.held_at(at);
        let mut next = Self {
            episode: self.next_episode(now, at, held_at),
            past: held_at,
            updated_at: now,
            sampled_at: at.sampled_at,
            ..self
        };
        next.fallen.update(now, !at.is_near());
        let held = next.episode.map_or(Duration::ZERO, |episode| episode.held);
        let affordable = line::margin(at.limit).min(at.room).floor_mib();
        let margin = at.pending.map_or(affordable, |_| Bytes::ZERO);
        // Without a margin the container outlives its hold, and so does a thread's last sleep.
        let last_sleep = match (at.pending, held_at) {
            (Some(_), Some(line)) => line::sleep(line, at.load.pinned + tuning::BETWEEN_SLEEPS),
            _ => Duration::ZERO,
        };
        let hold = permit.unwrap_or_default();
        let set_aside = LONGEST_SLEEP.min(hold / 2);
        let last_part = at.pending.map(|_| set_aside.max(last_sleep));
        next.allowance = hold.saturating_sub(last_part.unwrap_or_default());
        let was_at_limit = self.line() == Some(at.limit);
        next.state = match (permit, held_at, at.pending) {
            (Err(why), ..) => {
                if let Some(episode) = self.holding_since().and(next.episode.as_mut()) {
                    episode.held = episode.held.saturating_add(last_sleep);
                }
                State::Off(why)
            }
            _ if held >= next.allowance => {
                (next.episode.iter_mut()).for_each(|it| it.held = Duration::MAX);
                State::Off(BrakeOff::HoldSpent)
            }
            (_, Some(line), _) => State::Holding {
                line,
                margin,
                since: self.holding_since().unwrap_or(now),
            },
            (_, None, Some(PendingLimit { line, .. })) => State::Watching { line },
            _ if at.trips() || (was_at_limit && !next.fallen.has_lasted(now, self.patience)) => {
                State::Braking {
                    line: at.limit,
                    margin,
                }
            }
            _ => {
                next.allowance -= set_aside;
                let line = line::tripwire(at.limit);
                State::Watching { line }
            }
        };
        if was_at_limit && matches!(next.state, State::Watching { .. }) {
            next.patience = (self.patience * 2).min(tuning::CLEAR_FOR.1);
        }
        next
    }

    /// The line at which the container has to be held, if it has to.
    fn held_at(self, at: Position) -> Option<Bytes> {
        let Some(pending) = at.pending else {
            // The kubelet's write for a sibling takes the margin off the pod.
            let is_tight = at
                .left_in_pod
                .is_some_and(|left| left < line::gap(at.limit).scaled(1, 2));
            if is_tight && at.load.pinned > at.limit {
                return Some(line::hard(at.limit, at.entitled));
            }
            return at.load.is_past(at.limit).then_some(at.limit);
        };
        let hard = line::hard(pending.limit, at.entitled);
        let was_hard = self.past == Some(hard);
        // Siblings can take it past the line too, and holding it harder would not stop them.
        if (at.is_growing && pending.is_slipping(at.load.pinned))
            || (was_hard && at.load.pinned > hard)
        {
            return Some(hard);
        }
        // The kubelet counts cache too, so here that may keep a container waiting.
        let is_held =
            at.load.pinned > pending.line || line::is_overrun(pending.line, at.load.usage);
        is_held.then_some(pending.line)
    }

    /// The clock starts again when memory arrives or usage falls, but not for a short dip.
    fn next_episode(self, now: Moment, at: Position, held_at: Option<Bytes>) -> Option<Episode> {
        let is_caught = held_at.is_some();
        // If the agent has been stopped, the container may have been held all the while.
        let unseen = Some(at.sampled_at.since(self.sampled_at));
        let unseen = unseen.filter(|it| *it > tuning::LATEST_STEP);
        let begin = |held: Duration| Episode {
            line: at.hold_line(),
            held,
            clear: Streak::default(),
        };
        if self.state == State::Off(BrakeOff::NotWatching) {
            // An earlier agent may have used up its hold.
            return (is_caught && at.load.pinned > at.hold_line()).then(|| begin(Duration::MAX));
        }
        let line = held_at.unwrap_or(at.hold_line());
        let mut episode = self.episode.filter(|episode| line <= episode.line);
        if let Some(episode) = &mut episode {
            episode.held = self.held(now);
            episode.clear.update(now, !is_caught);
        }
        episode
            .filter(|episode| !episode.clear.has_lasted(now, LONGEST_SLEEP))
            .or(is_caught.then(|| begin(unseen.unwrap_or_default().min(tuning::LONGEST_LEASE))))
    }
}

#[cfg(test)]
mod tests;
