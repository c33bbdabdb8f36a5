//! The first part of a step: takes facts in, and brings each part's picture up to date. It sends
//! nothing to the API server and writes no cgroup.

use memlift_api::Bytes;

use super::eligibility::Intent;
use super::matching::{self, Unmatched};
use super::resize::Kind;
use super::sampler::Sight;
use super::state::PodState;
use super::{eligibility, kills, overcommit, pod_level, repair};
use crate::container::ledger::{Author, Drift, Facts, Progress};
use crate::container::line::{Load, PendingLimit};
use crate::container::observe::Surroundings;
use crate::container::run::{Life, Run};
use crate::container::{Container, Enrolment, Name};
use crate::context::{NodeContext, Turn};
use crate::io::{Event, KubeletProgress, Limits, Pending, PodSample, PodTrait, PodView, RunId};

/// After `pod.view` has changed from `before`.
pub(super) fn view(pod: &mut PodState, before: Option<&PodView>, node: &NodeContext) {
    pod.stale_pending
        .take_if(|stale| pod.view.pending.as_ref() != Some(stale));
    if let Some(mut stored) = pod.baselines.observe(before, &pod.view) {
        for container in &mut pod.containers {
            container.baseline = stored.remove(&*container.name);
        }
    }
    let (presumed, mut was_reverted) = (pod.resize.author_of(&pod.view), false);
    // Kubernetes lets nobody add, remove or reorder these.
    for (container, view) in pod.containers.iter_mut().zip(&pod.view.containers) {
        was_reverted |= container.observe_view(view, presumed);
    }
    pod.baselines.follow_pod(before, &pod.view, presumed);
    pod_level::carry_sharers(&mut pod.containers);
    pod.baselines.reverts = pod.baselines.reverts.saturating_add(was_reverted.into());
    enrolment(pod, node);
    matching::match_runs(&mut pod.containers, &mut pod.unmatched);
}

pub(super) fn enrolment(pod: &mut PodState, node: &NodeContext) {
    pod.eligibility = eligibility::enrol(
        &pod.view,
        &mut pod.containers,
        &pod.baselines,
        &pod.edits,
        node,
    );
    overcommit::note_gaps(pod, &node.config);
    let resizable = node.features.memory_volume;
    (pod.volumes).observe_view(&pod.view, &pod.containers, &pod.baselines, resizable);
}

/// `None` if the pod has no cgroup.
pub(super) fn sample(pod: &mut PodState, sample: Option<PodSample>, turn: &mut Turn) {
    let (now, sight, were_alive) = (turn.now, pod.sampler.sight(), alive(pod));
    pod.cgroup.observe_sample(sample.as_ref());
    if let Some(sample) = &sample {
        pod.oom_counters.record(now, sample, sight);
    }
    let samples = sample.map(|sample| sample.runs).unwrap_or_default();
    let is_there = |run: &Run| samples.iter().any(|sample| sample.id == run.sample.id);
    for container in &mut pod.containers {
        container.runs.retain(is_there);
    }
    pod.unmatched.retain(|unmatched| is_there(&unmatched.run));
    for sample in samples {
        if let Some(run) = pod.runs_mut().find(|run| run.sample.id == sample.id) {
            run.observe_sample(now, sample, sight == Sight::AfterGap);
            continue;
        }
        let is_named = (pod.containers.iter()).any(|it| it.view.status.is_running(&sample.id));
        let run = Run::new(now, sample, pod.sampler.origin(is_named));
        pod.unmatched.push(Unmatched {
            run,
            candidates: Vec::new(),
        });
    }
    matching::match_runs(&mut pod.containers, &mut pod.unmatched);
    (pod.volumes).observe_sample(now, &pod.containers, pod.cgroup.pod_level());
    let full = pod.volumes.full(now, &pod.containers);
    if let Some(full) = full.filter(|_| pod.eligibility.intent == Intent::In) {
        pod.reporter.event(Event::VolumeFull(full), turn);
    }
    if kills::observe(pod, turn) {
        // A victim's container is free to be the next run's.
        matching::match_runs(&mut pod.containers, &mut pod.unmatched);
    }
    let are_alive = alive(pod);
    let has_ended = were_alive.iter().any(|run| !are_alive.contains(run));
    let ended = pod.runs().filter(|run| run.life != Life::Alive);
    let files = ended.map(|run| run.sample.shmem).sum();
    (pod.cgroup).observe_files(files, has_ended || sight != Sight::Steady);
}

fn alive(pod: &PodState) -> Vec<RunId> {
    let alive = pod.runs().filter(|run| run.life == Life::Alive);
    alive.map(|run| run.sample.id.clone()).collect()
}

