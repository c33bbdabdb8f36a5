//! Giving memory back: squeeze with the brake, lower, and guard the container until that is over.

use std::time::Duration;

use crate::baseline::LastMove;
use crate::brake;
use crate::cause::Cause;
use crate::demand::Sensing;
use crate::eligibility::Enrolment;
use crate::giveback::{self, BRIEF_QUIET, Guard, KUBELET_REMEMBERS, OVERSHOOT_QUIET, Quiet, Span};
use crate::message::Topic;
use crate::outbox::Outbox;
use crate::outlook::Outlook;
use crate::resize::{Lowering, Patch, Purpose, Setback, State};
use crate::sample::BrakeReading;
use crate::units::{Bytes, Moment};
use crate::values::LowerAfter;
use crate::view::KubeletProgress;

use super::Pod;

/// For a kubelet that never says that it has seen a lowering undone.
const LONGEST_GUARD: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub(super) struct Return {
    index: usize,
    guard: Guard,
    pub(super) freed: Bytes,
}

impl Pod {
    fn doubled(&self, index: usize, quiet: Duration) -> Option<Duration> {
        Some(giveback::quiet_time(quiet, self.record(index)?.doublings))
    }

    pub(super) fn quiet_time(&self, index: usize) -> Option<Duration> {
        match self.verdict.enrolments[index] {
            Enrolment::Leaving(_) => self.doubled(index, BRIEF_QUIET),
            Enrolment::Protected { settings, .. } => match settings.lower_after {
                LowerAfter::Quiet(quiet) => self.doubled(index, quiet),
                LowerAfter::Never => None,
            },
            Enrolment::Unprotected => None,
        }
    }

    /// What a lower limit has to hold. The kubelet lowers no limit under cache that cannot be
    /// squeezed out: what is charged to the pod itself and, without a brake, all of it.
    fn load(&self, now: Moment, index: usize, outlook: &Outlook) -> Option<Bytes> {
        let sample = &self.live_run(index)?.sample;
        Some(
            self.stray.usage
                + match self.sensing(now, index, outlook) {
                    Sensing::Brake => sample.pinned,
                    Sensing::SamplesOnly => sample.usage,
                },
        )
    }

    pub(super) fn note_need(&mut self, now: Moment, index: usize) {
        self.containers[index].quiet = Quiet::new(now);
        let away = now.since(self.containers[index].lowered_at);
        let flapping = self
            .quiet_time(index)
            .is_none_or(|quiet| giveback::is_flapping(away, quiet));
        if let Some(record) = self.record_mut(index) {
            record.note_need(if flapping { 1 } else { -1 });
        }
    }

    pub(super) fn track_quiet(&mut self, now: Moment, outlook: &Outlook) {
        for index in self.indices() {
            let calm = self.is_raised(index)
                && self
                    .live_run(index)
                    .is_some_and(|run| run.demand.want().is_none() && !run.trend.is_thrashing());
            let observed = self.load(now, index, outlook).zip(self.quiet_time(index));
            if let Some(run) = self.live_run(index).filter(|_| self.is_raised(index)) {
                let usage = run.sample.usage + self.stray.usage;
                self.containers[index]
                    .usage
                    .record(now, usage, KUBELET_REMEMBERS);
            }
            let container = &mut self.containers[index];
            container.overshoot = container
                .overshoot
                .zip(observed)
                .and_then(|(overshoot, (load, _))| overshoot.after(load));
            match observed.filter(|_| calm) {
                Some((load, window)) => container.quiet.record(now, load, window),
                None => container.quiet = Quiet::new(now),
            }
        }
    }

