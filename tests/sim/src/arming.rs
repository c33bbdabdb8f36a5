//! The engine's writes of `memory.high`. One below current usage reclaims inside the call, so a
//! worker thread makes it.

use std::time::Duration;

use memlift_policy::Input;

use crate::agenda::Event;
use crate::engine::Message;
use crate::pod::Slot;
use crate::units::{GIB, time_for};
use crate::world::World;

/// How fast a write of `memory.high` drops cache.
const RECLAIM_RATE: u64 = 2 * GIB;
/// For a worker to start, or to answer a signal.
const THREAD_LATENCY: Duration = Duration::from_micros(300);

#[derive(Debug)]
pub(crate) struct Worker {
    line: u64,
    ends_at: Duration,
}

impl World<'_> {
    /// Fails with what the policy is to be told at once.
    pub(crate) fn arm(&mut self, slot: Slot, line: u64) -> Result<(), Box<Input>> {
        let (now, uid) = (self.now, self.pods[slot.pod].id.uid.clone());
        self.forget_reading(slot);
        self.pods[slot.pod].advance(now);
        let Some(cgroup) = &self.container(slot).cgroup else {
            return Ok(());
        };
        let (run, serial, cache) = (cgroup.id.clone(), cgroup.serial, cgroup.cache);
        let excess = cgroup.usage().saturating_sub(line);
        match self.engine().workers.get(&serial).map(|it| it.line) {
            Some(being_written) if being_written == line => {}
            // The policy repeats it at the sample that the worker's end brings.
            Some(_) => self.hurry_worker(slot, serial),
            None if now < self.agent.arms_fail_until => {
                self.record.failed_arms += 1;
                if let Some(cgroup) = &mut self.container(slot).cgroup {
                    cgroup.arm_failed_at = Some(now);
                }
                let failure = Input::ArmFailed(uid, run, "permission denied".into());
                if excess == 0 {
                    return Err(Box::new(failure));
                }
                let report = Event::Deliver(self.agent.incarnation, failure);
                self.after(THREAD_LATENCY, report);
            }
            None => {
                self.write_brake(slot, Some(line));
                if excess == 0 {
                    self.announce_write(slot);
                } else {
                    let takes = THREAD_LATENCY + time_for(excess.min(cache), RECLAIM_RATE);
                    let ends_at = now + takes;
                    self.engine()
                        .workers
                        .insert(serial, Worker { line, ends_at });
                    self.after(takes, Event::WorkerEnds(slot, serial));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, slot: Slot) {
        self.forget_reading(slot);
        if let Some(serial) = self.container(slot).cgroup.as_ref().map(|it| it.serial) {
            self.hurry_worker(slot, serial);
            self.write_brake(slot, None);
        }
    }

    fn hurry_worker(&mut self, slot: Slot, serial: u64) {
        let soon = self.now + THREAD_LATENCY;
        if let Some(worker) = self.engine().workers.get_mut(&serial) {
            worker.ends_at = worker.ends_at.min(soon);
            self.after(THREAD_LATENCY, Event::WorkerEnds(slot, serial));
        }
    }

    pub(crate) fn end_worker(&mut self, slot: Slot, serial: u64) {
        let now = self.now;
        if let Some(engine) = &mut self.agent.engine
            && (engine.workers.get(&serial)).is_some_and(|worker| worker.ends_at <= now)
        {
            engine.workers.remove(&serial);
            engine.post(now, Message::Written(slot));
            self.announce_write(slot);
        }
    }
}
