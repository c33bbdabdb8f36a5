//! What keeps a container from getting more memory now. While anything does, its brake is off.

use memlift_api::{Blocker, Bytes};

use crate::container::ledger::{Author, Drift};
use crate::container::{Container, Enrolment};
use crate::context::{NodeContext, Turn};
use crate::io::Phase;
use crate::pod::resize::{Kind, Patch};
use crate::pod::sampler::Sight;
use crate::pod::state::PodState;

/// The first that applies.
pub(super) fn blocker(
    container: &Container,
    granted: Option<Bytes>,
    pod: &PodState,
    turn: &Turn,
) -> Option<Blocker> {
    if container.enrolment == Enrolment::Unresizable {
        return Some(Blocker::PlainInit);
    } else if !container.is_protected() {
        return Some(Blocker::NotProtected);
    }
    let (now, node) = (turn.now, &turn.node);
    let needs_more = granted.is_some() || !is_raise_on_its_way(container, pod);
    // Until the next round, the room of a step that was refused still counts as taken.
    let has_room = pod.has_room(node) || pod.resize.is_about_to_ask_for_less(now);
    let lacks_baseline = |_: &Blocker| !pod.baselines.has_baselines_of(&pod.containers);
    (pod.view.phase == Phase::Finished)
        .then_some(Blocker::Ending)
        .or((!container.has_headroom() && needs_more).then_some(Blocker::AtCeiling))
        .or(of_any_resize(pod, node))
        .or(pod.baselines.call.blocker().filter(lacks_baseline))
        .or(pod.resize.blocker(now))
        .or(is_overruled(pod).then_some(Blocker::ForeignResize))
        .or((!has_room && needs_more).then_some(node.room.blocker()))
}

/// What stops a lowering, and its rollback, as well as a raise.
pub(super) fn of_any_resize(pod: &PodState, node: &NodeContext) -> Option<Blocker> {
    node.outage
        .or((pod.sampler.sight() == Sight::Lost).then_some(Blocker::CgroupUnreadable))
}

/// Someone else's raise brings memory as memlift's does, unless the kubelet objects.
fn is_overruled(pod: &PodState) -> bool {
    pod.drift_by(Author::Other) == Drift::SpecBelow || pod.has_stray_objection()
}

pub(super) fn is_raise_on_its_way(container: &Container, pod: &PodState) -> bool {
    let raises_it =
        |patch: &Patch| patch.kind == Kind::Raise && patch.step_of(&container.name).is_some();
    let is_awaited = container.drift() == Drift::SpecAbove;
    pod.resize.in_flight().is_some_and(raises_it)
        || (is_awaited && pod.resize.is_open())
        || container.drift_by(Author::Other) == Drift::SpecAbove
}
