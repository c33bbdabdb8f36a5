//! The mark that says which of a cgroup's limits are memlift's, and how to undo them.
//!
//! Marks outlive the agent, so every later release must read these formats. All are ASCII, with
//! sizes in bytes. They hold previous values because the mark is written before the files move.
//!
//! ```text
//! 1 <line> [<previous line>]
//! 2 <line> <previous line> <max> <previous max> <limit>                 0 stands for none
//! 3 <line> <previous line> <max> <previous max> <limit> <by_kubelet>
//! ```
//!
//! A line is a value of `memory.high`. A `memory.max` that the mark names is memlift's. What it has
//! above `limit` is a margin, and `by_kubelet` is the value that memlift has written over. In
//! version 2 that is `limit`.

use std::fmt;

use crate::units::{Bytes, Limit};

/// The extended attribute, on the cgroup's directory, that holds the mark.
pub const MARK_XATTR: &str = "user.memlift.brake";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Claims {
    pub(crate) lines: [Option<Bytes>; 2],
    pub(crate) maxima: [Option<Bytes>; 2],
    pub(crate) limit: Bytes,
    pub(crate) by_kubelet: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    Known(Claims),
    /// Damaged, or from a later release.
    Unknown,
}

impl Mark {
    pub fn parse(raw: &[u8]) -> Self {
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

    /// This `memory.max` without its margin, and what the kubelet last wrote. An unknown mark claims
    /// none: a wrong guess would kill.
    pub(crate) fn beneath(self, max: Limit) -> [Limit; 2] {
        match (self, max) {
            (Self::Known(claims), Limit::Bytes(max))
                if claims.maxima.contains(&Some(max)) || claims.limit == max =>
            {
                // A workload with a writable cgroup can write a mark too, so none raises a limit.
                [claims.limit, claims.by_kubelet].map(|it| Limit::Bytes(it.min(max)))
            }
            _ => [max; 2],
        }
    }
}

fn parse(raw: &[u8]) -> Option<Claims> {
    let fields = str::from_utf8(raw).ok()?.split(' ');
    let fields: Vec<u64> = fields.map(str::parse).collect::<Result<_, _>>().ok()?;
    let (lines, maxima, limit, by_kubelet) = match fields[..] {
        [1, line] => ([line, 0], [0; 2], 0, 0),
        [1, line, earlier] => ([line, earlier], [0; 2], 0, 0),
        [2, a, b, c, d, limit @ (1..)] => ([a, b], [c, d], limit, limit),
        [3, a, b, c, d, limit @ (1..), by_kubelet @ (1..)] => ([a, b], [c, d], limit, by_kubelet),
        _ => return None,
    };
    let size = |count: u64| (count > 0).then_some(Bytes(count));
    Some(Claims {
        lines: lines.map(size),
        maxima: maxima.map(size),
        limit: Bytes(limit),
        by_kubelet: Bytes(by_kubelet),
    })
}

impl fmt::Display for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("3")?;
        for size in self.lines.iter().chain(&self.maxima) {
            write!(f, " {}", size.unwrap_or_default())?;
        }
        write!(f, " {} {}", self.limit, self.by_kubelet)
    }
}
