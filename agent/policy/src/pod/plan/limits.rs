//! What `memory.max` and `memory.high` should be, for each container and for the pod, given the
//! grants and the brakes.
//!
//! The pod's cgroup has no brake of its own. A container's load includes what the rest of the pod has
//! taken of its limit, so the pod reaches its line just as one of its containers does.

use memlift_api::Bytes;

use super::brakes::{NextBrake, Tripwire};
use super::situation::{Situation, Standing};
use crate::container::brake::State;
use crate::container::run::Run;
use crate::container::size::one_page_short;
use crate::io::{BrakeReading, Limits};
use crate::pod::cgroup;

/// `memory.max` without a margin. `standing` is its container's, if it is the run that is alive.
pub(super) fn plain_of_run(situation: &Situation, standing: Option<&Standing>, run: &Run) -> Bytes {
    let page = situation.node.config.page_size;
    let size = standing.and_then(|standing| standing.container.size);
    match (standing.and_then(|standing| standing.granted), size) {
        // Someone else's spec may be no whole MiB away from what was granted.
        (Some(granted), Some(size)) if granted != size.limit => one_page_short(granted, page),
        (None, Some(size)) if size.is_early() => {
            run.by_kubelet.unwrap_or(size.applied.limit.floor_to(page))
        }
        _ => run.sample.limits.limit,
    }
}

/// The same for the pod; `None` if it has no limit.
pub(super) fn plain_of_pod(situation: &Situation) -> Option<Bytes> {
    let Situation { pod, node, .. } = *situation;
    let (page, now) = (node.config.page_size, pod.cgroup.limits?.limit);
    let needed = cgroup::total(&pod.containers, pod.view.overhead, |container| {
        situation.standing_of(container)?.limit()
    });
    Some(if pod.cgroup.is_under(needed) && situation.can_lift {
        one_page_short(needed, page)
    } else if now > needed && pod.cgroup.is_lifted(needed, page) {
        let is_granted = situation
            .standings
            .iter()
            .any(|standing| standing.granted.is_some());
        let by_kubelet = needed.max(pod.limit_during_init()).floor_to(page);
        // The kubelet never had the raise, so its own value is the one to go back to.
        if is_granted { now } else { by_kubelet.min(now) }
    } else {
        now
    })
}

pub(super) fn of_run(situation: &Situation, next: &NextBrake) -> Limits {
    let line = match (next.brake.state(), next.tripwire) {
        (State::Watching { .. }, Tripwire::OnPod) => None,
        _ => next.brake.line(),
    };
    limits(situation, next.limit, next.brake.margin(), line)
}

pub(super) fn of_pod(situation: &Situation, brakes: &[NextBrake]) -> Option<Limits> {
    let limit = plain_of_pod(situation)?;
    let on = || {
        brakes
            .iter()
            .filter_map(|next| Some((next, next.brake.line()?)))
    };
    // The pod's line holds every container, so it goes when any hold is spent.
    let slack = on().map(|(next, line)| next.bound - line).max();
    let Some(slack) = slack.filter(|_| !brakes.iter().any(|next| next.brake.is_spent())) else {
        return Some(Limits::plain(limit));
    };
    let going_back: Bytes = on().map(|(next, _)| next.limit - next.bound).sum();
    let margin = on().map(|(next, _)| next.brake.margin()).sum();
    Some(limits(
        situation,
        limit,
        margin,
        Some(limit - going_back - slack),
    ))
}

fn limits(situation: &Situation, limit: Bytes, margin: Bytes, line: Option<Bytes>) -> Limits {
    let page = situation.node.config.page_size;
    let armed = |line: Bytes| BrakeReading::Armed(line.floor_to(page).max(page));
    Limits {
        limit,
        max: one_page_short(limit + margin, page).max(limit),
        brake: line.map_or(BrakeReading::Off, armed),
    }
}
