//! What the engine asks of its host, answered from the node's cgroups.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use memlift_api::Bytes;
use memlift_cgroup::{Error, Limit, Limits, MemoryEvents, Result};
use memlift_engine::{FromEngine, Host, Job, Message, Stage};
use memlift_policy::{
    CgroupId, KillScope, Moment, NodeSample, PodLevelUsage, PodUid, RunId, RunSample, Swap,
};

use super::cgroup_source::CgroupSource;
use super::container::{Container, Watched};
use super::pod::Pod;
use super::tracker::Tracker;
use super::worker::{self, Cgroups, Worker};
use crate::mailbox::{Channels, Pulse, ToEngine};

pub struct Linux {
    pub tracker: Tracker,
    pub channels: Channels,
    clock: fn() -> Moment,
    workers: BTreeMap<PodUid, Worker>,
}

impl Linux {
    pub fn new(tracker: Tracker, channels: Channels, clock: fn() -> Moment) -> Self {
        let workers = BTreeMap::new();
        Self {
            tracker,
            channels,
            clock,
            workers,
        }
    }

    fn pod(&mut self, uid: &PodUid) -> Result<&mut Pod> {
        self.tracker.pod(uid).ok_or_else(|| gone(&uid.0))
    }

    fn container(&mut self, uid: &PodUid, run: &RunId) -> Result<&mut Container> {
        let containers = &mut self.pod(uid)?.containers;
        containers.get_mut(run).ok_or_else(|| gone(&run.0))
    }

    /// `None` for a sidecar's pod, which has no limit and no usage as far as it can see.
    fn watched(&mut self, uid: &PodUid, id: &CgroupId) -> Result<Option<&Watched>> {
        match id {
            CgroupId::Pod => Ok(self.pod(uid)?.get(id)),
            CgroupId::Run(run) => Ok(Some(&self.container(uid, run)?.watched)),
        }
    }

    fn cgroups(&mut self, uid: &PodUid) -> Cgroups {
        let pod = self.tracker.pod(uid);
        pod.map(|pod| pod.cgroups()).unwrap_or_default()
    }
}

fn gone(name: &str) -> Error {
    Error::Gone { path: name.into() }
}

impl Host for Linux {
    fn now(&self) -> Moment {
        (self.clock)()
    }

    fn send(&mut self, message: FromEngine) {
        // The receiver lives until this thread has ended.
        let _ = self.channels.outbox.send(message);
    }

    fn write_lease(&mut self, until: Moment, stage: Stage) -> io::Result<()> {
        let mut heartbeat = self.channels.heartbeat.iter_mut();
        heartbeat.try_for_each(|file| file.write(until))?;
        let at = Instant::now();
        self.channels.pulse.send_replace(Pulse { at, stage });
        Ok(())
    }

    fn read_node(&mut self) -> Result<NodeSample, String> {
        let sample = self.tracker.memory.sample();
        sample.map_err(|error| error.to_string())
    }

    fn list(&mut self, pod: &PodUid) -> Result<Option<Vec<RunId>>> {
        self.tracker.list(pod)
    }

    fn list_every(&self) -> Duration {
        match self.tracker.source {
            // Nothing announces a new process.
            CgroupSource::Neighbours => Duration::from_secs(1),
            _ => Duration::from_secs(120),
        }
    }

    fn close(&mut self, pod: &PodUid) {
        self.tracker.close(pod);
    }

    fn read_current(&mut self, pod: &PodUid, cgroup: &CgroupId) -> Result<Bytes> {
        let usage = self.watched(pod, cgroup)?.map(|it| it.gauge.read());
        Ok(Bytes(usage.transpose()?.unwrap_or_default().0))
    }

    fn read_limits(&mut self, pod: &PodUid, cgroup: &CgroupId) -> Result<Limits> {
        match self.watched(pod, cgroup)? {
            Some(watched) => Limits::read(&*watched.cgroup),
            None => Ok(Limits::new(Limit::Max, Limit::Max, None)),
        }
    }

    fn read_settings(&mut self, pod: &PodUid, run: &RunId) -> Result<(Swap, KillScope)> {
        self.container(pod, run)?.read_settings()
    }

    fn read_counters(&mut self, pod: &PodUid, run: &mut RunSample) -> Result<()> {
        self.container(pod, &run.id)?.read_counters(run)
    }

    fn read_pod_usage(&mut self, pod: &PodUid) -> Result<PodLevelUsage> {
        let own = self.watched(pod, &CgroupId::Pod)?;
        let usage = own.ok_or_else(|| gone(&pod.0))?.cgroup.read_usage()?;
        Ok(PodLevelUsage {
            usage: Bytes(usage.current.0),
            pinned: Bytes(usage.pinned.0),
            shmem: Bytes(usage.stat.shmem.unwrap_or_default().0),
        })
    }

    fn read_pod_events(&mut self, pod: &PodUid) -> Result<MemoryEvents> {
        self.pod(pod)?.read_events()
    }

    fn run(&mut self, pod: &PodUid, job: &Job) -> Result<()> {
        self.workers.remove(pod).into_iter().for_each(Worker::join);
        worker::run(job, &self.cgroups(pod), &|| true)
    }

    fn start_worker(&mut self, pod: &PodUid, job: Job) -> io::Result<()> {
        let (uid, mailbox) = (pod.clone(), self.channels.mailbox.clone());
        let worker = Worker::start(job, self.cgroups(pod), move |result| {
            let result = result.map_err(|error| error.to_string());
            mailbox.send(ToEngine::Message(Message::WorkerEnded(uid, result)));
        })?;
        self.workers.retain(|_, worker| !worker.is_finished());
        self.workers.insert(pod.clone(), worker);
        Ok(())
    }

    fn interrupt_worker(&mut self, pod: &PodUid) {
        self.workers
            .get(pod)
            .into_iter()
            .for_each(Worker::interrupt);
    }
}