    /// The lowerings that `pick` finds due, as (limit, peak), if the pod may have any now.
    fn returns(
        &self,
        now: Moment,
        outlook: &Outlook,
        pick: impl Fn(usize, Span) -> Option<(Bytes, Bytes)>,
    ) -> Vec<Return> {
        let possible = self.indices().any(|index| self.is_raised(index))
            && outlook.lowering() == Lowering::Allowed
            && self.resize.may_lower(now)
            && self.may_resize(outlook)
            && self.indices().all(|index| {
                self.containers[index].guard.is_none() && self.want(now, index, outlook).is_none()
            });
        let due = |index: usize| {
            let run = self
                .live_run(index)
                .filter(|run| run.brake.cause() != Some(Cause::HoldSpent))?;
            let spec = self.spec(index)?;
            let span = Span {
                limit: spec.limit,
                floor: self.record(index)?.floor(spec),
                sensing: self.sensing(now, index, outlook),
            };
            let (limit, peak) = pick(index, span)?;
            let mut guard = Guard::new(now, limit, peak.max(run.sample.pinned + self.stray.usage));
            guard.line -= self.stray.usage;
            Some(Return {
                index,
                guard,
                freed: spec.limit - limit,
            })
        };
        self.indices()
            .filter(|_| possible)
            .filter_map(due)
            .collect()
    }

    /// Whether the container has been quiet for `span`, and is not growing now.
    fn has_rested(&self, now: Moment, index: usize, span: Duration) -> bool {
        self.containers[index].quiet.has_lasted(now, span)
            && self
                .live_run(index)
                .is_some_and(|run| run.trend.recent_rate() < run.sample.limit.scaled(1, 200))
    }

    /// A burst may be over within a second of its raise, and its peak must not pass for unused.
    pub(super) fn awaits_peak(&self, now: Moment, index: usize) -> bool {
        let container = &self.containers[index];
        container.overshoot.is_some()
            && self.is_raised(index)
            && !container.quiet.has_lasted(now, BRIEF_QUIET)
    }

    /// The lowering that returns what a raise overshot by, unless the usual one is due soon anyway.
    fn overshoot_due(&self, now: Moment, index: usize, span: Span) -> Option<(Bytes, Bytes)> {
        let peak = self.containers[index].overshoot?.peak;
        let wait = self.doubled(index, OVERSHOOT_QUIET)?;
        let due = wait * 2 < self.quiet_time(index)? && self.has_rested(now, index, wait);
        Some((span.target(peak).filter(|_| due)?, peak))
    }

    pub(super) fn idle_raises(&self, now: Moment, outlook: &Outlook) -> Vec<Return> {
        self.returns(now, outlook, |index, span| {
            let brief = self
                .quiet_time(index)
                .and(self.doubled(index, BRIEF_QUIET))?;
            let run = self.live_run(index)?;
            let idle = self.resize.may_recall(now) && self.has_rested(now, index, brief);
            let peak = (run.trend.peak() + self.stray.usage).max(self.load(now, index, outlook)?);
            let remembered = self.containers[index].usage.peak(now, KUBELET_REMEMBERS);
            Some((span.prompt_target(peak, remembered).filter(|_| idle)?, peak))
        })
    }

    pub(super) fn give_back_when_due(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        let due = self.returns(now, outlook, |index, span| {
            self.containers[index]
                .quiet
                .due(now, self.quiet_time(index)?, span)
        });
        self.squeeze(now, &due, "it has been quiet", out);
        let unused = self.returns(now, outlook, |index, span| {
            self.overshoot_due(now, index, span)
        });
        self.squeeze(now, &unused, "its burst did not need it", out);
    }

    pub(crate) fn give_back_early(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        let idle = self.idle_raises(now, outlook);
        self.resize.note_recall(now);
        self.squeeze(now, &idle, "another container needs the memory", out);
    }

    fn squeeze(&mut self, now: Moment, returns: &[Return], why: &str, out: &mut Outbox) {
        for &Return {
            index,
            guard,
            freed,
        } in returns
        {
            self.containers[index].guard = Some(guard);
            self.resize.squeeze(now);
            out.log(
                &self.view.id,
                Some(self.name(index)),
                Topic::Squeezing,
                format!("giving back {freed}: {why}"),
            );
        }
    }

    fn guards(&self) -> impl Iterator<Item = (usize, Guard)> {
        self.indices()
            .filter_map(|index| Some((index, self.containers[index].guard?)))
    }

