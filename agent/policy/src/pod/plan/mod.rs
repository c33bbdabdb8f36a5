//! The second part of a step: what to do next. Nothing in here changes anything.
//!
//! | File | Decides |
//! |---|---|
//! | `want` | The raise that a container asks for |
//! | `blocker` | What keeps it from getting one |
//! | `claims` | What the pod asks of the node |
//! | `grant` | When a raise is applied ahead of the kubelet, and taken back |
//! | `brakes` | Whether each brake is on, and where |
//! | `limits` | What that makes of each cgroup's `memory.max` and `memory.high` |
//! | `lower` | When memory goes back |
//! | `kept` | Why it has not gone back, for reports |
//! | `catch_up` | When a request follows a limit that was raised without it |
//! | `rollback` | How a resize is taken back |
//! | `pod_step` | How far pod-level memory moves with a resize |
//! | `annotation` | When the baseline is stored |
//! | `sampling` | How often the cgroups are read |

mod annotation;
mod blocker;
mod brakes;
pub(super) mod catch_up;
pub(super) mod change;
pub(super) mod claims;
mod grant;
pub(super) mod kept;
mod limits;
pub(super) mod lower;
pub(super) mod pod_step;
mod rollback;
pub(super) mod sampling;
pub(super) mod situation;
mod want;

use std::collections::BTreeMap;
use std::time::Duration;

use memlift_api::BrakeOff;

use super::refetch::Doubt;
use super::resize::{self, Urge};
use crate::container::Name;
use crate::container::brake::Brake;
use crate::container::ledger::Drift;
use crate::io::{RunId, Write};
use brakes::NextBrake;
use change::Change;
use situation::{Situation, Standing};

#[derive(Debug)]
pub(super) enum Plan {
    /// Make this move, and plan again.
    Change(Change),
    /// No move is due.
    Wait(Wait),
}

/// How the pod stands until its next step.
#[derive(Debug)]
pub(super) struct Wait {
    pub(super) brakes: BTreeMap<RunId, Brake>,
    pub(super) writes: Vec<Write>,
    /// For each container, why a run that came and went unseen would have had no brake.
    pub(super) unseen_runs: BTreeMap<Name, Option<BrakeOff>>,
    /// The containers that need more or soon may, and have no resize to wait for.
    pub(super) unserved: Vec<Name>,
    pub(super) has_claims: bool,
    pub(super) doubt: Doubt,
    pub(super) sample_period: Option<Duration>,
}

impl Plan {
    pub(super) fn new(situation: &Situation) -> Self {
        resize(situation)
            .or_else(|| annotation::change(situation))
            .map_or_else(|| Self::Wait(wait(situation)), Self::Change)
    }
}

/// A raise is not among these: it takes a grant from the node.
fn resize(situation: &Situation) -> Option<Change> {
    let sampler = &situation.pod.sampler;
    let is_stale = sampler.is_current() && sampler.is_overdue(situation.now);
    if situation.node.is_observing() || sampler.sampled_at().is_none() || is_stale {
        return None;
    }
    let urge = urge(situation);
    rollback::change(situation, urge)
        .or_else(|| lower::go_on(situation, urge))
        .or_else(|| lower::for_repair(situation))
        .or_else(|| lower::after_init(situation))
        .or_else(|| lower::begin(situation))
}

fn urge(situation: &Situation) -> Urge {
    let needs_memory = |standing: &Standing| {
        let is_served = standing.container.drift() == Drift::SpecAbove;
        (standing.want.is_some() && !is_served) || lower::would_hurt(standing.container)
    };
    if situation.standings.iter().any(needs_memory) {
        Urge::NeedsMemory
    } else {
        Urge::Calm
    }
}

fn wait(situation: &Situation) -> Wait {
    let Situation { now, pod, node, .. } = *situation;
    let is_at_rest = pod.resize.is_ready(now) && pod.repair.is_needless();
    let (mut unseen_runs, mut unserved) = (BTreeMap::new(), Vec::new());
    let is_seen = pod.sampler.is_current();
    for standing in situation.standings.iter().filter(|_| is_seen) {
        let name = &standing.container.name;
        let permit = brakes::permit(situation, standing, None);
        unseen_runs.insert(name.clone(), permit.err());
        let is_near = standing.container.is_raised() && standing.container.is_at_tripwire();
        if (standing.uncapped.is_some() || is_near) && is_at_rest && !node.is_observing() {
            unserved.push(name.clone());
        }
    }
    let brakes = brakes::next(situation);
    let by_run = |next: &NextBrake| (next.run.sample.id.clone(), next.brake);
    Wait {
        brakes: brakes.iter().map(by_run).collect(),
        writes: limits::writes(situation, &brakes),
        unseen_runs,
        unserved,
        has_claims: claims::has_claims(situation),
        doubt: doubt(situation, &brakes),
        sample_period: sampling::period(situation, &brakes),
    }
}

fn doubt(&Situation { pod, .. }: &Situation, brakes: &[NextBrake]) -> Doubt {
    let mut strangers = brakes.iter().filter(|next| next.container.is_none());
    let holds_a_stranger = strangers.any(|next| next.brake.holding_since().is_some());
    match pod.resize.state() {
        resize::State::InDoubt { .. } => Doubt::Blocking,
        _ if pod.is_busy() || pod.has_foreign_resize() || holds_a_stranger => Doubt::Expecting,
        _ => Doubt::None,
    }
}

#[cfg(test)]
mod tests;
