//! A pod's cgroup and those of its containers.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use memlift_cgroup::{Cgroup, Error, PodDir, Watch, Watcher};
use memlift_policy::{Bytes, Moment, PodSample, RunId};

use super::container::Container;

/// While nothing stirs and usage stands still, one read a container does for a whole sample.
/// This bounds what that can miss.
const READ_IN_FULL_EVERY: Duration = Duration::from_secs(30);

pub struct Pod {
    dir: PodDir,
    cgroup: Cgroup,
    containers: BTreeMap<RunId, Container>,
    /// The last sample, and when it was read in full; `None` once something has stirred.
    fresh: Option<(PodSample, Moment)>,
    _watches: [Watch; 3],
}

impl Pod {
    pub fn open(dir: PodDir, watcher: &Watcher, token: u64) -> Result<Self, Error> {
        let cgroup = Cgroup::open(dir.path())?;
        Ok(Self {
            _watches: [
                watcher.watch_subdirectories(dir.path(), token)?,
                watcher.watch_limits(&cgroup, token)?,
                // The pod's counters include its containers', and the kernel signals both.
                watcher.watch_events(&cgroup, token)?,
            ],
            dir,
            cgroup,
            containers: BTreeMap::new(),
            fresh: None,
        })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    pub fn invalidate(&mut self) {
        self.fresh = None;
    }

    /// For a write, after which the last sample no longer holds.
    pub fn container(&mut self, run: &RunId) -> Option<&mut Container> {
        self.fresh = None;
        self.containers.get_mut(run)
    }

    pub fn sample(
        &mut self,
        now: Moment,
        watcher: &Watcher,
        token: u64,
    ) -> Result<PodSample, Error> {
        if let Some((sample, read_at)) = &self.fresh
            && now.since(*read_at) < READ_IN_FULL_EVERY
            && sample.runs.iter().all(|run| {
                self.containers
                    .get(&run.id)
                    .is_some_and(|container| container.still_matches(run))
            })
        {
            return Ok(sample.clone());
        }
        self.list_containers(watcher, token)?;
        let mut runs = Vec::new();
        for container in self.containers.values() {
            runs.extend(unless_gone(container.sample())?.flatten());
        }
        let events = self.cgroup.read_memory_events()?;
        let sample = PodSample {
            limit: self
                .cgroup
                .read_memory_max()?
                .bytes()
                .map(|limit| Bytes(limit.0)),
            oom: events.oom,
            oom_kill: events.oom_kill,
            runs,
        };
        self.fresh = Some((sample.clone(), now));
        Ok(sample)
    }

    fn list_containers(&mut self, watcher: &Watcher, token: u64) -> Result<(), Error> {
        let present = self.dir.containers()?;
        self.containers
            .retain(|id, _| present.iter().any(|dir| *dir.id == *id.0));
        for dir in present {
            let id = RunId(dir.id.into());
            if !self.containers.contains_key(&id) {
                let opened = unless_gone(Container::open(id.clone(), dir.path, watcher, token))?;
                self.containers
                    .extend(opened.map(|container| (id, container)));
            }
        }
        Ok(())
    }

    /// Returns the releases that failed.
    pub fn release(mut self) -> Vec<Error> {
        self.containers
            .values_mut()
            .filter_map(|container| container.release().err())
            .collect()
    }
}

pub fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_gone() => Ok(None),
        other => other.map(Some),
    }
}
