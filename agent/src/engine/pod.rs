//! A pod's containers, and its latest sample.

use memlift_cgroup::{Error, PodDir, Watcher};
use memlift_policy::{Moment, PodSample, RunId};

use super::container::{Container, unless_gone};
use super::source::{Containers, Source};
use super::tokens::Tokens;

pub struct Pod {
    source: Source,
    containers: Containers,
    /// The last sample, and when it was read in full; `None` once something has stirred.
    fresh: Option<(PodSample, Moment)>,
}

impl Pod {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            containers: Containers::new(),
            fresh: None,
        }
    }

    pub fn is_at(&self, dir: &PodDir) -> bool {
        self.source.is_at(dir)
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
        tokens: Tokens,
    ) -> Result<PodSample, Error> {
        if let Some((sample, read_at)) = &self.fresh
            && now.since(*read_at) < self.source.read_in_full_every()
            && sample.runs.iter().all(|run| {
                self.containers
                    .get(&run.id)
                    .is_some_and(|container| container.still_matches(run))
            })
        {
            return Ok(sample.clone());
        }
        self.source.list(&mut self.containers, watcher, tokens)?;
        let (usage, mut runs) = (self.source.usage()?, Vec::new());
        for container in self.containers.values() {
            runs.extend(unless_gone(container.sample())?.flatten());
        }
        let mut sample = self.source.sample(&mut self.containers)?;
        // Without a limit on the pod, some container has none, and is not among the runs.
        if sample.limit.is_some() {
            sample.stray = self.source.stray(usage, &runs)?;
        }
        sample.runs = runs;
        self.fresh = Some((sample.clone(), now));
        Ok(sample)
    }

    /// Returns the releases that failed.
    pub fn release(mut self) -> Vec<Error> {
        self.containers
            .values_mut()
            .filter_map(|container| container.release().err())
            .collect()
    }
}
