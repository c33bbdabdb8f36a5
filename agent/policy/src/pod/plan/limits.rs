//! What is written to each container's cgroup and to the pod's, given the limits in force and the brakes.
//!
//! The pod's cgroup has no brake of its own. A container's load includes what the rest of the pod has
//! taken of its limit, so the pod reaches its line just as one of its containers does.

use std::borrow::Cow;

use memlift_api::Bytes;

use super::brakes::{NextBrake, Tripwire};
use super::situation::Situation;
use crate::container::brake::State;
use crate::container::ledger::{Ledger, Wanted};
use crate::io::{CgroupId, Fall, Limits, Write};
use crate::pod::state::PodState;

/// Those that change anything. The pod's comes last, so that the end of a hold kills the container
/// that is past its limit.
pub(super) fn writes(situation: &Situation, brakes: &[NextBrake]) -> Vec<Write> {
    let Situation { pod, node, .. } = *situation;
    let of_runs = brakes.iter().map(|next| {
        let sample = &next.run.sample;
        let own = || Cow::Owned(Ledger::of(sample.limits, node.config.page_size));
        let ledger = next.ledger.map_or_else(own, Cow::Borrowed);
        let (cgroup, wanted) = (CgroupId::Run(sample.id.clone()), of_run(next, brakes));
        let write = ledger.write(cgroup, wanted, sample.pinned);
        write.zip(Some(sample.limits))
    });
    // Until a container that is past its limit has died, nothing shows what it will leave.
    let pinned = if brakes.iter().any(NextBrake::is_in_margin) {
        Bytes::MAX
    } else {
        pod.pinned()
    };
    let wanted = situation.pod_limit.map(|limit| of_pod(pod, limit, brakes));
    let last = || pod.cgroup.ledger()?.write(CgroupId::Pod, wanted?, pinned);
    let all = of_runs.chain([last().zip(pod.cgroup.limits())]).flatten();
    let changes = all.filter(|(write, read)| pod.cgroup.is_changed_by(write, *read));
    changes.map(|(write, _)| write).collect()
}

fn of_run(next: &NextBrake, brakes: &[NextBrake]) -> Wanted {
    let (brake, run) = (next.brake, next.run);
    let line = match brake.state() {
        State::Watching { .. } if next.tripwire == Tripwire::OnPod => None,
        State::Holding { line, margin, .. }
            if margin == Bytes::ZERO && is_held_alone(next, brakes) =>
        {
            Some(line - (run.load().pinned - run.sample.pinned).floor_mib())
        }
        _ => brake.line(),
    };
    Wanted {
        limit: next.limit,
        margin: brake.margin(),
        line,
        fall: brake.why_off().map_or(Fall::IfItFits, |_| Fall::EndsHold),
    }
}

fn of_pod(pod: &PodState, limit: Bytes, brakes: &[NextBrake]) -> Wanted {
    let on = || brakes.iter().filter(|next| next.brake.line().is_some());
    let slack = |next: &NextBrake| match next.brake.line() {
        Some(line) if !is_held_alone(next, brakes) => next.bound - line,
        _ => Bytes::ZERO,
    };
    let going_back = on().map(|next| (next.container, next.limit - next.bound));
    let lowest = pod.after(limit, going_back);
    // A margin that is on its way out keeps its room until a sample shows that it has gone.
    let margin = |next: &NextBrake| {
        let Limits { max, limit, .. } = next.run.sample.limits;
        let in_kernel = max - limit.max(next.limit);
        in_kernel.nearest_mib().max(next.brake.margin())
    };
    // Its own line holds a container in its margin. The pod's would hold its siblings too.
    let is_apart = |next: &&NextBrake| brakes.len() > 1 && next.is_in_margin();
    let in_use: Bytes = brakes.iter().filter(is_apart).map(margin).sum();
    Wanted {
        limit,
        margin: brakes.iter().map(margin).sum(),
        line: (on().map(slack).max()).map(|slack| lowest + in_use - slack),
        fall: Fall::IfItFits,
    }
}

/// Whether its own line has to hold it, because the pod's would hold its siblings too.
fn is_held_alone(next: &NextBrake, brakes: &[NextBrake]) -> bool {
    let line = next.brake.holding_since().and(next.brake.line());
    brakes.len() > 1 && line.is_some_and(|line| next.run.load().pinned > line)
}
