//! A pod's containers and its latest sample, of which only what may have changed is read again.

use std::collections::BTreeSet;

use memlift_cgroup::{Error, PodDir, Watcher};
use memlift_policy::{Moment, PodSample, RunId, RunSample};

use super::container::{Container, RisenEvents};
use super::pod_cgroup::{Containers, PodCgroup};
use super::tokens::{Notification, Tokens};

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

    /// For a write, after which the container's last sample no longer holds. `None` while the
    /// pod cannot be read: nothing would show that a brake had caught its container.
    pub fn container_for_write(&mut self, run: &RunId) -> Option<&mut Container> {
        self.sample.as_ref()?;
        let container = self.containers.get_mut(run)?;
        self.pending
            .insert(Notification::LimitWritten(container.index()));
        Some(container)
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
        let risen = if pending.contains(&Notification::MemoryEvents) {
            self.cgroup.risen_events()?
        } else {
            RisenEvents::None
        };
        let mut outdated = Vec::new();
        for container in self.containers.values_mut() {
            if in_full || pending.contains(&Notification::LimitWritten(container.index())) {
                container.forget_settings();
            }
            if !container.is_unchanged(risen) {
                outdated.push(container);
            }
        }
        if let Some(last) = last
            && pending.is_empty()
            && outdated.is_empty()
        {
            return Ok(self.sample.insert(last).clone());
        }
        let usage = self.cgroup.usage()?;
        outdated.into_iter().try_for_each(Container::read)?;
        let runs = self.containers.values().filter_map(Container::sample);
        let runs: Vec<RunSample> = runs.cloned().collect();
        let mut sample = self.cgroup.read_limit_and_events(&mut self.containers)?;
        // Without a limit on the pod, some container has none, and is not among the runs.
        if sample.limit.is_some() {
            sample.pod_level = self.cgroup.pod_level_usage(usage, &runs)?;
        }
        sample.runs = runs;
        Ok(self.sample.insert(sample).clone())
    }

    /// Returns the releases that failed.
    pub fn release(&mut self) -> Vec<Error> {
        self.containers
            .values_mut()
            .filter_map(|container| container.release().err())
            .collect()
    }
}
