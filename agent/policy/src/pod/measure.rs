//! Each container's spec against what the kernel holds, and what its samples say.

use std::time::Duration;

use crate::config::Scope;
use crate::eligibility::ContainerFault;
use crate::outbox::Outbox;
use crate::outlook::Outlook;
use crate::resize::Drift;
use crate::sample::Swap;
use crate::units::{Bytes, Moment, Resources};
use crate::view::{Owner, RunState};

use super::Pod;
use super::container::Size;

const CGROUP_OVERDUE: Duration = Duration::from_secs(5);
/// Longer than the slowest kubelet takes to act on a resize.
const SHORTFALL_LASTS: Duration = Duration::from_secs(40);

/// Whether the pod's cgroup is too small for its containers, running or not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shortfall {
    None,
    Since(Moment),
    Lasting,
}

impl Pod {
    pub(super) fn measure(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        for index in self.indices() {
            let size = self.spec(index).map(|spec| {
                let held = self.held(index, spec);
                Size {
                    spec,
                    held,
                    usable: held.limit,
                }
            });
            self.containers[index].size = size;
        }
        let cramped = self.shortfall() > Bytes::ZERO;
        self.shortfall_state = match (cramped, self.shortfall_state) {
            (false, _) => Shortfall::None,
            (_, Shortfall::None) => Shortfall::Since(now),
            (_, Shortfall::Since(since)) if now.since(since) >= SHORTFALL_LASTS => {
                Shortfall::Lasting
            }
            (_, shortfall_state) => shortfall_state,
        };
        for index in self.indices() {
            self.inspect(now, index, outlook.config.scope);
            self.note_start(index);
            self.note_landing(now, index, out);
            if !cramped {
                self.containers[index].repaired = None;
            }
            if let Some(pod_limit) = self
                .pod_limit
                .filter(|_| cramped || self.stray.pinned > Bytes::ZERO)
            {
                self.confine(index, pod_limit);
            }
            let sensing = self.sensing(now, index, outlook);
            let container = &mut self.containers[index];
            if let (Some(at), Some(size)) = (container.run, container.size) {
                let run = &mut self.runs[at];
                container.peak = container.peak.max(Some(run.sample.pinned));
                run.demand
                    .update(&run.trend, run.sample.pinned, size.usable, sensing);
            }
        }
    }

    /// memlift moves request and limit together by whole MiB, so the spec and the kernel's
    /// page-rounded limit give the exact values that the kernel was told.
    fn held(&self, index: usize, spec: Resources) -> Resources {
        let limit = match (
            self.live_run(index),
            self.view.containers[index].status.allocated,
        ) {
            (Some(run), _) => run.sample.limit,
            (None, Some(allocated)) if self.owner(index, |request, _| request) != Owner::Other => {
                // What is allocated may also lag behind a request that someone else had set.
                let baseline = self.baseline(index).unwrap_or(spec);
                spec.limit
                    - (spec.request - allocated.max(baseline.request))
                        .min(spec.limit - baseline.limit)
            }
            (None, _) => spec.limit,
        };
        spec.moved_to(
            spec.limit + (limit - spec.limit).nearest_mib() - (spec.limit - limit).nearest_mib(),
        )
    }

    fn owner(&self, index: usize, pick: fn(Owner, Owner) -> Owner) -> Owner {
        let memory = self.view.containers[index].memory.as_ref();
        memory.map_or(Owner::Nobody, |memory| {
            pick(memory.request_owner, memory.limit_owner)
        })
    }

    /// Whether the container's limit is what memlift last made it.
    pub(super) fn is_ours(&self, index: usize) -> bool {
        match self.owner(index, |_, limit| limit) {
            Owner::Memlift => self.is_raised(index) || self.drift_of(index) != Drift::SpecAbove,
            Owner::Other => false,
            Owner::Nobody => self.is_raised(index) || self.resize.is_open(),
        }
    }

    /// By how much the pod's cgroup is too small for its containers (kubernetes#138760).
    pub(super) fn shortfall(&self) -> Bytes {
        let resizable = self
            .indices()
            .filter(|index| self.view.containers[*index].kind.is_resizable());
        self.shortfall_of(resizable)
    }

    pub(super) fn shortfall_of(&self, indices: impl Iterator<Item = usize>) -> Bytes {
        let needed: Bytes = indices
            .filter_map(|index| self.containers[index].size)
            .map(|size| size.held.limit)
            .sum();
        (needed - self.pod_limit.unwrap_or(Bytes::MAX)).nearest_mib()
    }

    fn confine(&mut self, index: usize, pod_limit: Bytes) {
        let others = self.indices().filter(|other| *other != index);
        let taken: Bytes = others
            .filter_map(|other| self.live_run(other))
            .map(|run| run.sample.pinned)
            .sum();
        if let Some(size) = &mut self.containers[index].size {
            size.usable = size.usable.min(
                (pod_limit - taken - self.stray.pinned)
                    .floor_mib()
                    .max(pod_limit.scaled(1, 4)),
            );
        }
    }

    /// Finds what rules a container out but only shows once it runs.
    fn inspect(&mut self, now: Moment, index: usize, scope: Scope) {
        let swap = self.live_run(index).map(|run| run.sample.swap);
        let container = &mut self.containers[index];
        let unseen = matches!(&self.view.containers[index].status.state, RunState::Running(id)
            if container.last_seen.as_ref().is_none_or(|(seen, _)| seen != id)
                && container.judged.iter().all(|(judged, _)| judged != id));
        container.missing_since =
            (unseen && swap.is_none()).then(|| container.missing_since.unwrap_or(now));
        container.fault = match swap {
            Some(Swap::On) => Some(ContainerFault::Swap),
            Some(Swap::Off) => None,
            None if container
                .missing_since
                .is_some_and(|since| now.since(since) >= CGROUP_OVERDUE)
                && container.last_seen.is_none() =>
            {
                Some(if scope == Scope::Pod {
                    ContainerFault::Hidden
                } else {
                    ContainerFault::NoCgroup
                })
            }
            None => container.fault,
        };
    }

    pub(super) fn drift_of(&self, index: usize) -> Drift {
        match self.containers[index].size {
            Some(size) if size.spec.limit > size.held.limit => Drift::SpecAbove,
            Some(size) if size.spec.limit < size.held.limit => Drift::SpecBelow,
            _ => Drift::None,
        }
    }

    /// The containers whose resize by memlift is not in the kernel.
    pub(super) fn drifted(&self) -> impl Iterator<Item = usize> {
        self.indices()
            .filter(|index| self.drift_of(*index) != Drift::None && self.is_ours(*index))
    }

    /// The kubelet admits a pod's changes as a whole, so someone else's open resize blocks ours.
    pub(super) fn has_foreign_resize(&self) -> bool {
        let foreign = |index: usize| self.drift_of(index) != Drift::None && !self.is_ours(index);
        self.indices().any(foreign)
            || (self.view.pending != self.outdated && !self.resize.is_open())
    }
}
