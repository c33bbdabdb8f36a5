//! The last few seconds of a container's samples, one point a second.

use std::collections::VecDeque;
use std::time::Duration;

use memlift_api::Bytes;

use crate::io::RunSample;
use crate::time::Moment;
use crate::tuning::{
    LEAST_JUMP, RECENT, SHORTEST_INTERVAL, STREAMED_BEYOND, THRASH_RATE, THRASH_SECONDS,
    THRASH_STALL_PERCENT, TREND_POINTS,
};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
enum Files {
    Few,
    Streamed,
}

#[derive(Clone, Copy, Debug)]
struct Point {
    at: Moment,
    pinned: Bytes,
    /// The most pinned memory seen since the point before.
    peak: Bytes,
    refaulted: Bytes,
    reactivated: Bytes,
    restored: Bytes,
    /// Whether the files that it has read would fit into a somewhat larger limit.
    files: Files,
    stalled: Option<Duration>,
}

impl Point {
    fn new(at: Moment, sample: &RunSample) -> Self {
        Self {
            at,
            pinned: sample.pinned,
            peak: sample.pinned,
            refaulted: sample.refaulted,
            reactivated: sample.reactivated,
            restored: sample.restored,
            // What was evicted and has not come back is what the files exceed the cache by.
            files: if sample.evicted - sample.refaulted <= STREAMED_BEYOND.of(sample.limits.limit) {
                Files::Few
            } else {
                Files::Streamed
            },
            stalled: sample.stalled,
        }
    }

    fn growth_per_second(&self, earlier: &Self) -> Bytes {
        let span = self.at.since(earlier.at).max(SHORTEST_INTERVAL);
        (self.pinned - earlier.pinned).extrapolated(span, SECOND)
    }

    fn thrashed_since(&self, earlier: &Self) -> bool {
        let span = self.at.since(earlier.at);
        let stalled = self.stalled.zip(earlier.stalled);
        // A loop over a large file looks like a working set, but no raise would help it.
        let reread = match self.files {
            Files::Few => {
                (self.reactivated - earlier.reactivated).max(self.restored - earlier.restored)
            }
            Files::Streamed => self.restored - earlier.restored,
        };
        reread.extrapolated(span, SECOND) >= THRASH_RATE
            && stalled.is_none_or(|(now, then)| {
                now.saturating_sub(then) >= span * THRASH_STALL_PERCENT / 100
            })
    }
}

#[derive(Debug)]
pub(crate) struct Trend {
    points: VecDeque<Point>,
    latest: Point,
}

impl Trend {
    /// `pinned_before` is what the container held just before this first sample.
    pub(crate) fn new(now: Moment, sample: &RunSample, pinned_before: Bytes) -> Self {
        let latest = Point::new(now, sample);
        let first = Point {
            pinned: pinned_before,
            ..latest
        };
        Self {
            points: VecDeque::from([first]),
            latest,
        }
    }

    pub(crate) fn record(&mut self, now: Moment, sample: &RunSample) {
        let last = self.last_point();
        let peak = if self.latest.at == last.at {
            Bytes::ZERO
        } else {
            self.latest.peak
        };
        self.latest = Point {
            peak: peak.max(sample.pinned),
            ..Point::new(now, sample)
        };
        if now >= (last.at + SHORTEST_INTERVAL).next_tick(SECOND) {
            if self.points.len() == TREND_POINTS {
                self.points.pop_front();
            }
            self.points.push_back(self.latest);
        }
    }

    fn last_point(&self) -> Point {
        *self.points.back().unwrap_or(&self.latest)
    }

    /// The last `count` intervals as (later, earlier), if there have been that many.
    fn intervals(&self, count: usize) -> Option<impl Iterator<Item = (&Point, &Point)>> {
        let newest_first = self.points.iter().rev();
        (self.points.len() > count)
            .then(|| newest_first.clone().zip(newest_first.skip(1)).take(count))
    }

    /// Growth per second that has lasted `seconds`. A jump to a plateau has none.
    pub(crate) fn sustained_rate(&self, seconds: usize) -> Bytes {
        if self.latest.pinned < self.last_point().pinned {
            return Bytes::ZERO;
        }
        let intervals = self.intervals(seconds).into_iter().flatten();
        let rates = intervals.map(|(later, earlier)| later.growth_per_second(earlier));
        rates.min().unwrap_or_default()
    }

    /// The steepest growth per second that leads up to now.
    pub(crate) fn recent_rate(&self) -> Bytes {
        let rates = self
            .recent_points()
            .map(|point| self.latest.growth_per_second(point));
        rates.max().unwrap_or_default()
    }

    /// Whether it has just jumped from rest. The jump may have taken any part of the time between two
    /// samples, so `recent_rate` says nothing of its pace.
    pub(crate) fn has_jumped(&self) -> bool {
        let lowest = self.recent_points().map(|point| point.pinned).min();
        let jump = self.latest.pinned - lowest.unwrap_or(self.latest.pinned);
        jump >= LEAST_JUMP && self.sustained_rate(2) == Bytes::ZERO
    }

    fn recent_points(&self) -> impl Iterator<Item = &Point> {
        let points = self.points.iter();
        // An idle container is sampled seldom, so the point before a burst may be older than that.
        let is_recent = |point: &Point| self.latest.at.since(point.at) <= RECENT;
        let older = points.clone().filter(|point| !is_recent(point)).count();
        let has_few = self.points.len() - older < 2;
        points.skip(older.saturating_sub(has_few.into()))
    }

    /// Whether pinned memory has not risen over the last two intervals.
    pub(crate) fn is_flat(&self) -> bool {
        let is_flat = |(later, earlier): (&Point, &Point)| {
            later.pinned.max(self.latest.pinned) <= earlier.pinned
        };
        self.intervals(2).is_some_and(|mut last| last.all(is_flat))
    }

    pub(crate) fn peak(&self) -> Bytes {
        self.points
            .iter()
            .map(|point| point.peak)
            .fold(self.latest.peak, Bytes::max)
    }

    /// The share of time stalled, over all points.
    pub(crate) fn pressure(&self) -> Option<f64> {
        let first = self.points.front()?;
        let stalled = self.latest.stalled?.saturating_sub(first.stalled?);
        Some(
            stalled
                .div_duration_f64(self.latest.at.since(first.at).max(SECOND))
                .min(1.0),
        )
    }

    pub(crate) fn is_thrashing(&self) -> bool {
        self.intervals(THRASH_SECONDS)
            .is_some_and(|mut last| last.all(|(later, earlier)| later.thrashed_since(earlier)))
    }

    /// Whether evicted cache has lately been read again.
    pub(crate) fn is_refaulting(&self) -> bool {
        let mut last = self.intervals(1).into_iter().flatten();
        last.any(|(_, earlier)| self.latest.refaulted - earlier.refaulted >= Bytes::MIB)
    }
}
