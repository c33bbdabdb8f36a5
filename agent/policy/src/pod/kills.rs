//! Notices kills, says why each rescue failed, and earns the container more memory.

use memlift_api::{Awaited, Blocker, BrakeOff, Bytes, KillCause, NoOvercommit};

use super::oom_counters::{Killer, OomCounters};
use super::sampler::Sight;
use super::state::PodState;
use super::volumes::Volumes;
use super::{backing, repair, resize};
use crate::container::run::{Life, Run};
use crate::container::{Container, Enrolment};
use crate::context::Turn;
use crate::io::{ContainerTrait, Event, Exit, ExitKind, KillScope, Move, RunId, RunState, Trigger};
use crate::time::Moment;
use crate::tuning;

/// How the pod stood at a kill.
#[derive(Clone, Copy)]
struct Circumstances<'a> {
    /// What kills any of its containers short of its own limit.
    fault: Option<KillCause>,
    awaited: Option<Awaited>,
    why_full: NoOvercommit,
    volumes: &'a Volumes,
}

#[derive(Debug)]
struct Kill {
    run: RunId,
    scope: KillScope,
    /// `None` if the counters saw nothing.
    killer: Option<Killer>,
}

/// For a fresh sample, before the containers' ledgers hear of it. Returns whether a cgroup showed a kill.
pub(super) fn observe(pod: &mut PodState, turn: &mut Turn) -> bool {
    let needed = pod.total(Container::limit);
    let is_small = pod.cgroup.is_under(needed) && !pod.is_guarded() && pod.view.pending.is_none();
    let around = Circumstances {
        fault: is_small.then_some(KillCause::PodCgroupTooSmall),
        awaited: awaited(pod, turn),
        why_full: backing::why_not(&pod.view, &turn.node.config),
        volumes: &pod.volumes,
    };
    let (sight, counters) = (pod.sampler.sight(), &mut pod.oom_counters);
    let mut any = false;
    // The cgroups come first: they name their victims, so they leave no count for a sibling to claim.
    for container in &mut pod.containers {
        for kill in in_cgroups(container, turn.now, counters) {
            answer(container, &kill, around, turn);
            any = true;
        }
    }
    for container in &mut pod.containers {
        if let Some(kill) = in_status(container, turn.now, counters, sight) {
            answer(container, &kill, around, turn);
        }
    }
    if sight == Sight::First {
        counters.dismiss();
    }
    any
}

/// What a container of the pod that needs memory is waiting for.
fn awaited(pod: &PodState, turn: &Turn) -> Option<Awaited> {
    let is_recent = |at: Moment| turn.now.since(at) <= tuning::SAME_INCIDENT;
    match pod.resize.state() {
        resize::State::Sent | resize::State::InDoubt { .. } => Some(Awaited::ApiServer),
        resize::State::Accepted { .. } | resize::State::GivenUp(_) | resize::State::Stranded(_) => {
            Some(Awaited::Kubelet)
        }
        resize::State::Idle
            if !pod.resize.is_ready(turn.now)
                || !pod.baselines.has_baselines_of(&pod.containers) =>
        {
            Some(Awaited::ApiServer)
        }
        resize::State::Idle => turn
            .node
            .freed_at
            .is_some_and(is_recent)
            .then_some(Awaited::Room),
    }
}

fn in_cgroups(container: &mut Container, now: Moment, counters: &mut OomCounters) -> Vec<Kill> {
    let mut kills = Vec::new();
    let has_news = |run: &&mut Run| run.sample.oom_kill > run.kills_seen;
    for run in container.runs.iter_mut().filter(has_news) {
        run.kills_seen = run.sample.oom_kill;
        let killer = counters.judge(now, &run.sample.id);
        let scope = match killer {
            _ if run.life == Life::Over => KillScope::Container,
            // `memory.oom.group` reaches no higher than the cgroup that ran out.
            Some(Killer::NestedLimit) => KillScope::Process,
            _ => run.sample.kill_scope,
        };
        if scope == KillScope::Container && run.life != Life::Over {
            run.life = Life::Killed(now);
        }
        if container.kills.record_if_new(now, &run.sample.id, scope) {
            let run = run.sample.id.clone();
            kills.push(Kill { run, scope, killer });
        }
    }
    kills
}