    pub(super) fn returning(&self) -> Bytes {
        let lowering = match self.resize.state() {
            State::Squeezing { .. } => true,
            State::Sent(Patch { purpose, .. }) | State::Accepted { purpose, .. } => {
                *purpose == Purpose::Lower
            }
            _ => false,
        };
        let freed = |(index, guard): (usize, Guard)| {
            Some(self.containers[index].size?.held.limit - guard.limit)
        };
        self.guards().filter(|_| lowering).filter_map(freed).sum()
    }

    /// Whether a lowering that is under way would hurt one of its containers.
    pub(super) fn regrets_lowering(&self) -> bool {
        self.guards().any(|(index, guard)| {
            let floor = self
                .record(index)
                .zip(self.spec(index))
                .map(|(record, spec)| record.floor(spec));
            floor.is_none_or(|floor| floor > guard.limit)
                || self.live_run(index).is_none_or(|run| {
                    brake::catches(guard.line, run.sample.pinned)
                        || run.trend.is_thrashing()
                        || run.brake.cause() == Some(Cause::HoldSpent)
                })
        })
    }

    /// Sends the lowering once a sample shows every container under its guard.
    pub(super) fn lower_when_squeezed(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        let squeezed = |(index, guard): (usize, Guard)| {
            self.live_run(index).is_some_and(|run| {
                !brake::overrun(guard.line, run.sample.usage)
                    && (matches!(run.sample.brake, BrakeReading::Armed(line) if line <= guard.line)
                        || self.sensing(now, index, outlook) == Sensing::SamplesOnly)
            })
        };
        if !self.may_resize(outlook) || !self.guards().all(squeezed) {
            return;
        }
        let target =
            |(index, guard): (usize, Guard)| Some((index, self.spec(index)?.moved_to(guard.limit)));
        let targets: Vec<_> = self.guards().filter_map(target).collect();
        for (index, _) in &targets {
            (
                self.containers[*index].trigger,
                self.containers[*index].lowered_at,
            ) = (None, now);
            self.containers[*index].overshoot = None;
            if let Some(record) = self.record_mut(*index) {
                record.last_move = LastMove::Down;
            }
        }
        self.send(now, Purpose::Lower, &targets, out);
    }

    pub(super) fn abandon_squeeze(&mut self, now: Moment) {
        for container in self
            .containers
            .iter_mut()
            .filter(|container| container.guard.is_some())
        {
            (container.guard, container.quiet) = (None, Quiet::new(now));
        }
    }

    /// A lowering that was undone may still be in the kubelet's hands. The guard stays until the
    /// kernel shows the lower limit or the kubelet has moved on to the newer spec.
    pub(super) fn advance_guards(&mut self, now: Moment) {
        let undoing = matches!(
            self.resize.state(),
            State::RollingBack {
                setback: Setback::Needed,
                ..
            }
        );
        let concluded =
            !self.resize.is_open() && !matches!(self.resize.state(), State::Squeezing { .. });
        for index in self.indices() {
            let Some(size) = self.containers[index].size else {
                continue;
            };
            let pinned = self.live_run(index).map(|run| run.sample.pinned);
            let moved_on = self.view.kubelet == KubeletProgress::CaughtUp
                && self.view.pending.is_none()
                && self.view.containers[index].status.allocated == Some(size.spec.request);
            let container = &mut self.containers[index];
            match (container.guard, pinned) {
                (Some(guard), Some(_)) if size.held.limit <= guard.limit => container.guard = None,
                (Some(guard), _)
                    if concluded
                        && (moved_on
                            || (self.view.pending.is_none()
                                && now.since(guard.since) >= LONGEST_GUARD)) =>
                {
                    (container.guard, container.quiet) = (None, Quiet::new(now));
                }
                (None, Some(pinned))
                    if undoing && pinned < size.spec.limit && size.spec.limit < size.held.limit =>
                {
                    container.guard = Some(Guard::new(now, size.spec.limit, size.spec.limit));
                }
                _ => {}
            }
        }
    }
}
