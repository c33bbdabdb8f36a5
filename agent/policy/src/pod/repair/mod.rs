//! The workaround for kubernetes#138760: a resize of a container that is not running leaves the
//! pod's cgroup at its old size. memlift lifts that limit itself, as for any raise, but systemd keeps
//! the small one. The kubelet sets it anew whenever it resizes a running container, so the repair is
//! a resize by one MiB either way.

pub(super) mod record;

use std::time::Duration;

use memlift_api::Bytes;

use super::state::PodState;
use crate::config::Scope;
use crate::container::demand::{Sensing, Want};
use crate::container::run::Run;
use crate::container::{Container, line, lower_target};
use crate::context::{NodeContext, Turn};
use crate::io::{PodCgroupUpdate, Trigger};
use record::{Fit, Repair};

/// A raise after a kill stops this far short of the ceiling, to leave room for repairs.
const KEPT_BACK: Bytes = Bytes::mib(4);
/// A repair takes one MiB off only if usage is this far under the limit.
const CLEARANCE: Bytes = Bytes::mib(2);
/// Even a slow kubelet has acted on a resize that it admitted this long ago.
const SHORTFALL_LASTS: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Up,
    Down,
}

pub(super) fn observe(pod: &mut PodState, turn: &Turn) {
    let running = pod.running_total(Container::applied_limit);
    let due = if has_the_fault(&turn.node) {
        pod.total(Container::applied_limit)
    } else {
        running
    };
    let is_small = (pod.cgroup.ledger()).is_some_and(|it| it.by_kubelet().is_under(due));
    let is_settled = pod.is_settled();
    let is_urgent = pod.cgroup.is_under(running) && !pod.may_be_written(turn);
    let repair = &mut pod.repair;
    repair.tried.retain(|_| is_small);
    repair.short.update(turn.now, is_small && is_settled);
    repair.fit = match repair.short.length(turn.now) {
        _ if is_urgent => Fit::NeedsRepair,
        Some(length) if length >= SHORTFALL_LASTS => Fit::NeedsRepair,
        Some(_) => Fit::Short,
        None => Fit::Enough,
    };
}

fn has_the_fault(node: &NodeContext) -> bool {
    node.features.pod_cgroup == PodCgroupUpdate::OnlyWhileRunning
}

pub(super) fn kept_back(node: &NodeContext) -> Bytes {
    if has_the_fault(node) {
        KEPT_BACK
    } else {
        Bytes::ZERO
    }
}

/// A raise waits for the container's next start if siblings could die of the fault, or if memlift
/// could not see it.
pub(super) fn delays_raise(container: &Container, pod: &PodState, node: &NodeContext) -> bool {
    let is_long_running = |other: &&Container| other.view.kind.is_long_running();
    let has_siblings = pod.containers.iter().filter(is_long_running).count() > 1;
    let is_risky =
        node.config.scope == Scope::Pod || (pod.cgroup.ledger().is_some() && has_siblings);
    is_risky && has_the_fault(node) && container.run().is_none()
}

/// The container that has run the longest is the likeliest to be running still when the kubelet acts.
pub(super) fn choose<'a>(pod: &'a PodState, turn: &Turn) -> Option<(&'a Container, Way)> {
    let Repair { fit, tried, .. } = &pod.repair;
    if *fit != Fit::NeedsRepair {
        return None;
    }
    // A partial grant ends exactly at the node's or the quota's bound.
    let is_scarce = !pod.has_room(&turn.node) || pod.resize.was_refused();
    let is_untried = |it: &&Container| it.run().is_some_and(|run| !tried.contains(&run.sample.id));
    let able = pod
        .containers
        .iter()
        .filter(is_untried)
        .flat_map(|container| {
            let ways = [Way::Up, Way::Down].into_iter();
            let ways = ways.filter(|way| is_able(container, *way, turn));
            ways.map(move |way| (container, way))
        });
    able.min_by_key(|&(container, way)| {
        let since = container.run().map(|run| run.first_seen);
        (is_scarce && way == Way::Up, since, way == Way::Down)
    })
}

fn is_able(container: &Container, way: Way, turn: &Turn) -> bool {
    let Some(Run { sample, .. }) = container.settings().and(container.run()) else {
        return false;
    };
    // Until the kubelet has acted there is no margin, so a container near its limit would be held.
    let is_clear = !line::catches(line::tripwire(sample.limits.limit), sample.pinned);
    // The kubelet lowers no limit under usage, and only a brake that is clear can drop cache.
    let can_drop_cache = container.sensing(turn) == Sensing::Brake && is_clear;
    let fits_lower = can_drop_cache || sample.usage + CLEARANCE < sample.limits.limit;
    let lent = container.spec().zip(container.baseline.as_ref());
    let has_lent = container.is_raised()
        && lent.is_some_and(|(spec, baseline)| {
            lower_target::floor_without_a_run(baseline, spec) < spec.limit
        });
    (is_clear || !container.may_be_written(turn))
        && match way {
            Way::Up => container.has_headroom(),
            Way::Down => has_lent && turn.node.can_lower() && fits_lower,
        }
}

impl Way {
    /// The raise, for the node to grant.
    pub(super) fn want(self) -> Option<Want> {
        (self == Self::Up).then_some(Want::new(Bytes::MIB, Trigger::Repair))
    }

    /// It has no quiet time to wait for, and may go under the limit that the run started with.
    pub(super) fn lowering(self, container: &Container) -> Option<(Bytes, Trigger)> {
        (self == Self::Down).then_some((container.spec()?.limit - Bytes::MIB, Trigger::Repair))
    }
}
