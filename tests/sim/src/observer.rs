//! Shows every change to the shared checks, and keeps the record.

use std::time::Duration;

use memlift_api::{BASELINE_KEY, Baselines, Switch};
use memlift_invariants::{
    self as invariants, Checker, Demand, Faults, Fit, Growth, Kill, Kubelet, Limits, Observation,
    PodCgroup, Protection, Resources, Rollback, Tolerances, Violation, Writer, check_at_rest,
};
use memlift_policy::{CallKind, Owner, Pending, Place, Role, Step};

use crate::cgroup::{Cgroup, Controls, Motion};
use crate::engine::Process;
use crate::excuses::Excuse;
use crate::kernel::EVICTION_THRESHOLD;
use crate::pod::{Actuation, Container, Pod, Presence, Slot};
use crate::record::{Death, Move, Resize, Victim};
use crate::scenario::Enrolment;
use crate::units::{MIB, PAGE, secs, whole_pages};
use crate::view::plain;
use crate::workload::Files;
use crate::world::World;

/// Longer than the policy looks back, plus a call's deadline.
const CALM_AFTER: Duration = secs(12);
/// How long a container goes without a brake once a write has failed.
const UNBRAKED_FOR: Duration = secs(60);
/// Longer than any hold or rollback.
const AT_REST_AFTER: Duration = secs(120);

#[derive(Debug, Default)]
pub(crate) struct Observer {
    /// No raise fits in the books, and memlift has lent nothing that it could take back.
    node_full: bool,
    fully_booked: bool,
    /// Whether free memory covered all raises when the latest one was asked for.
    backed: Option<bool>,
    /// The same for margins.
    margins_backed: Option<bool>,
}

/// What the observer remembers of one container.
#[derive(Debug)]
pub(crate) struct Witness {
    checker: Checker,
    baseline: Option<Resources>,
    kill: Option<Kill>,
    last: Option<Observation>,
    /// The limit that memlift last asked for, and when.
    asked: (Duration, u64),
    /// The lowest limit that the kubelet may still write, as far as the agent can know.
    lowest: u64,
    /// When its memory or its spec last changed.
    changed: Duration,
    /// Whether it, or its pod, has ever been past its first limit.
    outgrown: bool,
    /// Whether memlift has raised it while it was not running, which can leave the pod's cgroup small.
    raised_while_down: bool,
    /// Since when the pod's limit has been wrong, with nothing that could repair it.
    unfit_since: Option<Duration>,
    /// By how much more memlift has raised its limit than its request, since anyone else's resize.
    pub(crate) overcommitted: u64,
}

impl Default for Witness {
    fn default() -> Self {
        Self {
            checker: Checker::new(Tolerances::EXACT),
            baseline: None,
            kill: None,
            last: None,
            asked: (Duration::ZERO, 0),
            lowest: u64::MAX,
            changed: Duration::ZERO,
            outgrown: false,
            raised_while_down: false,
            unfit_since: None,
            overcommitted: 0,
        }
    }
}

