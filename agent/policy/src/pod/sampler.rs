//! When the pod's cgroups are read, and how much is known of them.

use std::time::Duration;

use crate::container::run::Origin;
use crate::context::Turn;
use crate::io::{Action, PodRef, Reading};
use crate::time::Moment;
use crate::tuning;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Schedule {
    #[default]
    Untracked,
    Due(Moment),
    Asked,
}

/// What the latest reading was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Sight {
    #[default]
    None,
    /// Whatever it shows happened before memlift was watching.
    First,
    Steady,
    /// It follows a time in which memlift could not look.
    AfterGap,
    /// It failed, so all that is known of the cgroups is out of date.
    Lost,
}

#[derive(Debug, Default)]
pub(super) struct Sampler {
    schedule: Schedule,
    sight: Sight,
    sampled_at: Option<Moment>,
    viewed_at: Moment,
    /// When the sample after the last that succeeded was due.
    expected_at: Option<Moment>,
}

impl Sampler {
    pub(super) fn sight(&self) -> Sight {
        self.sight
    }

    pub(super) fn sampled_at(&self) -> Option<Moment> {
        self.sampled_at
    }

    /// Whether the cgroups are as the last sample shows them.
    pub(super) fn is_current(&self) -> bool {
        !matches!(self.sight, Sight::None | Sight::Lost)
    }

    /// The same, and no gap has let the pod's status fall behind them.
    pub(super) fn is_steady(&self, now: Moment) -> bool {
        self.sight == Sight::Steady && !self.is_overdue(now)
    }

    /// As when the agent has been stopped for a while.
    pub(super) fn is_overdue(&self, now: Moment) -> bool {
        let expected_at = self.expected_at;
        expected_at.is_some_and(|at| now.since(at) > tuning::LATEST_SAMPLE)
    }

    /// A status is judged by cgroups that were read after it.
    pub(super) fn note_view(&mut self, now: Moment) {
        self.viewed_at = now;
        self.bring_forward(now);
    }

    pub(super) fn has_read_since_view(&self) -> bool {
        self.is_current() && self.sampled_at >= Some(self.viewed_at)
    }

    pub(super) fn is_tracking(&self) -> bool {
        self.schedule != Schedule::Untracked
    }

    pub(super) fn due_at(&self) -> Option<Moment> {
        match self.schedule {
            Schedule::Due(at) => Some(at),
            _ => None,
        }
    }

    /// What is known of the age of a run that the latest sample is the first to show.
    pub(super) fn origin(&self, is_named_by_status: bool) -> Origin {
        match self.sight {
            Sight::Steady => Origin::Started,
            Sight::First if is_named_by_status => Origin::Found,
            _ => Origin::Unknown,
        }
    }

    pub(super) fn observe(&mut self, now: Moment, reading: &Reading) {
        self.schedule = Schedule::Due(Moment(Duration::MAX));
        let is_late = self.is_overdue(now);
        self.sight = match (reading, self.sampled_at) {
            (Reading::Unreadable, _) => Sight::Lost,
            (_, None) => Sight::First,
            _ if is_late => Sight::AfterGap,
            _ => Sight::Steady,
        };
        if self.sight != Sight::Lost {
            (self.sampled_at, self.expected_at) = (Some(now), None);
        }
    }

    /// Returns whether that is sooner than the next sample was due.
    pub(super) fn bring_forward(&mut self, to: Moment) -> bool {
        let is_sooner = self.due_at().is_some_and(|at| to < at);
        if is_sooner {
            self.schedule = Schedule::Due(to);
            self.expected_at = Some(self.expected_at.map_or(to, |at| at.min(to)));
        }
        is_sooner
    }

    /// The same, for a sample that comes `pause` after the last.
    pub(super) fn follow_up(&mut self, now: Moment, pause: Duration) -> bool {
        let earliest = self.sampled_at.unwrap_or_default() + pause;
        self.is_current() && self.bring_forward(earliest.max(now))
    }

    pub(super) fn ask(&mut self, pod: &PodRef, turn: &mut Turn) {
        self.schedule = Schedule::Asked;
        turn.act(Action::SamplePod(pod.uid.clone()));
    }

    /// Asks for a sample if one is due, and returns whether it did.
    pub(super) fn ask_if_due(&mut self, pod: &PodRef, turn: &mut Turn) -> bool {
        let is_due = self.due_at().is_some_and(|at| at <= turn.now);
        is_due.then(|| self.ask(pod, turn)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    /// The origin of a run that the status does not name, after each of these readings.
    fn origins<const N: usize>(readings: [(f64, Reading); N]) -> [Origin; N] {
        let mut sampler = Sampler::default();
        readings.map(|(second, reading)| {
            sampler.observe(at(second), &reading);
            sampler.bring_forward(at(second + 1.0));
            sampler.origin(false)
        })
    }

    #[test]
    fn a_sample_that_the_kernel_asks_for_after_a_long_calm_is_not_late() {
        let mut sampler = Sampler::default();
        sampler.observe(at(0.0), &Reading::NoCgroup);
        sampler.follow_up(at(4.0), Duration::ZERO);
        sampler.observe(at(4.0), &Reading::NoCgroup);
        assert_eq!(sampler.sight(), Sight::Steady);
    }

    #[test]
    fn a_run_is_new_only_if_it_was_not_there_a_moment_ago() {
        use Reading::{NoCgroup, Unreadable};
        let [first, second, _, late] = origins([
            (0.0, NoCgroup),
            (1.0, NoCgroup),
            (4.5, Unreadable),
            (5.0, NoCgroup),
        ]);
        assert_eq!(
            [first, second, late],
            [Origin::Unknown, Origin::Started, Origin::Unknown]
        );
    }
}
