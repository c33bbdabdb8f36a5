//! A pod's containers and its latest sample, of which only what may have changed is read again.

use std::collections::BTreeSet;

use memlift_cgroup::{Error, PodDir, Watcher};
use memlift_policy::{Moment, PodSample, RunId, RunSample};

use super::container::{Container, Stir};
use super::source::{Containers, Source};
use super::tokens::{News, Tokens};

pub struct Pod {
    source: Source,
    containers: Containers,
    sample: PodSample,
    /// What the kernel has announced since then.
    news: BTreeSet<News>,
    read_in_full_at: Moment,
}

impl Pod {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            containers: Containers::new(),
            sample: PodSample::default(),
            news: BTreeSet::from([News::Changed]),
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
        self.news.insert(news);
    }

    /// For a write, after which the container's last sample no longer holds.
    pub fn container_for_write(&mut self, run: &RunId) -> Option<&mut Container> {
        let container = self.containers.get_mut(run)?;
        self.news.insert(News::Written(container.slot()));
        Some(container)
    }

    pub fn sample(
        &mut self,
        now: Moment,
        watcher: &Watcher,
        tokens: Tokens,
    ) -> Result<PodSample, Error> {
        let mut news = std::mem::take(&mut self.news);
        if now.since(self.read_in_full_at) >= self.source.read_in_full_every() {
            news.insert(News::Changed);
        }
        let in_full = news.contains(&News::Changed);
        if in_full {
            self.read_in_full_at = now;
            self.source.list(&mut self.containers, watcher, tokens)?;
        }
        let stir = if news.contains(&News::Counted) {
            self.source.stir()?
        } else {
            Stir::None
        };
        let mut outdated = Vec::new();
        for container in self.containers.values_mut() {
            if in_full || news.contains(&News::Written(container.slot())) {
                container.forget_settings();
            }
            if !container.is_still(stir) {
                outdated.push(container);
            }
        }
        if news.is_empty() && outdated.is_empty() {
            return Ok(self.sample.clone());
        }
        let usage = self.source.usage()?;
        outdated.into_iter().try_for_each(Container::read)?;
        let runs = self.containers.values().filter_map(Container::sample);
        let runs: Vec<RunSample> = runs.cloned().collect();
        self.sample = self.source.sample(&mut self.containers)?;
        // Without a limit on the pod, some container has none, and is not among the runs.
        if self.sample.limit.is_some() {
            self.sample.stray = self.source.stray(usage, &runs)?;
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
