//! The pod's own cgroup, which bounds all of its containers.

use memlift_api::Bytes;

use super::oom_counters::OomCounters;
use super::sampler::Sight;
use crate::container::Container;
use crate::io::{PodLevelUsage, PodSample};
use crate::time::{Moment, Streak};
use crate::tuning;

/// Whether it has room for its containers' limits. The kubelet leaves it too small when it resizes
/// a container that is not running (kubernetes#138760).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Fit {
    #[default]
    Enough,
    /// Only for a container that is not running, whose raise the kubelet may still act on.
    Short,
    NeedsRepair,
}

#[derive(Debug, Default)]
pub(super) struct PodCgroup {
    pub(super) limit: Option<Bytes>,
    pub(super) pod_level: PodLevelUsage,
    pub(super) fit: Fit,
    pub(super) oom_counters: OomCounters,
    short: Streak,
}

impl PodCgroup {
    /// `None` if there is no such cgroup.
    pub(super) fn observe_sample(&mut self, now: Moment, sample: Option<&PodSample>, sight: Sight) {
        self.limit = sample.and_then(|sample| sample.limit);
        self.pod_level = sample.map(|sample| sample.pod_level).unwrap_or_default();
        if let Some(sample) = sample {
            self.oom_counters.record(now, sample);
            self.oom_counters.record_departures(now, sample, sight);
        }
    }

    pub(super) fn observe_sizes(&mut self, now: Moment, containers: &[Container]) {
        let is_short_for = |counts: fn(&Container) -> bool| {
            let sizes = containers
                .iter()
                .filter(|container| counts(container))
                .filter_map(|container| container.size);
            let needed: Bytes = sizes.map(|size| size.applied.limit).sum();
            (needed - self.limit.unwrap_or(Bytes::MAX)).nearest_mib() > Bytes::ZERO
        };
        let short_for_all = is_short_for(|container| container.view.kind.is_resizable());
        let short_for_running = is_short_for(|container| container.run().is_some());
        self.short.update(now, short_for_all);
        self.fit = if short_for_running || self.short.has_lasted(now, tuning::SHORTFALL_LASTS) {
            Fit::NeedsRepair
        } else if short_for_all {
            Fit::Short
        } else {
            Fit::Enough
        };
    }

    /// What it leaves for one container while the others have pinned `taken`.
    pub(super) fn allows(&self, taken: Bytes) -> Bytes {
        match self.limit {
            Some(limit) if self.fit != Fit::Enough || self.pod_level.pinned > Bytes::ZERO => {
                (limit - taken - self.pod_level.pinned)
                    .floor_mib()
                    .max(tuning::LEAST_OF_POD_LIMIT.of(limit))
            }
            _ => Bytes::MAX,
        }
    }
}
