//! What keeps a container from getting more memory now. While anything does, its brake is off.

use memlift_api::Blocker;

use super::repair::Repair;
use crate::container::Container;
use crate::container::size::Drift;
use crate::context::{NodeContext, Room, Turn};
use crate::io::{ContainerTrait, Phase};
use crate::pod::cgroup::Fit;
use crate::pod::resize::{Kind, Patch};
use crate::pod::sampler::Sight;
use crate::pod::state::PodState;

/// The first that applies.
pub(super) fn blocker(
    container: &Container,
    repair: Option<Repair>,
    pod: &PodState,
    turn: &Turn,
) -> Option<Blocker> {
    let Some(settings) = container.settings().filter(|_| container.is_protected()) else {
        return Some(Blocker::NotProtected);
    };
    let (now, node) = (turn.now, &turn.node);
    let allowance = container.allowance(now, None, &node.config);
    let is_at_ceiling = !container.has_headroom() && repair.is_none();
    let is_starting = container.view.has(ContainerTrait::StartingSidecar);
    let needs_more = !is_raise_on_its_way(container, pod);
    let lacks_baseline = |_: &Blocker| !pod.baselines.has_baselines_of(&pod.containers);
    (pod.view.phase != Phase::Live)
        .then_some(Blocker::Ending)
        .or((is_at_ceiling && needs_more).then_some(Blocker::AtCeiling))
        .or(is_starting.then_some(Blocker::StartingSidecar))
        .or(of_any_resize(pod, node))
        .or(pod.baselines.call.blocker().filter(lacks_baseline))
        .or(pod
            .resize
            .blocker(now, allowance.unwrap_or(settings.hold.0)))
        .or(pod.has_foreign_resize().then_some(Blocker::ForeignResize))
        .or((node.room == Room::Full && needs_more).then_some(Blocker::NodeFull))
}

/// What stops a lowering, and its rollback, as well as a raise.
pub(super) fn of_any_resize(pod: &PodState, node: &NodeContext) -> Option<Blocker> {
    node.outage
        .or((pod.sampler.sight() == Sight::Lost).then_some(Blocker::CgroupUnreadable))
}

fn is_raise_on_its_way(container: &Container, pod: &PodState) -> bool {
    let raises_it = |patch: &Patch| {
        matches!(patch.kind, Kind::Raise | Kind::Repair) && patch.step_of(&container.name).is_some()
    };
    let is_awaited = container.drift() == Drift::SpecAbove || pod.cgroup.fit != Fit::Enough;
    pod.resize.in_flight().is_some_and(raises_it) || (is_awaited && pod.resize.is_open())
}
