//! Assertions that many scenarios share. Most of them wait for what they assert.

use anyhow::{Context as _, Result, ensure};

use super::clock::{wait_for, wait_until};
use super::context::Context;
use super::pod::Pod;
use super::quantity::whole_pages;
use super::record::{Cgroup, Event, Report};
use super::sample::{Level, Sample};

/// The reasons of all Events that memlift records.
pub const REASONS: [&str; 10] = [
    "MemoryRaised",
    "MemoryLowered",
    "MemoryRequestRaised",
    "MemoryAtCeiling",
    "MemoryNodeFull",
    "MemoryVolumeFull",
    "ResizeRefused",
    "ResizeRolledBack",
    "MemoryOOMKilled",
    "NotProtected",
];

/// What the keeper guarantees to a container within its limit, in seconds.
pub const LONGEST_STALL: f64 = 3.0;

/// The container finishes the step that starts with `step`, in its first run.
pub fn reaches(pod: &Pod, container: &str, step: &str) -> Result<Report> {
    wait_for(
        &format!("{pod}/{container} to report `{step}`"),
        180,
        || {
            let died = pod
                .runs(container)
                .first()
                .is_some_and(|run| run.gone.is_some());
            let report = pod.reports(container, step).into_iter().next();
            ensure!(
                pod.reports(container, "started").len() <= 1,
                "{pod}/{container} was restarted"
            );
            ensure!(
                report.is_some() || !died,
                "{pod}/{container} died before `{step}`"
            );
            Ok(report)
        },
    )
}

/// The container reports `step` for the `nth` time, counted from 1 and across restarts.
pub fn repeats(pod: &Pod, container: &str, step: &str, nth: usize) -> Result<Report> {
    let what = format!("report {nth} of `{step}` from {pod}/{container}");
    wait_for(&what, 90, || {
        ensure!(!pod.state().has_ended(), "{pod} ended before {what}");
        Ok(pod.reports(container, step).into_iter().nth(nth - 1))
    })
}

/// The container runs all of its steps without a restart.
pub fn finishes(pod: &Pod, container: &str) -> Result<Report> {
    reaches(pod, container, "done")
}

pub fn oom_killed(pod: &Pod, container: &str) -> Result<()> {
    let ending = wait_for(&format!("{pod}/{container} to be killed"), 180, || {
        ensure!(
            pod.reports(container, "done").is_empty(),
            "{pod}/{container} finished, but should have been killed"
        );
        Ok(pod.endings(container).pop())
    })?;
    ensure!(
        pod.was_oom_killed(&ending)?,
        "{pod}/{container} ended, but not for lack of memory: {ending:?}"
    );
    Ok(())
}

/// Waits for a state of the container's cgroup.
pub fn kernel(
    pod: &Pod,
    container: &str,
    what: &str,
    seconds: u32,
    holds: impl Fn(&Sample) -> bool,
) -> Result<Sample> {
    wait_for(&format!("{pod}/{container} {what}"), seconds, || {
        ensure!(
            !pod.state().has_ended(),
            "{pod} ended while waiting for {container} {what}"
        );
        Ok(pod.kernel(container).filter(&holds))
    })
}

/// A line is set, on the container's cgroup or its pod's, and usage is below it.
pub fn armed(pod: &Pod, container: &str) -> Result<Sample> {
    kernel(pod, container, "to be armed", 90, |sample| {
        sample.line().is_some() && !sample.is_held()
    })
}

/// The line is at the limit, with a margin above it.
pub fn braking(pod: &Pod, container: &str) -> Result<Sample> {
    kernel(pod, container, "to have a margin", 30, |sample| {
        sample.own.brakes_at(pod.state().limit(container))
    })
}

/// The kernel holds a raise that the kubelet has not applied. Returns the new limit.
pub fn granted(pod: &Pod, container: &str) -> Result<u64> {
    let limit = || pod.state().limit(container);
    kernel(pod, container, "to be granted a raise", 30, |sample| {
        limit() > pod.original.limit(container) && sample.own.is_granted(limit())
    })?;
    Ok(limit())
}

/// The container is past its limit, and lives on the margin.
pub fn held(pod: &Pod, container: &str) -> Result<Sample> {
    let limit = pod.original.limit(container);
    kernel(pod, container, "to be held past its limit", 30, |sample| {
        sample.is_held() && sample.line() >= Some(whole_pages(limit))
    })
}

/// Neither a brake nor a mark is left.
pub fn released(pod: &Pod, container: &str) -> Result<Sample> {
    kernel(pod, container, "to be released", 60, |sample| {
        !sample.has_brake_or_mark()
    })
}

/// No cgroup of the pod has a line, a mark, or more than its spec allows.
pub fn nothing_left(pod: &Pod) -> Result<()> {
    left(pod, "no margin, line or mark", |it| !it.has_brake_or_mark())
}

