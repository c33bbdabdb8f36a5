//! A handle on one cgroup, and typed reads of its files.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{self, OFlag};
use nix::libc::EOPNOTSUPP;
use nix::sys::stat::Mode;

use crate::error::{Error, Result};
use crate::names;
use crate::parse::{self, Parsed};
use crate::parse::{MemoryEvents, MemoryStat, Pressure};
use crate::units::{Bytes, Limit};

/// A file that holds a cgroup's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxFile {
    Own,
    /// crun keeps the processes in a leaf below the container's scope, and limits both.
    CrunLeaf,
}

impl MaxFile {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Own => "memory.max",
            Self::CrunLeaf => "container/memory.max",
        }
    }
}

/// One cgroup. It holds a single descriptor, for the directory, so it can never come to mean a
/// later cgroup of the same name. Share it between threads in an `Arc`.
#[derive(Debug)]
pub struct Cgroup {
    path: PathBuf,
    dir: OwnedFd,
}

/// One sample of a cgroup's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// `memory.current`.
    pub current: Bytes,
    /// What reclaim cannot free: anonymous memory, tmpfs, sockets and the kernel's own.
    pub pinned: Bytes,
    pub stat: MemoryStat,
}

impl Usage {
    /// The counters cannot be read at one instant. Cache that grew or vanished around the read of
    /// `stat` is missing from the lesser `current`, so it is not taken for pinned memory.
    fn between(before: Bytes, stat: MemoryStat, after: Bytes) -> Self {
        let current = before.min(after);
        let pinned = [stat.active_file, stat.inactive_file, stat.slab_reclaimable]
            .into_iter()
            .flatten()
            .fold(current.0, |rest, part| rest.saturating_sub(part.0));
        Self {
            current,
            pinned: Bytes(pinned),
            stat,
        }
    }

    /// What the kubelet counts against its eviction thresholds.
    pub fn working_set(&self) -> Bytes {
        let inactive = self.stat.inactive_file.unwrap_or_default();
        Bytes(self.current.0.saturating_sub(inactive.0))
    }
}

/// An open `memory.current`, which costs one system call to read.
#[derive(Debug)]
pub struct Gauge {
    path: PathBuf,
    file: File,
}

impl Gauge {
    pub fn read(&self) -> Result<Bytes> {
        let mut content = [0; 32];
        let length = self
            .file
            .read_at(&mut content, 0)
            .map_err(|source| Error::io("read", self.path.clone(), source))?;
        parse::bytes(&String::from_utf8_lossy(&content[..length])).map_err(|line| Error::Parse {
            path: self.path.clone(),
            line: line.to_owned(),
        })
    }
}

