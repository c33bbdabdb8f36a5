//! Keeps each container's gap, and follows the kubelet through a patch of a request or a limit alone.

use memlift_api::{Baseline, Gap};

use super::backing;
use super::state::PodState;
use crate::config::Config;
use crate::container::ledger::Drift;
use crate::context::{Backing, Turn};
use crate::io::{Event, Owner};

/// The gap is stored with the baseline, so it is there before the first resize. It stays when the
/// setting is turned off, so that what is overcommitted then still goes back.
pub(super) fn note_gaps(pod: &mut PodState, config: &Config) {
    if backing::of(&pod.view, config) == Backing::Required {
        return;
    }
    for container in pod.containers.iter_mut().filter(|it| it.is_enrolled()) {
        if let (Some(spec), Some(baseline)) = (container.spec(), &mut container.baseline) {
            baseline.gap.get_or_insert(Gap(spec.gap()));
        }
    }
}

/// Comes before the containers' ledgers are brought up to date.
pub(super) fn observe(pod: &mut PodState, turn: &mut Turn) {
    let is_held_up = pod.has_stray_objection();
    for container in pod.containers.iter_mut().filter(|it| it.has_gap()) {
        let Some(memory) = &container.view.memory else {
            continue;
        };
        let (spec, is_own) = (memory.resources, memory.request_owner != Owner::Other);
        let allocated = container.view.status.allocated.unwrap_or(spec.request);
        let is_limit_applied = container
            .ledger()
            .is_some_and(|it| it.drift() == Drift::None);
        let is_raised = |it: &Baseline| (it.request..spec.request).contains(&allocated);
        if pod.view.is_applied() && allocated == spec.request {
            if let Some(moved) = container.split.note_applied(spec) {
                let event = Event::CaughtUp(moved, container.overcommitted());
                container.reporter.event(event, turn);
            }
        } else if is_held_up
            && is_own
            && is_limit_applied
            && container.baseline.as_ref().is_some_and(is_raised)
        {
            container.split.adopt(turn.now, spec, allocated);
        }
    }
}
