//! `Files` that answer from a log, and stop the code under test at its first new operation.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};

use memlift_api::Bytes;
use memlift_cgroup::{self as cgroup, Claims, Error, Files, Limit, Load, Mark, MaxFile, Result};

use crate::kernel::{Answer, Id, Op, limit};
use crate::story::Sabotage;

/// By their numbers in the kernel.
const FILES: [MaxFile; 2] = [MaxFile::Own, MaxFile::CrunLeaf];

pub(crate) type Entry = (Id, Op, Answer);

pub(crate) struct Replay<'a> {
    left: Cell<&'a [Entry]>,
    next: Cell<Option<(Id, Op)>>,
    sabotage: Option<Sabotage>,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(log: &'a [Entry], sabotage: Option<Sabotage>) -> Self {
        Self {
            left: Cell::new(log),
            next: Cell::new(None),
            sabotage,
        }
    }

    pub(crate) fn open(&'a self, id: Id) -> Replayed<'a> {
        Replayed {
            replay: self,
            id,
            first_max: Cell::new(None),
        }
    }

    /// `None` if the code ran to its end.
    pub(crate) fn next(&self) -> Option<(Id, Op)> {
        self.next.get()
    }
}

pub(crate) struct Replayed<'a> {
    replay: &'a Replay<'a>,
    id: Id,
    first_max: Cell<Option<Answer>>,
}

impl Replayed<'_> {
    /// Past the log's end everything fails, and whatever the code then does is thrown away.
    fn ask(&self, op: Op) -> Result<Answer> {
        let Replay { left, next, .. } = self.replay;
        if let Some((&(id, logged, answer), rest)) = left.get().split_first() {
            assert_eq!((id, logged), (self.id, op), "the code is not deterministic");
            left.set(rest);
            return Ok(answer);
        }
        next.set(next.get().or(Some((self.id, op))));
        Err(Error::Io {
            action: "replay",
            path: PathBuf::new(),
            source: io::ErrorKind::WouldBlock.into(),
        })
    }
}

/// The log's operation was the same, so its answer is of the right kind.
macro_rules! take {
    ($answer:expr, $pattern:pat => $value:expr) => {
        match $answer {
            $pattern => Ok($value),
            other => unreachable!("{other:?}"),
        }
    };
}

impl Files for Replayed<'_> {
    fn path(&self) -> &Path {
        Path::new("")
    }

    fn read_load(&self) -> Result<Load> {
        take!(self.ask(Op::ReadLoad)?, Answer::Load { pinned, shmem } => Load {
            pinned: cgroup::Bytes(pinned.0),
            shmem: cgroup::Bytes(shmem.0),
        })
    }

    fn read_populated(&self) -> Result<bool> {
        take!(self.ask(Op::ReadPopulated)?, Answer::Populated(it) => it)
    }

    fn read_high(&self) -> Result<Limit> {
        take!(self.ask(Op::ReadHigh)?, Answer::High(high) => limit(high))
    }

    fn write_high(&self, high: Limit) -> Result<()> {
        self.ask(Op::WriteHigh(size(high))).map(drop)
    }

    fn read_max(&self) -> Result<Vec<(MaxFile, Limit)>> {
        let answer = match self.first_max.get() {
            Some(stale) if self.replay.sabotage == Some(Sabotage::StaleCompare) => stale,
            _ => self.ask(Op::ReadMax)?,
        };
        self.first_max.set(Some(answer));
        take!(answer, Answer::Max(values) => {
            let values = values.into_iter().flatten().map(|it| limit(Some(it)));
            FILES.into_iter().zip(values).collect()
        })
    }

    fn write_max(&self, file: MaxFile, max: Limit) -> Result<()> {
        let file = usize::from(file == MaxFile::CrunLeaf);
        let max = size(max).expect("memlift never removes a limit");
        self.ask(Op::WriteMax(file, max)).map(drop)
    }

    fn read_mark(&self) -> Result<Option<Mark>> {
        take!(self.ask(Op::ReadMark)?, Answer::Mark(claims) => claims.map(Mark::Known))
    }

    fn write_mark(&self, claims: Option<Claims>) -> Result<()> {
        self.ask(Op::WriteMark(claims)).map(drop)
    }
}

fn size(limit: Limit) -> Option<Bytes> {
    limit.bytes().map(|size| Bytes(size.0))
}