impl World<'_> {
    pub(crate) fn observe_all(&mut self) {
        (0..self.pods.len()).for_each(|pod| self.observe_pod(pod));
    }

    pub(crate) fn observe_pod(&mut self, pod: usize) {
        self.slots_of(pod).for_each(|slot| self.observe(slot));
    }

    pub(crate) fn observe(&mut self, slot: Slot) {
        let pod = &self.pods[slot.pod];
        if !pod.is_present() || pod.plan.role == Role::Reserve {
            return;
        }
        let (seen, baseline) = (
            self.observation(slot),
            pod.plan.containers[slot.container].spec.limit,
        );
        let is_crowded = is_filled_by_files(pod) && !is_outgrown(pod);
        let actuated = pod.containers[slot.container].actuated.limit;
        if pod.pinned() + MIB > pod.controls.limit {
            self.pods[slot.pod].full_at = Some(self.now);
        }
        let witness = &mut self.pods[slot.pod].containers[slot.container].witness;
        let record = &mut self.record.pods[slot.pod].containers[slot.container];
        let state = |it: &Observation| {
            (
                it.spec,
                it.cgroup
                    .map(|cgroup| (cgroup.own.pinned, cgroup.own.limit)),
            )
        };
        if let Some(last) = witness.last.replace(seen) {
            if state(&last) != state(&seen) {
                witness.changed = seen.at;
            }
            if last.cgroup.is_some_and(|cgroup| cgroup.is_held()) {
                record.held += seen.at - last.at;
            }
        }
        witness.kill = None;
        witness.lowest = if seen.kubelet == Kubelet::CaughtUp || actuated <= witness.lowest {
            seen.spec.limit
        } else {
            seen.spec.limit.min(witness.lowest)
        };
        record.peak = record
            .peak
            .max(seen.cgroup.map_or(0, |cgroup| cgroup.own.pinned));
        witness.outgrown |= seen.cgroup.is_some_and(|it| {
            it.own.pinned > whole_pages(baseline)
                || it.pod.is_some_and(|pod| pod.limits.is_past_limit())
        });
        let verdict = witness.checker.observe(&seen);
        self.record.excuses.extend(Excuse::of(&seen));
        self.record
            .excuses
            .extend(is_crowded.then_some(Excuse::FilesFillRaisedPod));
        let since = witness.unfit_since.take();
        if since.is_some_and(|at| seen.at > at + Tolerances::EXACT.drift) {
            self.record.excuses.insert(Excuse::RepairBlocked);
        }
        let in_pod = seen.cgroup.and_then(|it| it.pod);
        if in_pod.is_some_and(|it| it.fit != Fit::HasRoom) && seen.faults.rules_out_repair() {
            witness.unfit_since = since.or(Some(seen.at));
        }
        self.report(slot, verdict);
    }

    fn report(&mut self, slot: Slot, verdict: Result<(), Violation>) {
        let known = &mut self.record.pods[slot.pod].containers[slot.container].violations;
        if let Err(violation) = verdict
            && known
                .iter()
                .all(|earlier| earlier.invariant != violation.invariant)
        {
            known.push(violation);
        }
    }

    fn observation(&self, slot: Slot) -> Observation {
        let pod = &self.pods[slot.pod];
        let container = &pod.containers[slot.container];
        let mut terms = pod.plan.terms(slot.container, self.cluster);
        if pod.opted_out
            && matches!(
                terms.protection,
                Protection::Full | Protection::WithoutBrake
            )
        {
            terms.protection = Protection::Withdrawn;
        }
        Observation {
            at: self.now,
            terms,
            spec: container.spec,
            resized_by: container.resized_by,
            baseline: container.witness.baseline,
            baseline_by: match pod.object.baseline_owner {
                Owner::Other => Writer::Other,
                Owner::Memlift | Owner::Nobody => Writer::Memlift,
            },
            cgroup: container.running().map(|cgroup| reading(pod, cgroup)),
            kill: container.witness.kill,
            demand: self.demand(slot, terms.protection),
            growth: if self.observer.node_full && terms.overcommit == 0 && !has_prepaid(pod) {
                Growth::Impossible
            } else {
                Growth::Unknown
            },
            kubelet: self.kubelet_progress(slot.pod),
            rollback: self.rollback(pod),
            faults: Faults {
                repair_blocked: pod.was_refused
                    || (pod.opted_out && container.witness.baseline.is_none())
                    || self.now < self.kubelet.stopped_until
                    || pod.containers.iter().any(has_foreign_resize),
                fully_booked: self.observer.fully_booked,
                writes_fail: self.lacks_brakes(pod),
                cgroups_unusable: self.now
                    < self
                        .agent
                        .writes_fail_until
                        .max(self.agent.reads_fail_until),
                agent: self.agent_health(),
                api_unusable: self.api.is_unusable(),
                cannot_lower: self.cluster.version < 34,
            },
        }
    }

    fn lacks_brakes(&self, pod: &Pod) -> bool {
        let failed_at = pod.write_failed_at;
        failed_at.is_some_and(|at| self.now <= at + UNBRAKED_FOR + CALM_AFTER)
            || (pod.unreadable_at).is_some_and(|at| self.now <= at + CALM_AFTER)
    }

    fn kubelet_progress(&self, index: usize) -> Kubelet {
        let pod = &self.pods[index];
        let is_done = pod.actuation == Actuation::Idle
            && pod.object.status == pod.status
            && pod.object.status.observed_generation == pod.object.generation
            && !pod.object.status.is_resizing
            && pod
                .containers
                .iter()
                .all(|it| it.actuated == it.spec && it.allocated == it.spec)
            && !self.api.is_unusable()
            && self.now >= pod.answered_at
            && !pod.last_call_failed;
        let calls = &self.record.pods[index].calls;
        let is_awaited = calls.iter().any(|(_, kind)| *kind == CallKind::Resize)
            || pod.containers.iter().any(is_early)
            || pod.controls.limit > pod.actuated;
        if pod.actuation == (Actuation::Applying { pod_follows: true }) {
            Kubelet::Halfway
        } else if is_done || !is_awaited {
            Kubelet::CaughtUp
        } else {
            Kubelet::Behind
        }
    }

    fn rollback(&self, pod: &Pod) -> Rollback {
        let needs_it =
            |it: &Container| it.pinned() + MIB >= it.actuated.limit || it.reached.is_none();
        let is_full = pod.pinned() + MIB >= pod.limit(|it| it.actuated.limit);
        let mut early = pod.containers.iter().filter(|it| is_early(it));
        if pod.presence == Presence::Terminating || early.any(|it| is_full || needs_it(it)) {
            Rollback::Harmful
        } else {
            Rollback::Possible
        }
    }

    fn demand(&self, slot: Slot, protection: Protection) -> Demand {
        let pod = &self.pods[slot.pod];
        let container = &pod.containers[slot.container];
        let (plan, files) = (container.plan, container.plan.workload.files);
        let Some(cgroup) = container.running() else {
            return Demand::Unknown;
        };
        // A raise that someone has reverted may still be in the kernel.
        let spec = container.witness.last.map_or(container.spec, |it| it.spec);
        let limit = (cgroup.controls.limit).min(spec.limit.max(container.actuated.limit));
        if cgroup.miss_ratio(files) > 0.1 && cgroup.pinned > limit / 4 * 3 {
            return Demand::Thrashing;
        }
        // The rest of the pod can bring the pod's limit nearer than the container's own.
        let throttled_from = cgroup.controls.kubelets_high.unwrap_or(limit);
        let load = (cgroup.pinned + limit.saturating_sub(throttled_from))
            .max((pod.pinned() + limit).saturating_sub(pod.controls.limit));
        let braked = protection == Protection::Full && !self.lacks_brakes(pod);
        let has_siblings = pod
            .containers
            .iter()
            .filter(|it| it.plan.kind.is_long_running())
            .count()
            > 1;
        // The counters that outlive a container are the pod's, so a node's kill can pass for another.
        let records = &self.record.pods[slot.pod].containers;
        let deaths = |index: usize| records[index].deaths.iter().map(|(_, death)| *death);
        let earned = (0..records.len()).flat_map(deaths).any(Death::is_at_limit)
            && deaths(slot.container)
                .any(|it| it.is_at_limit() || matches!(it, Death::Node { .. }));
        let hot = matches!(files, Files::WorkingSet(_));
        let steady = cgroup.motion == Motion::Still
            && container
                .reached
                .is_some_and(|at| self.now >= at + CALM_AFTER);
        let fits = load + 2 * MIB < if braked { limit } else { limit / 5 * 4 };
        // Only a sibling's raise may take along a container that is growing within its limit.
        let always_fitted = braked
            && plan.foreign_high.is_none()
            && !has_siblings
            && !hot
            && !container.witness.outgrown;
        let pod_was_full = pod.full_at.is_some_and(|at| self.now < at + CALM_AFTER);
        let is_at_rest = steady && fits && !pod_was_full && !(hot && load >= limit / 4 * 3);
        let is_carried = has_siblings && pod.plan.shares_pod_limit(slot.container);
        if !earned && !is_carried && (always_fitted || is_at_rest) {
            Demand::Calm
        } else {
            Demand::Unknown
        }
    }

    pub(crate) fn read_baselines(&mut self, pod: usize) {
        let pod = &mut self.pods[pod];
        let baselines = pod
            .object
            .annotations
            .get(BASELINE_KEY)
            .and_then(|text| Baselines::parse(text).ok());
        for container in &mut pod.containers {
            let baseline = baselines
                .as_ref()
                .and_then(|baselines| baselines.containers.get(&container.name));
            container.witness.baseline = baseline.map(|it| plain(it.resources()));
        }
    }

    pub(crate) fn review_books(&mut self) {
        let booked: u64 = self.pods.iter().map(Pod::scheduled).sum();
        let lent = |it: &Container| [it.spec, it.allocated, it.actuated] != [it.plan.spec; 3];
        self.observer.fully_booked = booked + MIB > self.cluster.allocatable;
        let full = self.cluster.reserve == 0
            && self.observer.fully_booked
            && !self
                .pods
                .iter()
                .any(|pod| pod.is_present() && pod.containers.iter().any(lent));
        if std::mem::replace(&mut self.observer.node_full, full) != full {
            self.observe_all();
        }
    }

    /// Until its first raise, all that memlift lends is in margins.
    pub(crate) fn raises_backed(&self) -> bool {
        (self.observer.backed.or(self.observer.margins_backed)).unwrap_or(true)
    }

    /// Notes whether the node has the memory for all margins, one of which has just grown.
    pub(crate) fn weigh_margins(&mut self) {
        let containers = self.pods.iter().flat_map(|pod| &pod.containers);
        let unused = |it: &Cgroup| {
            it.controls
                .max
                .saturating_sub(it.pinned.max(it.controls.limit))
        };
        let needed: u64 = containers.filter_map(Container::running).map(unused).sum();
        self.observer.margins_backed =
            Some(needed + EVICTION_THRESHOLD <= self.sample_node().available.0);
    }

    /// Notes whether the node has the memory for this raise and all earlier ones, were they used.
    pub(crate) fn weigh_raise(&mut self, pod: usize, steps: &[Step]) {
        let now = self.now;
        let mut lends = false;
        let plan = self.pods[pod].plan;
        for (index, container) in self.pods[pod].containers.iter_mut().enumerate() {
            let is_meant = |step: &&Step| match step.place {
                Place::Pod => plan.shares_pod_limit(index),
                Place::Container(..) => step.container == container.name,
            };
            if let Some(step) = steps.iter().find(is_meant) {
                container.witness.asked = (now, step.to.limit.0);
                lends |= step.to.limit.0 > container.spec.limit.max(container.actuated.limit) + MIB;
            }
        }
        if !lends {
            return;
        }
        let unused = |it: &Container| {
            let (at, asked) = it.witness.asked;
            let on_its_way = if at == now { asked } else { 0 };
            let granted = if it.limit_owner == Owner::Memlift {
                it.spec.limit
            } else {
                0
            };
            let own = if it.limit_owner == Owner::Memlift {
                it.plan.spec.limit
            } else {
                it.spec.limit
            };
            granted.max(on_its_way).saturating_sub(it.pinned().max(own))
        };
        let present = self.pods.iter().filter(|pod| pod.is_present());
        let of_pod = |pod: &Pod| {
            let (own, sharers) = pod.containers.split_at(pod.plan.first_sharer());
            own.iter()
                .map(unused)
                .chain(sharers.iter().map(unused).min())
                .sum::<u64>()
        };
        let needed: u64 = present.map(of_pod).sum();
        self.observer.backed = Some(needed + EVICTION_THRESHOLD <= self.sample_node().available.0);
    }

    pub(crate) fn witness_resize(&mut self, slot: Slot, to: Resources) {
        let pod = &self.pods[slot.pod];
        let container = &pod.containers[slot.container];
        let from = container.spec;
        let kind = match pod.plan.role {
            Role::Reserve if to.request < from.request => Move::HandOver,
            Role::Reserve => Move::Refill,
            _ if to.limit == from.limit && to.request > from.request => Move::CatchUp,
            _ if is_small(pod) && to.limit.abs_diff(from.limit) == MIB => Move::Repair,
            _ if to.limit == container.actuated.limit => Move::Rollback,
            _ if to.limit > from.limit => Move::Raise,
            _ => Move::Lowering,
        };
        let record = &mut self.record.pods[slot.pod].containers[slot.container];
        record.resizes.push(Resize {
            at: self.now,
            kind,
            to,
        });
        let has_just_died = |(at, _): &(Duration, Death)| self.now < *at + secs(1);
        let is_down =
            container.running().is_none() && !record.deaths.last().is_some_and(has_just_died);
        let is_by_node = matches!(record.deaths.last(), Some((_, Death::Node { .. })));
        if is_by_node && kind == Move::Raise && container.pinned() < from.limit / 2 {
            self.record.excuses.insert(Excuse::RaiseAfterNodeKill);
        }
        self.container(slot).witness.raised_while_down |= is_down && kind == Move::Raise;
        if self.pods[slot.pod].plan.role != Role::Reserve {
            self.count_overcommitted(slot, from, to, kind);
        }
    }

    fn count_overcommitted(&mut self, slot: Slot, from: Resources, to: Resources, kind: Move) {
        let overcommitted = &mut self.container(slot).witness.overcommitted;
        *overcommitted =
            (*overcommitted + to.limit + from.request).saturating_sub(from.limit + to.request);
        if kind == Move::Raise && to.request == from.request {
            let present = self.pods.iter().filter(|pod| pod.is_present());
            let all = present.flat_map(|pod| &pod.containers);
            let in_all = all.map(|it| it.witness.overcommitted).sum();
            self.record.most_overcommitted = self.record.most_overcommitted.max(in_all);
        }
    }

    /// `excess` is by how much the victim is above its request.
    pub(crate) fn witness_shortage(&mut self, pod: usize, excess: i128) {
        let mut containers = self.pods[pod].containers.iter();
        let victim = match excess {
            _ if containers.any(|it| it.witness.overcommitted > 0) => Victim::Overcommitted,
            1.. => Victim::AboveItsRequest,
            _ => Victim::WithinItsRequest,
        };
        self.record.victims.push((pod, victim));
    }

    pub(crate) fn witness_death(&mut self, slot: Slot, death: Death) {
        let pod = &self.pods[slot.pod];
        let is_avoidable = pod.plan.brake == Switch::On
            || pod.containers.iter().any(|it| it.witness.raised_while_down);
        let fits = |it: &Container| {
            it.left_tmpfs <= it.actuated.limit
                && it.running().is_none_or(|it| it.pinned <= it.controls.limit)
        };
        let was_filled_by_files =
            pod.pinned() - pod.left.tmpfs < pod.controls.limit && pod.containers.iter().all(fits);
        let is_deferred = (matches!(pod.status.pending, Some(Pending::Deferred(_)))
            || pod.status.error.is_some())
            && has_foreign_resize(&pod.containers[slot.container]);
        let resizes = &self.record.pods[slot.pod].containers[slot.container].resizes;
        let is_being_lowered = resizes.last().is_some_and(|it| it.kind == Move::Lowering)
            && pod.actuation == Actuation::Applying { pod_follows: true };
        let death = match death {
            Death::OwnLimit if is_being_lowered => Death::LateLowering,
            Death::OwnLimit if is_deferred => Death::Deferred,
            Death::PodLimit if is_small(pod) && !is_avoidable => Death::SmallPod,
            Death::PodLimit if self.lacks_brakes(pod) && pod.containers.iter().any(is_early) => {
                Death::SmallPod
            }
            Death::PodLimit | Death::LateLowering if pod.left.tmpfs > 0 && was_filled_by_files => {
                Death::LeftFiles
            }
            death => death,
        };
        self.note(Some(slot.pod), || {
            format!("c{} KILLED: {death:?}", slot.container)
        });
        self.record.pods[slot.pod].containers[slot.container]
            .deaths
            .push((self.now, death));
        self.container(slot).witness.kill = Some(match death {
            Death::WrittenBack => Kill::Other,
            Death::PodWrite => Kill::ByPodWrite,
            _ if death.is_at_limit() => Kill::AtLimit,
            Death::Probe => Kill::ByProbe,
            _ => Kill::Other,
        });
        self.observe(slot);
    }

    pub(crate) fn close_record(&mut self) {
        self.record.snapshot = self.agent.running().map(Process::snapshot);
        self.observe_all();
        for slot in self.slots() {
            let pod = &self.pods[slot.pod];
            let container = &pod.containers[slot.container];
            let has_rested = |it: &Container| self.now >= it.witness.changed + AT_REST_AFTER;
            let record = &mut self.record.pods[slot.pod];
            record.baseline = pod.object.annotations.get(BASELINE_KEY).cloned();
            let record = &mut record.containers[slot.container];
            (record.spec, record.cgroup) = (
                container.spec,
                container.running().map(|it| reading(pod, it)),
            );
            if let Some(last) = container.witness.last
                && container.resized_by == Writer::Memlift
                && pod.containers.iter().all(has_rested)
            {
                self.report(slot, check_at_rest(&last, &Tolerances::EXACT));
            }
        }
    }
}

