//! When a raise has been idle for long enough to go back.

use std::time::Duration;

use memlift_api::{Baseline, Bytes, LastMove};

use super::line;
use super::lower_target::{self, Bounds};
use super::peaks::Peaks;
use crate::io::Trigger;
use crate::time::Moment;
use crate::tuning;

/// `span`, doubled as often as memory that went back was soon needed again.
pub(crate) fn doubled(span: Duration, baseline: &Baseline) -> Duration {
    let doubled = span.saturating_mul(2u32.saturating_pow(baseline.doublings));
    doubled.min(tuning::LONGEST_QUIET).max(span)
}

/// A limit to go back to, and the peak that it is sized for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Goal {
    pub(crate) limit: Bytes,
    pub(crate) peak: Bytes,
}

/// What a running container uses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    /// What a lower limit would have to hold.
    pub(crate) load: Bytes,
    /// All of it, cache included, as the kubelet counts it.
    pub(crate) usage: Bytes,
}

/// The latest raise, until what it has to spare has had its try at going back early.
#[derive(Clone, Copy, Debug)]
struct Raise {
    from: Bytes,
    /// The most that has been used since.
    peak: Bytes,
    /// The peak when it last grew by much, and when that was.
    grown: (Bytes, Moment),
}

#[derive(Debug)]
pub(crate) struct Quiet {
    /// When the container last needed memory, or was not raised.
    since: Moment,
    loads: Peaks,
    usages: Peaks,
    raise: Option<Raise>,
    /// When memory last went back, or else when this agent first saw the container.
    lowered_at: Moment,
}

impl Quiet {
    pub(crate) fn new(now: Moment) -> Self {
        Self {
            since: now,
            loads: Peaks::default(),
            usages: Peaks::default(),
            raise: None,
            lowered_at: now,
        }
    }

    /// `used` is `None` unless the container runs and is raised, and `quiet_time` if its memory
    /// never goes back.
    pub(crate) fn observe(&mut self, now: Moment, used: Option<Use>, quiet_time: Option<Duration>) {
        match used.zip(quiet_time) {
            Some((Use { load, usage }, window)) => {
                self.usages.record(now, usage, tuning::KUBELET_REMEMBERS);
                self.loads.record(now, load, window);
                if let Some(raise) = &mut self.raise {
                    raise.peak = raise.peak.max(load);
                    if load > raise.grown.0 + tuning::STILL_GROWING.of(raise.grown.0) {
                        raise.grown = (load, now);
                    }
                }
            }
            None => {
                self.usages = Peaks::default();
                self.restart(now);
            }
        }
    }

    pub(crate) fn restart(&mut self, now: Moment) {
        (self.since, self.loads) = (now, Peaks::default());
    }

    pub(crate) fn note_raise(&mut self, now: Moment, from: Bytes, trigger: Option<Trigger>) {
        let peak = match trigger {
            Some(Trigger::Growing(pinned, _)) => pinned,
            Some(Trigger::Caught(_) | Trigger::Killed) => from,
            // Pinned memory does not show how much cache it needs.
            Some(Trigger::Thrashing(_)) => return self.forget_raise(),
            _ => return,
        };
        self.raise = Some(Raise {
            from,
            peak,
            grown: (peak, now),
        });
    }

    pub(crate) fn forget_raise(&mut self) {
        self.raise = None;
    }

    pub(crate) fn note_lowered(&mut self, now: Moment, baseline: &mut Baseline) {
        (self.lowered_at, baseline.last_move) = (now, LastMove::Down);
    }

    /// The container needs memory. If some went back a short while ago, that was too soon and the
    /// quiet time doubles. If it was away for long, a pause now and then costs less than keeping it.
    pub(crate) fn note_need(
        &mut self,
        now: Moment,
        baseline: &mut Baseline,
        quiet_time: Option<Duration>,
    ) {
        self.restart(now);
        if std::mem::take(&mut baseline.last_move) == LastMove::Down {
            let quiet = quiet_time.unwrap_or(Duration::MAX);
            let soon = quiet.saturating_mul(tuning::FLAPPING_QUIET_TIMES);
            let too_soon = now.since(self.lowered_at) <= soon.max(tuning::FLAPPING_WITHIN);
            let change = if too_soon { 1 } else { -1 };
            baseline.doublings = baseline.doublings.saturating_add_signed(change);
        }
    }

    pub(crate) fn has_lasted(&self, now: Moment, span: Duration) -> bool {
        now.since(self.since) >= span
    }

