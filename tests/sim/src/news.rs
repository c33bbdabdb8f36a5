//! What the kernel tells the engine of the pods that it tracks: inotify for directories and
//! writes, and a signal on `memory.events`.

use std::time::Duration;

use memlift_engine::Notification;
use memlift_policy::CgroupId;

use crate::agenda::Event;
use crate::pod::Target;
use crate::units::millis;
use crate::world::World;

/// The kernel signals `memory.events` no more often.
pub(crate) const SIGNAL_PAUSE: Duration = millis(10);

/// The signal on one pod's `memory.events`.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    sent_at: Duration,
    /// The counts when it was last sent.
    counts: u64,
    due: Option<Duration>,
}

impl From<u64> for Signal {
    fn from(counts: u64) -> Self {
        Self {
            counts,
            ..Self::default()
        }
    }
}

impl World<'_> {
    fn signal(&mut self, pod: usize) -> Option<&mut Signal> {
        self.agent.process.as_mut()?.signals.get_mut(&pod)
    }

    pub(crate) fn announce(&mut self, pod: usize, notification: Notification) {
        if self.signal(pod).is_none() {
            return;
        }
        let uid = self.pods[pod].id.uid.clone();
        self.process().notifications.push((uid, notification));
        if self.process().roused_at.is_none() {
            let latency = self.delay("notify", pod, Duration::from_micros(200)..=millis(5));
            self.process().roused_at = Some(self.now + latency);
        }
    }

    pub(crate) fn announce_write(&mut self, target: Target) {
        let id = match target {
            Target::Pod(_) => Some(CgroupId::Pod),
            Target::Container(slot) => {
                (self.container(slot).cgroup.as_ref()).map(|it| CgroupId::Run(it.id.clone()))
            }
        };
        if let Some(id) = id {
            self.announce(target.pod(), Notification::LimitWritten(id));
        }
    }

    /// Signals a rise of the pod's counts as soon as the kernel may.
    pub(crate) fn signal_counts(&mut self, pod: usize) {
        let counts = self.pods[pod].counts();
        if self.signal(pod).is_some_and(|it| it.counts != counts) {
            self.plan_signal(pod, self.now, SIGNAL_PAUSE);
        } else {
            self.foresee_reclaim(pod);
        }
    }

    /// Reading files takes no steps, so the signal for its reclaim has to be planned. One after
    /// each sample is enough: the policy makes nothing of a second.
    pub(crate) fn foresee_reclaim(&mut self, pod: usize) {
        if self.signal(pod).is_some()
            && let Some(at) = self.pods[pod].next_reclaim()
        {
            self.plan_signal(pod, at, self.cluster.reclaim_signal_pause);
        }
    }

    fn plan_signal(&mut self, pod: usize, at: Duration, pause: Duration) {
        let now = self.now;
        let Some(signal) = self.signal(pod) else {
            return;
        };
        let at = at.max(now).max(signal.sent_at + pause);
        if signal.due.is_none_or(|due| at < due) {
            signal.due = Some(at);
            self.after(at - now, Event::Signal(pod));
        }
    }

    pub(crate) fn send_signal(&mut self, pod: usize) {
        let now = self.now;
        let due = self.signal(pod).map(|it| &mut it.due);
        if due.and_then(|due| due.take_if(|at| *at == now)).is_none() {
            return;
        }
        self.pods[pod].advance(now);
        let counts = self.pods[pod].counts();
        match self.signal(pod) {
            Some(signal) if signal.counts != counts => {
                (signal.sent_at, signal.counts) = (now, counts);
                self.record.memory_events_signals += 1;
                self.announce(pod, Notification::MemoryEvents);
            }
            _ => self.foresee_reclaim(pod),
        }
    }
}
