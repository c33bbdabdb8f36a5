//! Whether each of a pod's brakes may be on, and where its line belongs.
//!
//! The first of these that objects keeps a brake off: `blocker` (no memory would come),
//! `container::allowance` (it may have no brake), `container::arming_gate` (a tripwire that
//! the container could see is not needed yet) and `container::brake` (its hold is spent).

use memlift_api::{Blocker, BrakeOff, Bytes};

use super::blocker;
use super::situation::{Situation, Standing};
use crate::container::Container;
use crate::container::brake::{Brake, Cache, Permit, Position};
use crate::container::ledger::{Author, Drift, Ledger};
use crate::container::line::{self, PendingLimit};
use crate::container::run::{Life, Run};
use crate::io::{ContainerKind, Phase, RunState};
use crate::pod::matching::Unmatched;

/// The state that a run's brake should be in.
#[derive(Debug)]
pub(super) struct NextBrake<'a> {
    /// `None` while the run could be any of several containers'.
    pub(super) container: Option<&'a Container>,
    pub(super) run: &'a Run,
    /// Its container's, if it is the run that is alive.
    pub(super) ledger: Option<&'a Ledger>,
    pub(super) brake: Brake,
    /// The limit that is to be in force.
    pub(super) limit: Bytes,
    /// The same, or a lower limit that the kubelet may write.
    pub(super) bound: Bytes,
    pub(super) tripwire: Tripwire,
}

impl NextBrake<'_> {
    /// Whether it lives, and holds more than its own limit.
    pub(super) fn is_in_margin(&self) -> bool {
        self.run.life == Life::Alive && self.run.sample.pinned > self.limit
    }
}

/// Which cgroup has the line while the brake is watching.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tripwire {
    Own,
    /// The pod's limit binds no later, so its line is enough, and the container cannot see that one.
    OnPod,
}

pub(super) fn next<'a>(situation: &Situation<'a>) -> Vec<NextBrake<'a>> {
    let mut brakes = Vec::new();
    for standing @ Standing { container, .. } in &situation.standings {
        for run in &container.runs {
            let permit = permit(situation, standing, Some(run));
            brakes.push(next_of(situation, Some(standing), run, permit));
        }
    }
    for Unmatched { run, candidates } in &situation.pod.unmatched {
        let could_be = |Standing { container, .. }: &&Standing| {
            // An init container whose cgroup has gone has most likely succeeded. If not, a brake
            // only delays its kill until the status says so.
            let has_ended = container.view.kind == ContainerKind::Init
                && matches!(container.view.status.state, RunState::Running(_));
            candidates.contains(&container.name) && !has_ended
        };
        let candidates = situation.standings.iter().filter(could_be);
        let permits = candidates.map(|standing| permit(situation, standing, Some(run)));
        let strictest = permits.reduce(|strictest, permit| Ok(strictest?.min(permit?)));
        let permit = strictest.unwrap_or(Err(Blocker::NotProtected.into()));
        brakes.push(next_of(situation, None, run, permit));
    }
    brakes
}

/// Without a `run`, the answer is for one that has yet to start.
pub(super) fn permit(situation: &Situation, standing: &Standing, run: Option<&Run>) -> Permit {
    let Situation { now, pod, node, .. } = *situation;
    let container = standing.container;
    let ceiling = container.ceiling().unwrap_or(Bytes::MAX);
    let is_under_ceiling = |it: &PendingLimit| it.limit.headroom_under(ceiling) > Bytes::ZERO;
    let guard = container.guard().filter(is_under_ceiling);
    let blocker = match guard.filter(|it| is_in_reach(container, it)) {
        _ if run.is_some_and(|run| run.life.has_ended()) => Some(Blocker::Ending),
        _ if container.drift_by(Author::Other) == Drift::SpecBelow => standing.blocker,
        // The memory that this brake waits for is the container's own, so it needs no room.
        Some(_) if pod.view.phase != Phase::Finished => blocker::of_any_resize(pod, node),
        _ => standing.blocker,
    };
    blocker.map_or(Ok(()), Err)?;
    container.allowance(now, run, node)
}

