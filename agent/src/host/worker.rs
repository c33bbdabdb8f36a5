//! A thread for a job whose writes reclaim.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use memlift_cgroup::{Cgroup, Error};
use memlift_engine::Job;
use memlift_policy::CgroupId;
use nix::sys::pthread::pthread_kill;
use nix::sys::signal::Signal;

/// The kernel stops reclaiming when a signal is pending. The process must have a handler for it.
pub const INTERRUPT: Signal = Signal::SIGUSR1;

pub type Cgroups = BTreeMap<CgroupId, Arc<Cgroup>>;

pub struct Worker {
    thread: JoinHandle<()>,
    is_interrupted: Arc<AtomicBool>,
}

impl Worker {
    pub fn start(
        job: Job,
        cgroups: Cgroups,
        report: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> io::Result<Self> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        let told = Arc::clone(&is_interrupted);
        let work = move || report(run(&job, &cgroups, &|| !told.load(Ordering::SeqCst)));
        Ok(Self {
            thread: thread::Builder::new().name("reclaim".into()).spawn(work)?,
            is_interrupted,
        })
    }

    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::SeqCst);
        // It fails only if the thread has ended.
        let _ = pthread_kill(self.thread.as_pthread_t(), INTERRUPT);
    }

    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn join(self) {
        // A panic ends the whole process.
        let _ = self.thread.join();
    }
}

pub fn run(job: &Job, cgroups: &Cgroups, is_wanted: &dyn Fn() -> bool) -> Result<(), Error> {
    job.run(&|id| cgroups.get(id).map(|it| &**it as _), is_wanted)
}
