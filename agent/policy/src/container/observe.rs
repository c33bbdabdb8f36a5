//! Brings a container's parts up to date, and tells `quiet` what starts the quiet time again or
//! doubles it.

use memlift_api::{Baseline, Bytes};

use super::demand::{Terms, Throttle};
use super::ledger::{Author, Facts, Ledger, Progress};
use super::line::{self, Load};
use super::quiet::Use;
use super::run::{Life, Run};
use super::runtime_check::Cgroup;
use super::{Container, baseline, give_back};
use crate::context::Turn;
use crate::io::{
    ContainerView, Event, LogLine, MetricEvent, Motive, Move, PodLevelUsage, PodView, Resized,
    RunState, Trigger,
};
use crate::time::Moment;
use crate::tuning;

/// What the rest of the pod means for one container.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surroundings<'a> {
    pub(crate) pod: &'a PodView,
    /// What its demand goes by, if it runs.
    pub(crate) load: Load,
    /// What its pod would have left if no container had been raised.
    pub(crate) spare: Bytes,
    pub(crate) pod_level: PodLevelUsage,
}

impl Container {
    /// `presumed` made any change that `managedFields` name no author for. Returns whether someone
    /// else has taken a raise back.
    pub(crate) fn observe_view(&mut self, view: &ContainerView, presumed: Author) -> bool {
        let earlier = self.spec();
        self.view.clone_from(view);
        let Some(memory) = view.memory.as_ref() else {
            self.baseline = None;
            return false;
        };
        if earlier != self.spec() {
            self.resized_by = presumed;
        }
        self.split.observe_spec(memory.resources);
        let known = self.baseline.get_or_insert(Baseline::new(memory.resources));
        baseline::follow(known, memory, earlier.unwrap_or(memory.resources), presumed)
    }

    /// Comes before [`Self::observe`], because the pod's cgroup and its resize are judged by the
    /// ledgers of all containers.
    pub(crate) fn observe_ledger(&mut self, progress: Progress, turn: &Turn) {
        let (Some(memory), Some(baseline)) = (&self.view.memory, &self.baseline) else {
            return self.ledger = None;
        };
        let (limit, status, run) = (memory.resources.limit, &self.view.status, self.run());
        let applied = self.last_applied().unwrap_or(limit);
        let fits = match self.give_back.target() {
            // A very small raise leaves no room above the old limit to stop a burst in.
            _ if applied.is_under(limit) => applied.min(line::tripwire(limit)),
            None if !limit.is_under(applied) => self.pinned().max(line::tripwire(limit)),
            _ => self.pinned(),
        };
        let target = self.give_back.target().filter(|it| it.limit == limit);
        let is_credible = |run: &Run| {
            status.is_running(&run.sample.id)
                && self.may_be_written(turn)
                && !self.has_foreign_limit()
        };
        let facts = Facts {
            accepted: target.unwrap_or(self.pending_limit(limit, fits)),
            author: baseline::author(baseline, memory, applied, self.resized_by),
            reported: status.limit.filter(|_| run.is_none_or(is_credible)),
            kernel: run.map(|run| run.sample.limits),
            progress: if self.is_catching_up() {
                Progress::Rewriting
            } else {
                progress
            },
            page: turn.node.config.page_size,
        };
        match &mut self.ledger {
            Some(ledger) => ledger.observe(facts),
            None => self.ledger = Some(Ledger::new(facts)),
        }
    }

    /// Returns the limit's move, if the kubelet has just applied one.
    pub(crate) fn observe(&mut self, around: Surroundings, turn: &mut Turn) -> Option<Move> {
        let now = turn.now;
        (self.runtime_check).observe(now, self.cgroup(), turn.node.config.scope);
        if self.run().is_some() {
            (self.runtime_check).observe_limit(now, self.drift(), around.pod);
        }
        self.observe_run(around, turn);
        let ledger = self.ledger.as_ref()?;
        let landing = self.landing.observe_kubelet(now, ledger);
        let moved = self.landing.observe_kernel(ledger);
        let is_to_tell = ledger.author() == Author::Memlift
            && (self.run().is_some() || self.view.has_completed() || !self.view.has_finished());
        if let Some(landing) = landing.filter(|_| is_to_tell) {
            self.give_back.note_landing();
            self.reporter.log(LogLine::Applied(landing.moved.to), turn);
            if let Some(took) = self.run().and(landing.took) {
                self.reporter.count(MetricEvent::Applied(took), turn);
            }
        }

        let is_covered = self.kills.raise_after_kill(now, ledger.limit()).is_none();
        if is_covered || (moved.is_some() && ledger.author() == Author::Other) {
            self.kills.drop_raise();
        }
        if let Some(moved) = moved.filter(|_| is_to_tell) {
            self.tell_new_limit(moved, turn);
        }
        self.observe_quiet(now, self.used(self.sensing(turn), around.pod_level));
        landing.map(|landing| landing.moved)
    }

