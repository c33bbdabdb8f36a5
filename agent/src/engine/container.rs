//! One container's cgroup: its samples, and the writes to its brake.

use std::path::PathBuf;
use std::sync::Arc;

use memlift_cgroup::{self as cgroup, Brake, Cgroup, Error, Gauge, Limit, Watch, Watcher};
use memlift_policy::{
    BrakeReading, Bytes, Input, KillScope, Occupancy, PodUid, RunId, RunSample, Swap,
};

use super::memory::node_has_swap;
use super::tokens::{News, Slot, Tokens};
use super::worker::{self, Worker};
use crate::mailbox::{Mailbox, ToEngine};

/// Usage that has moved by less than this has not moved.
const STILL: Bytes = Bytes(512 * 1024);

/// Which of the pod's counts in `memory.events` have risen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stir {
    None,
    HighOnly,
    Any,
}

enum Known {
    Nothing,
    /// It has no memory limit, like the pause container, or is gone.
    NoRun,
    Run(RunSample),
}

pub struct Container {
    id: RunId,
    slot: Slot,
    known: Known,
    cgroup: Arc<Cgroup>,
    gauge: Gauge,
    worker: Option<Worker>,
    _watch: Watch,
}

impl Container {
    pub fn open(
        id: RunId,
        path: PathBuf,
        watcher: &Watcher,
        tokens: Tokens,
        slot: Slot,
    ) -> Result<Self, Error> {
        let cgroup = Cgroup::open(path)?;
        Ok(Self {
            id,
            slot,
            known: Known::Nothing,
            _watch: watcher.watch_limits(&cgroup, tokens.of(News::Written(slot)))?,
            gauge: cgroup.open_gauge()?,
            cgroup: Arc::new(cgroup),
            worker: None,
        })
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    pub fn sample(&self) -> Option<&RunSample> {
        match &self.known {
            Known::Run(sample) => Some(sample),
            Known::Nothing | Known::NoRun => None,
        }
    }

    pub fn forget_settings(&mut self) {
        self.known = Known::Nothing;
    }

    pub fn read(&mut self) -> Result<(), Error> {
        let settings = match std::mem::replace(&mut self.known, Known::NoRun) {
            Known::Run(sample) => Some(sample),
            Known::Nothing | Known::NoRun => unless_gone(self.read_settings())?.flatten(),
        };
        if let Some(settings) = settings {
            self.known = unless_gone(self.read_use(settings))?.map_or(Known::NoRun, Known::Run);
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
    fn read_use(&self, settings: RunSample) -> Result<RunSample, Error> {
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
    pub fn is_still(&self, stir: Stir) -> bool {
        let sample = match &self.known {
            Known::Nothing => return false,
            Known::NoRun => return true,
            Known::Run(sample) => sample,
        };
        let reclaimed = match (stir, sample.brake) {
            (Stir::None, _) | (Stir::HighOnly, BrakeReading::Off | BrakeReading::Reset) => false,
            (Stir::HighOnly, BrakeReading::Armed(line)) => sample.usage >= line.scaled(1, 2),
            (Stir::HighOnly, BrakeReading::Foreign) | (Stir::Any, _) => true,
        };
        !reclaimed
            && sample.occupancy == Occupancy::Populated
            && self
                .gauge
                .read()
                .is_ok_and(|usage| Bytes(usage.0.abs_diff(sample.usage.0)) < STILL)
    }

    fn busy_worker(&mut self) -> Option<&Worker> {
        self.worker.take_if(|worker| worker.is_done());
        self.worker.as_ref()
    }

    /// Two arms must not overlap. One that has to wait is dropped, and the policy repeats it at the
    /// sample that the worker's end brings.
    pub fn arm(&mut self, line: Bytes, pod: &PodUid, mailbox: &Mailbox) -> Result<(), String> {
        let reclaims = !self.gauge.read().is_ok_and(|usage| usage.0 <= line.0);
        match self.busy_worker() {
            Some(worker) if worker.line == line => {}
            Some(worker) => worker.hurry(),
            None if !reclaims => worker::write(&self.cgroup, line)?,
            None => {
                let (pod, run, mailbox) = (pod.clone(), self.id.clone(), mailbox.clone());
                let report = move |written: Result<(), String>| {
                    mailbox.send(match written {
                        Ok(()) => ToEngine::Written(pod, run),
                        Err(error) => ToEngine::Input(Input::ArmFailed(pod, run, error)),
                    });
                };
                self.worker = Some(Worker::start(Arc::clone(&self.cgroup), line, report)?);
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

pub fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_gone() => Ok(None),
        other => other.map(Some),
    }
}
