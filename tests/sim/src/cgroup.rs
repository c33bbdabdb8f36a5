//! One container's cgroup: its counters, brought up to date only when someone looks.

use std::time::Duration;

use memlift_cgroup::{Bytes, Limit, Limits, Mark};
use memlift_policy::{Occupancy, RunId};

use crate::units::{MIB, PAGE, amount, millis, time_for};
use crate::workload::Files;

/// How fast a working set is read while none of it is cached.
const WORKING_SET_READS: u64 = 200 * MIB;
pub(crate) const LONGEST_SLEEP: Duration = millis(2000);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Motion {
    #[default]
    Still,
    /// `batches` is how many charges over the line each thread has to sleep for on arrival.
    Growing {
        since: Duration,
        from: u64,
        to: u64,
        rate: u64,
        batches: u32,
    },
    /// Put to sleep at its own `line`, if at that, under `limit`. Nothing wakes it early.
    Asleep {
        until: Duration,
        line: Option<u64>,
        limit: u64,
    },
}

/// The files of a cgroup that memlift writes, and its mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Controls {
    pub(crate) max: u64,
    /// What the mark says `max` goes back to.
    pub(crate) limit: u64,
    /// What anyone but memlift last wrote.
    pub(crate) by_kubelet: u64,
    pub(crate) high: Option<u64>,
    /// What the kubelet sets `high` to, under MemoryQoS.
    pub(crate) kubelets_high: Option<u64>,
    pub(crate) mark: Option<Mark>,
}

impl Controls {
    pub(crate) fn new(max: u64, high: Option<u64>) -> Self {
        Self {
            max,
            limit: max,
            by_kubelet: max,
            high,
            kubelets_high: high,
            mark: None,
        }
    }

    pub(crate) fn high_file(self) -> Limit {
        self.high
            .map_or(Limit::Max, |high| Limit::Bytes(Bytes(high)))
    }

    pub(crate) fn read(self) -> Limits {
        Limits::new(Limit::Bytes(Bytes(self.max)), self.high_file(), self.mark)
    }

    /// Brings `limit` up to date with a write by memlift.
    pub(crate) fn with_limit(self) -> Self {
        let limit = self.read().limit.bytes().unwrap_or_default().0;
        Self { limit, ..self }
    }

    /// memlift's `memory.high`.
    pub(crate) fn own_line(self) -> Option<u64> {
        self.high.filter(|_| self.kubelets_high.is_none())
    }

    /// The usage above which the kernel reclaims.
    pub(crate) fn reclaim_line(self) -> u64 {
        self.high.map_or(self.max, |high| high.min(self.max))
    }