/// The same, but for raises that the kubelet has yet to apply, and their marks.
pub fn only_raises_left(pod: &Pod) -> Result<()> {
    let is_bare = |it: Level| {
        it.high.is_none() && it.max == it.limit && it.marked == (it.max != it.by_kubelet)
    };
    left(pod, "no margin or line, and marks only on raises", |it| {
        is_bare(it.own) && is_bare(it.pod)
    })
}

/// No line, and every `memory.max` is the kubelet's, so that no mark claims anything.
pub fn only_spent_marks_left(pod: &Pod) -> Result<()> {
    let is_plain = |it: Level| it.high.is_none() && it.max == it.by_kubelet;
    left(pod, "only the kubelet's limits", |it| {
        is_plain(it.own) && is_plain(it.pod)
    })
}

/// Beside an agent that may go on at any moment, the keeper leaves the marks and the pod's margin.
pub fn only_marks_and_the_pods_margin_left(pod: &Pod) -> Result<()> {
    left(pod, "no line, and no margin on a container", |it| {
        it.own.high.or(it.pod.high).is_none() && it.own.max == it.own.limit
    })
}

/// Every living cgroup is as `holds` says, and no limit is above the spec.
fn left(pod: &Pod, what: &str, holds: impl Fn(Sample) -> bool) -> Result<()> {
    pod.cluster.probe.catch_up()?;
    wait_until(&format!("{pod} to have {what}"), 60, || {
        let state = pod.state();
        let total: u64 = state.container_names().map(|name| state.limit(name)).sum();
        let living: Vec<_> = pod
            .cgroups()
            .into_iter()
            .filter(|it| it.gone.is_none())
            .collect();
        let plain = |it: Sample| holds(it) && it.pod.limit <= Some(total);
        let bounded = |name| {
            pod.kernel(name)
                .is_none_or(|it| it.own.max <= Some(state.limit(name)))
        };
        !living.is_empty()
            && living.iter().all(|it| plain(it.latest()))
            && state.container_names().all(bounded)
    })
}

/// The container gets through `step` as its control does: never caught, and with no resize.
/// Returns both times as text. They are noisy, so the bound is only what the keeper guarantees.
pub fn unhindered(pod: &Pod, control: &Pod, container: &str, step: &str) -> Result<String> {
    let [with, without] = [pod, control].map(|pod| reaches(pod, container, step));
    let (with, without) = (with?, without?);
    let number = |report: &Report, key| report.number(key).with_context(|| format!("{report:?}"));
    let stall = number(&with, "longest_stall")?;
    ensure!(
        stall < LONGEST_STALL,
        "{pod}/{container} stalled for {stall} s within its limit"
    );
    left_at_baseline(pod)?;
    Ok(format!(
        "{:.2} s against {:.2}",
        number(&with, "took")?,
        number(&without, "took")?
    ))
}

/// The agent has neither caught a container of the pod nor asked for a resize.
pub fn left_at_baseline(pod: &Pod) -> Result<()> {
    pod.cluster.probe.catch_up()?;
    ensure!(
        pod.steps("caught").is_empty(),
        "{pod} was caught within its limit"
    );
    never_resized(pod)
}

pub fn never_held(pod: &Pod, container: &str) -> Result<()> {
    pod.cluster.probe.catch_up()?;
    let held = pod.longest_hold(container);
    ensure!(held == 0.0, "{pod}/{container} was held for {held:.2} s");
    Ok(())
}

pub fn never_braked(pod: &Pod, container: &str) -> Result<()> {
    pod.cluster.probe.catch_up()?;
    let samples = pod.samples(container);
    ensure!(!samples.is_empty(), "the probe never saw {pod}/{container}");
    ensure!(
        !samples.iter().any(Sample::has_brake_or_mark),
        "{pod}/{container} had a brake or a mark"
    );
    Ok(())
}

/// For a container whose pod has a line, on behalf of another.
pub fn has_no_brake_of_its_own(pod: &Pod, container: &str) -> Result<()> {
    never_held(pod, container)?;
    let samples = pod.samples(container);
    ensure!(!samples.is_empty(), "the probe never saw {pod}/{container}");
    ensure!(
        !samples.iter().any(|it| it.own.has_brake_or_mark()),
        "{pod}/{container} had a brake or a mark"
    );
    Ok(())
}

pub fn event(pod: &Pod, reason: &str) -> Result<Event> {
    wait_for(&format!("the Event {reason} on {pod}"), 90, || {
        Ok(pod
            .events()
            .into_iter()
            .find(|event| event.reason == reason))
    })
}

/// The first Event with this reason has all of `words` in its message.
pub fn event_saying(pod: &Pod, reason: &str, words: &[&str]) -> Result<()> {
    let message = event(pod, reason)?.message;
    ensure!(
        words.iter().all(|word| message.contains(word)),
        "{pod}'s {reason} should say {words:?}: {message}"
    );
    Ok(())
}

