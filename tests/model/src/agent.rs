//! The agent's turns: sample, observe, plan, and run the job. It takes as many as it likes.

use memlift_api::Bytes;
use memlift_engine::Job;
use memlift_policy::Ledger;

use crate::plan::{self, View};
use crate::shared::Shared;
use crate::story::{Scene, Story};
use crate::thread::{NAMES, Task, Thread};

/// All of it is lost in a crash.
#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Agent {
    ledgers: Option<Shared<[Ledger; 3]>>,
    /// For the sample that is being read.
    view: Option<View>,
    /// The pod's `memory.max` in the sample that the running job was planned from.
    pub(crate) pod_max: Option<Bytes>,
    /// Whether the spec had changed by then, unknown to the agent.
    pub(crate) is_behind: bool,
    pub(crate) thread: Option<Thread>,
    /// The engine's own thread, if it samples while a worker runs the job.
    pub(crate) reader: Option<Thread>,
}

impl Agent {
    /// A new agent first releases what the last one has left.
    pub(crate) fn restarted(story: &Story) -> Self {
        Self {
            thread: Some(release(story)),
            ..Self::default()
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.thread.is_none() && self.reader.is_none()
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.thread.is_some() && self.view.is_none()
    }

    pub(crate) fn begin_turn(&mut self, story: &Story, scene: Scene, view: View) {
        self.thread = Some(if scene.is_released {
            self.ledgers = None;
            release(story)
        } else {
            self.view = Some(view);
            Thread::start(Task::Sample, None)
        });
    }

    /// Goes on from a thread that has returned.
    pub(crate) fn go_on(&mut self, story: &Story, scene: Scene) {
        self.reader.take_if(|it| it.next().is_none());
        let Some(ended) = self.thread.take_if(|it| it.next().is_none()) else {
            return;
        };
        (self.pod_max, self.is_behind) = (None, false);
        if let Some((view, sample)) = self.view.take().zip(ended.sample()) {
            let ledgers = plan::observe(self.ledgers.as_deref(), view, &sample);
            let writes = plan::writes(&ledgers, view, scene.brakes, &sample);
            self.ledgers = Some(Shared::new(ledgers));
            if !writes.is_empty() {
                self.pod_max = Some(sample.limits[2].max);
                self.is_behind = view.is_applied && view.spec != scene.spec;
                self.thread = Some(Thread::start(Task::Job(Job::Write(writes)), story.sabotage));
            }
        }
    }
}

fn release(story: &Story) -> Thread {
    Thread::start(Task::Job(Job::Release(NAMES.to_vec())), story.sabotage)
}
