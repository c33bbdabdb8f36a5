//! Runs the real code that writes and releases cgroups. Here nothing comes between its steps:
//! `tests/model` tries those orders.

use std::cell::Cell;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use memlift_cgroup::{
    Bytes, Claims, Error, Files, Limit, Load, Mark, MaxFile, Result, Writers, release_pod,
};
use memlift_engine::{Job, Message};

use crate::agenda::Event;
use crate::cgroup::Controls;
use crate::pod::Target;
use crate::record::Death;
use crate::units::{GIB, time_for, whole_pages};
use crate::world::World;

/// How fast a write drops cache.
const RECLAIM_RATE: u64 = 2 * GIB;
/// For a worker to start, or to answer a signal.
const THREAD_LATENCY: Duration = Duration::from_micros(300);

/// A job's writes take effect as it starts, and it ends when their reclaim would.
#[derive(Debug)]
pub(crate) struct Worker {
    result: Result<(), String>,
    ends_at: Duration,
}

/// A cgroup's files, while memlift is at work on them.
struct Draft {
    target: Target,
    before: Controls,
    controls: Cell<Controls>,
    load: Load,
    is_populated: bool,
    marks_fail: bool,
}

pub(crate) fn denied(action: &'static str) -> Error {
    let (path, source) = ("cgroup".into(), ErrorKind::PermissionDenied.into());
    Error::Io {
        action,
        path,
        source,
    }
}

impl Draft {
    fn edit(&self, edit: impl FnOnce(&mut Controls)) -> Result<()> {
        let mut controls = self.controls.get();
        edit(&mut controls);
        self.controls.set(controls);
        Ok(())
    }
}

impl Files for Draft {
    fn path(&self) -> &Path {
        Path::new("cgroup")
    }

    fn read_load(&self) -> Result<Load> {
        Ok(self.load)
    }

    fn read_populated(&self) -> Result<bool> {
        Ok(self.is_populated)
    }

    fn read_high(&self) -> Result<Limit> {
        Ok(self.controls.get().high_file())
    }

    fn write_high(&self, high: Limit) -> Result<()> {
        self.edit(|it| it.high = high.bytes().map(|high| high.0))
    }

    fn read_max(&self) -> Result<Vec<(MaxFile, Limit)>> {
        Ok(vec![(
            MaxFile::Own,
            Limit::Bytes(Bytes(self.controls.get().max)),
        )])
    }

    fn write_max(&self, _: MaxFile, max: Limit) -> Result<()> {
        self.edit(|it| it.max = max.bytes().expect("memlift never removes a limit").0)
    }

    fn read_mark(&self) -> Result<Option<Mark>> {
        Ok(self.controls.get().mark)
    }

    fn write_mark(&self, claims: Option<Claims>) -> Result<()> {
        if self.marks_fail && claims.is_some() {
            return Err(denied("write the mark on"));
        }
        self.edit(|it| it.mark = claims.map(Mark::Known))
    }
}

