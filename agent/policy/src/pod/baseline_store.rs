//! The `memlift.io/baseline` annotation: what it says, and the call that writes it.
//!
//! It is read once. From then on each container's own baseline is the truth, and the annotation
//! follows it.

use std::collections::BTreeMap;

use memlift_api::{BASELINE_KEY, Baseline, BaselineError, Baselines, Blocker};

use crate::call::Call;
use crate::container::ledger::Author;
use crate::container::{Container, baseline};
use crate::io::{Event, Outcome, Owner, PodView, Refusal};
use crate::time::Moment;

#[derive(Debug, Default)]
pub(super) struct BaselineStore {
    stored: Option<Result<Baselines, BaselineError>>,
    /// Why the annotation can be neither used nor written over.
    pub(super) unreadable: Option<BaselineError>,
    /// How often someone else has taken a raise back.
    pub(super) reverts: u32,
    /// Of `spec.resources`.
    pub(super) pod: Option<Baseline>,
    /// With the value that it writes; `None` removes the annotation.
    pub(super) call: Call<Option<String>>,
}

impl BaselineStore {
    /// Returns the baselines for the containers to adopt, if they are to be read anew.
    pub(super) fn observe(
        &mut self,
        before: Option<&PodView>,
        pod: &PodView,
    ) -> Option<BTreeMap<String, Baseline>> {
        let annotation = pod.annotations.get(BASELINE_KEY);
        if annotation == before.and_then(|before| before.annotations.get(BASELINE_KEY)) {
            return None;
        }
        self.stored = annotation.map(|text| Baselines::parse(text));
        if before.is_some() && self.unreadable.is_none() {
            // Removing the annotation is how a user ends a stand-down.
            self.reverts = self.stored.as_ref().map_or(0, |_| self.reverts);
            return None;
        }
        let mut memories = pod.containers.iter().flat_map(|it| &it.memory);
        // Nothing tells who has resized `spec.resources`.
        let was_ever_resized =
            pod.memory.is_some() || memories.any(|it| it.limit_owner == Owner::Memlift);
        // Writing over these would lose the original limits.
        let is_precious =
            |error: &BaselineError| was_ever_resized || matches!(error, BaselineError::Newer(_));
        self.unreadable = self
            .stored
            .clone()
            .and_then(Result::err)
            .filter(is_precious);
        let stored = self.stored.clone().and_then(Result::ok);
        self.reverts = stored.as_ref().map_or(0, |stored| stored.reverts);
        self.pod = stored.as_ref().and_then(|stored| stored.pod.clone());
        Some(stored.map(|stored| stored.containers).unwrap_or_default())
    }

    pub(super) fn follow_pod(&mut self, before: Option<&PodView>, pod: &PodView, presumed: Author) {
        let Some(memory) = &pod.memory else {
            return self.pod = None;
        };
        let earlier = before.and_then(|it| it.memory.as_ref()).unwrap_or(memory);
        let known = self.pod.get_or_insert(Baseline::new(memory.resources));
        baseline::follow(known, memory, earlier.resources, presumed);
    }

    pub(super) fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether it holds every container's request and limit, so that a resize may be sent.
    pub(super) fn has_baselines_of(&self, containers: &[Container]) -> bool {
        self.agrees(containers, |stored, own| {
            (stored.resources(), stored.gap) == (own.resources(), own.gap)
        })
    }

    /// Starts only matter to a lowering, so a restart at the baseline costs no call.
    pub(super) fn is_up_to_date(&self, containers: &[Container]) -> bool {
        let is_raised = containers.iter().any(Container::is_raised);
        let count = containers.iter().flat_map(|it| &it.baseline).count();
        let same = |stored: &Baseline, own: &Baseline| {
            (stored.resources(), stored.last_move, stored.doublings)
                == (own.resources(), own.last_move, own.doublings)
                && stored.gap == own.gap
                && (stored.started == own.started || !is_raised)
        };
        matches!(&self.stored, Some(Ok(stored)) if (stored.reverts, stored.containers.len()) == (self.reverts, count))
            && self.agrees(containers, same)
    }

    fn agrees(
        &self,
        containers: &[Container],
        same: impl Fn(&Baseline, &Baseline) -> bool,
    ) -> bool {
        let Some(Ok(stored)) = &self.stored else {
            return false;
        };
        stored.pod == self.pod
            && containers.iter().all(|container| {
                let own = container.baseline.as_ref();
                own.is_none_or(|own| {
                    stored
                        .containers
                        .get(&*container.name)
                        .is_some_and(|stored| same(stored, own))
                })
            })
    }

    pub(super) fn render(&self, containers: &[Container]) -> String {
        let named =
            |container: &Container| Some((container.name.to_string(), container.baseline.clone()?));
        let mut baselines =
            Baselines::new(containers.iter().filter_map(named).collect(), self.reverts);
        baselines.pod.clone_from(&self.pod);
        baselines.render()
    }

    pub(super) fn handle_outcome(&mut self, now: Moment, outcome: &Outcome) -> Option<Event> {
        let sent = self.call.in_flight()?;
        let refusal = match outcome {
            Outcome::Done(pod) if pod.annotations.get(BASELINE_KEY) == sent.as_ref() => {
                self.call.succeed();
                return None;
            }
            Outcome::Gone | Outcome::Failed(_) => {
                self.call.fail(now);
                return None;
            }
            Outcome::Done(_) => Refusal::BaselineChanged,
            Outcome::Forbidden { message, .. } | Outcome::Invalid(message) => {
                Refusal::BaselineDenied(message.clone())
            }
        };
        self.call.refuse(now, Blocker::Refused);
        Some(Event::Refused(refusal))
    }
}
