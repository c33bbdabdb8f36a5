//! A pod's part of `/state`.

use memlift_api::{
    Blocker, BrakeSnapshot, ContainerFault, ContainerSnapshot, Fault, PodSnapshot, Why,
};

use super::eligibility::Intent;
use super::plan::kept::kept;
use super::plan::situation::{Situation, Standing};
use super::resize;
use crate::container::give_back::State::Reclaiming;
use crate::container::{Container, Enrolment, brake};
use crate::io::{Exit, ExitKind, RunState};

pub(super) fn snapshot(situation: &Situation) -> PodSnapshot {
    let (pod, id) = (situation.pod, &situation.pod.view.id);
    let faults: Vec<Fault> = pod.faults().collect();
    PodSnapshot {
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        uid: id.uid.0.to_string(),
        workload: id.workload.clone(),
        opted_in: pod.eligibility.intent == Intent::In,
        resize: resize_code(situation).into(),
        not_protected: faults.iter().map(Why::from).collect(),
        unprotected_containers: pod
            .containers
            .iter()
            .map(|it| (it.name.to_string(), why_unprotected(it, &faults)))
            .filter(|(_, reasons)| !reasons.is_empty())
            .collect(),
        containers: situation
            .standings
            .iter()
            .filter_map(|standing| of_container(situation, standing))
            .collect(),
    }
}

fn resize_code(&Situation { now, pod, .. }: &Situation) -> &'static str {
    let is_reclaiming = |it: &Container| matches!(it.give_back.state(), Reclaiming(..));
    match pod.resize.state() {
        resize::State::Idle if pod.containers.iter().any(is_reclaiming) => "squeezing",
        resize::State::Idle if pod.resize.is_ready(now) => "idle",
        resize::State::Idle => "backingOff",
        resize::State::Sent | resize::State::InDoubt { .. } => "sent",
        resize::State::Accepted { .. } => "accepted",
        resize::State::GivenUp(_) => "rollingBack",
        resize::State::Stranded(_) => "stranded",
    }
}

/// Those of the pod's `faults` that concern the container. A pod's opt-in passes over some
/// containers without finding fault, and they get their reason here.
fn why_unprotected(container: &Container, faults: &[Fault]) -> Vec<Why> {
    if container.is_protected() || matches!(container.enrolment, Enrolment::Leaving(_)) {
        let is_withdrawal = |fault: &&Fault| matches!(fault, Fault::EditsRefused(_));
        return faults.iter().filter(is_withdrawal).map(Why::from).collect();
    }
    let concerns_it =
        |fault: &&Fault| !matches!(fault, Fault::Container(name, _) if **name != *container.name);
    let found: Vec<Why> = faults.iter().filter(concerns_it).map(Why::from).collect();
    let passed_over = match container.enrolment {
        _ if !found.is_empty() => return found,
        _ if container.view.memory.is_none() => Some(ContainerFault::NoLimit),
        Enrolment::Unresizable => Some(ContainerFault::PlainInit),
        _ => container.fault(),
    };
    let why = |fault| Why::from(&Fault::Container(container.name.to_string(), fault));
    passed_over.map(why).into_iter().collect()
}

/// Whether it is close to its limit, or is down because it reached it.
fn is_near_limit(standing: &Standing) -> bool {
    let (container, status) = (standing.container, &standing.container.view.status);
    let is_down = !matches!(status.state, RunState::Running(_));
    let is_kill = |exit: &Exit| is_down && exit.kind == ExitKind::OomKilled;
    standing.uncapped.is_some()
        || container.is_at_tripwire()
        || status.latest_exit().is_some_and(is_kill)
}

fn cannot_grow(situation: &Situation, standing: &Standing) -> Option<Why> {
    match standing.blocker? {
        Blocker::NotProtected | Blocker::Ending => None,
        // A saved burst often gets all that its ceiling allows, and is in no trouble for that.
        Blocker::AtCeiling => {
            is_near_limit(standing).then(|| standing.container.bound(&situation.node.config).into())
        }
        blocker => Some(blocker.into()),
    }
}

fn of_container(situation: &Situation, standing: &Standing) -> Option<ContainerSnapshot> {
    let container = standing.container;
    let (run, baseline) = (container.run(), container.baseline.as_ref()?.limit);
    Some(ContainerSnapshot {
        name: container.name.to_string(),
        baseline,
        limit: container.spec()?.limit,
        overcommitted: situation.pod.overcommitted(container),
        ceiling: container.ceiling(),
        pinned: run.map(|run| run.sample.pinned),
        peak: container.peak,
        pressure: run.and_then(|run| run.trend.pressure()),
        brake: run.map(|run| match run.brake.state() {
            brake::State::Off(why) => BrakeSnapshot::Released {
                because: why.into(),
            },
            brake::State::Watching { line } | brake::State::Braking { line, .. } => {
                BrakeSnapshot::Armed { line }
            }
            brake::State::Holding { line, .. } => BrakeSnapshot::Holding { line },
        }),
        cannot_grow: cannot_grow(situation, standing),
        held_seconds: run.and_then(|run| Some(run.held.latest?.as_secs_f64())),
        kept: kept(situation, standing).map(Why::from),
    })
}
