//! Keeps the baseline true to the pod, and the annotation true to the baseline.

use crate::baseline::{BASELINE_KEY, Ledger, LedgerError, Record, Start};
use crate::config::Mode;
use crate::eligibility::Intent;
use crate::happening::Happening;
use crate::message::{Outcome, Reason};
use crate::outbox::Outbox;
use crate::outlook::{Outlook, Support};
use crate::text::relayed;
use crate::units::{Bytes, Moment, RunId};
use crate::view::{Owner, Phase, PodView};

use super::{Pod, Samples};

impl Pod {
    pub(super) fn update_ledger(&mut self, before: &PodView) {
        let annotation = self.view.annotations.get(BASELINE_KEY);
        if annotation != before.annotations.get(BASELINE_KEY) {
            self.stored = annotation.map(|text| Ledger::parse(text));
            if before.containers.is_empty() || self.unreadable.is_some() {
                self.load_ledger();
            } else if self.stored.is_none() {
                // Removing the annotation is how a user ends a stand-down.
                self.ledger.reverts = 0;
            }
        }
        let mut records = std::mem::take(&mut self.ledger.containers);
        let mut reverted = false;
        for (index, container) in self.view.containers.iter().enumerate() {
            let Some(memory) = container
                .memory
                .as_ref()
                .filter(|_| container.kind.is_resizable())
            else {
                continue;
            };
            let mut record = records
                .remove(&container.name)
                .unwrap_or(Record::new(memory.resources));
            let earlier = before
                .containers
                .get(index)
                .and_then(|earlier| earlier.memory.as_ref());
            let mut memory = memory.clone();
            if let Some(earlier) = earlier {
                // Without managedFields, a change while memlift had none open is someone else's.
                let owner = |owner: Owner, changed: bool| match owner {
                    Owner::Nobody if changed && !self.resize.is_open() => Owner::Other,
                    owner => owner,
                };
                let (now, then) = (memory.resources, earlier.resources);
                memory.request_owner = owner(memory.request_owner, now.request != then.request);
                memory.limit_owner = owner(memory.limit_owner, now.limit != then.limit);
                reverted |= memory.limit_owner == Owner::Other
                    && then.limit > record.limit
                    && now.limit <= record.limit;
            }
            record.follow(&memory);
            self.ledger
                .containers
                .insert(container.name.clone(), record);
        }
        self.ledger.reverts = self.ledger.reverts.saturating_add(reverted.into());
    }

    fn load_ledger(&mut self) {
        let mut memories = self
            .view
            .containers
            .iter()
            .filter_map(|container| container.memory.as_ref());
        let ever_resized = memories.any(|memory| memory.limit_owner == Owner::Memlift);
        (self.ledger, self.unreadable) = match self.stored.clone() {
            Some(Ok(ledger)) => (ledger, None),
            // Writing over these would lose the original limits.
            Some(Err(error)) if ever_resized || matches!(error, LedgerError::Newer(_)) => {
                (Ledger::default(), Some(error))
            }
            _ => (Ledger::default(), None),
        };
    }

    pub(super) fn record(&self, index: usize) -> Option<&Record> {
        self.ledger.containers.get(self.name(index))
    }

    pub(super) fn record_mut(&mut self, index: usize) -> Option<&mut Record> {
        self.ledger
            .containers
            .get_mut(&self.view.containers[index].name)
    }

    pub(super) fn has_start_of(&self, index: usize, id: &RunId) -> bool {
        let started = self
            .record(index)
            .and_then(|record| record.started.as_ref());
        started.is_some_and(|start| *start.id == *id.0)
    }

    pub(super) fn set_start(&mut self, index: usize, id: &RunId, limit: Bytes) {
        if !self.has_start_of(index, id)
            && let Some(record) = self.record_mut(index)
        {
            record.started = Some(Start {
                id: id.0.to_string(),
                limit,
            });
        }
    }

    pub(super) fn note_start(&mut self, index: usize) {
        if let (Some(run), Some(size)) = (self.live_run(index), self.containers[index].size) {
            let limit = size.held.limit + (run.first_limit - size.held.limit).nearest_mib();
            self.set_start(index, &run.sample.id.clone(), limit);
        }
    }

    pub(super) fn is_baseline_stored(&self) -> bool {
        matches!(&self.stored, Some(Ok(stored)) if stored.has_baselines_of(&self.ledger))
    }

    fn may_store(&self, outlook: &Outlook) -> bool {
        matches!(outlook.support, Support::Resizes(_))
            && outlook.config.mode == Mode::Enforce
            && self.view.phase == Phase::Live
            && self.unreadable.is_none()
    }

    /// An annotation that memlift did not write is not its to remove.
    pub(super) fn has_baseline_to_remove(&self, outlook: &Outlook) -> bool {
        self.may_store(outlook)
            && self.stored.is_some()
            && self.verdict.intent == Intent::Out
            && self.view.baseline_owner != Owner::Other
    }

    pub(super) fn advance_store(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        if !self.store.is_ready(now) || !self.may_store(outlook) {
            return;
        }
        let raised = self.indices().any(|index| self.is_raised(index));
        let outdated = match (&self.stored, self.verdict.intent) {
            (None, _) => self.indices().any(|index| self.is_enrolled(index)),
            (Some(_), Intent::Out) if !raised && !self.is_busy() => {
                // Only a sample shows whether an earlier agent's lowering has landed.
                if self.has_baseline_to_remove(outlook) && self.samples != Samples::None {
                    out.call(&self.view.id, self.store.send(None));
                }
                return;
            }
            (Some(Err(_)), _) => true,
            (Some(Ok(stored)), _) if *stored == self.ledger => false,
            // Starts only matter to a lowering, so a restart at the baseline costs no call.
            (Some(Ok(stored)), _) => {
                raised || stored.clone().without_starts() != self.ledger.clone().without_starts()
            }
        };
        if outdated {
            out.call(&self.view.id, self.store.send(Some(self.ledger.render())));
        }
    }

    pub(super) fn handle_stored(&mut self, now: Moment, outcome: &Outcome, out: &mut Outbox) {
        if let Some(refusal) = self.store.handle_outcome(now, outcome) {
            let message = format!(
                "The annotation {BASELINE_KEY}, without which memlift resizes nothing, was refused: {}",
                relayed(&refusal)
            );
            self.tell(now, None, Reason::ResizeRefused, &message, out);
            self.count(None, Happening::Refused { reason: "baseline" }, out);
        }
    }
}