/// What follows from the spec, the latest sample and the time.
pub(super) fn present(pod: &mut PodState, turn: &mut Turn) {
    let now = turn.now;
    if pod.sampler.sampled_at().is_none() {
        return;
    }
    overcommit::observe(pod, turn);
    ledgers(pod, turn);
    let going_back = share_pod_limit(pod, turn);
    if !turn.node.is_observing() {
        (pod.resize).observe(now, pod.own_drift(), pod.view.pending.as_ref());
    }
    let asker = asks_for_the_pod(pod);
    let baseline = |it: &Container| Some(it.baseline.as_ref()?.limit);
    let beyond = |it: &Container| it.pinned() - baseline(it).unwrap_or(Bytes::MAX);
    let spare =
        pod.kubelets_total(baseline) + pod.containers.iter().map(beyond).sum() - pod.pinned();
    for container in &mut pod.containers {
        let load = match container.run() {
            // What a lowering would take from the pod is a reason to undo that, not to raise.
            Some(run) if asker.as_ref() == Some(&container.name) => run.load_without(going_back),
            run => run.map(Run::own_load).unwrap_or_default(),
        };
        let around = Surroundings {
            pod: &pod.view,
            load,
            spare,
            pod_level: pod.cgroup.pod_level(),
        };
        if let Some(moved) = container.observe(around, turn) {
            if moved.to > moved.from {
                turn.node.infeasible.remove(&pod.view.qos);
            }
            pod.reporter.start_afresh();
            pod.repair.note_landing(container);
            if container.run().is_some() {
                pod.stale_pending.clone_from(&pod.view.pending);
            }
        }
        if let (None | Some(Kind::Rollback(_)), Some(applied)) =
            (pod.resize.kind(), container.applied_limit())
        {
            container.give_back.observe_no_resize(now, applied);
        }
        pod.volumes.bound_demand(container);
        if !pod.sampler.is_steady(now) {
            // Time in which memlift cannot look is not quiet time.
            container.give_back.quiet.restart(now);
        }
    }
    repair::observe(pod, turn);
    if matches!(pod.view.pending, Some(Pending::Infeasible(_)))
        && pod.drift_by(Author::Memlift) == Drift::SpecAbove
    {
        turn.node.infeasible.insert(pod.view.qos);
    }
}

/// How far the kubelet is with a spec that it has not finished.
fn progress_underway(pod: &PodState) -> Progress {
    let (view, kernel) = (&pod.view, pod.cgroup.limits());
    let due = pod.kubelets_total(Container::last_applied);
    let differ = |a: Bytes, b: Bytes| a.is_under(b) || b.is_under(a);
    let limit = pod.kubelets_total(|it| Some(it.spec()?.limit));
    // Where an init container keeps the pod's limit as it is, the kubelet still writes that over a margin.
    let is_kept = |it: Limits| it.max > it.by_kubelet && !differ(due, pod.init_limit());
    let is_halfway = kernel.is_some_and(|it| differ(it.by_kubelet, due) || is_kept(it));
    // Beside a deferral, the kubelet goes on with what it has admitted before, and tries that again.
    let is_kept_waiting = match view.pending {
        Some(_) => !view.traits.contains(&PodTrait::ResizeInProgress),
        None => view.resize_error.is_some(),
    };
    let has_seen_it = view.kubelet == KubeletProgress::CaughtUp;
    if is_kept_waiting && has_seen_it && (differ(due, limit) || !is_halfway) {
        Progress::Deferring
    } else if is_halfway {
        Progress::Halfway
    } else {
        Progress::Unknown
    }
}

fn ledgers(pod: &mut PodState, turn: &Turn) {
    let (underway, kernel) = (progress_underway(pod), pod.cgroup.limits());
    // Before 1.34, only the containers' statuses show that the kubelet has yet to see a resize.
    let is_done = pod.view.is_applied() && pod.sampler.has_read_since_view();
    let progress = |is_reported| match is_done && is_reported {
        true => Progress::Done,
        false => underway,
    };
    for container in &mut pod.containers {
        container.observe_ledger(progress(container.view.is_reported()), turn);
    }
    let limit = pod.kubelets_total(|it| Some(it.spec()?.limit));
    let written = kernel.map(|it| it.by_kubelet);
    let reported = pod.kubelets_total(|it| it.view.status.limit.or(Some(it.spec()?.limit)));
    // The kubelet may leave the pod's cgroup alone for a container that is not running.
    let is_followed = |it: &Container| {
        it.fault().is_none() && (it.run().is_some() || it.enrolment == Enrolment::Unresizable)
    };
    let is_in_order = pod.may_be_written(turn) && pod.containers.iter().all(is_followed);
    pod.cgroup.observe(Facts {
        accepted: PendingLimit { limit, line: limit },
        author: Author::Other,
        // A pod that the kubelet has left small needs more than a write: see `repair`.
        reported: written.min(Some(reported)).filter(|_| is_in_order),
        kernel,
        progress: progress(pod.is_settled()),
        page: turn.node.config.page_size,
    });
}

/// Any container's raise is the pod's too, so one asks for what the whole pod lacks: one that is past
/// its own limit anyway, or else the largest that can grow.
fn asks_for_the_pod(pod: &PodState) -> Option<Name> {
    let rank = |container: &&Container| {
        let is_past = container
            .run()
            .is_some_and(|run| run.own_load().is_past(run.sample.limits.limit));
        (is_past, container.has_headroom(), container.pinned())
    };
    let running = pod.containers.iter().filter(|it| it.run().is_some());
    running.max_by_key(rank).map(|it| it.name.clone())
}

/// Tells each run how much of its limit the rest of the pod has taken, as if every lowering that is
/// under way had landed. Returns what those come to.
fn share_pod_limit(pod: &mut PodState, turn: &Turn) -> Bytes {
    let (mut all, mut lowered) = (Vec::new(), Vec::new());
    for container in &pod.containers {
        for run in &container.runs {
            let limit = run.sample.limits.limit;
            let bound = run.bound(limit, container.guard());
            all.push((run, bound));
            lowered.extend((run.life == Life::Alive).then_some((Some(container), limit - bound)));
        }
    }
    all.extend((pod.unmatched.iter()).map(|it| (&it.run, it.run.sample.limits.limit)));
    let limit = pod.limit_for(Container::limit, turn).unwrap_or(Bytes::MAX);
    let lowest = pod.after(limit, lowered);
    let taken = |(run, _): &(&Run, Bytes)| pod.cgroup.taken_from(run, &all, lowest);
    let taken: Vec<Load> = all.iter().map(taken).collect();
    let limits = pod.cgroup.limits().unwrap_or_default();
    for (run, taken) in pod.runs_mut().zip(taken) {
        run.observe_pod(turn.now, taken, limits);
    }
    limit - lowest
}
