//! A pod's part of `/state`.

use memlift_api::{Blocker, BrakeSnapshot, ContainerSnapshot, PodSnapshot, Why};

use super::eligibility::Intent;
use super::plan::situation::{Situation, Standing};
use super::resize;
use crate::container::{Container, brake, give_back, lower_target};

pub(super) fn snapshot(situation: &Situation) -> PodSnapshot {
    let (pod, id) = (situation.pod, &situation.pod.view.id);
    PodSnapshot {
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        uid: id.uid.0.to_string(),
        workload: id.workload.clone(),
        opted_in: pod.eligibility.intent == Intent::In,
        resize: resize_code(situation).into(),
        not_protected: pod.faults().map(|fault| Why::from(&fault)).collect(),
        containers: situation
            .standings
            .iter()
            .filter_map(of_container)
            .collect(),
    }
}

fn resize_code(&Situation { now, pod, .. }: &Situation) -> &'static str {
    let is_reclaiming = |container: &Container| {
        matches!(container.give_back.state(), give_back::State::Reclaiming(_))
    };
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

fn of_container(
    &Standing {
        container, blocker, ..
    }: &Standing,
) -> Option<ContainerSnapshot> {
    let (run, baseline) = (container.run(), container.baseline.as_ref()?.limit);
    Some(ContainerSnapshot {
        name: container.name.to_string(),
        baseline,
        limit: container.spec()?.limit,
        ceiling: container.ceiling(),
        pinned: run.map(|run| run.sample.pinned),
        peak: container.peak,
        suggested_limit: container
            .peak
            .map(|peak| lower_target::suggested_limit(peak, baseline)),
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
        cannot_grow: blocker
            .filter(|blocker| !matches!(blocker, Blocker::NotProtected | Blocker::Ending))
            .map(Why::from),
    })
}
