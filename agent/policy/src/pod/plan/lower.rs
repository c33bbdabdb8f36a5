//! When memory goes back, and when that is called off. `container::lower_target` says how far.

use memlift_api::Bytes;

use super::change::{Change, Lowering, Target};
use super::situation::{Situation, Standing};
use crate::container::demand::Sensing;
use crate::container::give_back::State;
use crate::container::line::PendingLimit;
use crate::container::lower_target::{self, Bounds};
use crate::container::quiet::{self, Goal};
use crate::container::{Container, line};
use crate::io::Motive;
use crate::pod::resize::{Kind, Urge};
use crate::tuning;

/// Starts to give back what has been quiet for long enough, or what a burst never used.
pub(super) fn begin(situation: &Situation) -> Option<Change> {
    [Motive::Quiet, Motive::Needless, Motive::Overshoot]
        .into_iter()
        .find_map(|motive| {
            let due = lowerings(situation, motive);
            (!due.is_empty()).then_some(Change::Reclaim(due, motive))
        })
}

/// Sends the lowering once a sample shows every container under its guard.
pub(super) fn go_on(situation: &Situation, urge: Urge) -> Option<Change> {
    let (mut targets, mut is_done) = (Vec::new(), situation.may_lower());
    for standing in &situation.standings {
        if let State::Reclaiming(guard, since) = standing.container.give_back.state() {
            let is_overdue = situation.now.since(since) >= tuning::LONGEST_RECLAIM;
            let is_in_doubt = situation.pod.resize.is_open() || !situation.pod.sampler.is_current();
            if urge == Urge::NeedsMemory || is_in_doubt || is_overdue {
                return Some(Change::StopReclaiming);
            }
            is_done &= has_reclaimed(standing, guard);
            targets.extend(Target::new(standing.container, guard.limit, None));
        }
    }
    (is_done && !targets.is_empty()).then_some(Change::Send(Kind::Lower, targets))
}

pub(super) fn for_repair(situation: &Situation) -> Option<Change> {
    let (container, way) = situation.repair?;
    let is_free = situation.may_lower() && container.give_back.may_begin(situation.now);
    let (limit, trigger) = way.lowering(container).filter(|_| is_free)?;
    let target = Target::new(container, limit, Some(trigger))?;
    Some(Change::Send(Kind::Raise, vec![target]))
}

/// An init container that has completed has no use for its raise, which would stay booked with the pod.
pub(super) fn after_init(situation: &Situation) -> Option<Change> {
    let target = |&Standing { container, .. }: &Standing| {
        let (spec, baseline) = (container.spec()?, container.baseline.as_ref()?);
        let limit = lower_target::floor_without_a_run(baseline, spec);
        let is_due = container.view.has_completed()
            && container.runs.is_empty()
            && container.settings().is_some()
            && container.give_back.may_begin(situation.now);
        Target::new(container, limit, None).filter(|_| is_due && limit < spec.limit)
    };
    let targets: Vec<Target> = situation.standings.iter().filter_map(target).collect();
    let is_free =
        || situation.may_lower() && !situation.wants_memory() && !situation.pod.is_guarded();
    (!targets.is_empty() && is_free()).then_some(Change::Send(Kind::Lower, targets))
}

fn has_reclaimed(standing: &Standing, guard: PendingLimit) -> bool {
    standing.container.run().is_some_and(|run| {
        // Under someone else's line, the pod's is the only guard that there can be.
        let limits = run.sample.limits;
        let is_guarded =
            limits.line().is_some_and(|line| line <= guard.line) || limits.foreign_line().is_some();
        let usage = run.load().usage;
        !line::is_overrun(guard.line, usage)
            && usage < guard.limit
            && (is_guarded || standing.sensing == Sensing::SamplesOnly)
    })
}

/// Whether a lowering that is under way would hurt the container.
pub(super) fn would_hurt(container: &Container) -> bool {
    let guard = container
        .give_back
        .target()
        .filter(|_| !container.view.has_completed());
    guard.is_some_and(|guard| {
        floor(container).is_none_or(|floor| floor > guard.limit)
            || container.run().is_none_or(|run| {
                run.load().pinned > guard.line || run.trend.is_thrashing() || run.brake.is_spent()
            })
    })
}

