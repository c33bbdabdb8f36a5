//! A pod's containers and its latest sample, of which only what may have changed is read again.

use std::collections::BTreeSet;

use memlift_api::Bytes;
use memlift_cgroup::{Error, PodDir, Watcher};
use memlift_policy::{CgroupId, Moment, PodSample, RunSample, Write};

use super::container::Container;
use super::limits::LimitedCgroup;
use super::pod_cgroup::{Containers, PodCgroup};
use super::tokens::{CgroupIndex, Notification, Tokens};

pub struct Pod {
    cgroup: PodCgroup,
    containers: Containers,
    /// `None` before the first read, and after one that failed.
    sample: Option<PodSample>,
    /// What the kernel has announced since then.
    pending: BTreeSet<Notification>,
    read_in_full_at: Moment,
}

impl Pod {
    pub fn new(cgroup: PodCgroup) -> Self {
        Self {
            cgroup,
            containers: Containers::new(),
            sample: None,
            pending: BTreeSet::new(),
            read_in_full_at: Moment::default(),
        }
    }

    pub fn is_at(&self, dir: &PodDir) -> bool {
        self.cgroup.is_at(dir)
    }

    pub fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    pub fn is_gone(&self) -> bool {
        self.cgroup.is_gone()
    }

    pub fn notify(&mut self, notification: Notification) {
        self.pending.insert(notification);
    }

    /// `None` while the pod cannot be read: nothing would show that a brake had caught its container.
    pub fn limits_for_write(&mut self, write: &Write) -> Option<&mut LimitedCgroup> {
        self.sample.as_ref()?;
        self.note_written(&write.cgroup);
        if let CgroupId::Run(run) = &write.cgroup {
            return Some(&mut self.containers.get_mut(run)?.limits);
        }
        // At the pod's limit the kernel kills the largest container, which may be within its own.
        // So that write waits for the containers', and the policy repeats it.
        let (limits, mut containers) = (self.cgroup.limits()?, self.containers.values_mut());
        let has_to_wait = containers.any(|container| container.limits.is_being_written())
            && limits.usage().is_ok_and(|usage| usage > write.to.max);
        (!has_to_wait).then_some(limits)
    }

    /// The cgroup's last sample no longer holds.
    pub fn note_written(&mut self, id: &CgroupId) {
        let index = match id {
            CgroupId::Pod => Some(CgroupIndex::POD),
            CgroupId::Run(run) => self.containers.get(run).map(Container::index),
        };
        self.pending.extend(index.map(Notification::LimitWritten));
    }

    pub fn sample(
        &mut self,
        now: Moment,
        watcher: &Watcher,
        tokens: Tokens,
    ) -> Result<PodSample, Error> {
        let mut pending = std::mem::take(&mut self.pending);
        let last = self.sample.take();
        if last.is_none() || now.since(self.read_in_full_at) >= self.cgroup.read_in_full_every() {
            pending.insert(Notification::Subdirectories);
        }
        let in_full = pending.contains(&Notification::Subdirectories);
        if in_full {
            self.read_in_full_at = now;
            self.cgroup
                .list_containers(&mut self.containers, watcher, tokens)?;
        }
        // Where the kernel reclaims, pinned memory can replace cache with no change in usage.
        let has_reclaimed = pending.contains(&Notification::MemoryEvents);
        let mut outdated = Vec::new();
        for container in self.containers.values_mut() {
            if in_full || pending.contains(&Notification::LimitWritten(container.index())) {
                container.forget_settings();
            }
            if has_reclaimed || !container.is_unchanged() {
                outdated.push(container);
            }
        }
        if let Some(last) = last
            && pending.is_empty()
            && outdated.is_empty()
            && is_pod_level_unchanged(&mut self.cgroup, &last)
        {
            return Ok(self.sample.insert(last).clone());
        }
        let usage = self.cgroup.usage()?;
        outdated.into_iter().try_for_each(Container::read)?;
        let runs = self.containers.values().filter_map(Container::sample);
        let runs: Vec<RunSample> = runs.cloned().collect();
        let mut sample = self.cgroup.read_limit_and_events(&mut self.containers)?;
        // Without a limit on the pod, some container has none, and is not among the runs.
        if sample.limits.is_some() {
            sample.pod_level = self.cgroup.pod_level_usage(usage, &runs)?;
        }
        sample.runs = runs;
        Ok(self.sample.insert(sample).clone())
    }

    /// Returns the releases that failed.
    pub fn release(&mut self) -> Vec<Error> {
        let containers = self
            .containers
            .values_mut()
            .map(|container| &mut container.limits);
        let all = containers.chain(self.cgroup.limits());
        all.filter_map(|limits| limits.release().err()).collect()
    }
}

/// Its growth is left to the pod's line to announce, so most pods cost no read here.
fn is_pod_level_unchanged(cgroup: &mut PodCgroup, last: &PodSample) -> bool {
    let usage = last.pod_level.usage + last.runs.iter().map(|run| run.usage).sum();
    last.pod_level.usage == Bytes::ZERO
        || cgroup
            .limits()
            .is_some_and(|limits| limits.is_still_at(usage))
}