/// Whether an init container keeps more booked than the others request.
fn has_prepaid(pod: &Pod) -> bool {
    let running = |it: &Container| it.spec.request * u64::from(it.plan.kind.is_long_running());
    pod.total(|it| it.spec.request) > pod.total(running)
}

fn is_small(pod: &Pod) -> bool {
    pod.actuated < whole_pages(pod.limit(|container| container.actuated.limit))
}

fn has_foreign_resize(container: &Container) -> bool {
    container.resized_by == Writer::Other && container.spec != container.actuated
}

fn is_early(container: &Container) -> bool {
    let cgroup = container.running();
    cgroup.is_some_and(|it| it.controls.limit > whole_pages(container.actuated.limit))
}

fn is_outgrown(pod: &Pod) -> bool {
    let baseline = |it: &Container| {
        let stored = it.witness.baseline.unwrap_or(it.plan.spec);
        stored.limit.min(it.actuated.limit)
    };
    let containers = pod.containers.iter();
    let within: u64 = containers.map(|it| it.pinned().min(baseline(it))).sum();
    let files: u64 = pod
        .containers
        .iter()
        .map(|it| it.left_tmpfs.min(baseline(it)))
        .sum();
    within + files > whole_pages(pod.limit(baseline))
}

/// Its containers are within their limits, but have taken the room in which the files lay. A
/// lowering counts from when it is sent, since the kubelet may write it at any moment.
fn is_filled_by_files(pod: &Pod) -> bool {
    let lowered = |it: &Container| it.actuated.limit.min(it.witness.lowest);
    let within = |it: &Container| {
        let going_back = it.actuated.limit - lowered(it);
        let limit = it.running()?.controls.limit.saturating_sub(going_back);
        Some(it.pinned().min(limit))
    };
    let within: u64 = pod.containers.iter().filter_map(within).sum();
    let going_back = pod.limit(|it| it.actuated.limit) - pod.limit(lowered);
    pod.left.tmpfs > 0 && within + pod.left.tmpfs + going_back > pod.controls.limit
}

