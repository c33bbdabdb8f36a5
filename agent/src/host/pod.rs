//! A pod's open cgroups: its own, or what stands in for that in a sidecar, and its containers'.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use memlift_cgroup::{
    self as cgroup, ContainerDir, Error, MemoryEvents, PodDir, Watch, Watcher, unless_gone,
};
use memlift_policy::{CgroupId, RunId};

use super::container::{Container, Watched};
use super::tokens::{CgroupIndex, Token, Tokens};
use super::worker::Cgroups;

enum Own {
    Tree {
        dir: PodDir,
        watched: Watched,
        _watches: [Watch; 2],
    },
    /// A sidecar cannot see its pod's cgroup, so it adds the counters up itself.
    Neighbours {
        runs: BTreeMap<RunId, (Watch, MemoryEvents)>,
        ended: MemoryEvents,
    },
}

pub struct Pod {
    own: Own,
    pub containers: BTreeMap<RunId, Container>,
}

impl Pod {
    pub fn open(dir: PodDir, watcher: &Watcher, tokens: Tokens) -> Result<Self, Error> {
        let watched = Watched::open(dir.path().into(), watcher, tokens, CgroupIndex::POD)?;
        let _watches = [
            watcher.watch_subdirectories(dir.path(), tokens.of(Token::Subdirectories))?,
            // The pod's counters include its containers', and the kernel signals both.
            watcher.watch_events(&watched.cgroup, tokens.of(Token::MemoryEvents))?,
        ];
        Ok(Self::new(Own::Tree {
            dir,
            watched,
            _watches,
        }))
    }

    pub fn neighbours() -> Self {
        let (runs, ended) = Default::default();
        Self::new(Own::Neighbours { runs, ended })
    }

    fn new(own: Own) -> Self {
        let containers = BTreeMap::new();
        Self { own, containers }
    }

    pub fn is_at(&self, other: &PodDir) -> bool {
        matches!(&self.own, Own::Tree { dir, .. } if dir == other)
    }

    /// Whether the pod's own cgroup has been removed. A sidecar's lasts as long as the sidecar.
    pub fn is_gone(&self) -> bool {
        let own = self.get(&CgroupId::Pod);
        own.is_some_and(|it| {
            it.cgroup
                .read_memory_max()
                .is_err_and(|error| error.is_gone())
        })
    }

    pub fn get(&self, id: &CgroupId) -> Option<&Watched> {
        match (id, &self.own) {
            (CgroupId::Run(run), _) => self.containers.get(run).map(|it| &it.watched),
            (CgroupId::Pod, Own::Tree { watched, .. }) => Some(watched),
            (CgroupId::Pod, Own::Neighbours { .. }) => None,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (CgroupId, &Watched)> {
        let ids = self.containers.keys().cloned().map(CgroupId::Run);
        let ids = ids.chain([CgroupId::Pod]);
        ids.filter_map(|id| self.get(&id).map(|watched| (id, watched)))
    }

    pub fn cgroups(&self) -> Cgroups {
        let shared = |(id, it): (CgroupId, &Watched)| (id, Arc::clone(&it.cgroup));
        self.all().map(shared).collect()
    }

    /// Brings [`Self::containers`] up to date.
    pub fn list(&mut self, watcher: &Watcher, tokens: Tokens) -> Result<(), Error> {
        let present = match &self.own {
            Own::Tree { dir, .. } => {
                let present = dir.containers()?;
                (self.containers).retain(|id, _| present.iter().any(|dir| *dir.id == *id.0));
                present
            }
            Own::Neighbours { .. } => cgroup::neighbours(Path::new("/proc"))?,
        };
        for dir in present {
            unless_gone(self.open_container(dir, watcher, tokens))?;
        }
        Ok(())
    }

    fn open_container(
        &mut self,
        dir: ContainerDir,
        watcher: &Watcher,
        tokens: Tokens,
    ) -> Result<(), Error> {
        let id = RunId(dir.id.into());
        if self.containers.contains_key(&id) {
            return Ok(());
        }
        let last = self.containers.values().map(|it| it.watched.index).max();
        let index = last.unwrap_or(CgroupIndex::POD).next();
        let watched = Watched::open(dir.path, watcher, tokens, index)?;
        if let Own::Neighbours { runs, .. } = &mut self.own {
            let watch = watcher.watch_events(&watched.cgroup, tokens.of(Token::MemoryEvents))?;
            runs.insert(id.clone(), (watch, MemoryEvents::default()));
        }
        self.containers.insert(id, Container::new(watched));
        Ok(())
    }

    pub fn read_events(&mut self) -> Result<MemoryEvents, Error> {
        let (runs, ended) = match &mut self.own {
            Own::Tree { watched, .. } => return watched.cgroup.read_memory_events(),
            Own::Neighbours { runs, ended } => (runs, ended),
        };
        // An error must leave every run in place, with its watch and its counts.
        let mut gone = Vec::new();
        for (id, (_, last)) in runs.iter_mut() {
            let container = self.containers.get(id);
            let read = container.map(|it| it.watched.cgroup.read_memory_events());
            match unless_gone(read.transpose())?.flatten() {
                Some(events) => *last = events,
                None => gone.push(id.clone()),
            }
        }
        for (id, (_, last)) in runs.extract_if(.., |id, _| gone.contains(id)) {
            *ended = add(*ended, last);
            self.containers.remove(&id);
        }
        Ok(runs.values().map(|(_, events)| *events).fold(*ended, add))
    }
}

fn add(sum: MemoryEvents, more: MemoryEvents) -> MemoryEvents {
    MemoryEvents {
        oom: sum.oom + more.oom,
        oom_kill: sum.oom_kill + more.oom_kill,
        ..sum
    }
}
