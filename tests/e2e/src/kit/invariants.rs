//! Replays a pod's recorded history through the checks that the simulator uses too.

use std::time::Duration;

use anyhow::{Context, Result};
use memlift_invariants::{
    self as shared, Checker, Fit, Kill, Kubelet, Limits, Observation, PodCgroup, Protection,
    Resources, Tolerances, Writer,
};
use serde_json::Value;

use super::clock::Time;
use super::pod::Pod;
use super::pod_state::{Ending, PodState, items};
use super::quantity::{PAGE, bytes};
use super::record::Cgroup;
use super::sample::{Level, Sample};
use super::terms::terms;

const BASELINE: &str = "memlift.io/baseline";

/// Something that only the scenario knows, such as a fault. It amends every later observation.
pub struct Declaration {
    pub from: Time,
    /// `None` for every pod.
    pub pod_uid: Option<String>,
    pub amend: Box<dyn Fn(&mut Observation)>,
}

/// Checks the history up to `rest`, a moment at which the pod was at rest.
pub fn check(pod: &Pod, rest: Time, values: &[&str], declarations: &[Declaration]) -> Result<()> {
    let applies = |declaration: &&Declaration| {
        declaration
            .pod_uid
            .as_deref()
            .is_none_or(|uid| uid == pod.original.uid())
    };
    let declarations: Vec<_> = declarations.iter().filter(applies).collect();
    for container in pod
        .original
        .container_names()
        .filter(|name| pod.original.limit(name) > 0)
    {
        let observations = observations(pod, container, rest, values, &declarations);
        let mut checker = Checker::new(Tolerances::LAB);
        let last = observations
            .last()
            .with_context(|| format!("{pod} was never seen"))?;
        observations
            .iter()
            .try_for_each(|seen| checker.observe(seen))
            .and_then(|()| shared::check_at_rest(last, &Tolerances::LAB))
            .with_context(|| format!("{pod}/{container}"))?;
    }
    Ok(())
}

/// One observation for each moment at which the pod, its cgroups or a declaration changed.
fn observations(
    pod: &Pod,
    container: &str,
    until: Time,
    values: &[&str],
    declarations: &[&Declaration],
) -> Vec<Observation> {
    let (versions, runs) = (pod.versions(), pod.runs(container));
    let endings = pod.endings(container);
    let end = pod.deleted().map_or(until, |deleted| deleted.min(until));
    let mut times: Vec<Time> = versions.iter().map(|(at, _)| *at).chain([end]).collect();
    times.extend(
        runs.iter()
            .flat_map(|run| run.samples.iter().map(|sample| sample.at).chain(run.gone)),
    );
    times.extend(declarations.iter().map(|declaration| declaration.from));
    times.sort_by(f64::total_cmp);
    times.dedup();

    let ends = pod.cgroups().into_iter().filter_map(|run| run.gone);
    let first_end = ends.min_by(f64::total_cmp);
    let names = pod.original.container_names();
    let runs_by_container: Vec<_> = names.map(|name| pod.runs(name)).collect();
    let mut all: Vec<Observation> = Vec::new();
    for at in times.into_iter().filter(|at| *at <= end) {
        let Some((_, state)) = versions.iter().rfind(|(since, _)| *since <= at) else {
            continue;
        };
        let mut seen = from_spec(state, container, values, all.last());
        seen.at = Duration::from_secs_f64(at);
        // Nothing is promised to a container that is being stopped.
        if !state.is_terminating() && pod.deleted() != Some(at) {
            seen.cgroup = (0..)
                .zip(&runs)
                .filter_map(|(number, run)| {
                    cgroup_at(
                        run,
                        number,
                        at,
                        accepted(state, at, &runs_by_container),
                        first_end.is_some_and(|end| end <= at),
                    )
                })
                .last();
        }
        if is_behind(state) {
            seen.kubelet = Kubelet::Behind;
        }
        let ended = runs.iter().find(|run| run.gone == Some(at));
        seen.kill = ended.map(|run| kill(&endings, &run.id));
        declarations
            .iter()
            .filter(|it| it.from <= at)
            .for_each(|it| (it.amend)(&mut seen));
        // After the declarations, which may change this container's protection.
        let has_brake = |it| matches!(it, Protection::Full | Protection::Withdrawn);
        let mut siblings = state.container_names().filter(|name| *name != container);
        if let Some(pod) = seen.cgroup.as_mut().and_then(|it| it.pod.as_mut()) {
            pod.hands_off = !has_brake(seen.terms.protection)
                && !siblings.any(|name| has_brake(terms(state, name, values).protection));
        }
        all.push(seen);
    }
    all
}