/// memlift lends whole MiB.
fn room_for_files(pod: &Pod) -> u64 {
    pod.left.tmpfs.next_multiple_of(MIB)
}

fn fit(pod: &Pod) -> Fit {
    // As when the kubelet has stopped halfway through a raise whose container has died since.
    let is_left_lifted = pod.controls.limit > pod.actuated + room_for_files(pod)
        && !pod.containers.iter().any(is_early);
    let if_running = |it: &Container| it.running().map_or(0, |_| it.actuated.limit);
    if !is_small(pod) && !is_left_lifted {
        Fit::HasRoom
    } else if pod.controls.limit + PAGE >= whole_pages(pod.limit(if_running)) {
        Fit::Makeshift
    } else {
        Fit::TooSmall
    }
}

fn reading(pod: &Pod, cgroup: &Cgroup) -> invariants::Cgroup {
    let limits = |Controls {
                      max,
                      limit,
                      by_kubelet,
                      high,
                      kubelets_high,
                      mark,
                  }: Controls,
                  pinned: u64| Limits {
        max,
        limit,
        by_kubelet,
        high,
        foreign_high: kubelets_high,
        marked: mark.is_some(),
        pinned,
        asleep_past: None,
    };
    let mut own = limits(cgroup.controls, cgroup.pinned);
    if let Motion::Asleep { line, limit, .. } = cgroup.motion {
        own.asleep_past = line.filter(|_| limit == own.limit);
    }
    let in_force = |it: &Container| {
        it.running()
            .map_or(0, |cgroup| cgroup.controls.limit + PAGE)
    };
    invariants::Cgroup {
        run: cgroup.serial,
        own,
        pod: Some(PodCgroup {
            limits: limits(pod.controls, pod.pinned()),
            // Each container's own limit is checked by itself.
            accepted: pod
                .actuated
                .max(pod.limit(|it| it.spec.limit.max(it.allocated.limit).max(in_force(it)))),
            hands_off: pod.plan.brake == Switch::Off
                || !matches!(
                    pod.plan.enrolment,
                    Enrolment::OptedIn | Enrolment::Infeasible
                ),
            fit: fit(pod),
            left_files: room_for_files(pod),
            is_outgrown: is_outgrown(pod) || is_filled_by_files(pod),
        }),
        asleep: matches!(cgroup.motion, Motion::Asleep { .. }),
    }
}
