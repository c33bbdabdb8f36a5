//! What comes of a resize that is given up: a rollback, or a stranded raise while there can be none.
//! The timeouts are in `Resize::reason_to_give_up`.

use super::change::{Change, Target};
use super::grant;
use super::situation::Situation;
use crate::container::Container;
use crate::container::ledger::{Author, Drift};
use crate::io::Phase;
use crate::pod::resize::{Kind, State, Urge};

pub(super) fn change(situation: &Situation, urge: Urge) -> Option<Change> {
    let Situation { now, pod, node, .. } = *situation;
    if pod.view.phase != Phase::Live {
        return None;
    }
    let drift = pod.own_drift();
    // A raise may have landed unseen, and taking that back could kill.
    if drift == Drift::SpecAbove && !pod.sampler.is_steady(now) && pod.view.pending.is_none() {
        return None;
    }
    // Once the kubelet is done, a higher limit in the kernel is an old reading, or someone else's.
    if drift == Drift::None || (drift == Drift::SpecBelow && pod.view.is_applied()) {
        return None;
    }
    // A raise that lands just after its rollback is kept only for a container that may be using it.
    let is_at_risk =
        |it: &Container| it.run().is_some() && it.drift_by(Author::Memlift) == Drift::SpecBelow;
    if !pod.resize.is_open() && !pod.containers.iter().any(is_at_risk) {
        return None;
    }
    // Only a limit that falls can hurt, or be refused by Kubernetes 1.33.
    let can_undo = pod.drift_by(Author::Memlift) != Drift::SpecAbove
        || (node.can_lower() && grant::can_take_back(pod));
    if let Some(reason) = pod.resize.rollback_due(now) {
        // The kernel goes first, so that it never holds more than the spec.
        if drift == Drift::SpecAbove && pod.containers.iter().any(Container::is_early) {
            return (!can_undo).then(|| Change::Strand(reason.clone()));
        }
        let targets = pod.containers.iter().filter_map(target).collect();
        return Some(Change::Send(Kind::Rollback(reason.clone()), targets));
    }
    if let State::Stranded(reason) = pod.resize.state() {
        return can_undo.then(|| Change::GiveUp(reason.clone()));
    }
    let reason = pod.resize.reason_to_give_up(now, &pod.view, drift, urge)?;
    Some(if can_undo {
        Change::GiveUp(reason)
    } else {
        Change::Strand(reason)
    })
}

/// What the kernel holds, for a container whose resize by memlift is not in it.
fn target(container: &Container) -> Option<Target> {
    let has_drifted = container.drift_by(Author::Memlift) != Drift::None;
    let applied = container
        .applied_limit()
        .filter(|_| has_drifted || container.is_catching_up())?;
    // The kernel may hold even less, if someone else's raise had not landed either.
    let limit = applied.max(container.baseline.as_ref()?.limit);
    Target::exact(container, container.spec_at(limit)?, None)
}
