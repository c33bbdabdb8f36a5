//! What `memory.max`, `memory.high` and the mark say together.

use crate::error::{Error, Result};
use crate::files::Files;
use crate::mark::Mark;
use crate::read::MaxFile;
use crate::units::{Bytes, Limit};

/// Whose `memory.high` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brake {
    Off,
    /// Ours. So is any number under a mark that cannot be understood.
    Armed(Bytes),
    /// Someone else's, such as the kubelet's MemoryQoS.
    Foreign(Bytes),
}

/// A cgroup's limits as they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The last `memory.max` that was not memlift's.
    pub by_kubelet: Limit,
    /// `memory.max` without memlift's margin.
    pub limit: Limit,
    pub max: Limit,
    pub brake: Brake,
    pub is_marked: bool,
}

impl Limits {
    pub fn new(max: Limit, high: Limit, mark: Option<Mark>) -> Self {
        let [limit, by_kubelet] = mark.map_or([max; 2], |mark| mark.beneath(max));
        Self {
            by_kubelet,
            limit,
            max,
            is_marked: mark.is_some(),
            brake: match high {
                Limit::Max => Brake::Off,
                Limit::Bytes(high) if mark.is_some_and(|it| it.claims(high)) => Brake::Armed(high),
                Limit::Bytes(high) => Brake::Foreign(high),
            },
        }
    }

    /// The mark is read on both sides of the files, because another thread may be writing all three.
    pub fn read(cgroup: &dyn Files) -> Result<Self> {
        let mut mark = cgroup.read_mark()?;
        loop {
            let seen = Seen::under(mark, cgroup)?;
            if std::mem::replace(&mut mark, cgroup.read_mark()?) == mark {
                return Ok(seen.in_force());
            }
        }
    }
}

/// The limits by each file that holds a `memory.max`. The cgroup's own comes first.
pub(crate) struct Seen(pub(crate) Vec<(MaxFile, Limits)>);

impl Seen {
    pub(crate) fn under(mark: Option<Mark>, cgroup: &dyn Files) -> Result<Self> {
        let (high, files) = (cgroup.read_high()?, cgroup.read_max()?.into_iter());
        let by_file = files.map(|(file, max)| (file, Limits::new(max, high, mark)));
        Ok(Self(by_file.collect()))
    }

    pub(crate) fn in_force(&self) -> Limits {
        let least = |all: Limits, (_, one): &(MaxFile, Limits)| Limits {
            by_kubelet: all.by_kubelet.min(one.by_kubelet),
            limit: all.limit.min(one.limit),
            max: all.max.min(one.max),
            ..all
        };
        self.0.iter().fold(self.0[0].1, least)
    }
}

/// As near to a compare-and-swap as the kernel offers. If the kubelet writes between these two
/// calls, its value is lost until the policy's ledger learns of it from the pod's status.
pub(crate) fn swap_max(cgroup: &dyn Files, file: MaxFile, from: Limit, to: Limit) -> Result<()> {
    if !cgroup.read_max()?.contains(&(file, from)) {
        let path = cgroup.path().to_owned();
        return Err(Error::Overtaken { path });
    }
    cgroup.write_max(file, to)
}
