//! What the engine asks of its host, answered from the model.

use std::io;
use std::time::Duration;

use memlift_api::Bytes;
use memlift_cgroup::{Error, Limits, MemoryEvents, Result};
use memlift_engine::{FromEngine, Host, Job, Stage};
use memlift_policy::{
    CgroupId, KillScope, Moment, NodeSample, PodLevelUsage, PodUid, RunId, RunSample, Swap,
};

use crate::files::denied;
use crate::kernel::{EVICTION_THRESHOLD, SYSTEM};
use crate::news::SIGNAL_PAUSE;
use crate::pod::{Container, Pod, Slot, Target};
use crate::scenario::Psi;
use crate::units::millis;
use crate::units::secs;
use crate::view::pod_index;
use crate::world::World;

impl<'a> World<'a> {
    pub(crate) fn sample_node(&self) -> NodeSample {
        let (used, total) = (self.node_used(), self.node_total());
        let pods_limit = self.cluster.allocatable + EVICTION_THRESHOLD;
        let for_pods = pods_limit.saturating_sub(used - SYSTEM - self.hogged);
        NodeSample {
            total: Bytes(total),
            available: Bytes(total.saturating_sub(used).min(for_pods)),
            pods_limit: Some(Bytes(pods_limit)),
        }
    }

    /// The pod as of now, for a read of its counters.
    fn open_pod(&mut self, uid: &PodUid) -> Result<&Pod<'a>> {
        let pod = &mut self.pods[pod_index(uid)];
        pod.advance(self.now);
        if !pod.is_present() {
            return Err(gone());
        }
        if self.now < self.agent.reads_fail_until {
            self.record.failed_reads += 1;
            pod.unreadable_at = Some(self.now);
            return Err(denied("read"));
        }
        Ok(pod)
    }

    pub(crate) fn find_cgroup(&self, pod: usize, id: &CgroupId) -> Option<Target> {
        let CgroupId::Run(run) = id else {
            return Some(Target::Pod(pod));
        };
        let is_it = |it: &Container| it.cgroup.as_ref().is_some_and(|it| it.id == *run);
        let container = self.pods[pod].containers.iter().position(is_it)?;
        Some(Target::Container(Slot { pod, container }))
    }

    fn look_up(&mut self, uid: &PodUid, id: &CgroupId) -> Result<(Limits, u64)> {
        let target = self.find_cgroup(pod_index(uid), id);
        let (controls, _, usage) = target.and_then(|it| self.look(it)).ok_or_else(gone)?;
        Ok((controls.read(), usage))
    }
}

fn gone() -> Error {
    Error::Gone {
        path: "cgroup".into(),
    }
}

impl Host for World<'_> {
    fn now(&self) -> Moment {
        Moment(self.now)
    }

    fn send(&mut self, message: FromEngine) {
        self.receive(message);
    }

    fn write_lease(&mut self, until: Moment, _: Stage) -> io::Result<()> {
        self.keeper.lease = until.0;
        Ok(())
    }

    fn read_node(&mut self) -> Result<NodeSample, String> {
        if self.now < self.agent.node_reads_fail_until {
            return Err(denied("read").to_string());
        }
        Ok(self.sample_node())
    }

    fn list(&mut self, uid: &PodUid) -> Result<Option<Vec<RunId>>> {
        let index = pod_index(uid);
        let counts = self.pods[index].counts();
        let signals = &mut self.process().signals;
        signals.entry(index).or_insert_with(|| counts.into());
        let pod = &self.pods[index];
        let cgroups = pod.containers.iter().flat_map(|it| &it.cgroup);
        Ok((pod.is_present()).then(|| cgroups.map(|it| it.id.clone()).collect()))
    }

    fn list_every(&self) -> Duration {
        // With fewer signals than the kernel sends, silence does not show that nothing was reclaimed.
        if self.cluster.reclaim_signal_pause > SIGNAL_PAUSE {
            return millis(250);
        }
        secs(120)
    }

    fn close(&mut self, uid: &PodUid) {
        self.process().signals.remove(&pod_index(uid));
    }

    fn read_current(&mut self, uid: &PodUid, id: &CgroupId) -> Result<Bytes> {
        self.open_pod(uid)?;
        self.foresee_reclaim(pod_index(uid));
        Ok(Bytes(self.look_up(uid, id)?.1))
    }

    fn read_limits(&mut self, uid: &PodUid, id: &CgroupId) -> Result<Limits> {
        Ok(self.look_up(uid, id)?.0)
    }

    fn read_settings(&mut self, _: &PodUid, _: &RunId) -> Result<(Swap, KillScope)> {
        Ok((Swap::Off, self.cluster.kill_scope))
    }

    fn read_counters(&mut self, uid: &PodUid, run: &mut RunSample) -> Result<()> {
        let psi = self.cluster.psi;
        let mut containers = self.open_pod(uid)?.containers.iter();
        let found = containers.find_map(|it| {
            let cgroup = it.cgroup.as_ref().filter(|cgroup| cgroup.id == run.id)?;
            Some((cgroup, it.shmem()))
        });
        let (cgroup, shmem) = found.ok_or_else(gone)?;
        *run = RunSample {
            occupancy: cgroup.occupancy,
            usage: Bytes(cgroup.usage()),
            pinned: Bytes(cgroup.pinned),
            shmem: Bytes(shmem),
            oom: cgroup.oom,
            oom_kill: cgroup.oom_kill,
            refaulted: Bytes(cgroup.refaulted),
            evicted: Bytes(cgroup.refaulted),
            reactivated: Bytes(cgroup.reactivated),
            stalled: (psi == Psi::On).then_some(cgroup.stalled),
            ..run.clone()
        };
        Ok(())
    }

    fn read_pod_usage(&mut self, uid: &PodUid) -> Result<PodLevelUsage> {
        self.record.pod_level_samples += 1;
        let pod = self.open_pod(uid)?;
        Ok(PodLevelUsage {
            usage: Bytes(pod.usage()),
            pinned: Bytes(pod.pinned()),
            shmem: Bytes(pod.shmem()),
        })
    }

    fn read_pod_events(&mut self, uid: &PodUid) -> Result<MemoryEvents> {
        let pod = self.open_pod(uid)?;
        Ok(MemoryEvents {
            oom: pod.oom,
            oom_kill: pod.oom_kill,
            ..MemoryEvents::default()
        })
    }

    fn run(&mut self, uid: &PodUid, job: &Job) -> Result<()> {
        self.run_job(pod_index(uid), job)
    }

    fn start_worker(&mut self, uid: &PodUid, job: Job) -> io::Result<()> {
        self.run_on_worker(pod_index(uid), &job);
        Ok(())
    }

    fn interrupt_worker(&mut self, uid: &PodUid) {
        self.hurry_worker(pod_index(uid));
    }
}
