//! The three cgroups of the pod, and what single reads and writes do to them.

use std::ops::{Index, IndexMut};

use memlift_api::Bytes;
use memlift_cgroup::{self as cgroup, Claims, Limit, Mark};
use memlift_engine::limits_for_policy;
use memlift_policy::Limits;

use crate::story::{SIDE_LIMIT, Story};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum Id {
    App,
    Side,
    Pod,
}

pub(crate) const CONTAINERS: [Id; 2] = [Id::App, Id::Side];
pub(crate) const ALL: [Id; 3] = [Id::App, Id::Side, Id::Pod];

/// The files that hold a `memory.max` go by number: the cgroup's own, then crun's leaf.
pub(crate) const OWN: usize = 0;
pub(crate) const LEAF: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    ReadLoad,
    ReadPopulated,
    ReadHigh,
    ReadMax,
    ReadMark,
    WriteHigh(Option<Bytes>),
    WriteMax(usize, Bytes),
    WriteMark(Option<Claims>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Answer {
    Load { pinned: Bytes, shmem: Bytes },
    Populated(bool),
    High(Option<Bytes>),
    Max([Option<Bytes>; 2]),
    Mark(Option<Claims>),
    Written,
}

/// One `memory.max`. The kernel knows only its value; the rest is the truth that checks go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Max {
    pub(crate) value: Bytes,
    /// The value without its margin.
    pub(crate) limit: Bytes,
    pub(crate) by_kubelet: Bytes,
}

impl Max {
    pub(crate) fn plain(value: Bytes) -> Self {
        Self {
            value,
            limit: value,
            by_kubelet: value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cgroup {
    pub(crate) files: [Option<Max>; 2],
    pub(crate) high: Option<Bytes>,
    pub(crate) mark: Option<Claims>,
    /// Without what its children hold.
    pub(crate) held: Bytes,
    pub(crate) is_populated: bool,
    /// Whether a race has made memlift write over the kubelet's limit, and it has yet to learn that.
    pub(crate) is_lost: bool,
}

impl Cgroup {
    pub(crate) fn files(&self) -> impl Iterator<Item = &Max> {
        self.files.iter().flatten()
    }

    pub(crate) fn file(&self, file: usize) -> Max {
        self.files[file].expect("only files that were read are written")
    }

    /// The `memory.max` that binds.
    pub(crate) fn max(&self) -> Bytes {
        (self.files()).fold(Bytes::MAX, |least, file| least.min(file.value))
    }

    /// Whether the mark is wrong about what the kubelet last wrote. Between crun's two writes, the
    /// first will do for the leaf too.
    pub(crate) fn is_misread(&self) -> bool {
        let written = |it: &Max| [it.by_kubelet, self.file(OWN).by_kubelet];
        (self.files()).any(|it| !written(it).contains(&self.explain(it.value).by_kubelet))
    }

    /// What anyone who knows only the mark makes of this value of `memory.max`.
    pub(crate) fn explain(&self, max: Bytes) -> Limits {
        let mark = self.mark.map(Mark::Known);
        let limits = cgroup::Limits::new(limit(Some(max)), limit(self.high), mark);
        limits_for_policy(limits).expect("it has a limit")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    cgroups: [Cgroup; 3],
    tmpfs: bool,
}

impl Kernel {
    pub(crate) fn new(story: &Story) -> Self {
        let cgroup = |limit, has_leaf: bool| Cgroup {
            files: [true, has_leaf].map(|exists| exists.then(|| Max::plain(limit))),
            high: None,
            mark: None,
            held: Bytes::ZERO,
            is_populated: true,
            is_lost: false,
        };
        Self {
            cgroups: [
                cgroup(story.limit, story.crun),
                cgroup(SIDE_LIMIT, false),
                cgroup(story.limit + SIDE_LIMIT, false),
            ],
            tmpfs: story.tmpfs,
        }
    }

    pub(crate) fn held(&self, id: Id) -> Bytes {
        match id {
            Id::Pod => self[Id::App].held + self[Id::Side].held,
            _ => self[id].held,
        }
    }

    /// A line does not come into this: it only slows growth, and enough threads creep past it.
    pub(crate) fn can_hold(&self, id: Id, size: Bytes) -> bool {
        let in_pod = self.held(Id::Pod) - self[id].held + size;
        self[id].is_populated && size <= self[id].max() && in_pod <= self[Id::Pod].max()
    }

    /// What the containers may hold, or have left behind.
    pub(crate) fn needed(&self) -> Bytes {
        CONTAINERS
            .map(|id| self[id].max().max(self[id].held))
            .into_iter()
            .sum()
    }

    /// By how much the pod's limit falls short of that, a missing page aside.
    pub(crate) fn shortage(&self) -> Bytes {
        (self.needed() - self[Id::Pod].max()).nearest_mib()
    }

    pub(crate) fn would_kill(&self, id: Id, max: Bytes) -> bool {
        self[id].is_populated && self.held(id) > max
    }

    pub(crate) fn write_max(&mut self, id: Id, file: usize, max: Max) {
        if self.would_kill(id, max.value) {
            let victim = if id == Id::Pod { Id::App } else { id };
            if self.tmpfs && victim == Id::App {
                self[victim].is_populated = false;
            } else {
                self[victim].held = Bytes::ZERO;
            }
        }
        self[id].files[file] = Some(max);
    }

    /// One of memlift's operations. `limit` is what the writer of a `memory.max` means to be no margin.
    pub(crate) fn apply(&mut self, id: Id, op: Op, limit: Option<Bytes>) -> Answer {
        match op {
            Op::ReadLoad => {
                let has_files = self.tmpfs && id != Id::Side;
                let shmem = if has_files {
                    self[Id::App].held
                } else {
                    Bytes::ZERO
                };
                let pinned = self.held(id);
                return Answer::Load { pinned, shmem };
            }
            Op::ReadPopulated => return Answer::Populated(self[id].is_populated),
            Op::ReadHigh => return Answer::High(self[id].high),
            Op::ReadMax => return Answer::Max(self[id].files.map(|it| Some(it?.value))),
            Op::ReadMark => return Answer::Mark(self[id].mark),
            Op::WriteHigh(high) => self[id].high = high,
            Op::WriteMark(mark) => self[id].mark = mark,
            Op::WriteMax(file, value) => {
                let mut max = self[id].file(file);
                (max.value, max.limit) = (value, limit.unwrap_or(max.limit).min(value));
                self.write_max(id, file, max);
            }
        }
        Answer::Written
    }

    pub(crate) fn has_loss(&self) -> bool {
        self.cgroups.iter().any(|it| it.is_lost)
    }

    /// A lost write excuses nothing once the mark is right again.
    pub(crate) fn forget_repaired_losses(&mut self) {
        for cgroup in &mut self.cgroups {
            cgroup.is_lost = cgroup.is_lost && cgroup.is_misread();
        }
    }
}

impl Index<Id> for Kernel {
    type Output = Cgroup;

    fn index(&self, id: Id) -> &Cgroup {
        &self.cgroups[id as usize]
    }
}

impl IndexMut<Id> for Kernel {
    fn index_mut(&mut self, id: Id) -> &mut Cgroup {
        &mut self.cgroups[id as usize]
    }
}

pub(crate) fn limit(size: Option<Bytes>) -> Limit {
    size.map_or(Limit::Max, |size| Limit::Bytes(cgroup::Bytes(size.0)))
}
