//! The brake's state machine, one for each run of a container, and its hold clock.

use std::time::Duration;

use crate::cause::Cause;
use crate::units::{Bytes, Moment};
use crate::values::Hold;

/// The kernel's longest sleep. Lifting the brake wakes nobody early.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// A resize hardly ever lands sooner, so a shorter hold would only slow the container.
const SHORTEST_USEFUL_HOLD: Duration = Duration::from_millis(500);
/// A quarter of the gap gone this soon means that the rest would not outlast a slow resize.
const QUICK_SLIP: Duration = Duration::from_millis(100);

/// Where the brake sits under `limit`.
pub(crate) fn line(limit: Bytes) -> Bytes {
    limit - gap(limit)
}

pub(crate) fn gap(limit: Bytes) -> Bytes {
    limit
        .scaled(1, 10)
        .max(Bytes::mib(32))
        .min(limit.scaled(1, 4))
}

/// Whether reclaim has nothing left to take, so that the kernel slows the container at `line`.
pub(crate) fn catches(line: Bytes, pinned: Bytes) -> bool {
    pinned + Bytes::MIB >= line
}

/// Whether `usage` is past the 1.25% over `line` in which the kernel puts nobody to sleep.
pub(crate) fn overrun(line: Bytes, usage: Bytes) -> bool {
    usage > line.scaled(81, 80)
}

/// How long the kernel puts a thread to sleep for each 64 pages that it takes.
fn sleep(line: Bytes, usage: Bytes) -> Duration {
    let overage = (usage - line).0.min(line.0) as f64 / line.0.max(1) as f64;
    Duration::from_secs(64)
        .mul_f64(overage * overage)
        .min(LONGEST_SLEEP)
}

/// How long the brake may stay on a caught container, so that its last sleep also ends in time.
pub(crate) fn allowance(
    Hold(hold): Hold,
    probe_tolerance: Option<Duration>,
) -> Result<Duration, Cause> {
    let by_setting = hold - LONGEST_SLEEP.min(hold / 2);
    let by_probe = probe_tolerance.map_or(hold, |tolerance| {
        tolerance.saturating_sub(LONGEST_SLEEP + SHORTEST_USEFUL_HOLD)
    });
    if by_probe < SHORTEST_USEFUL_HOLD {
        return Err(Cause::StrictProbe);
    }
    Ok(by_setting.min(by_probe))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Released(Cause),
    Armed { line: Bytes },
    Holding { line: Bytes, since: Moment },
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
    /// Far enough under the load for the kernel's longest sleep after a single page, which is all
    /// that a thread takes at a time once the limit is less than 64 pages away.
    fn tight_line(self) -> Bytes {
        self.line.min(self.limit.scaled(2, 5).floor_mib())
    }

    /// Each thread takes 64 pages between sleeps, so many threads creep through the gap in a second
    /// or two. Long sleeps stop that, but they outlast the raise: they are the last resort.
    fn is_slipping(self, caught_with: Bytes, held: Duration) -> bool {
        let (gap, gained) = (self.limit - self.line, self.load - caught_with);
        let quickly = held <= QUICK_SLIP && gained > gap.scaled(1, 4);
        quickly || (self.load > self.line + gap.scaled(2, 3) && gained > gap.scaled(1, 16))
    }
}

/// Held time since the container first ran into the brake, under `limit`.
#[derive(Clone, Copy, Debug)]
struct Episode {
    limit: Bytes,
    held: Duration,
    clear_since: Option<Moment>,
}

impl Episode {
    fn new(limit: Bytes, held: Duration) -> Self {
        Self {
            limit,
            held,
            clear_since: None,
        }
    }

