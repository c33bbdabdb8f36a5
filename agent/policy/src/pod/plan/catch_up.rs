//! When a request follows a limit that was raised without it.

use memlift_api::{Bytes, Resources};

use super::change::{Change, Target};
use super::situation::Situation;
use crate::container::run::Run;
use crate::pod::resize::Kind;
use crate::tuning::SMALLEST_STEP;

/// The catch-up that fits into `room`, and how much of that it takes.
pub(in crate::pod) fn within(situation: &Situation, room: Bytes) -> (Option<Change>, Bytes) {
    let (mut targets, mut taken) = (Vec::new(), Bytes::ZERO);
    let containers = situation.pod.containers.iter();
    for container in containers.filter(|_| is_calm(situation)) {
        let owed = container.overcommitted();
        let step = owed.min((room - taken).floor_mib());
        let is_due = owed > Bytes::ZERO
            && step >= owed.min(SMALLEST_STEP)
            && container.is_protected()
            && container.is_at_rest()
            && container.split.may_catch_up(situation.now);
        if let Some(spec) = container.spec().filter(|_| is_due) {
            let request = spec.request + step;
            targets.extend(Target::exact(
                container,
                Resources { request, ..spec },
                None,
            ));
            taken += step;
        }
    }
    let change = (!targets.is_empty()).then_some(Change::Send(Kind::CatchUp, targets));
    (change, taken)
}

/// A raise would have to wait for the catch-up, and the kubelet's write takes every margin away.
fn is_calm(situation: &Situation) -> bool {
    let pod = situation.pod;
    let is_pressed = |run: &Run| run.demand.is_closing_in || run.brake.holding_since().is_some();
    situation.may_lower()
        && !situation.node.is_observing()
        && !situation.wants_memory()
        && !pod.is_guarded()
        && pod.sampler.is_current()
        && pod.repair.is_needless()
        && !pod.runs().any(is_pressed)
}