    /// A burst may be over within a second of its raise, and its peak must not pass for unused.
    pub(crate) fn awaits_peak(&self, now: Moment) -> bool {
        self.raise.is_some() && !self.has_lasted(now, tuning::PEAK_AWAITED)
    }

    /// The most that the kubelet may still take for the container's usage.
    pub(crate) fn remembered_usage(&self, now: Moment) -> Bytes {
        self.usages.within(now, tuning::KUBELET_REMEMBERS)
    }

    pub(crate) fn goal_after_quiet_time(
        &self,
        now: Moment,
        quiet_time: Duration,
        bounds: Bounds,
    ) -> Option<Goal> {
        let peak = self.loads.within(now, quiet_time);
        let limit = bounds
            .target(peak)
            .filter(|_| self.has_lasted(now, quiet_time))?;
        // While usage is well under the peak, wait for that to leave the window or to recur: one
        // lowering then does for two, and the line under it has room to stop a burst in.
        let latest = self.loads.within(now, quiet_time / tuning::LATEST_PART);
        let goes_deeper = Bounds { limit, ..bounds }.target(latest).is_some();
        let gains_room = (latest..peak).contains(&line::hard(limit, Bytes::ZERO));
        (!goes_deeper && !gains_room).then_some(Goal { limit, peak })
    }

    /// How far the latest raise can be trimmed, once growth has stopped.
    pub(crate) fn goal_after_overshoot(&self, now: Moment, bounds: Bounds) -> Option<Goal> {
        let peak = self.raise_at_rest_for(now, tuning::OVERSHOOT_QUIET)?.peak;
        Some(Goal {
            limit: bounds.target(peak)?,
            peak,
        })
    }

    /// The limit before the latest raise, if the peak has stayed within that.
    pub(crate) fn goal_after_needless_raise(
        &self,
        now: Moment,
        bounds: Bounds,
        baseline: &Baseline,
    ) -> Option<Goal> {
        let Raise { from, peak, .. } =
            self.raise_at_rest_for(now, doubled(tuning::NEEDLESS_QUIET, baseline))?;
        let limit = Bounds {
            floor: bounds.floor.max(from),
            ..bounds
        }
        .target(peak)?;
        (peak <= lower_target::fits_under(from, bounds.sensing)).then_some(Goal { limit, peak })
    }

    fn raise_at_rest_for(&self, now: Moment, span: Duration) -> Option<Raise> {
        self.raise
            .filter(|raise| now.since(raise.grown.1.max(self.since)) >= span)
    }
}

#[cfg(test)]
mod tests {
    use memlift_api::Resources;

    use super::*;
    use crate::container::demand::Sensing;
    use crate::testing::{at, mib};

    const MINUTE: Duration = Duration::from_secs(60);
    const BOUNDS: Bounds = Bounds {
        limit: Bytes::mib(1024),
        floor: Bytes::mib(256),
        sensing: Sensing::Brake,
    };

    /// The first second at which a lowering is due, and its limit.
    fn first_due(load_at: impl Fn(u32) -> u64) -> Option<(u32, Bytes)> {
        let mut quiet = Quiet::new(at(0.0));
        (0..600).find_map(|second| {
            let (now, load) = (at(second.into()), mib(load_at(second)));
            quiet.observe(now, Some(Use { load, usage: load }), Some(MINUTE));
            Some((
                second,
                quiet.goal_after_quiet_time(now, MINUTE, BOUNDS)?.limit,
            ))
        })
    }

    #[test]
    fn memory_goes_back_after_the_quiet_time() {
        assert_eq!(first_due(|_| 100), Some((60, mib(256))));
        assert_eq!(first_due(|_| 400), Some((60, mib(460))));
        assert_eq!(first_due(|_| 900), None);
    }

    #[test]
    fn a_peak_that_is_about_to_leave_the_window_is_waited_out() {
        assert_eq!(
            first_due(|second| if second < 20 { 400 } else { 100 }),
            Some((80, mib(256)))
        );
    }

    #[test]
    fn the_quiet_time_doubles_when_memory_is_soon_needed_again_and_halves_when_late() {
        let (mut quiet, mut baseline) = (Quiet::new(at(0.0)), Baseline::new(Resources::default()));
        let mut needed_after = |seconds: f64| {
            quiet.note_lowered(at(0.0), &mut baseline);
            quiet.note_need(at(seconds), &mut baseline, Some(MINUTE));
            doubled(MINUTE, &baseline).as_secs()
        };
        assert_eq!([10.0, 600.0, 601.0].map(&mut needed_after), [120, 240, 120]);
    }
}
