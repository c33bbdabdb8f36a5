//! Memory-backed `emptyDir` volumes. Each is a tmpfs of a fixed size, which no raise enlarges.
//!
//! The agent cannot see their mounts. It knows each size from the spec, and what they hold together
//! from the cgroups' `shmem`, which also counts any other shared memory of the pod.

use std::collections::BTreeMap;

use memlift_api::{Bytes, VolumeBound};

use super::baseline_store::BaselineStore;
use super::pod_level;
use crate::container::demand::Sensing;
use crate::container::run::Run;
use crate::container::{Container, lower_target};
use crate::io::{FullVolume, PodLevelUsage, PodView, Resizable, RunId};
use crate::time::{Moment, Streak};
use crate::tuning;

#[derive(Debug)]
struct Volume {
    name: String,
    /// [`Bytes::MAX`] if only the node bounds it.
    size: Bytes,
    bound: VolumeBound,
}

/// What a run's pinned memory last grew by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Growth {
    Shmem,
    #[default]
    Other,
}

/// A run's memory when its growth was last judged.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    pinned: Bytes,
    shmem: Bytes,
    growth: Growth,
}

impl Mark {
    fn moved_to(self, pinned: Bytes, shmem: Bytes) -> Self {
        let growth = match pinned - self.pinned {
            _ if pinned < self.pinned => self.growth,
            grown if grown < tuning::SMALLEST_STEP => return self,
            grown if shmem - self.shmem >= tuning::MOSTLY_SHMEM.of(grown) => Growth::Shmem,
            _ => Growth::Other,
        };
        Self {
            pinned,
            shmem,
            growth,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Volumes {
    all: Vec<Volume>,
    shmem: Bytes,
    marks: BTreeMap<RunId, Mark>,
    full: Streak,
}

impl Volumes {
    pub(super) fn observe_view(
        &mut self,
        pod: &PodView,
        containers: &[Container],
        baselines: &BaselineStore,
        resizable: Resizable,
    ) {
        // The kubelet sized them by the limit that the pod began with.
        let first = |it: &Container| it.baseline.as_ref().map_or(Bytes::MAX, |it| it.limit);
        let own = baselines.pod.as_ref().filter(|it| it.limit > Bytes::ZERO);
        let sum = || pod_level::sum(containers, |it| Some(first(it)));
        let pod_limit = own.map_or_else(sum, |own| own.limit) + pod.overhead;
        let volumes = pod.memory_volumes.iter().map(|volume| {
            let (size, bound) = match (volume.size_limit.filter(|it| *it <= pod_limit), resizable) {
                (Some(size), Resizable::Yes) => (size, VolumeBound::ResizableSizeLimit),
                (Some(size), Resizable::No) => (size, VolumeBound::SizeLimit),
                (None, _) => (pod_limit, VolumeBound::PodLimit),
            };
            let name = volume.name.clone();
            Volume { name, size, bound }
        });
        self.all = volumes.collect();
    }

    pub(super) fn observe_sample(
        &mut self,
        now: Moment,
        containers: &[Container],
        pod_level: PodLevelUsage,
    ) {
        if self.all.is_empty() {
            return;
        }
        let runs = containers.iter().flat_map(|it| &it.runs);
        let samples = || runs.clone().map(|it| &it.sample);
        self.shmem = pod_level.shmem + samples().map(|sample| sample.shmem).sum();
        let marks = samples().map(|sample| {
            let mark = self.marks.get(&sample.id).copied().unwrap_or_default();
            let mark = mark.moved_to(sample.pinned, sample.shmem);
            (sample.id.clone(), mark)
        });
        self.marks = marks.collect();
        self.full.update(now, self.full_within(slack).is_some());
    }

    /// Other shared memory can grow through a volume's size, so it has to stay there, or have no
    /// process left that could move it.
    pub(super) fn full(&self, now: Moment, containers: &[Container]) -> Option<FullVolume> {
        let has_settled = self.full.has_lasted(now, tuning::VOLUME_STAYS_FULL)
            || containers.iter().all(|it| it.run().is_none());
        self.full_within(slack).filter(|_| has_settled)
    }

    /// The full volume that has taken up nearly all of `limit`. The writer has memory of its own, so
    /// it dies a little before a volume of its limit's size is full to the last page.
    pub(super) fn filling(&self, limit: Bytes) -> Option<FullVolume> {
        self.full_within(|size| tuning::NEARLY_FULL.of(size))
            .filter(|_| self.shmem >= tuning::FILLS_THE_LIMIT.of(limit))
    }

    /// A container that grows by writing to the volumes gets no more than they can still take.
    pub(super) fn bound_demand(&self, container: &mut Container) {
        let limit = container.limit();
        for run in &mut container.runs {
            if let Some(step) = limit.and_then(|limit| self.largest_step(run, limit)) {
                run.demand.cut_to(step);
            }
        }
    }

    fn largest_step(&self, run: &Run, limit: Bytes) -> Option<Bytes> {
        let (mark, size) = (self.marks.get(&run.sample.id)?, self.total_size());
        // Under someone else's line, it needs a raise before it has reached its limit.
        let is_bounded = mark.growth == Growth::Shmem
            && self.shmem <= size + slack(size)
            && run.sample.limits.foreign_line().is_none();
        let need = run.load().pinned + (size - self.shmem);
        is_bounded.then(|| {
            if need <= lower_target::fits_under(limit, Sensing::Brake) {
                return Bytes::ZERO;
            }
            limit.headroom_under(lower_target::roomy_limit(need, Sensing::Brake))
        })
    }

    fn total_size(&self) -> Bytes {
        self.all.iter().map(|volume| volume.size).sum()
    }

    /// `shmem` shows that all of them are full, or one while the others are empty.
    fn full_within(&self, short_by: impl Fn(Bytes) -> Bytes) -> Option<FullVolume> {
        let is_held = |size| (size - short_by(size)..=size + slack(size)).contains(&self.shmem);
        let full: Vec<&Volume> = if is_held(self.total_size()) {
            self.all.iter().take(1).collect()
        } else {
            self.all.iter().filter(|it| is_held(it.size)).collect()
        };
        let Volume { size, bound, .. } = **full.first()?;
        let names = full.iter().map(|volume| volume.name.clone()).collect();
        Some(FullVolume { names, size, bound })
    }
}

fn slack(size: Bytes) -> Bytes {
    tuning::NEARLY_FULL.of(size).min(tuning::SHMEM_NOISE)
}
