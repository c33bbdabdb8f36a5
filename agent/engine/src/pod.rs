//! A pod's latest sample, of which only what may have changed is read again.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use memlift_api::Bytes;
use memlift_cgroup::{Result, unless_gone};
use memlift_policy::{
    CgroupId, Limits, Moment, Occupancy, POD_LEVEL_NOISE, PodLevelUsage, PodSample, PodUid,
    Reading, RunId, RunSample,
};

use crate::host::{Host, LastError, Notification};
use crate::job::{Job, limits_for_policy};

/// Usage that has moved by less than this has not moved.
const LEAST_CHANGE: u64 = 512 * 1024;

enum LastRead {
    Stale,
    /// It has no memory limit, like the pause container, or is gone.
    NoRun,
    Run(RunSample),
}

#[derive(Default)]
pub(crate) struct Pod {
    containers: BTreeMap<RunId, LastRead>,
    /// `None` before the first read, and after one that failed.
    sample: Option<PodSample>,
    /// What the kernel has announced since then.
    pending: BTreeSet<Notification>,
    listed_at: Moment,
    /// Marked cgroups whose limit someone has removed. The policy will not hear of them again.
    unlimited: Vec<CgroupId>,
    last_error: LastError,
}

impl Pod {
    pub(crate) fn is_readable(&self) -> bool {
        self.sample.is_some()
    }

    pub(crate) fn notify(&mut self, notification: Notification) {
        self.pending.insert(notification);
    }

    pub(crate) fn note_written<'a>(&mut self, cgroups: impl IntoIterator<Item = &'a CgroupId>) {
        let cgroups = cgroups.into_iter().cloned();
        self.pending.extend(cgroups.map(Notification::LimitWritten));
    }

    pub(crate) fn release(&self) -> Job {
        let runs = self.containers.keys().cloned().map(CgroupId::Run);
        Job::Release(runs.chain([CgroupId::Pod]).collect())
    }

    pub(crate) fn release_of_unlimited(&mut self) -> Option<Job> {
        (!self.unlimited.is_empty()).then(|| Job::Release(take(&mut self.unlimited)))
    }

    pub(crate) fn read(&mut self, host: &mut dyn Host, uid: &PodUid) -> Reading {
        let error = match self.sample(host, uid) {
            Ok(sample) => return sample.map_or(Reading::NoCgroup, Reading::Sample),
            Err(error) => error,
        };
        // What is gone may be only a container, or one file.
        if error.is_gone() && matches!(host.list(uid), Ok(None)) {
            self.containers.clear();
            return Reading::NoCgroup;
        }
        self.last_error.tell(host, error.to_string());
        Reading::Unreadable
    }

    fn sample(&mut self, host: &mut dyn Host, uid: &PodUid) -> Result<Option<PodSample>> {
        let (pending, mut last) = (take(&mut self.pending), self.sample.take());
        if last.is_none()
            || self.containers.is_empty()
            || pending.contains(&Notification::Subdirectories)
            || host.now().since(self.listed_at) >= host.list_every()
        {
            let listed = host.list(uid)?;
            let runs = listed.iter().flatten().cloned();
            self.containers = runs.map(|run| (run, LastRead::Stale)).collect();
            (self.listed_at, last) = (host.now(), None);
            if listed.is_none() {
                return Ok(None);
            }
        }
        // Where the kernel reclaims, pinned memory can replace cache with no change in usage.
        let has_reclaimed = pending.contains(&Notification::MemoryEvents);
        let mut outdated = Vec::new();
        for (run, read) in &mut self.containers {
            let cgroup = CgroupId::Run(run.clone());
            if pending.contains(&Notification::LimitWritten(cgroup.clone())) {
                *read = LastRead::Stale;
            }
            if has_reclaimed || !read.is_unchanged(host, uid, &cgroup) {
                outdated.push((run, read));
            }
        }
        if let Some(last) = last
            && pending.is_empty()
            && outdated.is_empty()
            && is_pod_level_unchanged(host, uid, &last)
        {
            return Ok(Some(self.sample.insert(last).clone()));
        }
        let usage = host.read_current(uid, &CgroupId::Pod)?;
        for (run, read) in outdated {
            let earlier = std::mem::replace(read, LastRead::NoRun);
            let sample = read_run(host, uid, run, earlier, &mut self.unlimited);
            *read = (unless_gone(sample)?.flatten()).map_or(LastRead::NoRun, LastRead::Run);
        }
        let runs = self.containers.values().filter_map(LastRead::run);
        let runs: Vec<RunSample> = runs.cloned().collect();
        let limits = read_limits(host, uid, CgroupId::Pod, &mut self.unlimited)?;
        let events = host.read_pod_events(uid)?;
        let sample = PodSample {
            limits,
            oom: events.oom,
            oom_kill: events.oom_kill,
            pod_level: match limits {
                Some(_) => pod_level_usage(host, uid, usage, &runs)?,
                // Then some container has no limit, and is not among the runs.
                None => PodLevelUsage::default(),
            },
            runs,
        };
        Ok(Some(self.sample.insert(sample).clone()))
    }
}