fn floor(container: &Container) -> Option<Bytes> {
    let baseline = container.baseline.as_ref()?;
    let spec = container.spec()?;
    Some(lower_target::floor(baseline, spec).max(spec.limit - container.lent()))
}

/// What could go back now for `motive`.
pub(in crate::pod) fn lowerings(situation: &Situation, motive: Motive) -> Vec<Lowering> {
    let Situation { now, pod, node, .. } = *situation;
    let is_possible = pod.containers.iter().any(Container::is_raised)
        && !pod.is_guarded()
        && node.can_lower()
        && situation.may_lower()
        && !situation.wants_memory()
        // A sibling's burst would have to wait for this lowering.
        && !pod.runs().any(|run| run.demand.is_closing_in);
    let lowering = |standing: &Standing| {
        let container = standing.container;
        let may_begin = is_possible
            && container.give_back.may_begin(now)
            && container.is_at_rest()
            && container.fault().is_none();
        let run = container
            .run()
            .filter(|run| may_begin && !run.brake.is_spent())?;
        let Goal { limit, peak } = goal(situation, standing, motive)?;
        Some(Lowering {
            container: container.name.clone(),
            target: container.pending_limit(limit, peak.max(run.load().pinned)),
            freed: container.spec()?.limit - limit,
        })
    };
    // Each counts on its siblings' limits to hold what is charged to the pod itself, and on
    // all the room under a pod-level limit.
    let at_once = if pod.cgroup.pod_level().pinned > Bytes::ZERO || pod.view.memory.is_some() {
        1
    } else {
        usize::MAX
    };
    let standings = situation.standings.iter();
    let own = standings
        .clone()
        .filter(|it| !it.container.shares_pod_limit());
    let due: Vec<Lowering> = own.filter_map(lowering).take(at_once).collect();
    if !due.is_empty() {
        return due;
    }
    let has_a_say = |it: &Container| {
        it.shares_pod_limit()
            && it.settings().is_some()
            && (it.run().is_some() || it.awaits_start())
    };
    let shared: Option<Vec<Lowering>> = standings
        .filter(|it| has_a_say(it.container))
        .map(lowering)
        .collect();
    shared.map(together).unwrap_or_default()
}

/// A limit that is shared goes only as far down as all of its containers can.
fn together(mut lowerings: Vec<Lowering>) -> Vec<Lowering> {
    if let Some(least) = lowerings.iter().min_by_key(|it| it.freed).cloned() {
        for lowering in &mut lowerings {
            let line = lowering.target.line.max(least.target.line);
            lowering.target = PendingLimit {
                line,
                ..least.target
            };
            lowering.freed = least.freed;
        }
    }
    lowerings
}

fn goal(situation: &Situation, standing: &Standing, motive: Motive) -> Option<Goal> {
    let (now, container) = (situation.now, standing.container);
    let (quiet, quiet_time) = (&container.give_back.quiet, container.quiet_time()?);
    let bounds = Bounds {
        limit: container.spec()?.limit,
        floor: floor(container)?,
        sensing: standing.sensing,
    };
    let baseline = container.baseline.as_ref()?;
    match motive {
        Motive::Quiet => quiet.goal_after_quiet_time(now, quiet_time, bounds),
        Motive::Overshoot => quiet.goal_after_overshoot(now, bounds),
        Motive::Needless => quiet.goal_after_needless_raise(now, bounds, baseline),
        Motive::Recall => {
            let wait = quiet::doubled(tuning::BRIEF_QUIET, baseline);
            let is_idle = quiet.has_lasted(now, wait);
            let pod_level = situation.pod.cgroup.pod_level();
            let load = container.used(standing.sensing, pod_level)?.load;
            let peak = load.max(container.run()?.trend.peak() + (load - container.pinned()));
            let limit = bounds.prompt_target(peak, quiet.remembered_usage(now))?;
            (is_idle && container.give_back.may_be_recalled(now)).then_some(Goal { limit, peak })
        }
    }
}
