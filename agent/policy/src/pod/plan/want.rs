//! The raise that a container asks for, from its demand or from a kill.

use crate::container::Container;
use crate::container::demand::Want;
use crate::context::Turn;
use crate::io::Trigger;
use crate::pod::repair;
use crate::pod::state::PodState;
use crate::time::Moment;

/// What the container would take, before its ceiling is considered.
pub(super) fn uncapped_want(container: &Container, now: Moment) -> Option<Want> {
    let limit = container
        .ledger()
        .filter(|_| container.is_protected())?
        .accepted();
    let owed = container.kills.raise_after_kill(now, limit);

    let after_kill = owed.map(|step| Want::new(step, Trigger::Killed));
    let Want { step, trigger } = container.demand().or(after_kill)?;
    Some(Want::new(step.max(owed.unwrap_or_default()), trigger))
}

/// As much of `asked` as may be claimed now.
pub(super) fn want(
    container: &Container,
    asked: Want,
    pod: &PodState,
    turn: &Turn,
) -> Option<Want> {
    let is_futile = !pod.expects_kubelet(&turn.node) && !container.may_be_written(turn);
    let has_to_wait =
        repair::delays_raise(container, pod, &turn.node) || container.dry_run.is_some();
    asked
        .at_most(container.headroom())
        .filter(|_| !is_futile && !has_to_wait)
}
