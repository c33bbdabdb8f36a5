//! Drives the pod's resize: feeds its state machine, and sends what it calls for.

use crate::brake;
use crate::config::Mode;
use crate::demand::Trigger;
use crate::happening::Happening;
use crate::message::{Action, Call, Note, Step, Topic};
use crate::outbox::Outbox;
use crate::outlook::Outlook;
use crate::poll::Doubt;
use crate::resize::{Drift, Facts, Patch, Purpose, Setback, State, Urge};
use crate::units::{Bytes, Moment, Resources};
use crate::view::{ContainerTrait, Owner, Phase};

use super::Pod;

impl Pod {
    pub(super) fn advance_resize(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        if outlook.config.mode == Mode::Observe {
            return;
        }
        self.track_quiet(now, outlook);
        let squeezing = |pod: &Self| matches!(pod.resize.state(), State::Squeezing { .. });
        let was_squeezing = squeezing(self);
        let facts = Facts {
            pod: &self.view,
            drift: self.drift(),
            urge: self.urge(now, outlook),
            lowering: outlook.lowering(),
        };
        let news = self.resize.advance(now, facts);
        self.tell_news(now, news, out);
        if was_squeezing && !squeezing(self) {
            self.abandon_squeeze(now);
        }
        self.advance_guards(now);
        match self.resize.state() {
            State::RollingBack { setback, send_at }
                if now >= *send_at && self.view.phase == Phase::Live =>
            {
                self.roll_back(now, setback.clone(), out);
            }
            State::Idle => {
                for index in self.indices() {
                    if self.uncapped_want(now, index).is_some() && self.shortfall() == Bytes::ZERO {
                        self.tell_ceiling(now, index, out);
                    }
                }
                self.repair_downwards(now, outlook, out);
                self.give_back_when_due(now, outlook, out);
            }
            State::Squeezing { .. } => self.lower_when_squeezed(now, outlook, out),
            _ => {}
        }
    }

    /// A spec below the kernel comes first: that is the one that can kill.
    fn drift(&self) -> Drift {
        let drifts = self.drifted().map(|index| self.drift_of(index));
        drifts
            .max_by_key(|drift| *drift == Drift::SpecBelow)
            .unwrap_or(Drift::None)
    }

    fn urge(&self, now: Moment, outlook: &Outlook) -> Urge {
        let unserved = |index: usize| {
            self.drift_of(index) != Drift::SpecAbove && self.want(now, index, outlook).is_some()
        };
        if self.regrets_lowering() || self.indices().any(unserved) {
            Urge::NeedsMemory
        } else {
            Urge::Calm
        }
    }

    fn roll_back(&mut self, now: Moment, setback: Setback, out: &mut Outbox) {
        let target = |index: usize| {
            let memory = self.view.containers[index].memory.as_ref()?;
            // The kernel may hold even less, if someone else's raise had not landed either.
            let held = self.containers[index].size?.held;
            let held = held.moved_to(held.limit.max(self.baseline(index)?.limit));
            // A request that someone else has set since is the new baseline, and stays if it can.
            let request = match memory.request_owner {
                Owner::Other => held.request.max(memory.resources.request).min(held.limit),
                _ => held.request,
            };
            Some((index, Resources { request, ..held }))
        };
        let targets: Vec<(usize, Resources)> = self.drifted().filter_map(target).collect();
        for (index, _) in &targets {
            self.note_need(now, *index);
        }
        self.send(now, Purpose::Rollback(setback), &targets, out);
    }

    pub(super) fn send(
        &mut self,
        now: Moment,
        purpose: Purpose,
        targets: &[(usize, Resources)],
        out: &mut Outbox,
    ) {
        let step = |&(index, to): &(usize, Resources)| {
            let container = &self.view.containers[index];
            Some(Step::new(container, container.memory.as_ref()?, to))
        };
        let steps: Vec<Step> = targets.iter().filter_map(step).collect();
        out.call(&self.view.id, Call::Resize(steps.clone()));
        for (step, (index, _)) in steps.iter().zip(targets) {
            let message = format!(
                "asked for a limit of {} in place of {}",
                step.to.limit, step.from.limit
            );
            let mut note =
                Note::new(Topic::Patched, message).about(&self.view.id, Some(&step.container));
            note.caught_at = self
                .live_run(*index)
                .and_then(|run| run.brake.holding_since());
            out.push(Action::Log(note));
            self.containers[*index].patched_at =
                (!matches!(purpose, Purpose::Rollback(_))).then_some(now);
        }
        self.resize.send(Patch { steps, purpose });
    }

    /// Notices that the kernel holds a new spec.
    pub(super) fn note_landing(&mut self, now: Moment, index: usize, out: &mut Outbox) {
        let run = self.live_run(index).map(|run| run.sample.id.clone());
        let container = &mut self.containers[index];
        let Some(size) = container.size else {
            return;
        };
        let before = *container.settled.get_or_insert(size.held.limit);
        if size.held != size.spec || before == size.spec.limit {
            return;
        }
        container.settled = Some(size.spec.limit);

        if container.trigger == Some(Trigger::Repair) {
            container.repaired = run;
        }
        let patched_at = container.patched_at.take();
        if container.run.is_some() {
            self.outdated.clone_from(&self.view.pending);
        }
        let never_again = self.view.containers[index]
            .traits
            .contains(&ContainerTrait::NeverRestarted);
        if self.is_ours(index) && (self.live_run(index).is_some() || !never_again) {
            if let Some(sent) = patched_at.filter(|_| self.live_run(index).is_some()) {
                self.count(Some(index), Happening::Applied(now.since(sent)), out);
            }
            self.tell_landing(now, index, before, size.spec.limit, out);
        }
        if !self.is_ours(index) || self.owed(now, index, size.spec.limit).is_none() {
            self.containers[index].debt = None;
        }
    }

    pub(super) fn doubt(&self) -> Doubt {
        let nameless = self.runs.iter().any(|run| {
            run.identity.container().is_none()
                && matches!(run.brake.state(), brake::State::Holding { .. })
        });
        match self.resize.state() {
            State::Rereading { .. } => Doubt::Blocking,
            _ if self.is_busy() || self.has_foreign_resize() || nameless => Doubt::Expecting,
            _ => Doubt::None,
        }
    }
}
