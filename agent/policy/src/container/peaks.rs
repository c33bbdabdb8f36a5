//! The peaks of a figure over a sliding window, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use memlift_api::Bytes;

use crate::time::Moment;
use crate::tuning::PEAK_BUCKETS;

#[derive(Clone, Copy, Debug)]
struct Bucket {
    from: Moment,
    to: Moment,
    peak: Bytes,
}

#[derive(Debug, Default)]
pub(crate) struct Peaks(VecDeque<Bucket>);

impl Peaks {
    pub(crate) fn record(&mut self, now: Moment, used: Bytes, window: Duration) {
        self.0.retain(|bucket| now.since(bucket.to) <= window);
        match self.0.back_mut() {
            Some(last) if now.since(last.from) < window / PEAK_BUCKETS => {
                (last.to, last.peak) = (now, last.peak.max(used));
            }
            _ => self.0.push_back(Bucket {
                from: now,
                to: now,
                peak: used,
            }),
        }
    }

    pub(crate) fn within(&self, now: Moment, span: Duration) -> Bytes {
        let buckets = self.0.iter().filter(|bucket| now.since(bucket.to) <= span);
        buckets.map(|bucket| bucket.peak).max().unwrap_or_default()
    }
}