impl World<'_> {
    /// The pod's own comes last.
    fn drafts(&mut self, index: usize) -> Vec<Draft> {
        let targets = self.targets_of(index);
        let draft = |target: Target| {
            let (before, pinned, _) = self.look(target)?;
            let pod = &self.pods[index];
            let (shmem, is_populated) = match target {
                Target::Pod(_) => (pod.shmem(), true),
                Target::Container(slot) => {
                    let container = &pod.containers[slot.container];
                    (container.shmem(), container.running().is_some())
                }
            };
            let (pinned, shmem) = (Bytes(pinned), Bytes(shmem));
            Some(Draft {
                target,
                before,
                controls: Cell::new(before),
                load: Load { pinned, shmem },
                is_populated,
                marks_fail: self.now < self.agent.writes_fail_until,
            })
        };
        targets.filter_map(draft).collect()
    }

    /// Returns how many cgroups have changed.
    fn take_effect(&mut self, drafts: Vec<Draft>, writer: &str) -> u64 {
        let (mut changes, mut lends) = (Vec::new(), false);
        for Draft {
            target,
            before,
            controls,
            ..
        } in drafts
        {
            let mut to = controls.get().with_limit();
            let death = match target {
                Target::Pod(pod) => {
                    // The kubelet leaves a pod large if a container restarts with its lower limit.
                    // memlift then writes the kubelet's own figure, as for a write that was lost.
                    if to.limit == whole_pages(self.pods[pod].limit(|it| it.actuated.limit)) {
                        to.by_kubelet = to.by_kubelet.min(to.limit);
                    }
                    Death::PodWrite
                }
                Target::Container(_) => {
                    self.record.early_raises += u64::from(to.limit > before.limit);
                    self.record.raises_taken_back += u64::from(to.limit < before.limit);
                    lends |= to.max - to.limit > before.max - before.limit;
                    Death::OwnLimit
                }
            };
            changes.extend((to != before).then_some((target, to, death)));
        }
        self.set_controls(&changes, writer);
        if lends {
            self.weigh_margins();
        }
        (changes.iter()).for_each(|(target, ..)| self.announce_write(*target));
        changes.len() as u64
    }

    pub(crate) fn run_job(&mut self, pod: usize, job: &Job) -> Result<()> {
        let drafts = self.drafts(pod);
        let files = |id: &_| {
            let target = self.find_cgroup(pod, id)?;
            let draft = drafts.iter().find(|it| it.target == target)?;
            Some(draft as &dyn Files)
        };
        let result = job.run(&files, &|| true);
        if result.is_err() {
            self.record.failed_writes += 1;
            self.pods[pod].write_failed_at = Some(self.now);
        }
        let is_release = matches!(job, Job::Release(_));
        self.take_effect(drafts, if is_release { "a release" } else { "memlift" });
        result
    }

    /// As the keeper does, and an agent as it starts. Returns how many cgroups have changed.
    pub(crate) fn release_all(&mut self, writers: Writers) -> u64 {
        // A sweep goes over the node twice.
        let pods = (0..self.pods.len()).chain(0..self.pods.len());
        let release = |pod: usize| {
            let drafts = self.drafts(pod);
            let mut all: Vec<&dyn Files> = drafts.iter().map(|it| it as _).collect();
            let own = all.pop();
            for line in release_pod(&all, own, writers) {
                line.expect("a release sets no mark");
            }
            self.take_effect(drafts, "a release")
        };
        pods.map(release).sum()
    }

    pub(crate) fn run_on_worker(&mut self, pod: usize, job: &Job) {
        let usage = self.pods[pod].usage() - self.pods[pod].pinned();
        let result = self.run_job(pod, job).map_err(|error| error.to_string());
        let reclaimed = usage.saturating_sub(self.pods[pod].usage() - self.pods[pod].pinned());
        let takes = THREAD_LATENCY + time_for(reclaimed, RECLAIM_RATE);
        let ends_at = self.now + takes;
        self.process()
            .workers
            .insert(pod, Worker { result, ends_at });
        self.after(takes, Event::WorkerEnds(pod));
    }

    pub(crate) fn hurry_worker(&mut self, pod: usize) {
        let soon = self.now + THREAD_LATENCY;
        if let Some(worker) = self.process().workers.get_mut(&pod) {
            worker.ends_at = worker.ends_at.min(soon);
            self.after(THREAD_LATENCY, Event::WorkerEnds(pod));
        }
    }

    pub(crate) fn end_worker(&mut self, pod: usize) {
        let (now, uid) = (self.now, self.pods[pod].id.uid.clone());
        if let Some(process) = &mut self.agent.process
            && process
                .workers
                .get(&pod)
                .is_some_and(|it| it.ends_at <= now)
            && let Some(worker) = process.workers.remove(&pod)
        {
            process.post(now, Message::WorkerEnded(uid, worker.result));
        }
    }
}