impl LastRead {
    fn run(&self) -> Option<&RunSample> {
        match self {
            Self::Run(sample) => Some(sample),
            Self::Stale | Self::NoRun => None,
        }
    }

    /// Whether it still holds, as long as the kernel has reclaimed nothing.
    fn is_unchanged(&self, host: &mut dyn Host, uid: &PodUid, cgroup: &CgroupId) -> bool {
        match self {
            Self::Stale => false,
            Self::NoRun => true,
            Self::Run(sample) => {
                sample.occupancy == Occupancy::Populated
                    && !sample.may_be_waiting_for_disk()
                    && is_still_at(host, uid, cgroup, sample.usage)
            }
        }
    }
}

fn is_still_at(host: &mut dyn Host, uid: &PodUid, cgroup: &CgroupId, earlier: Bytes) -> bool {
    let usage = host.read_current(uid, cgroup);
    usage.is_ok_and(|usage| usage.0.abs_diff(earlier.0) < LEAST_CHANGE)
}

/// Its growth is left to the pod's line to announce, so most pods cost no read here.
fn is_pod_level_unchanged(host: &mut dyn Host, uid: &PodUid, last: &PodSample) -> bool {
    let usage = last.pod_level.usage + last.runs.iter().map(|run| run.usage).sum();
    last.pod_level.usage == Bytes::ZERO || is_still_at(host, uid, &CgroupId::Pod, usage)
}

fn read_limits(
    host: &mut dyn Host,
    uid: &PodUid,
    cgroup: CgroupId,
    unlimited: &mut Vec<CgroupId>,
) -> Result<Option<Limits>> {
    let read = host.read_limits(uid, &cgroup)?;
    let limits = limits_for_policy(read);
    unlimited.extend((limits.is_none() && read.is_marked).then_some(cgroup));
    Ok(limits)
}

/// `None` without a memory limit.
fn read_run(
    host: &mut dyn Host,
    uid: &PodUid,
    run: &RunId,
    earlier: LastRead,
    unlimited: &mut Vec<CgroupId>,
) -> Result<Option<RunSample>> {
    let mut sample = if let LastRead::Run(sample) = earlier {
        sample
    } else if let Some(limits) = read_limits(host, uid, CgroupId::Run(run.clone()), unlimited)? {
        let (swap, kill_scope) = host.read_settings(uid, run)?;
        RunSample {
            id: run.clone(),
            limits,
            swap,
            kill_scope,
            ..RunSample::default()
        }
    } else {
        return Ok(None);
    };
    host.read_counters(uid, &mut sample)?;
    Ok(Some(sample))
}

/// What the pod is charged for beyond its containers.
///
/// `before` is its usage from before `runs` were read. The lesser of then and now keeps what a
/// container took or freed meanwhile from passing for the pod's own.
fn pod_level_usage(
    host: &mut dyn Host,
    uid: &PodUid,
    before: Bytes,
    runs: &[RunSample],
) -> Result<PodLevelUsage> {
    let of_runs = |part: fn(&RunSample) -> Bytes| runs.iter().map(part).sum::<Bytes>();
    if before - of_runs(|run| run.usage) < POD_LEVEL_NOISE {
        return Ok(PodLevelUsage::default());
    }
    let pod = host.read_pod_usage(uid)?;
    let usage = before.min(pod.usage) - of_runs(|run| run.usage);
    let noticeable = |size: Bytes| Some(size.min(usage)).filter(|it| *it >= POD_LEVEL_NOISE);
    Ok(PodLevelUsage {
        usage: noticeable(usage).unwrap_or_default(),
        pinned: noticeable(pod.pinned - of_runs(|run| run.pinned)).unwrap_or_default(),
        shmem: noticeable(pod.shmem - of_runs(|run| run.shmem)).unwrap_or_default(),
    })
}
