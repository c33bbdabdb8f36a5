//! All that memlift knows of one cgroup's `memory.max`, a container's or a pod's.
//!
//! The kubelet, the runtime, systemd, the agent and the keeper all write that file. The mark says
//! which value is memlift's and what the kubelet wrote last. The spec says what is accepted, and the
//! ledger remembers what else the kubelet may still write.

use memlift_api::Bytes;

use super::line::PendingLimit;
use crate::io::{BrakeReading, CgroupId, Fall, Limits, Write};

/// Who last changed the limit in the spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Author {
    Memlift,
    #[default]
    Other,
}

/// The last is the most urgent: a spec below the kernel is the one that can kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Drift {
    None,
    SpecAbove,
    SpecBelow,
}

/// How far the kubelet is with the pod's spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Unknown,
    /// It has written a container's limit or the pod's, and will write the other in a moment.
    Halfway,
    /// It has a request to apply, for which it writes the same limit again.
    Rewriting,
    /// It has seen the present spec, and is keeping that waiting.
    Deferring,
    /// Its status says so, and the cgroup has been read since.
    Done,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// The spec's limit, with the line that would guard against the kubelet's write of it.
    pub accepted: PendingLimit,
    pub author: Author,
    /// The limit that the status shows, if that is to be believed over the cgroup.
    pub reported: Option<Bytes>,
    /// `None` while there is no cgroup.
    pub kernel: Option<Limits>,
    pub progress: Progress,
    pub page: Bytes,
}

/// What is asked of a cgroup.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub limit: Bytes,
    pub margin: Bytes,
    pub line: Option<Bytes>,
    pub fall: Fall,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ledger {
    accepted: Bytes,
    author: Author,
    /// Without a cgroup, what the next one would start with.
    by_kubelet: Bytes,
    /// What memlift has written in its place, the margin aside.
    ours: Option<Bytes>,
    /// The limits that the spec has had and that the kubelet may still write, oldest first.
    outstanding: Vec<(PendingLimit, Author)>,
    /// What the kubelet has written for a spec that memlift has yet to hear of. The status lags too.
    unheard_of: Option<Bytes>,
    kernel: Option<Limits>,
    page: Bytes,
}

impl Ledger {
    /// For a cgroup that no spec is known for.
    pub(crate) fn of(kernel: Limits, page: Bytes) -> Self {
        let mut facts = Facts::default();
        (facts.accepted.limit, facts.kernel, facts.page) = (kernel.by_kubelet, Some(kernel), page);
        Self::new(facts)
    }

    pub fn new(facts: Facts) -> Self {
        // The spec that the kubelet has left behind, so that any later one is outstanding.
        let reported = facts.reported.unwrap_or(facts.accepted.limit);
        let written = facts.kernel.map_or(reported, |it| it.by_kubelet);
        let (page, last) = (facts.page, reported.min(written));
        let is_spec = last == facts.accepted.limit.floor_to(page);
        let accepted = if is_spec { facts.accepted.limit } else { last };
        let mut ledger = Self {
            accepted,
            by_kubelet: accepted,
            page,
            ..Self::default()
        };
        ledger.observe(facts);
        ledger
    }

    fn read(&mut self, by_kubelet: Bytes, kernel: Option<Limits>) {
        (self.by_kubelet, self.kernel) = (by_kubelet, kernel);
        self.ours = kernel.map(|it| it.limit).filter(|it| *it > by_kubelet);
    }

    pub fn observe(&mut self, facts: Facts) {
        let (accepted, progress) = (facts.accepted.limit, facts.progress);
        let written = |kernel: Option<Limits>| Some(kernel?.by_kubelet);
        let both = written(self.kernel).zip(written(facts.kernel));
        let has_written = both.is_some_and(|(before, now)| before != now);
        let is_new = std::mem::replace(&mut self.accepted, accepted) != accepted;
        self.author = facts.author;
        let reported = facts.reported.unwrap_or(accepted);
        let by_kubelet = match written(facts.kernel) {
            // Before version 3 of the mark, an early raise had none.
            Some(raw) if raw > reported && raw == self.one_page_short(accepted) => reported,
            // memlift's own are a page short, so it has taken this over from the kubelet.
            Some(_) if facts.kernel.is_some_and(|it| it.limit == accepted) => accepted,
            Some(raw) => raw,
            None if progress == Progress::Done => reported,
            None => facts.reported.unwrap_or(self.by_kubelet),
        };
        self.read(by_kubelet, facts.kernel);

        // The kubelet applies resizes in order.
        let mut outstanding = self.outstanding.iter();
        let applied = outstanding.position(|(it, _)| self.is_written(it.limit));
        if has_written {
            let overtaken = applied.unwrap_or(self.outstanding.len());
            self.outstanding.drain(..overtaken);
            self.unheard_of = applied.is_none().then_some(by_kubelet);
        }
        self.unheard_of = self.unheard_of.filter(|_| !self.is_written(accepted));
        let is_owed = match progress {
            // A stranger's value, or a resize that memlift has yet to hear of.
            Progress::Done => false,
            Progress::Rewriting => true,
            _ => has_written && self.drift() != Drift::None,
        };
        let last = self.outstanding.last().map(|(it, _)| it.limit);
        if (is_new || is_owed) && last != Some(accepted) {
            self.outstanding.push((facts.accepted, facts.author));
        }
        if matches!(progress, Progress::Deferring | Progress::Done) {
            let earlier = self.outstanding.len().saturating_sub(1);
            self.outstanding.drain(..earlier);
        }
        let is_in_kernel = (self.outstanding.first()).map(|(it, _)| self.is_written(it.limit));
        let is_reported = facts.reported.map(|it| self.exact(it)) == Some(accepted);
        match (is_in_kernel, progress, facts.kernel) {
            (None, ..) | (_, Progress::Halfway | Progress::Rewriting, _) => {}
            // The kernel has no compare-and-swap, so memlift has written over the kubelet's write.
            (Some(false), Progress::Done, Some(_)) if is_reported && self.unheard_of.is_none() => {
                self.read(accepted, facts.kernel)
            }
            (Some(true), ..) | (_, Progress::Done, _) => _ = self.outstanding.remove(0),
            (Some(false), ..) => {}
        }
    }

