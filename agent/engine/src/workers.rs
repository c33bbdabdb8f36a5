//! Who carries a job out. A limit below current usage reclaims inside the write, for seconds if
//! there is much cache, so such a job gets a worker's thread. A pod has one job at a time, which
//! keeps its writes in order and its marks to one writer.

use std::collections::BTreeMap;

use memlift_policy::{CgroupId, PodUid, Write};

use crate::host::{Host, LastError};
use crate::job::Job;

struct Worker {
    job: Job,
    /// The cgroups whose writes it has made, or kept from being made. The policy repeats those at
    /// the sample that its end brings.
    written: Vec<CgroupId>,
    /// A release that waits for it.
    next: Option<Job>,
}

#[derive(Default)]
pub(crate) struct Workers {
    by_pod: BTreeMap<PodUid, Worker>,
    /// A release is tried again at each sample of a pod that cannot be read.
    last_error: LastError,
}

impl Workers {
    pub(crate) fn is_busy(&self, pod: &PodUid) -> bool {
        self.by_pod.contains_key(pod)
    }

    /// Those that are under way, or waiting.
    pub(crate) fn releases(&self) -> impl Iterator<Item = (&PodUid, Job)> {
        self.by_pod.iter().filter_map(|(pod, worker)| {
            let last = worker.next.as_ref().unwrap_or(&worker.job);
            matches!(last, Job::Release(_)).then(|| (pod, last.clone()))
        })
    }

    pub(crate) fn write(
        &mut self,
        host: &mut dyn Host,
        pod: &PodUid,
        writes: Vec<Write>,
    ) -> Result<(), String> {
        let Some(worker) = self.by_pod.get_mut(pod) else {
            return self.start(host, pod, Job::Write(writes));
        };
        if let Job::Write(running) = &worker.job
            && !writes.iter().all(|write| running.contains(write))
        {
            host.interrupt_worker(pod);
        }
        worker
            .written
            .extend(writes.into_iter().map(|it| it.cgroup));
        Ok(())
    }

    pub(crate) fn release(&mut self, host: &mut dyn Host, pod: &PodUid, release: Job) {
        match self.by_pod.get_mut(pod) {
            Some(worker) if worker.job == release => {}
            Some(worker) => {
                worker.next = Some(release);
                host.interrupt_worker(pod);
            }
            None => {
                let result = self.start(host, pod, release);
                self.tell(host, result);
            }
        }
    }

    /// Returns the cgroups that have to be read again, or why a write failed.
    pub(crate) fn end(
        &mut self,
        host: &mut dyn Host,
        pod: &PodUid,
        mut result: Result<(), String>,
    ) -> Result<Vec<CgroupId>, String> {
        let Some(Worker { job, written, next }) = self.by_pod.remove(pod) else {
            return Ok(Vec::new());
        };
        if let Job::Release(_) = job {
            self.tell(host, std::mem::replace(&mut result, Ok(())));
        }
        if let Some(release) = next {
            self.release(host, pod, release);
        }
        result.map(|()| written)
    }

    fn start(&mut self, host: &mut dyn Host, pod: &PodUid, job: Job) -> Result<(), String> {
        let (reclaims, written) = match &job {
            Job::Write(writes) => {
                let reclaims = writes.iter().any(|Write { cgroup, to, .. }| {
                    let lowest = to.line().unwrap_or(to.max).min(to.max);
                    !host.read_current(pod, cgroup).is_ok_and(|it| it <= lowest)
                });
                (
                    reclaims,
                    writes.iter().map(|it| it.cgroup.clone()).collect(),
                )
            }
            Job::Release(cgroups) => {
                let has_margin = |id| host.read_limits(pod, id).is_ok_and(|it| it.max > it.limit);
                (cgroups.iter().any(has_margin), Vec::new())
            }
        };
        if !reclaims {
            return host.run(pod, &job).map_err(|error| error.to_string());
        }
        (host.start_worker(pod, job.clone()))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let next = None;
        self.by_pod
            .insert(pod.clone(), Worker { job, written, next });
        Ok(())
    }

    fn tell(&mut self, host: &mut dyn Host, release: Result<(), String>) {
        if let Err(error) = release {
            self.last_error.tell(host, error);
        }
    }
}
