//! Shows every change to the shared checks, and keeps the record.

use std::time::Duration;

use memlift_api::{BASELINE_KEY, Baselines};
use memlift_invariants::{
    self as invariants, Checker, Demand, Faults, Growth, Kill, Observation, PodCgroup, Protection,
    Resources, Tolerances, Violation, Writer, check_at_rest,
};
use memlift_policy::{Owner, Role, Step};

use crate::cgroup::{Cgroup, Motion};
use crate::engine::Engine;
use crate::kernel::EVICTION_THRESHOLD;
use crate::pod::{Container, Pod, Slot};
use crate::record::{Death, Move, Resize};
use crate::units::{MIB, secs, whole_pages};
use crate::view::plain;
use crate::workload::Files;
use crate::world::World;

/// Longer than the policy looks back, plus a call's deadline.
const CALM_AFTER: Duration = secs(12);
/// How long a container goes without a brake once arming it has failed.
const UNBRAKED_FOR: Duration = secs(60);
/// Longer than any hold or rollback.
const AT_REST_AFTER: Duration = secs(120);

#[derive(Debug, Default)]
pub(crate) struct Observer {
    /// No raise fits in the books, and memlift has lent nothing that it could take back.
    node_full: bool,
    /// Whether free memory covered all raises when the latest one was asked for.
    backed: Option<bool>,
}

impl Observer {
    pub(crate) fn raises_backed(&self) -> bool {
        self.backed == Some(true)
    }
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
    /// When its memory or its spec last changed.
    changed: Duration,
}

impl Default for Witness {
    fn default() -> Self {
        Self {
            checker: Checker::new(Tolerances::EXACT),
            baseline: None,
            kill: None,
            last: None,
            asked: (Duration::ZERO, 0),
            changed: Duration::ZERO,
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
        let seen = self.observation(slot);
        let witness = &mut self.pods[slot.pod].containers[slot.container].witness;
        let record = &mut self.record.pods[slot.pod].containers[slot.container];
        let state =
            |it: &Observation| (it.spec, it.cgroup.map(|cgroup| (cgroup.pinned, cgroup.max)));
        if let Some(last) = witness.last.replace(seen) {
            if state(&last) != state(&seen) {
                witness.changed = seen.at;
            }
            if last.cgroup.is_some_and(|cgroup| cgroup.is_held()) {
                record.held += seen.at - last.at;
            }
        }
        witness.kill = None;
        record.peak = record
            .peak
            .max(seen.cgroup.map_or(0, |cgroup| cgroup.pinned));
        let verdict = witness.checker.observe(&seen);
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
            cgroup: container
                .running()
                .map(|cgroup| reading(pod, container, cgroup)),
            kill: container.witness.kill,
            demand: self.demand(slot, terms.protection),
            growth: if self.observer.node_full {
                Growth::Impossible
            } else {
                Growth::Unknown
            },
            faults: Faults {
                agent: self.agent_health(),
                api_unusable: self.api.is_unusable(),
                cannot_lower: self.cluster.version < 34,
            },
        }
    }

