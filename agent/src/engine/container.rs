//! One container's cgroup: its samples, and the writes to its brake.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use memlift_cgroup::{self as cgroup, Brake, Cgroup, Error, Gauge, Limit, Watch, Watcher};
use memlift_policy::{
    BrakeReading, Bytes, Input, KillScope, Occupancy, PodUid, RunId, RunSample, Swap,
};

use super::memory::node_has_swap;

use crate::mailbox::{Mailbox, ToEngine};

/// Usage that has moved by less than this has not moved.
const STILL: u64 = 512 * 1024;
/// A worker that takes longer is reclaiming, and may go on for seconds.
const QUICK_WRITE: Duration = Duration::from_millis(200);

/// A write that reclaims inside the call, and so runs on a thread of its own.
struct Worker {
    line: Bytes,
    began: Instant,
    /// Hangs up when the write has ended.
    done: Receiver<()>,
    /// Set when the brake was released meanwhile, perhaps before the worker had written it.
    cancelled: Arc<AtomicBool>,
}

pub struct Container {
    id: RunId,
    cgroup: Arc<Cgroup>,
    gauge: Gauge,
    worker: Option<Worker>,
    _watch: Watch,
}

impl Container {
    pub fn open(id: RunId, path: PathBuf, watcher: &Watcher, token: u64) -> Result<Self, Error> {
        let cgroup = Cgroup::open(path)?;
        Ok(Self {
            id,
            _watch: watcher.watch_limits(&cgroup, token)?,
            gauge: cgroup.open_gauge()?,
            cgroup: Arc::new(cgroup),
            worker: None,
        })
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// `None` without a memory limit, as for the pause container.
    pub fn sample(&self) -> Result<Option<RunSample>, Error> {
        let Some(limit) = self.cgroup.read_memory_max()?.bytes() else {
            return Ok(None);
        };
        let usage = self.cgroup.read_usage()?;
        let events = self.cgroup.read_memory_events()?;
        let pages =
            |count: Option<u64>| Bytes(count.unwrap_or(0).saturating_mul(cgroup::page_size().0));
        let may_swap = self
            .cgroup
            .read_memory_swap_max()?
            .is_some_and(|most| most != Limit::Bytes(cgroup::Bytes(0)));
        Ok(Some(RunSample {
            id: self.id.clone(),
            occupancy: if self.cgroup.read_populated()? {
                Occupancy::Populated
            } else {
                Occupancy::Empty
            },
            limit: Bytes(limit.0),
            usage: Bytes(usage.current.0),
            pinned: Bytes(usage.pinned.0),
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
            high: events.high,
            oom_kill: events.oom_kill,
            refaulted: pages(usage.stat.workingset_refault_file),
            reactivated: pages(usage.stat.workingset_activate_file),
            stalled: self
                .cgroup
                .read_memory_pressure()?
                .map(|pressure| pressure.some),
        }))
    }

    /// Whether `sample` still describes this container, if nothing has stirred since.
    pub fn still_matches(&self, sample: &RunSample) -> bool {
        sample.occupancy == Occupancy::Populated
            && self
                .gauge
                .read()
                .is_ok_and(|usage| usage.0.abs_diff(sample.usage.0) < STILL)
    }

    fn busy_worker(&mut self) -> Option<&Worker> {
        self.worker
            .take_if(|worker| worker.done.try_recv() != Err(TryRecvError::Empty));
        self.worker.as_ref()
    }

    /// A write that has to wait is dropped: the policy repeats it at the next sample.
    pub fn arm(&mut self, line: Bytes, pod: &PodUid, mailbox: &Mailbox) -> Result<(), String> {
        if let Some(worker) = self.busy_worker() {
            // Two arms must not overlap, but nor may a container wait long for a higher line.
            if line > worker.line && worker.began.elapsed() > QUICK_WRITE {
                return self.release().map_err(|error| error.to_string());
            }
            return Ok(());
        }
        if self.gauge.read().is_ok_and(|usage| usage.0 <= line.0) {
            return write(&self.cgroup, line);
        }
        let (hang_up, done) = mpsc::channel();
        let cancelled = Arc::new(AtomicBool::new(false));
        let (cgroup, was_cancelled) = (Arc::clone(&self.cgroup), Arc::clone(&cancelled));
        let (pod, run, mailbox) = (pod.clone(), self.id.clone(), mailbox.clone());
        let work = move || {
            let mut written = write(&cgroup, line);
            if was_cancelled.load(Ordering::SeqCst) {
                written = unless_gone(cgroup.release())
                    .map(drop)
                    .map_err(|error| error.to_string());
            }
            drop(hang_up);
            mailbox.send(match written {
                Ok(()) => ToEngine::Written(pod),
                Err(error) => ToEngine::Input(Input::ArmFailed(pod, run, error)),
            });
        };
        thread::Builder::new()
            .name("reclaim".into())
            .spawn(work)
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        self.worker = Some(Worker {
            line,
            began: Instant::now(),
            done,
            cancelled,
        });
        Ok(())
    }

    pub fn release(&mut self) -> Result<(), Error> {
        if let Some(worker) = self.busy_worker() {
            worker.cancelled.store(true, Ordering::SeqCst);
        }
        unless_gone(self.cgroup.release()).map(drop)
    }
}

fn write(cgroup: &Cgroup, line: Bytes) -> Result<(), String> {
    match cgroup.arm(cgroup::Bytes(line.0)) {
        // The next sample shows both.
        Ok(()) | Err(Error::Gone { .. } | Error::Foreign { .. }) => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}

pub fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_gone() => Ok(None),
        other => other.map(Some),
    }
}
