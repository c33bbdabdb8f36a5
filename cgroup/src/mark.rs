//! The mark that says a `memory.high` is memlift's.
//!
//! Marks outlive the agent, so every later release must read this format: ASCII
//! `1 <line> <previous line>`, in bytes, without the last field if there was no previous line.
//! The previous line is there because the mark is written before `memory.high` moves.

use std::fmt;

use crate::units::Bytes;

/// The extended attribute, on the cgroup's directory, that holds the mark.
pub const MARK_XATTR: &str = "user.memlift.brake";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lines {
    pub(crate) line: Bytes,
    pub(crate) previous: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    V1(Lines),
    /// Damaged, or from a later release.
    Unknown,
}

impl Mark {
    pub(crate) fn parse(raw: &[u8]) -> Self {
        parse_v1(raw).map_or(Self::Unknown, Self::V1)
    }

    /// Whether the mark claims this `memory.high`. An unknown one claims any: letting go of
    /// someone else's value costs less than leaving a workload to hang.
    pub(crate) fn claims(self, high: Bytes) -> bool {
        match self {
            Self::V1(Lines { line, previous }) => line == high || previous == Some(high),
            Self::Unknown => true,
        }
    }
}

fn parse_v1(raw: &[u8]) -> Option<Lines> {
    let fields = str::from_utf8(raw).ok()?.strip_prefix("1 ")?;
    let number = |field: &str| field.parse().ok().map(Bytes);
    let (line, previous) = match fields.split_once(' ') {
        Some((line, previous)) => (number(line)?, Some(number(previous)?)),
        None => (number(fields)?, None),
    };
    Some(Lines { line, previous })
}

impl fmt::Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.previous {
            Some(previous) => write!(f, "1 {} {previous}", self.line),
            None => write!(f, "1 {}", self.line),
        }
    }
}
