//! One container's open cgroup, and what a sample reads of it.

use std::path::PathBuf;
use std::sync::Arc;

use memlift_api::Bytes;
use memlift_cgroup::{self as cgroup, Cgroup, Error, Gauge, Limit, Watch, Watcher};
use memlift_policy::{KillScope, Occupancy, RunSample, Swap};

use super::node_memory::node_has_swap;
use super::tokens::{CgroupIndex, Token, Tokens};

/// A cgroup whose limits are watched: a container's, or a pod's.
pub struct Watched {
    pub cgroup: Arc<Cgroup>,
    pub gauge: Gauge,
    pub index: CgroupIndex,
    _watch: Watch,
}

impl Watched {
    pub fn open(
        path: PathBuf,
        watcher: &Watcher,
        tokens: Tokens,
        index: CgroupIndex,
    ) -> Result<Self, Error> {
        let cgroup = Cgroup::open(path)?;
        Ok(Self {
            gauge: cgroup.open_gauge()?,
            index,
            _watch: watcher.watch_limits(&cgroup, tokens.of(Token::LimitWritten(index)))?,
            cgroup: Arc::new(cgroup),
        })
    }
}

pub struct Container {
    pub watched: Watched,
    /// The highest count so far, since a cgroup on its way out can no longer tell.
    nested_oom: u64,
}

impl Container {
    pub fn new(watched: Watched) -> Self {
        let nested_oom = 0;
        Self {
            watched,
            nested_oom,
        }
    }

    pub fn read_settings(&self) -> Result<(Swap, KillScope), Error> {
        let cgroup = &self.watched.cgroup;
        let most = cgroup.read_memory_swap_max()?;
        let may_swap = most.is_some_and(|most| most != Limit::Bytes(cgroup::Bytes(0)));
        let swap = if may_swap && node_has_swap() {
            Swap::On
        } else {
            Swap::Off
        };
        let kill_scope = if cgroup.read_memory_oom_group()? {
            KillScope::Container
        } else {
            KillScope::Process
        };
        Ok((swap, kill_scope))
    }

    pub fn read_counters(&mut self, sample: &mut RunSample) -> Result<(), Error> {
        let cgroup = &self.watched.cgroup;
        let (usage, events) = (cgroup.read_usage()?, cgroup.read_memory_events()?);
        if events.oom > self.nested_oom {
            self.nested_oom = self.nested_oom.max(cgroup.read_nested_oom(events)?);
        }
        let pages =
            |count: Option<u64>| Bytes(count.unwrap_or(0).saturating_mul(cgroup::page_size().0));
        let dirty = [usage.stat.file_dirty, usage.stat.file_writeback].into_iter();
        *sample = RunSample {
            occupancy: if cgroup.read_populated()? {
                Occupancy::Populated
            } else {
                Occupancy::Empty
            },
            usage: Bytes(usage.current.0),
            pinned: Bytes(usage.pinned.0),
            dirty: dirty.flatten().map(|part| Bytes(part.0)).sum(),
            shmem: Bytes(usage.stat.shmem.unwrap_or_default().0),
            oom: events.oom.saturating_sub(self.nested_oom),
            nested_oom: self.nested_oom,
            oom_kill: events.oom_kill,
            refaulted: pages(usage.stat.workingset_refault_file),
            evicted: pages(usage.stat.pgsteal),
            reactivated: pages(usage.stat.workingset_activate_file),
            restored: pages(usage.stat.workingset_restore_file),
            stalled: cgroup.read_memory_pressure()?.map(|it| it.some),
            ..sample.clone()
        };
        Ok(())
    }
}
