//! The last part of a step: turns a plan into calls, cgroup writes and reports. It decides nothing.

use std::time::Duration;

use super::eligibility::Intent;
use super::plan::Wait;
use super::plan::change::{Change, Target};
use super::plan::claims::Claim;
use super::plan::pod_step;
use super::resize::{Kind, Patch};
use super::state::PodState;
use crate::container::Container;
use crate::container::give_back::State;
use crate::container::run::Life;
use crate::context::{Backing, Turn};
use crate::io::{Action, ApiCall, Event, LogLine, Move, Phase, Place, Refusal, RollbackReason};

pub(super) fn change(pod: &mut PodState, change: Change, turn: &mut Turn) {
    match change {
        Change::Store(value) => {
            pod.baselines.call.send(value.clone());
            turn.call(&pod.view.id, ApiCall::Store(value));
        }
        Change::Send(kind, targets) => send(pod, kind, targets, turn),
        Change::Reclaim(lowerings, motive) => {
            for lowering in lowerings {
                if let Some(container) = pod.container_mut(&lowering.container) {
                    container
                        .give_back
                        .reclaim(turn.now, lowering.target, motive);
                    let line = LogLine::GivingBack(lowering.freed, motive);
                    container.reporter.log(line, turn);
                }
            }
        }
        Change::StopReclaiming => {
            for give_back in pod.containers.iter_mut().map(|it| &mut it.give_back) {
                if let State::Reclaiming(..) = give_back.state() {
                    give_back.call_off(turn.now);
                }
            }
        }
        Change::GiveUp(reason) => {
            if reason == RollbackReason::Needed {
                for container in &mut pod.containers {
                    container.undo_lowering(turn.now);
                }
            }
            pod.resize.give_up(reason);
        }
        Change::Strand(reason) => {
            pod.resize.strand(reason.clone());
            let refusal = if turn.node.can_lower() {
                Refusal::InUse(reason)
            } else {
                Refusal::Stranded(reason)
            };
            pod.reporter.event(Event::Refused(refusal), turn);
        }
    }
}

/// Sends what the node has granted or, in observe mode, only reports it.
pub(super) fn grants(pod: &mut PodState, claims: &[Claim], turn: &mut Turn) {
    let mut targets = Vec::new();
    for claim in claims.iter().filter(|claim| claim.is_granted()) {
        let Some(container) = pod.container_mut(&claim.container) else {
            continue;
        };
        let (from, to, want) = (claim.limit, claim.limit + claim.grant, claim.want);
        if turn.node.is_observing() {
            container.dry_run = Some(turn.now);
            let event = Event::WouldRaise(Move { from, to }, want.trigger);
            container.reporter.event(event, turn);
            continue;
        }
        if claim.grant < want.step {
            let line = LogLine::Rationed(claim.grant, want.step);
            container.reporter.log(line, turn);
        }
        targets.extend(match claim.backing {
            Backing::Waived => Target::limit_alone(container, to, want.trigger),
            Backing::Required | Backing::Preferred => {
                Target::new(container, to, Some(want.trigger))
            }
        });
    }
    if !targets.is_empty() {
        pod.resize.expect_freed_room(turn.node.freed_at);
        send(pod, Kind::Raise, targets, turn);
    }
}

fn send(pod: &mut PodState, kind: Kind, mut targets: Vec<Target>, turn: &mut Turn) {
    let of_pod = pod_step::follow(pod, &kind, &mut targets);
    let steps: Vec<_> = targets.iter().map(|target| target.step.clone()).collect();
    let own = steps.iter().filter(|step| step.place != Place::Pod);
    turn.call(
        &pod.view.id,
        ApiCall::Resize(own.cloned().chain(of_pod).collect()),
    );
    for Target { step, trigger } in targets {
        let Some(container) = pod.container_mut(&step.container) else {
            continue;
        };
        let (from, to) = (step.from.limit, step.to.limit);
        if container.has_gap() && !matches!(kind, Kind::Rollback(_)) {
            container.split.note_patch(turn.now, step.from, step.to);
        }
        if from == to && step.from != step.to {
            let (from, to) = (step.from.request, step.to.request);
            let line = LogLine::RequestPatched(Move { from, to });
            container.reporter.log(line, turn);
            continue;
        }
        let caught_at = container.run().and_then(|run| run.brake.holding_since());
        let line = LogLine::Patched(Move { from, to }, caught_at);
        container.reporter.log(line, turn);
        match kind {
            Kind::Rollback(_) => container.note_rollback(),
            _ => container.note_patch(turn.now, Move { from, to }, trigger),
        }
    }
    pod.resize.send(Patch { kind, steps });
}

pub(super) fn wait(pod: &mut PodState, wait: &Wait, turn: &mut Turn) {
    if !wait.writes.is_empty() && turn.node.writes_cgroups() {
        pod.cgroup.note_written(&wait.writes);
        turn.act(Action::Write(pod.view.id.uid.clone(), wait.writes.clone()));
    }
    for container in &mut pod.containers {
        let limit = container.limit();
        for run in &mut container.runs {
            run.set_brake(wait.brakes[&run.sample.id], &container.reporter, turn);
            if let Some(limit) = limit.filter(|_| run.life == Life::Alive) {
                container.kills.note_run(turn.now, run, limit);
            }
        }
        if let Some(off) = wait.unseen_runs.get(&container.name) {
            container.kills.unseen_run = *off;
        }
        if wait.unserved.contains(&container.name) {
            container.tell_ceiling(turn);
        }
    }
    for run in pod.unmatched.iter_mut().map(|unmatched| &mut unmatched.run) {
        run.set_brake(wait.brakes[&run.sample.id], &pod.reporter, turn);
    }

    let untold = pod.reporter.new_faults(pod.faults().collect());
    if !untold.is_empty() && pod.eligibility.intent == Intent::In && pod.view.phase == Phase::Live {
        pod.reporter.event(Event::NotProtected(untold), turn);
    }
    if pod.containers.iter().any(|it| it.settings().is_some()) && !turn.node.is_observing() {
        let lent = pod.containers.iter().map(Container::lent).sum();
        pod.edits.try_if_due(&pod.view.id, lent, turn);
    }
    pod.refetch.observe(turn.now, wait.doubt);
    if pod.refetch.due_at().is_some_and(|at| turn.now >= at) {
        pod.refetch.send(&pod.view.id, turn);
    }
    match wait.sample_period {
        Some(period) => schedule_sample(pod, period, turn),
        None => untrack(pod, turn),
    }
}

fn schedule_sample(pod: &mut PodState, period: Duration, turn: &mut Turn) {
    if !pod.sampler.is_tracking() && pod.view.phase != Phase::Finished {
        pod.sampler.ask(&pod.view.id, turn);
    } else if !pod.sampler.ask_if_due(&pod.view.id, turn) {
        pod.sampler.bring_forward(turn.now.next_tick(period));
    }
}

pub(super) fn untrack(pod: &mut PodState, turn: &mut Turn) {
    if pod.sampler.is_tracking() {
        pod.forget_cgroups(turn.now);
        turn.act(Action::Untrack(pod.view.id.uid.clone()));
    }
}
