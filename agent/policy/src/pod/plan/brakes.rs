//! Whether each of a pod's brakes may be on, and where its line belongs.
//!
//! The first of these that objects keeps a brake off: `blocker` (no memory would come),
//! `container::allowance` (it may have no brake), `container::arming_gate` (none is worth having
//! yet) and `container::brake` (its hold is spent).

use std::time::Duration;

use memlift_api::{Blocker, BrakeOff, Bytes};

use super::blocker;
use super::situation::{Situation, Standing};
use crate::container::brake::{Brake, Position};
use crate::container::run::{Life, Run};
use crate::container::{Container, line};
use crate::io::Phase;
use crate::pod::matching::Unmatched;

/// For how long a brake may hold, or why it must be off.
type Permit = Result<Duration, BrakeOff>;

/// The state that a run's brake should be in.
#[derive(Debug)]
pub(super) struct NextBrake<'a> {
    /// `None` while the run could be any of several containers'.
    pub(super) container: Option<&'a Container>,
    pub(super) run: &'a Run,
    pub(super) brake: Brake,
}

pub(super) fn next<'a>(situation: &Situation<'a>) -> Vec<NextBrake<'a>> {
    let mut brakes = Vec::new();
    let mut add = |container: Option<&'a Container>, run: &'a Run, permit: Permit| {
        let live = container.filter(|_| run.life == Life::Alive);
        let brake = next_of(situation, live, run, permit);
        brakes.push(NextBrake {
            container,
            run,
            brake,
        });
    };
    for standing @ Standing { container, .. } in &situation.standings {
        for run in &container.runs {
            add(Some(container), run, permit(situation, standing, Some(run)));
        }
    }
    for Unmatched { run, candidates } in &situation.pod.unmatched {
        let could_be = |standing: &&Standing| candidates.contains(&standing.container.name);
        let candidates = situation.standings.iter().filter(could_be);
        let permits = candidates.map(|standing| permit(situation, standing, Some(run)));
        let strictest = permits.reduce(|strictest, permit| Ok(strictest?.min(permit?)));
        let permit = strictest.unwrap_or(Err(Blocker::NotProtected.into()));
        add(None, run, permit);
    }
    brakes
}

/// Without a `run`, the answer is for one that has yet to start.
pub(super) fn permit(situation: &Situation, standing: &Standing, run: Option<&Run>) -> Permit {
    let Situation { now, pod, node, .. } = *situation;
    let blocker = match standing.container.give_back.guard() {
        _ if run.is_some_and(|run| run.life.has_ended()) => Some(Blocker::Ending),
        // The memory that this brake waits for is the container's own, so it needs no room.
        Some(_) if pod.view.phase == Phase::Live => blocker::of_any_resize(pod, node),
        _ => standing.blocker,
    };
    blocker.map_or(Ok(()), Err)?;
    standing.container.allowance(now, run, &node.config)
}

/// `live` is the container, if this is the run of its that is alive.
fn next_of(situation: &Situation, live: Option<&Container>, run: &Run, permit: Permit) -> Brake {
    let usable = live.and_then(|container| Some(container.size?.usable));
    let mut limit = run.sample.limit.min(usable.unwrap_or(Bytes::MAX));
    let (mut line, mut load, mut permit) = (line::under(limit), run.sample.pinned, permit);
    if let Some(guard) = live.and_then(|container| container.give_back.guard()) {
        (limit, line) = (limit.min(guard.limit), line.min(guard.line));
        // Giving back is the one time that cache may keep a container waiting.
        if line::is_overrun(guard.line, run.sample.usage) {
            load = run.sample.usage;
        }
    } else if let Some(why) = run.gate.why_closed() {
        permit = permit.and(Err(why));
    }
    let line = line.floor_to(situation.node.config.page_size);
    let position = Position { limit, line, load };
    run.brake.next(situation.now, position, permit)
}