impl Cgroup {
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        // Not O_PATH: extended attributes cannot be reached through such a descriptor.
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        match fcntl::open(&path, flags, Mode::empty()) {
            Ok(dir) => Ok(Self { path, dir }),
            Err(errno) => Err(Error::io("open", path, errno)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Usage and pinned memory, erring on the low side while they change.
    pub fn read_usage(&self) -> Result<Usage> {
        let before = self.read_memory_current()?;
        let stat = self.read_memory_stat()?;
        Ok(Usage::between(before, stat, self.read_memory_current()?))
    }

    pub fn read_memory_current(&self) -> Result<Bytes> {
        self.read("memory.current", parse::bytes)
    }

    pub fn open_gauge(&self) -> Result<Gauge> {
        Ok(Gauge {
            path: self.path.join("memory.current"),
            file: self.open_file("memory.current", OFlag::O_RDONLY)?,
        })
    }

    /// The limit in force. crun sets it on a scope and on the scope's leaf, one after the other.
    pub fn read_memory_max(&self) -> Result<Limit> {
        let values = self.read_max_files()?.into_iter().map(|(_, max)| max);
        Ok(values.fold(Limit::Max, Limit::min))
    }

    /// A leaf with no limit of its own is left out.
    pub(crate) fn read_max_files(&self) -> Result<Vec<(MaxFile, Limit)>> {
        let mut files = vec![(MaxFile::Own, self.read(MaxFile::Own.name(), parse::limit)?)];
        if self.may_have_crun_leaf() {
            let leaf = self.read_optional(MaxFile::CrunLeaf.name(), parse::limit)?;
            files.extend(
                leaf.filter(|max| *max != Limit::Max)
                    .map(|max| (MaxFile::CrunLeaf, max)),
            );
        }
        Ok(files)
    }

    pub fn read_memory_high(&self) -> Result<Limit> {
        self.read("memory.high", parse::limit)
    }

    /// `None` if the kernel does not account for swap.
    pub fn read_memory_swap_max(&self) -> Result<Option<Limit>> {
        self.read_optional("memory.swap.max", parse::limit)
    }

    pub fn read_memory_stat(&self) -> Result<MemoryStat> {
        self.read("memory.stat", parse::stat)
    }

    pub fn read_memory_events(&self) -> Result<MemoryEvents> {
        self.read("memory.events", parse::events)
    }

    /// How much of `events.oom` was at the limit of a cgroup that the container made inside itself.
    /// It errs on the low side: the kernel counts locally first, and `events` were read before.
    pub fn read_nested_oom(&self, events: MemoryEvents) -> Result<u64> {
        let local = |file| Ok(self.read_optional(file, parse::events)?.map(|it| it.oom));
        let Some(own) = local("memory.events.local")? else {
            return Ok(0);
        };
        let mut in_leaf = 0;
        if self.may_have_crun_leaf() {
            match local("container/memory.events.local")? {
                Some(count) => in_leaf = count,
                // An empty leaf may have been removed, and its count with it.
                None if !self.read_populated()? => return Ok(0),
                None => {}
            }
        }
        Ok(events.oom.saturating_sub(own).saturating_sub(in_leaf))
    }

    /// Whether an OOM kill takes every process in the cgroup. crun sets that on its leaf alone.
    pub fn read_memory_oom_group(&self) -> Result<bool> {
        let of_leaf = || self.read_optional("container/memory.oom.group", parse::flag);
        Ok(self.read("memory.oom.group", parse::flag)?
            || (self.may_have_crun_leaf() && of_leaf()? == Some(true)))
    }

    /// `None` if PSI is off.
    pub fn read_memory_pressure(&self) -> Result<Option<Pressure>> {
        match self.read_optional("memory.pressure", parse::pressure) {
            // Some kernels booted with psi=0 keep the file and refuse the read.
            Err(Error::Io { source, .. }) if source.raw_os_error() == Some(EOPNOTSUPP) => Ok(None),
            other => other,
        }
    }

    /// Whether any process lives in this cgroup or below it.
    pub fn read_populated(&self) -> Result<bool> {
        self.read("cgroup.events", parse::populated)
    }

    pub(crate) fn may_have_crun_leaf(&self) -> bool {
        names::name(&self.path).ends_with(".scope")
    }

    pub(crate) fn dir(&self) -> BorrowedFd<'_> {
        self.dir.as_fd()
    }

    pub(crate) fn open_file(&self, file: &str, flags: OFlag) -> Result<File> {
        fcntl::openat(&self.dir, file, flags | OFlag::O_CLOEXEC, Mode::empty())
            .map(File::from)
            .map_err(|errno| Error::io("open", self.path.join(file), errno))
    }

    fn read<T>(&self, file: &str, parse: fn(&str) -> Parsed<'_, T>) -> Result<T> {
        let mut content = Vec::with_capacity(4096);
        self.open_file(file, OFlag::O_RDONLY)?
            // A bare `File` would spend two more system calls on a size that cgroup files lack.
            .take(u64::MAX)
            .read_to_end(&mut content)
            .map_err(|source| Error::io("read", self.path.join(file), source))?;
        parse(&String::from_utf8_lossy(&content)).map_err(|line| Error::Parse {
            path: self.path.join(file),
            line: line.to_owned(),
        })
    }

    fn read_optional<T>(&self, file: &str, parse: fn(&str) -> Parsed<'_, T>) -> Result<Option<T>> {
        match self.read(file, parse) {
            // Only a file that is always there can tell a missing feature from a removed cgroup.
            Err(Error::Gone { .. }) => self.open_file("memory.max", OFlag::O_PATH).map(|_| None),
            other => other.map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_that_changes_between_reads_is_not_pinned() {
        let no_cache = MemoryStat::default();
        let vanished = Usage::between(Bytes(900), no_cache, Bytes(100));
        let grew = Usage::between(Bytes(100), no_cache, Bytes(900));
        assert_eq!((vanished.pinned, grew.pinned), (Bytes(100), Bytes(100)));
    }
}
