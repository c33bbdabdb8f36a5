//! The single reads and writes that setting and releasing a cgroup's limits are made of. The
//! simulator and the model checker put kernels of their own behind them.

use std::io::Write;
use std::path::Path;

use nix::fcntl::OFlag;
use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::mark::{Claims, MARK_XATTR, Mark};
use crate::read::{Cgroup, MaxFile};
use crate::units::{Bytes, Limit};

/// What a cgroup holds that reclaim cannot free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Load {
    pub pinned: Bytes,
    /// The part of that which is in a tmpfs, and so can outlive its writer.
    pub shmem: Bytes,
}

pub trait Files {
    fn path(&self) -> &Path;
    fn read_load(&self) -> Result<Load>;
    /// Whether any process lives in the cgroup or below it.
    fn read_populated(&self) -> Result<bool>;
    fn read_high(&self) -> Result<Limit>;
    /// A value below current usage blocks the caller while the kernel reclaims.
    fn write_high(&self, high: Limit) -> Result<()>;
    fn read_max(&self) -> Result<Vec<(MaxFile, Limit)>>;
    /// It blocks likewise, and a value below pinned memory kills.
    fn write_max(&self, file: MaxFile, max: Limit) -> Result<()>;
    fn read_mark(&self) -> Result<Option<Mark>>;
    /// `None` removes it.
    fn write_mark(&self, claims: Option<Claims>) -> Result<()>;
}

impl Files for Cgroup {
    fn path(&self) -> &Path {
        Cgroup::path(self)
    }

    fn read_load(&self) -> Result<Load> {
        self.read_usage().map(|usage| Load {
            pinned: usage.pinned,
            shmem: usage.stat.shmem.unwrap_or_default(),
        })
    }

    fn read_populated(&self) -> Result<bool> {
        Cgroup::read_populated(self)
    }

    fn read_high(&self) -> Result<Limit> {
        self.read_memory_high()
    }

    fn write_high(&self, high: Limit) -> Result<()> {
        write_file(self, "memory.high", high)
    }

    fn read_max(&self) -> Result<Vec<(MaxFile, Limit)>> {
        self.read_max_files()
    }

    fn write_max(&self, file: MaxFile, max: Limit) -> Result<()> {
        write_file(self, file.name(), max)
    }

    fn read_mark(&self) -> Result<Option<Mark>> {
        let mut raw = [0; 128];
        match fgetxattr(self.dir(), MARK_XATTR, &mut raw) {
            Ok(length) => Ok(Some(Mark::parse(&raw[..length]))),
            // Longer than any mark of a known version.
            Err(Errno::RANGE) => Ok(Some(Mark::Unknown)),
            // Cgroups have had user attributes since Linux 5.7.
            Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(None),
            Err(errno) => Err(Error::io("read the mark on", self.path().into(), errno)),
        }
    }

    fn write_mark(&self, claims: Option<Claims>) -> Result<()> {
        let written = match claims.map(|claims| claims.to_string()) {
            Some(raw) => fsetxattr(self.dir(), MARK_XATTR, raw.as_bytes(), XattrFlags::empty()),
            None => fremovexattr(self.dir(), MARK_XATTR),
        };
        match written {
            Ok(()) | Err(Errno::NODATA) => Ok(()),
            Err(errno) => Err(Error::io("write the mark on", self.path().into(), errno)),
        }
    }
}

fn write_file(cgroup: &Cgroup, file: &str, value: Limit) -> Result<()> {
    // Opened anew: writes to one open file take turns, and another may be stuck in reclaim.
    cgroup
        .open_file(file, OFlag::O_WRONLY | OFlag::O_TRUNC)?
        .write_all(format!("{value}\n").as_bytes())
        .map_err(|source| Error::io("write", cgroup.path().join(file), source))
}