fn next_of<'a>(
    situation: &Situation,
    standing: Option<&Standing<'a>>,
    run: &'a Run,
    permit: Permit,
) -> NextBrake<'a> {
    let live = standing.filter(|_| run.life == Life::Alive);
    let (pod, pod_limit) = (situation.pod, situation.pod_limit);
    let limit = (live.and_then(Standing::limit)).unwrap_or(run.sample.limits.limit);
    let pending = live.and_then(|it| pending_limit(it, limit));
    // systemd lifts each line as it writes a limit, so while it is about to, there are two.
    let tripwire = match pod_limit {
        Some(pod_limit) if !limit.is_under(pod_limit) && pending.is_none() => Tripwire::OnPod,
        _ => Tripwire::Own,
    };
    let is_far = tripwire == Tripwire::Own && pending.is_none() && !run.gate.is_open();
    let position = Position {
        limit,
        pending,
        load: run.load(),
        sampled_at: pod.sampler.sampled_at().unwrap_or_default(),
        entitled: live.map_or(Bytes::ZERO, |it| it.container.entitled()),
        cache: if run.trend.is_refaulting() {
            Cache::Needed
        } else {
            Cache::Spare
        },
        is_growing: !run.trend.is_flat(),
        room: room_for_margin(situation, live, run, limit),
        left_in_pod: pod_limit
            .filter(|_| situation.is_granted() || pod.is_guarded())
            .map(|limit| pod.after(limit, None) - pod.pinned()),
    };
    // The kubelet's write to an overfull pod kills its largest container, whoever has filled it.
    let overfills = position.left_in_pod == Some(Bytes::ZERO) && run.sample.pinned > limit;
    let would_die = |it: &Container| it.entitled() > Bytes::ZERO && it.pinned() > run.sample.pinned;
    let permit = match permit {
        Ok(_) if is_far => Err(BrakeOff::FarFromLimit),
        Ok(_) if overfills && pod.containers.iter().any(would_die) => Err(BrakeOff::HoldSpent),
        permit => permit,
    };
    NextBrake {
        container: standing.map(|standing| standing.container),
        run,
        ledger: live.and_then(|it| it.container.ledger()),
        brake: run.brake.next(situation.now, position, permit),
        limit,
        bound: run.bound(limit, pending),
        tripwire,
    }
}

/// Its share, if the node will still have that when the container has got to its limit.
fn room_for_margin(at: &Situation, live: Option<&Standing>, run: &Run, limit: Bytes) -> Bytes {
    let share = (at.node.margin_share).min(at.node.real_room - (limit - run.load().usage));
    // What it has used of its margin, and a raise that is on its way, are out of the room already.
    let is_served = at.pod.resize.is_about_to_ask_for_less(at.now)
        || live.is_some_and(|it| blocker::is_raise_on_its_way(it.container, at.pod));
    let most = (!is_served).then(|| share + (run.load().pinned - limit));
    share.max(run.brake.margin().min(most.unwrap_or(Bytes::MAX)))
}

/// The lowest limit that the kubelet may write, if a line can still keep the container under that.
fn pending_limit(standing: &Standing, limit: Bytes) -> Option<PendingLimit> {
    let (container, ledger) = (standing.container, standing.container.ledger()?);

    let outstanding = ledger.pending().map(|(it, _)| it);
    let outstanding = outstanding.filter(|it| it.limit <= limit && is_in_reach(container, it));
    // A raise that someone has reverted is no longer outstanding, but gets no margin either.
    let fits = ledger.by_kubelet().min(line::tripwire(limit));
    let early = standing.granted.map(|it| container.pending_limit(it, fits));
    let all = [container.give_back.target(), outstanding, early];
    let PendingLimit { limit, line } = all.into_iter().flatten().min_by_key(|it| it.limit)?;
    // That line may have been chosen for an earlier run.
    let line = line.max(line::hard(limit, container.entitled()));
    Some(PendingLimit { limit, line })
}

/// Past a limit, a container is held only for a resize that is memlift's to take back.
fn is_in_reach(container: &Container, pending: &PendingLimit) -> bool {
    container.pinned() <= pending.limit
        || container.ledger().map(Ledger::author) != Some(Author::Other)
}
