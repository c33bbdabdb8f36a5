//! What a container's kills come to: which are new, why the rescue failed, and the raise they earn.

use memlift_api::{Blocker, BrakeOff, Bytes, KillCause, Mode};

use super::run::Run;
use crate::io::{KillScope, RunId};
use crate::time::Moment;
use crate::tuning;

/// What has been dealt with of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Seen {
    /// A kill that the run may outlive.
    ProcessKill(Moment),
    End,
}

#[derive(Clone, Copy, Debug)]
struct RaiseAfterKill {
    limit: Bytes,
    since: Moment,
}

/// The latest run that was seen alive, as it was then.
#[derive(Debug)]
struct LastRun {
    id: RunId,
    limit: Bytes,
    brake_off: Option<BrakeOff>,
    /// When a brake that had let go went back on.
    back_on_at: Option<Moment>,
}

#[derive(Debug)]
pub(crate) struct Kills {
    /// The latest runs, oldest first.
    seen: Vec<(RunId, Seen)>,
    last_run: Option<LastRun>,
    /// Why any other run would have had no brake.
    pub(crate) unseen_run: Option<BrakeOff>,
    raise: Option<RaiseAfterKill>,
}

impl Default for Kills {
    fn default() -> Self {
        Self {
            seen: Vec::new(),
            last_run: None,
            unseen_run: Some(BrakeOff::NotWatching),
            raise: None,
        }
    }
}

impl Kills {
    pub(crate) fn seen(&self, run: &RunId) -> Option<Seen> {
        self.seen
            .iter()
            .find(|(id, _)| id == run)
            .map(|(_, seen)| *seen)
    }

    /// Records a kill or, with the scope of the container, any exit, a clean one too. Returns whether it is new.
    pub(crate) fn record_if_new(&mut self, now: Moment, run: &RunId, scope: KillScope) -> bool {
        let seen = match (self.seen(run), scope) {
            (Some(Seen::End), _) => return false,
            (Some(Seen::ProcessKill(at)), KillScope::Process)
                if now.since(at) <= tuning::SAME_INCIDENT =>
            {
                return false;
            }
            (_, KillScope::Process) => Seen::ProcessKill(now),
            (_, KillScope::Container) => Seen::End,
        };
        self.seen.retain(|(id, _)| id != run);
        if self.seen.len() == tuning::RUNS_REMEMBERED {
            self.seen.remove(0);
        }
        self.seen.push((run.clone(), seen));
        true
    }

    pub(crate) fn last_run(&self) -> Option<&RunId> {
        self.last_run.as_ref().map(|run| &run.id)
    }

    /// The kill that comes of letting go may show only once the brake is back on, so the reason for
    /// letting go stands a little longer.
    pub(crate) fn note_run(&mut self, now: Moment, run: &Run, limit: Bytes) {
        let (id, off) = (run.sample.id.clone(), run.brake.why_off());
        let has_let_go = |last: &LastRun| match last.brake_off {
            Some(BrakeOff::Blocked(Blocker::NotProtected)) => false,
            off => matches!(off, Some(BrakeOff::Blocked(_) | BrakeOff::HoldSpent)),
        };
        let lingering = (self.last_run.take())
            .filter(|last| off.is_none() && (&last.id, last.limit) == (&id, limit))
            .filter(has_let_go)
            .map(|last| (last.brake_off, last.back_on_at.or(Some(now))))
            .filter(|(_, at)| at.is_some_and(|at| now.since(at) <= tuning::SAME_INCIDENT));
        let (brake_off, back_on_at) = lingering.unwrap_or((off, None));
        self.last_run = Some(LastRun {
            id,
            limit,
            brake_off,
            back_on_at,
        });
    }

    /// The limit that was in force for `run`, if it was seen.
    pub(crate) fn limit_of(&self, run: &RunId) -> Option<Bytes> {
        let last = self.last_run.as_ref();
        last.filter(|last| last.id == *run).map(|last| last.limit)
    }

    /// Why `run` was not saved from its own limit.
    pub(crate) fn cause(&self, run: &RunId, mode: Mode) -> KillCause {
        let off = match &self.last_run {
            Some(last) if last.id == *run => last.brake_off,
            _ => self.unseen_run,
        };
        match off {
            // The brake was only standing by, and would have been on in time for slower growth.
            None | Some(BrakeOff::FarFromLimit) => KillCause::TooFast,
            // Whatever else stood in the way, an observer would not have acted.
            Some(BrakeOff::Disabled | BrakeOff::Blocked(Blocker::AtCeiling))
                if mode == Mode::Observe =>
            {
                KillCause::Unbraked(BrakeOff::Observing)
            }
            Some(off) => KillCause::Unbraked(off),
        }
    }

    pub(crate) fn earn_raise(&mut self, now: Moment, killed_at: Bytes, most: Bytes) {
        self.raise = Some(RaiseAfterKill {
            limit: tuning::LIMIT_AFTER_KILL.of(killed_at).min(most),
            since: now,
        });
    }

    pub(crate) fn drop_raise(&mut self) {
        self.raise = None;
    }

    /// What is left of the raise that a kill has earned, over `limit`.
    pub(crate) fn raise_after_kill(&self, now: Moment, limit: Bytes) -> Option<Bytes> {
        let raise = self
            .raise
            .filter(|raise| now.since(raise.since) < tuning::RAISE_AFTER_KILL_LAPSES)?;
        let step = limit.headroom_under(raise.limit);
        (step > Bytes::ZERO).then_some(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, mib};

    #[test]
    fn a_kill_doubles_the_limit_short_of_the_ceiling_and_for_ten_minutes() {
        let left = |second, limit, most| {
            let mut kills = Kills::default();
            kills.earn_raise(at(0.0), mib(256), mib(most));
            kills.raise_after_kill(at(second), mib(limit))
        };
        assert_eq!(left(1.0, 256, 2048), Some(mib(256)));
        assert_eq!(left(1.0, 300, 508), Some(mib(208)));
        assert_eq!(left(600.0, 256, 2048), None);
    }

    #[test]
    fn process_kills_close_together_are_one_and_a_run_ends_once() {
        use KillScope::{Container, Process};
        let (mut kills, run) = (Kills::default(), RunId::default());
        let history = [
            (0.0, Process),
            (2.0, Process),
            (5.0, Process),
            (6.0, Container),
            (20.0, Container),
        ];
        let new = history.map(|(second, scope)| kills.record_if_new(at(second), &run, scope));
        assert_eq!(new, [true, false, true, true, false]);
    }
}