    fn demand(&self, slot: Slot, protection: Protection) -> Demand {
        let pod = &self.pods[slot.pod];
        let container = &pod.containers[slot.container];
        let (plan, files) = (container.plan, container.plan.workload.files);
        let Some(cgroup) = container.running() else {
            return Demand::Unknown;
        };
        if cgroup.miss_ratio(files) > 0.1 && cgroup.pinned > cgroup.max / 4 * 3 {
            return Demand::Thrashing;
        }
        // Files left in a tmpfs can bring the pod's limit nearer than the container's own.
        let limit = match pod.left.tmpfs {
            0 => cgroup.max,
            _ => (cgroup.pinned + pod.max.saturating_sub(pod.pinned())).min(cgroup.max),
        };
        let braked = protection == Protection::Full
            && cgroup
                .arm_failed_at
                .is_none_or(|at| self.now > at + UNBRAKED_FOR + CALM_AFTER)
            && plan.foreign_high.is_none()
            && plan.probe_tolerance.is_none();
        let line = limit - (limit / 10).max(32 * MIB).min(limit / 4);
        let line = if braked {
            line
        } else {
            line.min(limit / 5 * 4)
        };
        let squeezed = matches!(files, Files::WorkingSet(_)) && cgroup.pinned >= limit / 4 * 3;
        let deaths = &self.record.pods[slot.pod].containers[slot.container].deaths;
        let earned = deaths.iter().any(|(_, death)| death.is_at_limit());
        let steady = cgroup.motion == Motion::Still
            && container
                .reached
                .is_some_and(|at| self.now >= at + CALM_AFTER);
        if steady && !squeezed && !earned && cgroup.pinned + 2 * MIB < line {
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
        let lent = |it: &Container| it.spec != it.plan.spec || it.actuated != it.plan.spec;
        let full = self.cluster.reserve == 0
            && booked + MIB > self.cluster.allocatable
            && !self
                .pods
                .iter()
                .any(|pod| pod.is_present() && pod.containers.iter().any(lent));
        if std::mem::replace(&mut self.observer.node_full, full) != full {
            self.observe_all();
        }
    }

    /// Notes whether the node has the memory for this raise and all earlier ones, were they used.
    pub(crate) fn weigh_raise(&mut self, pod: usize, steps: &[Step]) {
        let now = self.now;
        let mut lends = false;
        for container in &mut self.pods[pod].containers {
            if let Some(step) = steps.iter().find(|step| step.container == container.name) {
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
        let needed: u64 = present.flat_map(|pod| &pod.containers).map(unused).sum();
        self.observer.backed = Some(needed + EVICTION_THRESHOLD <= self.sample_node().available.0);
    }

    pub(crate) fn witness_resize(&mut self, slot: Slot, to: Resources) {
        let pod = &self.pods[slot.pod];
        let container = &pod.containers[slot.container];
        let from = container.spec;
        let kind = match pod.plan.role {
            Role::Reserve if to.request < from.request => Move::HandOver,
            Role::Reserve => Move::Refill,
            _ if is_small(pod) && to.limit.abs_diff(from.limit) == MIB => Move::Repair,
            _ if to.limit == container.actuated.limit => Move::Rollback,
            _ if to.limit > from.limit => Move::Raise,
            _ => Move::Lowering,
        };
        let resizes = &mut self.record.pods[slot.pod].containers[slot.container].resizes;
        resizes.push(Resize {
            at: self.now,
            kind,
            to,
        });
    }

    pub(crate) fn witness_death(&mut self, slot: Slot, death: Death) {
        self.note(Some(slot.pod), || {
            format!("c{} KILLED: {death:?}", slot.container)
        });
        self.record.pods[slot.pod].containers[slot.container]
            .deaths
            .push((self.now, death));
        self.container(slot).witness.kill = Some(match death {
            Death::OwnLimit | Death::PodLimit => Kill::AtLimit,
            Death::Probe => Kill::ByProbe,
            _ => Kill::Other,
        });
        self.observe(slot);
    }

    pub(crate) fn close_record(&mut self) {
        self.record.snapshot = self.agent.running().map(Engine::snapshot);
        self.observe_all();
        for slot in self.slots() {
            let pod = &self.pods[slot.pod];
            let container = &pod.containers[slot.container];
            let record = &mut self.record.pods[slot.pod];
            record.baseline = pod.object.annotations.get(BASELINE_KEY).cloned();
            let record = &mut record.containers[slot.container];
            (record.spec, record.cgroup) = (
                container.spec,
                container.running().map(|it| reading(pod, container, it)),
            );
            if let Some(last) = container.witness.last
                && container.resized_by == Writer::Memlift
                && self.now >= container.witness.changed + AT_REST_AFTER
            {
                self.report(slot, check_at_rest(&last, &Tolerances::EXACT));
            }
        }
    }
}

fn is_small(pod: &Pod) -> bool {
    pod.max < whole_pages(pod.total(|container| container.actuated.limit))
}

fn reading(pod: &Pod, container: &Container, cgroup: &Cgroup) -> invariants::Cgroup {
    let foreign_high = container.plan.foreign_high;
    let (high, marked) = match cgroup.motion {
        // The last sleep outlasts the release, and is held time all the same.
        Motion::Asleep { line, max, .. } if max == cgroup.max && foreign_high.is_none() => {
            (Some(line), true)
        }
        _ => (cgroup.high, cgroup.marked),
    };
    invariants::Cgroup {
        run: cgroup.serial,
        max: cgroup.max,
        high,
        marked,
        foreign_high,
        pinned: cgroup.pinned,
        pod: if is_small(pod) {
            PodCgroup::TooSmall
        } else {
            PodCgroup::HasRoom
        },
    }
}