/// A cgroup can come and go between two samples, and some kills predate the agent.
fn in_status(
    container: &mut Container,
    now: Moment,
    counters: &mut OomCounters,
    sight: Sight,
) -> Option<Kill> {
    let status = &container.view.status;
    let Exit { run, kind } = status.latest_exit()?;
    let had_a_kill = container.kills.seen(run).is_some();
    let is_running = matches!(status.state, RunState::Running(_));
    let is_kill = container
        .kills
        .record_if_new(now, run, KillScope::Container)
        && match (kind, sight) {
            // An earlier agent may have answered it, or the container has got over it.
            (ExitKind::OomKilled, Sight::First) => {
                !had_a_kill && !is_running && !container.has_start_of(run)
            }
            (ExitKind::OomKilled, _) if !had_a_kill => true,
            (ExitKind::Sigkill, Sight::First) | (ExitKind::Success | ExitKind::Failure, _) => false,
            (ExitKind::Sigkill, _) if counters.rule_out(run) => false,
            // containerd sometimes misses the OOM event, and names it for a run that outlived one.
            (ExitKind::OomKilled | ExitKind::Sigkill, _) => {
                counters.has_unexplained_kill(now)
                    || (!had_a_kill && counters.went_with_a_kill(run))
            }
        };
    is_kill.then(|| Kill {
        run: run.clone(),
        scope: KillScope::Container,
        killer: counters.judge(now, run),
    })
}

/// Reports the kill, and earns the container a raise if it lacked memory.
fn answer(container: &mut Container, kill: &Kill, around: Circumstances, turn: &mut Turn) {
    let is_unresizable = container.enrolment == Enrolment::Unresizable;
    let is_watched = container.is_protected() || is_unresizable;
    let Some(spec) = container.spec().filter(|_| is_watched) else {
        return;
    };
    let seen = container.kills.limit_of(&kill.run);
    let limit = seen.or(container.settled_limit()).unwrap_or(spec.limit);
    let full_volume = around.volumes.filling(limit);
    let mode = turn.node.config.mode;
    let cause = match kill.killer {
        Some(Killer::Node) => KillCause::NodeOutOfMemory,
        Some(Killer::NestedLimit) => KillCause::NestedCgroup,
        _ if full_volume.is_some() => KillCause::VolumeFull,
        _ if is_unresizable => KillCause::Unbraked(Blocker::PlainInit.into()),
        _ => match (around.fault).unwrap_or(container.kills.cause(&kill.run, mode)) {
            KillCause::Unbraked(BrakeOff::Blocked(Blocker::AtCeiling)) => {
                KillCause::AtCeiling(container.bound(&turn.node.config))
            }
            spent @ KillCause::Unbraked(BrakeOff::HoldSpent) => {
                around.awaited.map_or(spent, KillCause::WaitedFor)
            }
            cause => cause,
        },
    };
    if cause == KillCause::Unbraked(BrakeOff::Blocked(Blocker::NodeFull)) {
        (container.reporter).event(Event::NodeFull(around.why_full), turn);
    }
    if let Some(full) = full_volume.filter(|_| cause == KillCause::VolumeFull) {
        container.reporter.event(Event::VolumeFull(full), turn);
    }
    let event = Event::Killed(kill.scope, limit, cause);
    container.reporter.event(event, turn);

    let runs_on =
        kill.scope == KillScope::Process || !container.view.has(ContainerTrait::NeverRestarted);
    let is_observing = turn.node.is_observing();
    let lacked_memory = kill.killer == Some(Killer::OwnLimit)
        && around.fault.is_none()
        && cause != KillCause::VolumeFull;
    if lacked_memory && (runs_on || is_observing) {
        let most = container.ceiling().unwrap_or_default() - repair::kept_back(&turn.node);
        container.kills.earn_raise(turn.now, limit, most);
        let step = container.kills.raise_after_kill(turn.now, limit);
        if step.is_none() || is_observing {
            container.kills.drop_raise();
        }
        // Without a margin, a container that grows slowly is never seen past its limit.
        let step = step.unwrap_or_default().min(container.headroom());
        if is_observing && step > Bytes::ZERO && container.dry_run.is_none() {
            let (from, to) = (limit, limit + step);
            let event = Event::WouldRaise(Move { from, to }, Trigger::Killed);
            container.reporter.event(event, turn);
        }
    }
    if container.run().is_none() {
        container.note_start(&kill.run, limit);
    }
}
