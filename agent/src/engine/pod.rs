//! A pod's containers and its latest sample, of which only what may have changed is read again.

use memlift_cgroup::{Error, PodDir, Watcher};
use memlift_policy::{Moment, PodSample, RunId, RunSample};

use super::container::{Container, unless_gone};
use super::source::{Containers, Source};
use super::tokens::{News, Tokens};

pub struct Pod {
    source: Source,
    containers: Containers,
    sample: PodSample,
    /// What the kernel has announced since then.
    news: Option<News>,
    read_in_full_at: Moment,
}

impl Pod {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            containers: Containers::new(),
            sample: PodSample::default(),
            news: Some(News::Changed),
            read_in_full_at: Moment::default(),
        }
    }

    pub fn is_at(&self, dir: &PodDir) -> bool {
        self.source.is_at(dir)
    }

    pub fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    pub fn note(&mut self, news: News) {
        self.news = self.news.max(Some(news));
    }

    /// For a write, after which the last sample no longer holds.
    pub fn container_for_write(&mut self, run: &RunId) -> Option<&mut Container> {
        self.note(News::Changed);
        self.containers.get_mut(run)
    }

    pub fn sample(
        &mut self,
        now: Moment,
        watcher: &Watcher,
        tokens: Tokens,
    ) -> Result<PodSample, Error> {
        let news = self.news.take();
        let in_full = news == Some(News::Changed)
            || now.since(self.read_in_full_at) >= self.source.read_in_full_every();
        let mut runs = std::mem::take(&mut self.sample.runs);
        if in_full {
            self.read_in_full_at = now;
            self.source.list(&mut self.containers, watcher, tokens)?;
            runs.clear();
            for container in self.containers.values() {
                runs.extend(unless_gone(container.read_settings())?.flatten());
            }
        }
        let still = |run: &RunSample| {
            self.containers
                .get(&run.id)
                .is_some_and(|container| container.still_matches(run))
        };
        if !in_full && news.is_none() && runs.iter().all(still) {
            self.sample.runs = runs;
            return Ok(self.sample.clone());
        }
        let (usage, mut used) = (self.source.usage()?, Vec::new());
        for run in runs {
            let read = self
                .containers
                .get(&run.id)
                .map(|container| container.read_use(run));
            used.extend(unless_gone(read.transpose())?.flatten());
        }
        self.sample = self.source.sample(&mut self.containers)?;
        // Without a limit on the pod, some container has none, and is not among the runs.
        if self.sample.limit.is_some() {
            self.sample.stray = self.source.stray(usage, &used)?;
        }
        self.sample.runs = used;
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