    fn cgroup(&self) -> Cgroup {
        match (self.run(), &self.view.status.state) {
            (Some(run), _) => Cgroup::Found(run.sample.swap),
            (None, RunState::Running(id))
                if self.kills.last_run().is_none() && self.kills.seen(id).is_none() =>
            {
                Cgroup::Missing
            }
            (None, _) => Cgroup::NotExpected,
        }
    }

    fn observe_run(&mut self, around: Surroundings, turn: &Turn) -> Option<()> {
        let ledger = self.ledger.as_ref()?;
        let (accepted, applied) = (ledger.accepted(), ledger.by_kubelet());
        // The kubelet moves its line as it applies a raise.
        let request = self.spec_at(applied)?.request;
        let is_throttled = |run: &Run| !ledger.is_early() && run.is_throttled_by_kubelet(request);
        let terms = Terms {
            throttle: if self.run().is_some_and(is_throttled) {
                Throttle::Reached
            } else {
                Throttle::Clear
            },
            // A raise that someone else has reverted lasts only while it is in use.
            limit: ledger.limit().min(accepted.max(applied)),
            baseline: accepted - self.lent(),
            sensing: self.sensing(turn),
        };
        if let Some(run) = self.runs.iter_mut().find(|run| run.life == Life::Alive) {
            run.demand.observe(&run.trend, around.load, terms);
            run.observe_baseline(self.baseline.as_ref()?.limit, around.spare);
            self.peak = self.peak.max(Some(run.sample.pinned));
            let started_with = applied + (run.first_limit - applied).nearest_mib();
            let id = run.sample.id.clone();
            self.note_start(&id, started_with);
        }
        // In observe mode the limit stays, and so does the need. It is reported again once it has
        // gone and come back.
        let last_seen = self.dry_run?;
        self.kills.drop_raise();
        let last_seen = self.demand().map_or(last_seen, |_| turn.now);
        let is_recent = turn.now.since(last_seen) < tuning::DRY_RUN_FORGOTTEN_AFTER;
        self.dry_run = is_recent.then_some(last_seen);
        Some(())
    }

    fn tell_new_limit(&mut self, moved: Move, turn: &mut Turn) {
        self.reporter.start_afresh();
        let to = self.spec().unwrap_or_default();
        let from = self.spec_at(moved.from).unwrap_or(to);
        let (trigger, resized) = (self.trigger(), Resized { from, to });
        if self.is_early() {
            self.reporter.log(LogLine::Granted(moved.to), turn);
        }
        if moved.to > moved.from {
            // A container that waited for the raise was not quiet, however flat.
            self.give_back.quiet.restart(turn.now);
            let run = self.runs.iter_mut().find(|run| run.life == Life::Alive);
            let held =
                run.and_then(|run| run.held.note_raised(turn.now, run.brake.holding_since()));
            let event = Event::Raised(resized, trigger, self.view.queue(), held);
            return self.reporter.event(event, turn);
        }
        let event = Event::Lowered(resized, trigger.filter(|it| !it.is_need()));
        self.reporter.event(event, turn);
        if trigger.is_none() {
            self.note_lowered(turn.now);
        }
    }

    fn observe_quiet(&mut self, now: Moment, used: Option<Use>) {
        let (used, quiet_time) = (used.filter(|_| self.is_raised()), self.quiet_time());
        self.give_back.quiet.observe(now, used, quiet_time);
        let is_calm = |run: &Run| run.demand.want().is_none() && !run.trend.is_thrashing();
        if !self.run().is_some_and(is_calm) {
            self.give_back.quiet.restart(now);
        }
    }

    /// A resize has been sent that is no rollback.
    pub(crate) fn note_patch(&mut self, now: Moment, moved: Move, trigger: Option<Trigger>) {
        self.landing.note_patch(now, trigger);
        if moved.to < moved.from {
            // Whatever it is for, cache must stay under the new limit until the kubelet has looked.
            let unprepared = self.pending_limit(moved.to, self.pinned());
            return (self.give_back).lower(self.give_back.target().unwrap_or(unprepared));
        }
        self.give_back.quiet.note_raise(now, moved.from, trigger);
        if trigger.is_none_or(Trigger::is_need) {
            self.runs.iter_mut().for_each(|run| run.held.note_asked());
            self.note_need(now);
        }
    }

    pub(crate) fn note_rollback(&mut self) {
        self.landing.note_rollback();
    }

    /// Calls a lowering off because its memory is needed.
    pub(crate) fn undo_lowering(&mut self, now: Moment) {
        if let give_back::State::Lowering(_) = self.give_back.state() {
            self.note_lowered(now);
            self.note_need(now);
            self.give_back.call_off(now);
        }
    }

    /// It needs more memory, or what is on its way back.
    fn note_need(&mut self, now: Moment) {
        let quiet_time = self.quiet_time();
        if let Some(baseline) = &mut self.baseline {
            self.give_back.quiet.note_need(now, baseline, quiet_time);
        }
    }

    /// A trim keeps the peak, so needing more afterwards is growth, and not flapping.
    fn note_lowered(&mut self, now: Moment) {
        if let Some(baseline) = &mut self.baseline
            && self.give_back.motive() != Motive::Overshoot
        {
            self.give_back.quiet.note_lowered(now, baseline);
        }
    }
}
