//! Which limit is to be in force: the kubelet's, or a raise that memlift applies ahead of it.

use memlift_api::Bytes;

use crate::container::ledger::{Author, Drift};
use crate::container::{Container, line};
use crate::context::{Room, Turn};
use crate::io::Phase;
use crate::pod::resize::{Kind, State};
use crate::pod::state::PodState;

/// The limit that memlift keeps in the kernel for `container`, if that is not the kubelet's.
pub(super) fn granted(container: &Container, pod: &PodState, turn: &Turn) -> Option<Bytes> {
    let ledger = container.ledger()?;
    let (accepted, limit, resize) = (ledger.accepted(), ledger.limit(), pod.resize.state());
    let is_in_doubt = pod.view.objection().is_some()
        || pod.resize.was_infeasible()
        || turn.node.infeasible.contains(&pod.view.qos);
    let has_room = turn.node.room != Room::Unknown && accepted - limit <= turn.node.real_room;
    let is_accepted = matches!(resize, State::Accepted { kind, .. } if *kind == Kind::Raise);
    let (is_asked_for, is_called_off) = match ledger.author() {
        Author::Memlift => (is_accepted, matches!(resize, State::GivenUp(_))),
        // Nobody has checked that the node has room for it.
        Author::Other => (
            container.demand().is_some() && has_room,
            pod.view.objection().is_some(),
        ),
    };
    // The kubelet's write of a lower limit would take the pod's from under the raise.
    let is_due = is_asked_for
        && ledger.drift() == Drift::SpecAbove
        && !is_in_doubt
        && !pod.is_guarded()
        && container.may_be_written(turn);
    // After someone has reverted one raise, the next can be smaller than what is still in force.
    let is_smaller = accepted < limit;
    if is_due && (!is_smaller || rests_under(container, accepted)) {
        return Some(accepted);
    }
    let goes = (is_called_off || is_smaller) && can_take_back(pod);
    (ledger.is_early() && !goes).then_some(limit)
}

fn rests_under(container: &Container, limit: Bytes) -> bool {
    !line::catches(limit, container.pinned()) && container.is_at_rest()
}

/// Whether every raise that was applied early could go without hurting anything.
pub(super) fn can_take_back(pod: &PodState) -> bool {
    let fits = |it: &Container| {
        it.applied_limit()
            .is_some_and(|limit| rests_under(it, limit))
    };
    let limit = pod.total(Container::applied_limit);
    let limit = limit.max(pod.cgroup.least_limit().unwrap_or(Bytes::MAX));
    let mut early = pod.containers.iter().filter(|it| it.is_early()).peekable();
    early.peek().is_none()
        || (early.all(fits)
            && !line::catches(limit, pod.pinned())
            && pod.sampler.is_current()
            && pod.view.phase == Phase::Live)
}
