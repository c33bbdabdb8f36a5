//! A write of `memory.high` or `memory.max` below current usage reclaims inside the call, for seconds if there is
//! much cache, so it gets a thread of its own.

use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::{self, JoinHandle};

use memlift_api::Bytes;
use memlift_cgroup::{self as cgroup, Cgroup, Error, Setting, unless_gone};
use memlift_policy::{Limits, Write};
use nix::sys::pthread::pthread_kill;
use nix::sys::signal::Signal;

/// The kernel stops reclaiming when a signal is pending. The process must have a handler for it.
pub const INTERRUPT: Signal = Signal::SIGUSR1;

pub struct ReclaimWorker {
    pub to: Limits,
    thread: JoinHandle<()>,
    /// Hangs up when the write has ended, before the engine hears of it.
    done: Receiver<()>,
    orders: Arc<Orders>,
}

#[derive(Default)]
struct Orders {
    /// Other limits are wanted now, so `memory.max` must not follow the line down.
    interrupted: AtomicBool,
    /// The brake was released meanwhile, perhaps before the thread had written it.
    cancelled: AtomicBool,
}

impl ReclaimWorker {
    pub fn start(
        cgroup: Arc<Cgroup>,
        job: Write,
        report: impl FnOnce(Result<(), String>) + Send + 'static,
    ) -> Result<Self, String> {
        let (hang_up, done) = mpsc::channel();
        let (to, orders) = (job.to, Arc::new(Orders::default()));
        let told = Arc::clone(&orders);
        let work = move || {
            let mut written = write(&cgroup, &job, || !told.interrupted.load(Ordering::SeqCst));
            if told.cancelled.load(Ordering::SeqCst) {
                written = unless_gone(cgroup.release())
                    .map(drop)
                    .map_err(|error| error.to_string());
            }
            drop(hang_up);
            report(written);
        };
        let thread = thread::Builder::new()
            .name("reclaim".into())
            .spawn(work)
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(Self {
            to,
            thread,
            done,
            orders,
        })
    }

    pub fn is_done(&self) -> bool {
        self.done.try_recv() != Err(TryRecvError::Empty)
    }

    pub fn interrupt(&self) {
        self.orders.interrupted.store(true, Ordering::SeqCst);
        // It fails only if the thread has ended.
        let _ = pthread_kill(self.thread.as_pthread_t(), INTERRUPT);
    }

    pub fn cancel(&self) {
        self.orders.cancelled.store(true, Ordering::SeqCst);
        self.interrupt();
    }
}

pub fn write(cgroup: &Cgroup, write: &Write, is_wanted: impl Fn() -> bool) -> Result<(), String> {
    let size = |size: Bytes| cgroup::Bytes(size.0);
    let to = Setting {
        limit: size(write.to.limit),
        max: size(write.to.max),
        line: write.to.line().map(size),
    };
    match cgroup.write_limits(size(write.from), to, is_wanted) {
        // The next sample shows each of these.
        Ok(()) | Err(Error::Gone { .. } | Error::Foreign { .. } | Error::Overtaken { .. }) => {
            Ok(())
        }
        Err(error) => {
            // Every write begins with the mark, so the next one would not take the brake off either.
            let _ = cgroup.release();
            Err(error.to_string())
        }
    }
}
