//! The first part of a step: takes facts in, and brings each part's picture up to date. It sends
//! nothing to the API server and writes no cgroup.

use memlift_api::Bytes;

use super::cgroup::Fit;
use super::matching::{self, Unmatched};
use super::resize::Kind;
use super::state::PodState;
use super::{eligibility, kills};
use crate::container::give_back::Kubelet;
use crate::container::run::Run;
use crate::container::size::Author;
use crate::container::{Container, Surroundings};
use crate::context::{NodeContext, Turn};
use crate::io::{KubeletProgress, PodSample, PodView};

/// After `pod.view` has changed from `before`.
pub(super) fn view(pod: &mut PodState, before: Option<&PodView>, node: &NodeContext) {
    pod.stale_pending
        .take_if(|stale| pod.view.pending.as_ref() != Some(stale));
    if let Some(mut stored) = pod.baselines.observe(before, &pod.view) {
        for container in &mut pod.containers {
            container.baseline = stored.remove(&*container.name);
        }
    }
    let (presumed, mut was_reverted) = (pod.presumed_author(), false);
    // Kubernetes lets nobody add, remove or reorder these.
    for (container, view) in pod.containers.iter_mut().zip(&pod.view.containers) {
        was_reverted |= container.observe_view(view, presumed);
    }
    pod.baselines.reverts = pod.baselines.reverts.saturating_add(was_reverted.into());
    enrolment(pod, node);
    matching::match_runs(&mut pod.containers, &mut pod.unmatched);
}

pub(super) fn enrolment(pod: &mut PodState, node: &NodeContext) {
    pod.eligibility = eligibility::enrol(&pod.view, &mut pod.containers, &pod.baselines, node);
}

/// `None` if the pod has no cgroup.
pub(super) fn sample(pod: &mut PodState, sample: Option<PodSample>, turn: &mut Turn) {
    let now = turn.now;
    pod.cgroup
        .observe_sample(now, sample.as_ref(), pod.sampler.sight());
    let samples = sample.map(|sample| sample.runs).unwrap_or_default();
    let is_there = |run: &Run| samples.iter().any(|sample| sample.id == run.sample.id);
    for container in &mut pod.containers {
        container.runs.retain(is_there);
    }
    pod.unmatched.retain(|unmatched| is_there(&unmatched.run));
    for sample in samples {
        if let Some(run) = pod.runs_mut().find(|run| run.sample.id == sample.id) {
            run.observe_sample(now, sample);
            continue;
        }
        let is_named = pod
            .containers
            .iter()
            .any(|container| container.view.status.is_running(&sample.id));
        let run = Run::new(now, sample, pod.sampler.origin(is_named));
        pod.unmatched.push(Unmatched {
            run,
            candidates: Vec::new(),
        });
    }
    matching::match_runs(&mut pod.containers, &mut pod.unmatched);
    if kills::observe(pod, turn) {
        // A victim's container is free to be the next run's.
        matching::match_runs(&mut pod.containers, &mut pod.unmatched);
    }
}

/// What follows from the spec, the latest sample and the time.
pub(super) fn present(pod: &mut PodState, turn: &mut Turn) {
    let now = turn.now;
    if !pod.sampler.has_sample() {
        return;
    }
    let presumed = pod.presumed_author();
    for container in &mut pod.containers {
        container.measure(presumed);
    }
    pod.cgroup.observe_sizes(now, &pod.containers);
    if !turn.node.is_observing() {
        pod.resize.observe(
            now,
            pod.drift_by(Author::Memlift),
            pod.view.pending.as_ref(),
        );
    }

    let kubelet = kubelet(pod);
    let all_pinned: Bytes = pod.containers.iter().map(Container::pinned).sum();
    for container in &mut pod.containers {
        container
            .repaired_in
            .take_if(|_| pod.cgroup.fit == Fit::Enough);
        let pod_allows = pod.cgroup.allows(all_pinned - container.pinned());
        let around = Surroundings {
            pod_allows,
            pod_level: pod.cgroup.pod_level,
            kubelet,
        };
        if container.observe(around, turn) {
            pod.reporter.start_afresh();
            if container.run().is_some() {
                pod.stale_pending.clone_from(&pod.view.pending);
            }
        }
        if !pod.sampler.is_current() {
            // Time in which memlift cannot look is not quiet time.
            container.give_back.quiet.restart(now);
        }
    }
    for Unmatched { run, .. } in &mut pod.unmatched {
        run.observe_limit(now, Bytes::MAX);
    }
}

fn kubelet(pod: &PodState) -> Kubelet {
    match pod.resize.kind() {
        Some(Kind::Lower | Kind::Repair) => Kubelet::AskedToLower,
        _ if pod.resize.is_open() || pod.view.pending.is_some() => Kubelet::Resizing,
        _ if pod.view.kubelet == KubeletProgress::CaughtUp => Kubelet::CaughtUp,
        _ => Kubelet::Silent,
    }
}
