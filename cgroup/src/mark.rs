//! The mark that says which of a cgroup's limits are memlift's, and how to undo them.
//!
//! Marks outlive the agent, so every later release must read these formats. Both are ASCII, with
//! sizes in bytes. They hold previous values because the mark is written before the files move.
//!
//! ```text
//! 1 <line> [<previous line>]
//! 2 <line> <previous line> <max> <previous max> <limit>      0 stands for none
//! ```
//!
//! A line is a value of `memory.high`. A `memory.max` that is `max` or `previous max` includes a
//! margin, and goes back to `limit` if that is less.

use std::fmt;

use crate::units::{Bytes, Limit};

/// The extended attribute, on the cgroup's directory, that holds the mark.
pub const MARK_XATTR: &str = "user.memlift.brake";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Claims {
    pub(crate) lines: [Option<Bytes>; 2],
    pub(crate) margins: [Option<Bytes>; 2],
    pub(crate) limit: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Known(Claims),
    /// Damaged, or from a later release.
    Unknown,
}

impl Mark {
    pub(crate) fn parse(raw: &[u8]) -> Self {
        parse(raw).map_or(Self::Unknown, Self::Known)
    }

    /// Whether the mark claims this `memory.high`. An unknown one claims any: letting go of
    /// someone else's value costs less than leaving a workload to hang.
    pub(crate) fn claims(self, high: Bytes) -> bool {
        match self {
            Self::Known(claims) => claims.lines.contains(&Some(high)),
            Self::Unknown => true,
        }
    }

    /// This `memory.max` without its margin. An unknown mark changes none: a wrong guess would kill.
    pub(crate) fn without_margin(self, max: Limit) -> Limit {
        match (self, max) {
            (Self::Known(claims), Limit::Bytes(max)) if claims.margins.contains(&Some(max)) => {
                // A workload with a writable cgroup can write a mark too, so none raises a limit.
                Limit::Bytes(claims.limit.min(max))
            }
            _ => max,
        }
    }
}

fn parse(raw: &[u8]) -> Option<Claims> {
    let fields = str::from_utf8(raw).ok()?.split(' ');
    let fields: Vec<u64> = fields.map(str::parse).collect::<Result<_, _>>().ok()?;
    let [line, earlier_line, max, earlier_max, limit] = match fields[..] {
        [1, line] => [line, 0, 0, 0, 0],
        [1, line, earlier] => [line, earlier, 0, 0, 0],
        [2, line, earlier_line, max, earlier_max, limit] if limit > 0 => {
            [line, earlier_line, max, earlier_max, limit]
        }
        _ => return None,
    };
    let size = |count: u64| (count > 0).then_some(Bytes(count));
    Some(Claims {
        lines: [line, earlier_line].map(size),
        margins: [max, earlier_max].map(size),
        limit: Bytes(limit),
    })
}

impl fmt::Display for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("2")?;
        for size in self.lines.iter().chain(&self.margins) {
            write!(f, " {}", size.unwrap_or_default())?;
        }
        write!(f, " {}", self.limit)
    }
}