    /// The limit behind a value that is rounded down to a page, or a page short. memlift moves
    /// limits by whole MiB.
    fn exact(&self, value: Bytes) -> Bytes {
        let accepted = self.accepted;
        if value == accepted {
            return value;
        }
        let near = accepted + (value - accepted).nearest_mib() - (accepted - value).nearest_mib();
        let is_behind = (self.one_page_short(near)..=near).contains(&value);
        if is_behind { near } else { value }
    }

    /// The kubelet would skip a write that changes nothing, and systemd would then keep the old limit.
    fn one_page_short(&self, limit: Bytes) -> Bytes {
        limit.floor_to(self.page) - self.page
    }

    fn is_written(&self, limit: Bytes) -> bool {
        limit.floor_to(self.page) == self.by_kubelet.floor_to(self.page)
    }

    pub(crate) fn accepted(&self) -> Bytes {
        self.accepted
    }

    pub fn by_kubelet(&self) -> Bytes {
        self.exact(self.by_kubelet)
    }

    /// The limit in force.
    pub fn limit(&self) -> Bytes {
        self.exact(self.ours.unwrap_or(self.by_kubelet))
    }

    pub(crate) fn author(&self) -> Author {
        self.author
    }

    /// Whether the kernel is ahead of the kubelet.
    pub(crate) fn is_early(&self) -> bool {
        self.limit() > self.by_kubelet()
    }

    pub(crate) fn drift(&self) -> Drift {
        match self.accepted.cmp(&self.by_kubelet()) {
            std::cmp::Ordering::Greater => Drift::SpecAbove,
            std::cmp::Ordering::Less => Drift::SpecBelow,
            std::cmp::Ordering::Equal => Drift::None,
        }
    }

    /// The lowest limit that the kubelet may still write. It skips one that it has written already,
    /// unless it is still at work on that.
    pub(crate) fn pending(&self) -> Option<(PendingLimit, Author)> {
        let (first, later) = self.outstanding.split_first()?;
        let later = later.iter().filter(|(it, _)| !self.is_written(it.limit));
        later.chain([first]).min_by_key(|(it, _)| it.limit).copied()
    }

    /// The cgroup's `memory.max` and `memory.high`, while it has pinned so much. `None` without a cgroup.
    pub fn write(&self, cgroup: CgroupId, wanted: Wanted, pinned: Bytes) -> Option<Write> {
        let (kernel, page) = (self.kernel?, self.page);
        let by_kubelet = self.by_kubelet.floor_to(page);
        let limit = match self.ours {
            _ if wanted.limit.floor_to(page) <= by_kubelet => by_kubelet,
            Some(ours) if wanted.limit == ours => ours,
            _ => self.one_page_short(wanted.limit),
        };
        // Only a margin is ever taken from a container that is using it.
        let fall = if limit < kernel.limit {
            Fall::IfItFits
        } else {
            wanted.fall
        };
        let mut max = self.one_page_short(limit + wanted.margin).max(limit);
        if pinned > max && fall == Fall::IfItFits {
            max = max.max(kernel.max);
        }
        let brake = match (kernel.brake, wanted.line) {
            (BrakeReading::Foreign(_), _) => kernel.brake,
            (_, Some(line)) => BrakeReading::Armed(line.floor_to(page).max(page)),
            (_, None) => BrakeReading::Off,
        };
        let is_marked = max != by_kubelet || matches!(brake, BrakeReading::Armed(_));
        let to = Limits {
            by_kubelet,
            limit,
            max,
            brake,
            is_marked,
        };
        Some(Write {
            cgroup,
            from: kernel.by_kubelet,
            to,
            fall,
        })
    }
}

#[cfg(test)]
mod tests;
