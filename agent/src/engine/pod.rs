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
    sample: PodSample,
    /// What the kernel has announced since then.
    pending: BTreeSet<Notification>,
    read_in_full_at: Moment,
}

impl Pod {
    pub fn new(cgroup: PodCgroup) -> Self {
        Self {
            cgroup,
            containers: Containers::new(),
            sample: PodSample::default(),
            pending: BTreeSet::from([Notification::Subdirectories]),
            read_in_full_at: Moment::default(),
        }
    }

    pub fn is_at(&self, dir: &PodDir) -> bool {
        self.cgroup.is_at(dir)
    }

    pub fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    pub fn notify(&mut self, notification: Notification) {
        self.pending.insert(notification);
    }

    /// For a write, after which the container's last sample no longer holds.
    pub fn container_for_write(&mut self, run: &RunId) -> Option<&mut Container> {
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
        if now.since(self.read_in_full_at) >= self.cgroup.read_in_full_every() {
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
        if pending.is_empty() && outdated.is_empty() {
            return Ok(self.sample.clone());
        }
        let usage = self.cgroup.usage()?;
        outdated.into_iter().try_for_each(Container::read)?;
        let runs = self.containers.values().filter_map(Container::sample);
        let runs: Vec<RunSample> = runs.cloned().collect();
        self.sample = self.cgroup.read_limit_and_events(&mut self.containers)?;
        // Without a limit on the pod, some container has none, and is not among the runs.
        if self.sample.limit.is_some() {
            self.sample.stray = self.cgroup.pod_level_usage(usage, &runs)?;
        }
        self.sample.runs = runs;
        Ok(self.sample.clone())
    }

    /// Returns the releases that failed.
    pub fn release(mut self) -> Vec<Error> {
        self.containers
            .values_mut()
            .filter_map(|container| container.release().err())
            .collect()
    }
}
