//! What the kernel tells the engine of the pods that it tracks: inotify for directories and
//! writes, and a signal on `memory.events`.

use std::time::Duration;

use crate::agenda::Event;
use crate::pod::Target;
use crate::units::millis;
use crate::world::World;

/// The kernel signals `memory.events` no more often.
pub(crate) const SIGNAL_PAUSE: Duration = millis(10);

/// In order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum News {
    /// A count in `memory.events` rose.
    Counted,
    /// A limit was written.
    Written,
    /// A cgroup came or went.
    Changed,
}

/// The signal on one pod's `memory.events`.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    sent_at: Duration,
    /// The counts when it was last sent.
    pub(crate) counts: u64,
    due: Option<Duration>,
}

impl World<'_> {
    pub(crate) fn announce(&mut self, pod: usize, news: News) {
        let Some(tracked) = self.tracked(pod) else {
            return;
        };
        if news == News::Changed {
            tracked.forget_readings();
        }
        let most = self.engine().news.entry(pod).or_insert(news);
        *most = news.max(*most);
        if self.engine().roused_at.is_none() {
            let latency = self.delay("notify", pod, Duration::from_micros(200)..=millis(5));
            self.engine().roused_at = Some(self.now + latency);
        }
    }

    pub(crate) fn announce_write(&mut self, target: Target) {
        self.forget_reading(target);
        self.announce(target.pod(), News::Written);
    }

    /// Signals a rise of the pod's counts as soon as the kernel may.
    pub(crate) fn signal_counts(&mut self, pod: usize) {
        let counts = self.pods[pod].counts();
        if self
            .tracked(pod)
            .is_some_and(|it| it.signal.counts != counts)
        {
            self.plan_signal(pod, self.now, SIGNAL_PAUSE);
        } else {
            self.foresee_reclaim(pod);
        }
    }

    /// Reading files takes no steps, so the signal for its reclaim has to be planned. One after
    /// each sample is enough: the policy makes nothing of a second.
    pub(crate) fn foresee_reclaim(&mut self, pod: usize) {
        if self.tracked(pod).is_some()
            && let Some(at) = self.pods[pod].next_reclaim()
        {
            self.plan_signal(pod, at, self.cluster.reclaim_signal_pause);
        }
    }

    fn plan_signal(&mut self, pod: usize, at: Duration, pause: Duration) {
        let now = self.now;
        let Some(signal) = self.tracked(pod).map(|it| &mut it.signal) else {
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
        let due = self.tracked(pod).map(|it| &mut it.signal.due);
        if due.and_then(|due| due.take_if(|at| *at == now)).is_none() {
            return;
        }
        self.pods[pod].advance(now);
        let counts = self.pods[pod].counts();
        match self.tracked(pod).map(|it| &mut it.signal) {
            Some(signal) if signal.counts != counts => {
                (signal.sent_at, signal.counts) = (now, counts);
                self.record.memory_events_signals += 1;
                self.announce(pod, News::Counted);
            }
            _ => self.foresee_reclaim(pod),
        }
    }
}