/// The agent has taken the pod on, which shows even where it arms no brake.
pub fn baseline_stored(pod: &Pod) -> Result<()> {
    wait_until(&format!("{pod}'s baseline to be stored"), 60, || {
        pod.state().annotation("memlift.io/baseline").is_some()
    })
}

/// The kubelet has given `reason`, `Deferred` or `Infeasible`, as its answer to a resize.
pub fn pending(pod: &Pod, reason: &str) -> Result<()> {
    wait_until(
        &format!("the kubelet to answer {reason} for {pod}"),
        60,
        || {
            pod.versions()
                .iter()
                .any(|(_, state)| state.condition("PodResizePending") == Some(reason))
        },
    )
}

/// Each running container's cgroup holds the spec's limit, and the pod's cgroup has room for all.
pub fn spec_equals_kernel(pod: &Pod) -> Result<()> {
    wait_until(&format!("{pod}'s spec to equal the kernel"), 75, || {
        is_applied(pod)
    })
}

fn is_applied(pod: &Pod) -> bool {
    let state = pod.state();
    let running: Vec<_> = state
        .container_names()
        .filter_map(|name| Some((state.limit(name), pod.kernel(name)?)))
        .collect();
    let total: u64 = running.iter().map(|(limit, _)| whole_pages(*limit)).sum();
    let holds = |(limit, kernel): &(u64, Sample)| {
        (kernel.own.has_limit(*limit) || (*limit == 0 && kernel.own.max.is_none()))
            && kernel.pod.max.is_none_or(|room| room >= total)
    };
    state.is_terminating() || pod.deleted().is_some() || running.iter().all(holds)
}

/// Nothing is held, and spec equals kernel.
pub fn at_rest(pod: &Pod) -> Result<()> {
    let held = |cgroup: &Cgroup| {
        cgroup.gone.is_none() && cgroup.latest().line().is_some() && cgroup.latest().is_held()
    };
    wait_until(
        &format!("{pod} to be free, with its spec equal to the kernel"),
        75,
        || !pod.cgroups().iter().any(held) && is_applied(pod),
    )
}

/// Request and limit have risen by the same amount, in the kernel too, with no restart and in the
/// same QoS class. Returns the new limit.
pub fn raised(pod: &Pod, container: &str) -> Result<u64> {
    event(pod, "MemoryRaised")?;
    spec_equals_kernel(pod)?;
    let (before, after) = (&pod.original, pod.state());
    let limit = after.limit(container);
    ensure!(
        pod.kernel(container).is_some(),
        "{pod}/{container} is not running"
    );
    ensure!(
        limit > before.limit(container),
        "{pod}/{container} was not raised"
    );
    ensure!(
        after.request(container) + before.limit(container) == before.request(container) + limit,
        "{pod}/{container}: request and limit rose by different amounts"
    );
    ensure!(
        after.restarts(container) == 0,
        "{pod}/{container} was restarted"
    );
    ensure!(
        after.qos() == before.qos(),
        "{pod} went from {} to {}",
        before.qos(),
        after.qos()
    );
    Ok(limit)
}

/// The container finishes because it was raised. Its limits and its longest hold become facts.
pub fn saved(cx: &Context, pod: &Pod, container: &str) -> Result<()> {
    finishes(pod, container)?;
    raised(pod, container)?;
    cx.fact(format!(
        "{}, held {:.1} s",
        pod.story(container),
        pod.longest_hold(container)
    ));
    Ok(())
}

/// The agent has not even asked for a resize.
pub fn never_resized(pod: &Pod) -> Result<()> {
    let calls = pod.writes("pods/resize")?;
    ensure!(
        calls.is_empty(),
        "the agent sent {} resizes for {pod}",
        calls.len()
    );
    Ok(())
}

/// No resize, no brake, no annotation and no Event.
pub fn untouched(pod: &Pod) -> Result<()> {
    never_resized(pod)?;
    pod.original
        .container_names()
        .try_for_each(|name| never_braked(pod, name))?;
    ensure!(pod.writes("pods")?.is_empty(), "the agent patched {pod}");
    let event = pod
        .events()
        .into_iter()
        .find(|event| REASONS.contains(&event.reason.as_str()));
    ensure!(event.is_none(), "{pod} got {event:?}");
    Ok(())
}

/// Exactly one `NotProtected`, which mentions `cause` in any letter case, and no resize.
pub fn not_protected(pod: &Pod, cause: &str) -> Result<()> {
    let message = event(pod, "NotProtected")?.message;
    ensure!(
        message.to_lowercase().contains(&cause.to_lowercase()),
        "{pod}'s Event does not name `{cause}`: {message}"
    );
    let count = pod.count("NotProtected");
    ensure!(count == 1, "{pod} got NotProtected {count} times");
    never_resized(pod)
}