    /// A raise smaller than the gap gives the container nothing that it lacked without memlift,
    /// and a short dip is no fall. Neither starts the clock again.
    fn continued(self, now: Moment, at: Position, held: Duration) -> Option<Self> {
        let clear = !catches(at.line - gap(at.limit).scaled(1, 8), at.load);
        let clear_since = clear.then(|| self.clear_since.unwrap_or(now));
        let fell = clear_since.is_some_and(|since| now.since(since) >= LONGEST_SLEEP);
        let arrived = at.line > self.limit;
        (!arrived && !fell).then_some(Self {
            held,
            clear_since,
            ..self
        })
    }
}

#[derive(Debug)]
pub(crate) struct Brake {
    state: State,
    episode: Option<Episode>,
    allowance: Duration,
    updated_at: Moment,
    /// The load when the present hold began.
    caught_with: Bytes,
}

impl Brake {
    pub(crate) fn new() -> Self {
        Self {
            state: State::Released(Cause::NotWatching),
            episode: None,
            allowance: Duration::ZERO,
            updated_at: Moment::default(),
            caught_with: Bytes::ZERO,
        }
    }

    /// For a container found past its line: an earlier agent may have used up its hold.
    pub(crate) fn spent(limit: Bytes) -> Self {
        Self {
            episode: Some(Episode::new(limit, Duration::MAX)),
            ..Self::new()
        }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        match self.state {
            State::Released(cause) => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn holding_since(&self) -> Option<Moment> {
        match self.state {
            State::Holding { since, .. } => Some(since),
            _ => None,
        }
    }

    fn held(&self, now: Moment) -> Duration {
        let before = self.episode.map_or(Duration::ZERO, |episode| episode.held);
        let since_update = self.holding_since().map(|_| now.since(self.updated_at));
        before.saturating_add(since_update.unwrap_or_default())
    }

    /// What is left of the hold; `None` while released.
    pub(crate) fn time_left(&self, now: Moment) -> Option<Duration> {
        self.cause()
            .is_none()
            .then(|| self.allowance.saturating_sub(self.held(now)))
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        let left = self.holding_since().and(self.time_left(self.updated_at))?;
        Some(self.updated_at + left)
    }

    /// `permit` is the allowance, or why the brake must be off.
    pub(crate) fn update(&mut self, now: Moment, at: Position, permit: Result<Duration, Cause>) {
        let mut held = self.held(now);
        if let (State::Holding { line, .. }, Err(_)) = (self.state, permit) {
            // Threads sleep on after a release, which counts if the brake comes back on.
            held = held.saturating_add(sleep(line, at.load));
        }
        self.episode = self
            .episode
            .and_then(|episode| episode.continued(now, at, held));
        let held = self.episode.map_or(Duration::ZERO, |episode| episode.held);
        let Position { limit, line, load } = at;
        (self.allowance, self.updated_at) = (permit.unwrap_or_default(), now);
        self.state = match permit {
            Err(cause) => State::Released(cause),
            Ok(allowance) if held >= allowance => State::Released(Cause::HoldSpent),
            // A short hold sets only half of itself aside for the last sleep.
            Ok(allowance)
                if allowance < LONGEST_SLEEP && held + sleep(line, load) >= allowance * 2 =>
            {
                self.episode = Some(Episode::new(limit, allowance));
                State::Released(Cause::HoldSpent)
            }
            Ok(allowance) if catches(line, load) => {
                self.episode.get_or_insert(Episode::new(limit, held));
                self.caught_with = match self.state {
                    State::Holding { .. } => self.caught_with,
                    // Huge pages can fill the gap before the first sample.
                    State::Armed { line: armed } => load.min(armed),
                    State::Released(_) => load,
                };
                let since = self.holding_since().unwrap_or(now);
                let tight = at.tight_line();
                let keep_tight = matches!(self.state, State::Holding { line, .. } if line == tight);
                let slipping = allowance >= LONGEST_SLEEP
                    && at.is_slipping(self.caught_with, now.since(since));
                let line = if keep_tight || slipping { tight } else { line };
                State::Holding { line, since }
            }
            Ok(_) => State::Armed { line },
        };
    }
}
