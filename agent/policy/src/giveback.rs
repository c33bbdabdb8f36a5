//! When a raise has been idle long enough, and how much of it can go back.

use std::collections::VecDeque;
use std::time::Duration;

use crate::brake;
use crate::demand::{SMALLEST_STEP, Sensing};
use crate::units::{Bytes, Moment};

/// The quiet time for a pod that opted out, and when the node is short.
pub(crate) const BRIEF_QUIET: Duration = Duration::from_secs(5);
/// The quiet time for the part of a raise that was never used.
pub(crate) const OVERSHOOT_QUIET: Duration = Duration::from_secs(30);
/// Doubling stops here.
const LONGEST_QUIET: Duration = Duration::from_secs(24 * 3600);
const SOON: Duration = Duration::from_secs(600);
/// The age that the kubelet's cached usage figures reach.
pub(crate) const KUBELET_REMEMBERS: Duration = Duration::from_secs(30);
const BUCKETS: u32 = 16;

/// Whether memory that is needed again, `away` after it went back, went back too soon. If it was
/// away for longer, a pause now and then costs less than keeping it.
pub(crate) fn is_flapping(away: Duration, quiet: Duration) -> bool {
    away <= quiet.saturating_mul(2).max(SOON)
}

pub(crate) fn quiet_time(lower_after: Duration, doublings: u32) -> Duration {
    let doubled = lower_after.saturating_mul(2u32.saturating_pow(doublings));
    doubled.min(LONGEST_QUIET).max(lower_after)
}

/// The most that asks for no raise under `limit`.
fn fits_under(limit: Bytes, sensing: Sensing) -> Bytes {
    match sensing {
        Sensing::Brake => brake::line(limit) - brake::gap(limit).scaled(1, 8),
        Sensing::SamplesOnly => limit.scaled(3, 4),
    }
}

fn with_headroom(peak: Bytes, sensing: Sensing) -> Bytes {
    let percent = match sensing {
        Sensing::Brake => 125,
        Sensing::SamplesOnly => 140,
    };
    peak.scaled(percent, 100).max(peak + Bytes::mib(64))
}

/// A round limit to write into a manifest.
pub(crate) fn suggested_limit(peak: Bytes, baseline: Bytes) -> Bytes {
    let unit = Bytes::mib(32);
    let roomy = (with_headroom(peak, Sensing::Brake) + unit - Bytes(1)).floor_to(unit);
    if peak <= fits_under(baseline, Sensing::Brake) {
        roomy.min(baseline)
    } else {
        roomy
    }
}

/// The bounds of a lowering.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) limit: Bytes,
    pub(crate) floor: Bytes,
    pub(crate) sensing: Sensing,
}

impl Span {
    /// A limit under which `peak` asks for no raise, if going there is worth a resize.
    pub(crate) fn target(self, peak: Bytes) -> Option<Bytes> {
        let (wanted, worthwhile) = if peak <= fits_under(self.floor, self.sensing) {
            (self.floor, Bytes::MIB)
        } else {
            (
                with_headroom(peak, self.sensing).max(self.floor),
                self.limit.scaled(1, 8).max(SMALLEST_STEP),
            )
        };
        let drop = (self.limit - wanted).floor_mib();
        (drop >= worthwhile).then(|| self.limit - drop)
    }

    /// Like [`Self::target`], but if possible above `remembered`, the most that the kubelet may
    /// still take for the container's usage. It refuses anything less until its figures are fresh.
    pub(crate) fn prompt_target(self, peak: Bytes, remembered: Bytes) -> Option<Bytes> {
        let target = self.target(peak)?;
        let drop = (self.limit - target.max(remembered + SMALLEST_STEP)).floor_mib();
        Some(if drop >= self.limit.scaled(1, 8) {
            self.limit - drop
        } else {
            target
        })
    }
}

/// A raise to `limit`, of which half or more could go back at no cost to the burst that earned it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Overshoot {
    limit: Bytes,
    /// The most that was in use since the raise, and at least the limit before it.
    pub(crate) peak: Bytes,
}

impl Overshoot {
    pub(crate) fn new(limit: Bytes, peak: Bytes) -> Option<Self> {
        (with_headroom(peak, Sensing::Brake) <= limit.scaled(1, 2)).then_some(Self { limit, peak })
    }

    pub(crate) fn after(self, used: Bytes) -> Option<Self> {
        Self::new(self.limit, self.peak.max(used))
    }
}

/// The lowest limit that the kubelet may still write, and the line that keeps the container under
/// it. Set from before a lowering is sent until it has landed or can no longer land.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Guard {
    pub(crate) limit: Bytes,
    pub(crate) line: Bytes,
    pub(crate) since: Moment,
}

impl Guard {
    /// systemd lifts the brake as it writes the new limit. A line halfway down to `peak` leaves a
    /// returning burst further to go in the instant before the brake is back.
    pub(crate) fn new(now: Moment, limit: Bytes, peak: Bytes) -> Self {
        let halfway = (peak + limit).scaled(1, 2);
        Self {
            limit,
            line: halfway.min(brake::line(limit)),
            since: now,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    from: Moment,
    to: Moment,
    peak: Bytes,
}

/// A container's peaks since it last needed memory.
#[derive(Debug)]
pub(crate) struct Quiet {
    since: Moment,
    buckets: VecDeque<Bucket>,
}

impl Quiet {
    pub(crate) fn new(now: Moment) -> Self {
        Self {
            since: now,
            buckets: VecDeque::new(),
        }
    }

    pub(crate) fn has_lasted(&self, now: Moment, span: Duration) -> bool {
        now.since(self.since) >= span
    }

    pub(crate) fn record(&mut self, now: Moment, used: Bytes, window: Duration) {
        self.buckets.retain(|bucket| now.since(bucket.to) <= window);
        match self.buckets.back_mut() {
            Some(last) if now.since(last.from) < window / BUCKETS => {
                (last.to, last.peak) = (now, last.peak.max(used));
            }
            _ => self.buckets.push_back(Bucket {
                from: now,
                to: now,
                peak: used,
            }),
        }
    }

    pub(crate) fn peak(&self, now: Moment, span: Duration) -> Bytes {
        let within = self
            .buckets
            .iter()
            .filter(|bucket| now.since(bucket.to) <= span);
        within.map(|bucket| bucket.peak).max().unwrap_or_default()
    }

    /// The limit to go back to after `window` of quiet, and the peak that it is sized for.
    pub(crate) fn due(&self, now: Moment, window: Duration, span: Span) -> Option<(Bytes, Bytes)> {
        let peak = self.peak(now, window);
        let limit = span.target(peak).filter(|_| self.has_lasted(now, window))?;
        // While usage is well under the peak, wait for that to leave the window or to recur: one
        // lowering then does for two.
        let deeper = Span { limit, ..span }.target(self.peak(now, window / 8));
        deeper.is_none().then_some((limit, peak))
    }
}
