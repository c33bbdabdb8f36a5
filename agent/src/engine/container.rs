//! One container's cgroup: its samples, and the writes to its brake.

use std::path::PathBuf;
use std::sync::Arc;

use memlift_api::Bytes;
use memlift_cgroup::{
    self as cgroup, Brake, Cgroup, Error, Gauge, Limit, Watch, Watcher, unless_gone,
};
use memlift_policy::{BrakeReading, Input, KillScope, Occupancy, PodUid, RunId, RunSample, Swap};

use super::node_memory::node_has_swap;
use super::reclaim_worker::{self, ReclaimWorker};
use super::tokens::{CgroupIndex, Notification, Tokens};
use crate::mailbox::{Mailbox, ToEngine};

/// Usage that has moved by less than this has not moved.
const LEAST_CHANGE: Bytes = Bytes(512 * 1024);

/// Which of the pod's counts in `memory.events` have risen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RisenEvents {
    None,
    HighOnly,
    Any,
}

enum LastRead {
    Stale,
    /// It has no memory limit, like the pause container, or is gone.
    NoRun,
    Run(RunSample),
}

pub struct Container {
    id: RunId,
    index: CgroupIndex,
    last_read: LastRead,
    cgroup: Arc<Cgroup>,
    gauge: Gauge,
    worker: Option<ReclaimWorker>,
    _watch: Watch,
}

impl Container {
    pub fn open(
        id: RunId,
        path: PathBuf,
        watcher: &Watcher,
        tokens: Tokens,
        index: CgroupIndex,
    ) -> Result<Self, Error> {
        let cgroup = Cgroup::open(path)?;
        Ok(Self {
            id,
            index,
            last_read: LastRead::Stale,
            _watch: watcher.watch_limits(&cgroup, tokens.of(Notification::LimitWritten(index)))?,
            gauge: cgroup.open_gauge()?,
            cgroup: Arc::new(cgroup),
            worker: None,
        })
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    pub fn index(&self) -> CgroupIndex {
        self.index
    }

    pub fn sample(&self) -> Option<&RunSample> {
        match &self.last_read {
            LastRead::Run(sample) => Some(sample),
            LastRead::Stale | LastRead::NoRun => None,
        }
    }

    pub fn forget_settings(&mut self) {
        self.last_read = LastRead::Stale;
    }

    pub fn read(&mut self) -> Result<(), Error> {
        let settings = match std::mem::replace(&mut self.last_read, LastRead::NoRun) {
            LastRead::Run(sample) => Some(sample),
            LastRead::Stale | LastRead::NoRun => unless_gone(self.read_settings())?.flatten(),
        };
        if let Some(settings) = settings {
            self.last_read =
                unless_gone(self.read_usage(settings))?.map_or(LastRead::NoRun, LastRead::Run);
        }
        Ok(())
    }

    /// What only changes by a write; `None` without a memory limit.
    fn read_settings(&self) -> Result<Option<RunSample>, Error> {
        let Some(limit) = self.cgroup.read_memory_max()?.bytes() else {
            return Ok(None);
        };
        let may_swap = self
            .cgroup
            .read_memory_swap_max()?
            .is_some_and(|most| most != Limit::Bytes(cgroup::Bytes(0)));
        Ok(Some(RunSample {
            id: self.id.clone(),
            limit: Bytes(limit.0),
            brake: match self.cgroup.read_brake()? {
                Brake::Off => BrakeReading::Off,
                Brake::Marked => BrakeReading::Reset,
                Brake::Armed(line) => BrakeReading::Armed(Bytes(line.0)),
                Brake::Foreign(_) => BrakeReading::Foreign,
            },
            swap: if may_swap && node_has_swap() {
                Swap::On
            } else {
                Swap::Off
            },
            kill_scope: if self.cgroup.read_memory_oom_group()? {
                KillScope::Container
            } else {
                KillScope::Process
            },
            ..RunSample::default()
        }))
    }

    /// Fills in the rest.
    fn read_usage(&self, settings: RunSample) -> Result<RunSample, Error> {
        let usage = self.cgroup.read_usage()?;
        let events = self.cgroup.read_memory_events()?;
        let pages =
            |count: Option<u64>| Bytes(count.unwrap_or(0).saturating_mul(cgroup::page_size().0));
        Ok(RunSample {
            occupancy: if self.cgroup.read_populated()? {
                Occupancy::Populated
            } else {
                Occupancy::Empty
            },
            usage: Bytes(usage.current.0),
            pinned: Bytes(usage.pinned.0),
            high: events.high,
            oom: events.oom,
            oom_kill: events.oom_kill,
            refaulted: pages(usage.stat.workingset_refault_file),
            evicted: pages(usage.stat.pgsteal),
            reactivated: pages(usage.stat.workingset_activate_file),
            restored: pages(usage.stat.workingset_restore_file),
            stalled: self
                .cgroup
                .read_memory_pressure()?
                .map(|pressure| pressure.some),
            ..settings
        })
    }

    /// Whether the last sample still holds. Where the kernel reclaims, pinned memory can replace
    /// cache with no change in usage.
    pub fn is_unchanged(&self, risen: RisenEvents) -> bool {
        let sample = match &self.last_read {
            LastRead::Stale => return false,
            LastRead::NoRun => return true,
            LastRead::Run(sample) => sample,
        };
        let reclaimed = match (risen, sample.brake) {
            (RisenEvents::None, _)
            | (RisenEvents::HighOnly, BrakeReading::Off | BrakeReading::Reset) => false,
            (RisenEvents::HighOnly, BrakeReading::Armed(line)) => sample.usage >= line.scaled(1, 2),
            (RisenEvents::HighOnly, BrakeReading::Foreign) | (RisenEvents::Any, _) => true,
        };
        !reclaimed
            && sample.occupancy == Occupancy::Populated
            && self
                .gauge
                .read()
                .is_ok_and(|usage| Bytes(usage.0.abs_diff(sample.usage.0)) < LEAST_CHANGE)
    }

    fn busy_worker(&mut self) -> Option<&ReclaimWorker> {
        self.worker.take_if(|worker| worker.is_done());
        self.worker.as_ref()
    }

    /// Two arms must not overlap. One that has to wait is dropped, and the policy repeats it at the
    /// sample that the worker's end brings.
    pub fn arm(&mut self, line: Bytes, pod: &PodUid, mailbox: &Mailbox) -> Result<(), String> {
        let reclaims = !self.gauge.read().is_ok_and(|usage| usage.0 <= line.0);
        match self.busy_worker() {
            Some(worker) if worker.line == line => {}
            Some(worker) => worker.interrupt(),
            None if !reclaims => reclaim_worker::write(&self.cgroup, line)?,
            None => {
                let (pod, run, mailbox) = (pod.clone(), self.id.clone(), mailbox.clone());
                let report = move |written: Result<(), String>| {
                    mailbox.send(match written {
                        Ok(()) => ToEngine::ArmFinished(pod, run),
                        Err(error) => ToEngine::Input(Input::ArmFailed(pod, run, error)),
                    });
                };
                self.worker = Some(ReclaimWorker::start(
                    Arc::clone(&self.cgroup),
                    line,
                    report,
                )?);
            }
        }
        Ok(())
    }

    pub fn release(&mut self) -> Result<(), Error> {
        if let Some(worker) = self.busy_worker() {
            worker.cancel();
        }
        unless_gone(self.cgroup.release()).map(drop)
    }
}