fn from_spec(
    state: &PodState,
    container: &str,
    values: &[&str],
    previous: Option<&Observation>,
) -> Observation {
    let spec = Resources {
        request: state.request(container),
        limit: state.limit(container),
    };
    let mut seen = Observation::new(terms(state, container, values), spec);
    if seen.terms.protection == Protection::None
        && previous.is_some_and(|it| it.terms.protection != Protection::None)
    {
        seen.terms.protection = Protection::Withdrawn;
    }
    let changed = if previous.is_some_and(|it| it.spec.limit == spec.limit) {
        "f:requests"
    } else {
        "f:limits"
    };
    seen.resized_by = writer(state, |fields| {
        let key = format!(r#"k:{{"name":"{container}"}}"#);
        ["f:containers", "f:initContainers"].iter().any(|list| {
            fields["f:spec"][list][&key]["f:resources"][changed]["f:memory"].is_object()
        })
    });
    if let Some(annotation) = state.annotation(BASELINE) {
        let stored: Value = serde_json::from_str(annotation).unwrap_or_default();
        let entry = &stored["containers"][container];
        seen.baseline = bytes(&entry["limit"]).map(|limit| Resources {
            request: bytes(&entry["request"]).unwrap_or(0),
            limit,
        });
        seen.baseline_by = writer(state, |fields| {
            fields["f:metadata"]["f:annotations"][format!("f:{BASELINE}")].is_object()
        });
    }
    seen
}

fn writer(state: &PodState, owns: impl Fn(&Value) -> bool) -> Writer {
    let mut managers = items(&state.0["metadata"]["managedFields"]);
    if managers.any(|entry| entry["manager"] == "memlift" && owns(&entry["fieldsV1"])) {
        Writer::Memlift
    } else {
        Writer::Other
    }
}

/// Each container's limit in the spec, and in the status if that shows one.
fn limits(state: &PodState) -> impl Iterator<Item = (u64, u64)> {
    state.container_names().map(|name| {
        let spec = state.limit(name);
        (
            spec,
            bytes(&state.status(name)["resources"]["limits"]["memory"]).unwrap_or(spec),
        )
    })
}

fn is_behind(state: &PodState) -> bool {
    let lags = |name| {
        let applied = bytes(&state.status(name)["resources"]["requests"]["memory"]);
        applied.is_some_and(|applied| applied < state.request(name))
    };
    // A rollback makes spec and status agree, while the kubelet can still write what came between.
    let seen = state.0["status"]["observedGeneration"].as_u64();
    let has_yet_to_see = seen.is_some() && seen < state.0["metadata"]["generation"].as_u64();
    has_yet_to_see
        || state.condition("PodResizeInProgress").is_some()
        || limits(state).any(|(spec, status)| spec != status)
        || state.container_names().any(lags)
}

/// The most that the kubelet may have given the pod, with room for its containers' early raises.
/// Each of those is checked by itself.
fn accepted(state: &PodState, at: Time, runs_by_container: &[Vec<Cgroup>]) -> u64 {
    let early = |run: &Cgroup| {
        let own = sample_at(run, at)?.own;
        Some(own.limit.filter(|_| own.limit > own.by_kubelet)? + PAGE)
    };
    let containers = limits(state).zip(runs_by_container);
    containers
        .map(|((spec, status), runs)| {
            runs.iter()
                .filter_map(early)
                .fold(spec.max(status), u64::max)
        })
        .sum()
}

fn sample_at(run: &Cgroup, at: Time) -> Option<Sample> {
    let taken = run.samples.partition_point(|sample| sample.at <= at);
    let latest = run.samples[..taken].last().copied();
    latest.filter(|_| run.gone.is_none_or(|gone| at < gone))
}

fn cgroup_at(
    run: &Cgroup,
    number: u64,
    at: Time,
    accepted: u64,
    has_ended_run: bool,
) -> Option<shared::Cgroup> {
    let sample = sample_at(run, at)?;
    // The runtime sets the limit a moment after it makes the directory.
    let own = level(sample.own)?;
    let pod = level(sample.pod).map(|limits| PodCgroup {
        limits,
        accepted,
        hands_off: false,
        left_files: if has_ended_run {
            limits.pinned.saturating_sub(own.pinned)
        } else {
            0
        },
        is_outgrown: limits
            .pinned
            .saturating_sub(own.pinned.saturating_sub(own.limit))
            > limits.limit,
        fit: match own.limit.saturating_sub(limits.limit) {
            0 => Fit::HasRoom,
            PAGE => Fit::Makeshift,
            _ => Fit::TooSmall,
        },
    });
    Some(shared::Cgroup {
        run: number,
        own,
        pod,
        asleep: false,
    })
}

fn level(level: Level) -> Option<Limits> {
    Some(Limits {
        foreign_high: None,
        max: level.max?,
        limit: level.limit?,
        by_kubelet: level.by_kubelet?,
        high: level.high,
        marked: level.marked,
        // The checks mostly ask whether it is above the line, and there the cache has been reclaimed.
        pinned: level.current,
        asleep_past: None,
    })
}

fn kill(endings: &[Ending], id: &str) -> Kill {
    let is_oom = |end: &Ending| end.id == id && end.reason == "OOMKilled";
    if endings.iter().any(is_oom) {
        Kill::AtLimit
    } else {
        Kill::Other
    }
}
