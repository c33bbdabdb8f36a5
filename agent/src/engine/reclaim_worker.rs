//! A write of `memory.high` below current usage reclaims inside the call, for seconds if there is
//! much cache, so it gets a thread of its own.

use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::{self, JoinHandle};

use memlift_api::Bytes;
use memlift_cgroup::{self as cgroup, Cgroup, Error, unless_gone};
use nix::sys::pthread::pthread_kill;
use nix::sys::signal::Signal;

/// The kernel stops reclaiming when a signal is pending. The process must have a handler for it.
pub const INTERRUPT: Signal = Signal::SIGUSR1;

pub struct ReclaimWorker {
    pub line: Bytes,
    thread: JoinHandle<()>,
    /// Hangs up when the write has ended, before the engine hears of it.
    done: Receiver<()>,
    /// Set when the brake was released meanwhile, perhaps before the thread had written it.
    cancelled: Arc<AtomicBool>,
}

impl ReclaimWorker {
    pub fn start(
        cgroup: Arc<Cgroup>,
        line: Bytes,
        report: impl FnOnce(Result<(), String>) + Send + 'static,
    ) -> Result<Self, String> {
        let (hang_up, done) = mpsc::channel();
        let cancelled = Arc::new(AtomicBool::new(false));
        let was_cancelled = Arc::clone(&cancelled);
        let work = move || {
            let mut written = write(&cgroup, line);
            if was_cancelled.load(Ordering::SeqCst) {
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
            line,
            thread,
            done,
            cancelled,
        })
    }

    pub fn is_done(&self) -> bool {
        self.done.try_recv() != Err(TryRecvError::Empty)
    }

    pub fn interrupt(&self) {
        // It fails only if the thread has ended.
        let _ = pthread_kill(self.thread.as_pthread_t(), INTERRUPT);
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.interrupt();
    }
}

pub fn write(cgroup: &Cgroup, line: Bytes) -> Result<(), String> {
    match cgroup.arm(cgroup::Bytes(line.0)) {
        // The next sample shows both.
        Ok(()) | Err(Error::Gone { .. } | Error::Foreign { .. }) => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}
