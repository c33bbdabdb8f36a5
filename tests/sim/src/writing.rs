//! The engine's writes of a cgroup's limits. One below current usage reclaims inside the call, so a
//! worker thread makes it.

use std::time::Duration;

use memlift_policy::{Input, Limits, Write};

use crate::agenda::Event;
use crate::cgroup::Controls;
use crate::engine::Message;
use crate::pod::Target;
use crate::record::Death;
use crate::units::{GIB, time_for};
use crate::world::World;

/// How fast such a write drops cache.
const RECLAIM_RATE: u64 = 2 * GIB;
/// For a worker to start, or to answer a signal.
const THREAD_LATENCY: Duration = Duration::from_micros(300);

#[derive(Debug)]
pub(crate) struct Worker {
    to: Limits,
    ends_at: Duration,
}

impl World<'_> {
    /// Fails with what the policy is to be told at once.
    pub(crate) fn write(&mut self, target: Target, write: &Write) -> Result<(), Box<Input>> {
        let (now, to) = (self.now, write.to);
        self.forget_reading(target);
        let Some((before, pinned, usage)) = self.look(target) else {
            return Ok(());
        };
        let line = to.line().map(|line| line.0);
        let foreign = before.kubelets_high;
        let excess = usage.saturating_sub(line.unwrap_or(to.max.0));
        match self.engine().workers.get(&target).map(|it| it.to) {
            Some(being_written) if being_written == to => {}
            // The policy repeats it at the sample that the worker's end brings.
            Some(_) => self.hurry_worker(target),
            None if before.limit != write.from.0 || line.and(foreign).is_some() => {}
            None if now < self.agent.writes_fail_until
                && (line.is_some() || to.max.0 > before.max) =>
            {
                self.record.failed_writes += 1;
                let pod = &mut self.pods[target.pod()];
                pod.write_failed_at = Some(now);
                let failure = Input::WriteFailed(pod.id.uid.clone(), "permission denied".into());
                if excess == 0 {
                    return Err(Box::new(failure));
                }
                self.after(
                    THREAD_LATENCY,
                    Event::Deliver(self.agent.incarnation, failure),
                );
            }
            None => {
                if let Target::Container(_) = target {
                    self.record.early_raises += u64::from(to.limit > write.from);
                    self.record.raises_taken_back += u64::from(to.limit < write.from);
                }
                let controls = Controls {
                    max: to.max.0,
                    limit: to.limit.0,
                    by_kubelet: before.by_kubelet,
                    high: line.or(foreign),
                    kubelets_high: foreign,
                    marked: line.is_some() || to.max != to.limit,
                };
                self.set_controls(target, controls, "memlift", death_at(target));
                if excess == 0 {
                    self.announce_write(target);
                } else {
                    let takes = THREAD_LATENCY + time_for(excess.min(usage - pinned), RECLAIM_RATE);
                    let ends_at = now + takes;
                    self.engine().workers.insert(target, Worker { to, ends_at });
                    self.after(takes, Event::WorkerEnds(target));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, target: Target) {
        self.hurry_worker(target);
        self.unmark(target);
    }

    /// Undoes what the mark claims. Returns whether there was one.
    pub(crate) fn unmark(&mut self, target: Target) -> bool {
        let marked = self.look(target).filter(|(controls, ..)| controls.marked);
        if let Some((before, ..)) = marked {
            self.set_controls(
                target,
                Controls {
                    by_kubelet: before.by_kubelet,
                    ..Controls::new(before.limit, before.kubelets_high)
                },
                "a release",
                death_at(target),
            );
            self.announce_write(target);
        }
        marked.is_some()
    }

    fn hurry_worker(&mut self, target: Target) {
        let soon = self.now + THREAD_LATENCY;
        if let Some(worker) = self.engine().workers.get_mut(&target) {
            worker.ends_at = worker.ends_at.min(soon);
            self.after(THREAD_LATENCY, Event::WorkerEnds(target));
        }
    }

    pub(crate) fn end_worker(&mut self, target: Target) {
        let now = self.now;
        if let Some(engine) = &mut self.agent.engine
            && (engine.workers.get(&target)).is_some_and(|worker| worker.ends_at <= now)
        {
            engine.workers.remove(&target);
            engine.post(now, Message::Written(target));
            self.announce_write(target);
        }
    }
}

fn death_at(target: Target) -> Death {
    match target {
        Target::Pod(_) => Death::PodWrite,
        Target::Container(_) => Death::OwnLimit,
    }
}