    /// The kernel's sleep for one batch of 64 pages: 64 s × overage², between 10 ms and 2 s.
    fn penalty(self, pinned: u64) -> Duration {
        let Some(high) = self.high.filter(|high| pinned > *high) else {
            return Duration::ZERO;
        };
        let overage = (pinned - high) as f64 / high.max(1) as f64;
        let sleep = Duration::from_secs_f64(64.0 * overage.min(1.0).powi(2)).min(LONGEST_SLEEP);
        if sleep <= millis(10) {
            Duration::ZERO
        } else {
            sleep
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Cgroup {
    pub(crate) id: RunId,
    pub(crate) serial: u64,
    pub(crate) occupancy: Occupancy,
    pub(crate) controls: Controls,
    /// The pod's, and what the rest of the pod has pinned, as of the last look.
    pub(crate) pod: Controls,
    pub(crate) beside: u64,
    pub(crate) pinned: u64,
    pub(crate) cache: u64,
    pub(crate) motion: Motion,
    /// The sum of `high` and `max` in `memory.events`.
    pub(crate) events: u64,
    pub(crate) oom: u64,
    pub(crate) oom_kill: u64,
    pub(crate) refaulted: u64,
    pub(crate) reactivated: u64,
    pub(crate) stalled: Duration,
    pub(crate) updated: Duration,
    pub(crate) created: Duration,
    /// Its usage when the kubelet last measured it.
    pub(crate) measured: u64,
    /// Since when the brake has kept it from answering a probe.
    pub(crate) unresponsive_since: Option<Duration>,
}

impl Cgroup {
    pub(crate) fn is_populated(&self) -> bool {
        self.occupancy == Occupancy::Populated
    }

    pub(crate) fn usage(&self) -> u64 {
        self.pinned + self.cache
    }

    /// The usage above which the kernel reclaims.
    pub(crate) fn reclaim_line(&self) -> u64 {
        let of_pod = self
            .pod
            .high
            .map_or(u64::MAX, |high| high.saturating_sub(self.beside));
        self.controls.reclaim_line().min(of_pod)
    }

    /// The share of a working set that does not fit beside pinned memory.
    pub(crate) fn miss_ratio(&self, files: Files) -> f64 {
        let Files::WorkingSet(size) = files else {
            return 0.0;
        };
        let room = self.reclaim_line().saturating_sub(self.pinned);
        size.saturating_sub(room) as f64 / size as f64
    }

    /// How much more it can pin until it is just past the 1.25% in which nobody sleeps.
    pub(crate) fn sleepless_room(&self) -> u64 {
        let lines = [(self.controls.high, 0), (self.pod.high, self.beside)];
        let room = |(high, beside): (Option<u64>, u64)| {
            high.map(|high| (high + high / 80 + PAGE).saturating_sub(self.pinned + beside))
        };
        lines.into_iter().filter_map(room).min().unwrap_or_default()
    }

    /// The worst of its own and its pod's.
    pub(crate) fn penalty(&self) -> Duration {
        let of_pod = self.pod.penalty(self.pinned + self.beside);
        self.controls.penalty(self.pinned).max(of_pod)
    }

    pub(crate) fn advance(&mut self, now: Duration, files: Files) {
        let span = now - std::mem::replace(&mut self.updated, now);
        if !self.is_populated() {
            return;
        }
        let before = self.pinned;
        if let Motion::Growing {
            since,
            from,
            to,
            rate,
            ..
        } = self.motion
        {
            self.pinned = to.min(from + amount(rate, now - since));
        }
        let read = match files {
            Files::None => 0,
            Files::Stream(rate) | Files::Rescan(rate) => amount(rate, span),
            Files::WorkingSet(size) => amount(WORKING_SET_READS, span).min(size - self.cache),
        };
        let wanted = self.cache + read;
        self.cache = wanted.min(self.reclaim_line().saturating_sub(self.pinned));
        let evicted = wanted - self.cache;
        let over = self.pinned > before && self.pinned > self.reclaim_line();
        self.events += u64::from(evicted > 0 || over);
        match files {
            Files::Rescan(_) if evicted > 0 => {
                self.refaulted += read;
                self.stalled += span / 20;
            }
            // It misses as much if the pod's reclaim does the evicting.
            Files::WorkingSet(_) => {
                let missed = span.mul_f64(self.miss_ratio(files));
                self.refaulted += amount(WORKING_SET_READS, missed);
                self.reactivated += amount(WORKING_SET_READS, missed);
                self.stalled += missed / 2;
            }
            _ => {}
        }
    }

    /// When reading files will next make the kernel reclaim, if pinned memory stays as it is.
    pub(crate) fn next_reclaim(&self, files: Files) -> Option<Duration> {
        let room = self.reclaim_line().saturating_sub(self.usage());
        let rate = match files {
            _ if !self.is_populated() => return None,
            Files::Stream(rate) | Files::Rescan(rate) => rate,
            Files::WorkingSet(size) if size > self.cache + room => WORKING_SET_READS,
            Files::WorkingSet(_) | Files::None => return None,
        };
        Some(self.updated + time_for(room + PAGE, rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::secs;

    fn braked_at_1000_mib(pinned: u64) -> Cgroup {
        Cgroup {
            controls: Controls::new(2000 * MIB, Some(1000 * MIB)),
            pinned: pinned * MIB,
            ..Cgroup::default()
        }
    }

    #[test]
    fn overage_sleeps_by_its_square_from_a_threshold_up_to_two_seconds() {
        let sleeps =
            [1012, 1050, 1100, 1500].map(|pinned| braked_at_1000_mib(pinned).penalty().as_millis());
        assert_eq!(sleeps, [0, 160, 640, 2000]);
    }

    #[test]
    fn the_pods_line_slows_a_container_by_the_pods_overage() {
        let cgroup = Cgroup {
            pod: Controls::new(2000 * MIB, Some(1000 * MIB)),
            beside: 600 * MIB,
            ..braked_at_1000_mib(500)
        };
        assert_eq!(
            (cgroup.penalty(), cgroup.reclaim_line()),
            (millis(640), 400 * MIB)
        );
    }

    #[test]
    fn streaming_fills_the_cache_up_to_the_brake_without_refaults() {
        let mut cgroup = braked_at_1000_mib(100);
        cgroup.advance(secs(60), Files::Stream(100 * MIB));
        assert_eq!((cgroup.usage(), cgroup.refaulted), (1000 * MIB, 0));
        assert!(cgroup.events > 0);
    }
}
