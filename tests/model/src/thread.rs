//! A real function of memlift's, stopped between two of its file operations.
//!
//! A stack cannot be copied or compared, so a thread is the log of what it has asked and been told.
//! To take a step, the function runs again from its start.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock, Mutex};

use memlift_api::Bytes;
use memlift_cgroup::{Files, Result, Writers, release_pod};
use memlift_engine::{Job, limits_for_policy};
use memlift_policy::{CgroupId, Limits, RunId, Write};

use crate::kernel::{ALL, Answer, Id, Op};
use crate::replay::{Entry, Replay};
use crate::story::Sabotage;

/// In the order of [`ALL`].
pub(crate) static NAMES: LazyLock<[CgroupId; 3]> = LazyLock::new(|| {
    let run = |name: &str| CgroupId::Run(RunId(name.into()));
    [run("app"), run("side"), CgroupId::Pod]
});

#[derive(Clone, Hash)]
pub(crate) enum Task {
    Sample,
    Job(Job),
    Sweep(Writers),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    pub(crate) limits: [Limits; 3],
    pub(crate) pinned: [Bytes; 2],
    pub(crate) has_ended: [bool; 2],
}

#[derive(Clone)]
pub(crate) struct Thread(Arc<Stop>);

struct Stop {
    task: Task,
    sabotage: Option<Sabotage>,
    log: Vec<Entry>,
    /// Of the task and the log.
    hash: u64,
    next: Option<(Id, Op)>,
    sample: Option<Sample>,
    /// Where each answer has led, which spares most of the replays.
    after: Mutex<Vec<(Answer, Thread)>>,
}

impl Thread {
    pub(crate) fn start(task: Task, sabotage: Option<Sabotage>) -> Self {
        let hash = hash_of(&task);
        Self::replay(task, sabotage, Vec::new(), hash)
    }

    fn replay(task: Task, sabotage: Option<Sabotage>, log: Vec<Entry>, hash: u64) -> Self {
        let replay = Replay::new(&log, sabotage);
        let [app, side, pod] = ALL.map(|id| replay.open(id));
        let result = run(&task, [&app, &side, &pod]);
        let next = replay.next();
        assert!(next.is_some() || result.is_ok(), "{:?}", result.err());
        // A release carries nothing from one cgroup to the next but errors, and here there are none.
        // Forgetting how the last one went lets many histories meet.
        let is_release = matches!(task, Task::Sweep(_) | Task::Job(Job::Release(_)));
        let hash = match next {
            Some((id, _)) if is_release && log.iter().all(|it| it.0 < id) => hash_of(&(&task, id)),
            _ => hash,
        };
        Self(Arc::new(Stop {
            task,
            sabotage,
            log,
            hash,
            next,
            sample: result.ok().flatten(),
            after: Mutex::default(),
        }))
    }

    /// `None` once it has returned.
    pub(crate) fn next(&self) -> Option<(Id, Op)> {
        self.0.next
    }

    pub(crate) fn after(&self, answer: Answer) -> Self {
        let stop = &*self.0;
        let mut known = stop.after.lock().unwrap();
        if let Some((_, thread)) = known.iter().find(|(it, _)| *it == answer) {
            return thread.clone();
        }
        let (id, op) = stop.next.expect("it has asked");
        let log = [&stop.log[..], &[(id, op, answer)]].concat();
        let hash = hash_of(&(stop.hash, answer));
        let thread = Self::replay(stop.task.clone(), stop.sabotage, log, hash);
        known.push((answer, thread.clone()));
        thread
    }

    pub(crate) fn task(&self) -> &Task {
        &self.0.task
    }

    pub(crate) fn log(&self) -> &[Entry] {
        &self.0.log
    }

    /// What a [`Task::Sample`] has returned.
    pub(crate) fn sample(&self) -> Option<Sample> {
        self.0.sample
    }

    /// What the policy has asked for this cgroup. A release has none.
    pub(crate) fn write_to(&self, id: Id) -> Option<&Write> {
        match self.task() {
            Task::Job(Job::Write(all)) => all.iter().find(|it| it.cgroup == NAMES[id as usize]),
            _ => None,
        }
    }
}

impl PartialEq for Thread {
    fn eq(&self, other: &Self) -> bool {
        self.0.hash == other.0.hash
    }
}

impl Hash for Thread {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash.hash(hasher);
    }
}

fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn run(task: &Task, files: [&dyn Files; 3]) -> Result<Option<Sample>> {
    match task {
        Task::Sample => return sample(files).map(Some),
        Task::Job(job) => {
            let open = |name: &CgroupId| Some(files[NAMES.iter().position(|it| it == name)?]);
            job.run(&open, &|| true)?;
        }
        Task::Sweep(writers) => {
            for line in release_pod(&files[..2], Some(files[2]), *writers) {
                line?;
            }
        }
    }
    Ok(None)
}

/// In the engine's order: each container's limits and counters, then the pod's limits.
fn sample(files: [&dyn Files; 3]) -> Result<Sample> {
    let mut sample = Sample::default();
    for (at, cgroup) in files.into_iter().enumerate() {
        let limits = limits_for_policy(memlift_cgroup::Limits::read(cgroup)?);
        sample.limits[at] = limits.expect("it has a limit");
        if at != Id::Pod as usize {
            let load = cgroup.read_load()?;
            sample.pinned[at] = Bytes(load.pinned.0);
            sample.has_ended[at] = load.shmem.0 > 0 && !cgroup.read_populated()?;
        }
    }
    Ok(sample)
}
