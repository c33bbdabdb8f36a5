//! What the kernel showed of a container's cgroup and its pod's, at one moment.

use std::fmt;

use super::clock::Time;
use super::quantity::{PAGE, mib, whole_pages};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub at: Time,
    pub own: Level,
    pub pod: Level,
    pub oom_kills: u64,
}

/// One cgroup. `None` stands for the kernel's `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub max: Option<u64>,
    /// `max` without memlift's margin, as the mark tells it.
    pub limit: Option<u64>,
    /// What the kubelet last wrote, likewise.
    pub by_kubelet: Option<u64>,
    pub high: Option<u64>,
    pub current: u64,
    pub marked: bool,
}

impl Level {
    /// Usage stays above `memory.high` only when reclaim has failed and the kernel throttles.
    pub fn is_held(&self) -> bool {
        self.high.is_some_and(|high| self.current > high)
    }

    /// memlift's `memory.high`.
    pub fn line(&self) -> Option<u64> {
        self.high.filter(|_| self.marked)
    }

    pub fn has_brake_or_mark(&self) -> bool {
        self.high.is_some() || self.marked
    }

    /// The line is at `limit`, with a margin above it.
    pub fn brakes_at(&self, limit: u64) -> bool {
        let limit = Some(whole_pages(limit));
        self.line() == limit && self.max > limit
    }

    /// The kubelet has applied `limit`, with or without a margin on top.
    pub fn has_limit(&self, limit: u64) -> bool {
        self.limit == Some(whole_pages(limit))
    }

    /// memlift has applied `limit`, and the kubelet has not.
    pub fn is_granted(&self, limit: u64) -> bool {
        self.max == whole_pages(limit).checked_sub(PAGE)
    }

    /// `limit` is in force, whoever has applied it.
    pub fn runs_with(&self, limit: u64) -> bool {
        self.has_limit(limit) || self.is_granted(limit)
    }
}

impl Sample {
    pub fn is_held(&self) -> bool {
        self.own.is_held() || self.pod.is_held()
    }

    /// The lowest of memlift's lines over the container.
    pub fn line(&self) -> Option<u64> {
        self.own.line().into_iter().chain(self.pod.line()).min()
    }

    pub fn has_brake_or_mark(&self) -> bool {
        self.own.has_brake_or_mark() || self.pod.has_brake_or_mark()
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A missing page is a signal, which rounding would hide.
        let size = |bytes: Option<u64>| match bytes {
            None => "max".to_owned(),
            Some(bytes) if mib(bytes + PAGE) > mib(bytes) => format!("{}-page", mib(bytes + PAGE)),
            Some(bytes) => mib(bytes).to_string(),
        };
        write!(
            f,
            "current {} high {} max {}{}{}",
            mib(self.current),
            size(self.high),
            size(self.max),
            if self.marked { " marked" } else { "" },
            if self.is_held() { " HELD" } else { "" },
        )
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let killed = if self.oom_kills > 0 {
            " oom-killed"
        } else {
            ""
        };
        write!(f, "{}{killed} | pod: {}", self.own, self.pod)
    }
}
