//! Sets and releases the brake: `memory.high`, and the mark that says it is ours.
//!
//! A brake without a mark looks like someone else's, so nobody would ever release it. The agent
//! may arm while the keeper releases, and no lock can order them: the keeper's job is to act while
//! the agent is stuck. So each ends with a second step:
//!
//! ```text
//! arm:      mark, write the line, mark again
//! release:  write max, remove the mark, write max again if a line is back
//! ```
//!
//! If the line is written before the mark is removed, the release sees it and undoes it. If it is
//! written afterwards, so is the second mark. No interleaving of one arm and one release leaves an
//! unmarked brake; the tests try them all.

use std::io::Write;
use std::path::Path;

use nix::fcntl::OFlag;
use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::mark::MARK_XATTR;
use crate::mark::{Lines, Mark};
use crate::read::Cgroup;
use crate::units::{Bytes, Limit, page_size};

#[cfg(test)]
mod tests;

/// What `memory.high` and the mark say together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brake {
    Off,
    /// The mark is there but `memory.high` is `max`, as after systemd resets it in a resize.
    Marked,
    /// Ours. So is any number under a mark that cannot be understood.
    Armed(Bytes),
    /// Someone else's, such as the kubelet's MemoryQoS.
    Foreign(Bytes),
}

/// What a release found to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// There was no mark, so nothing was touched.
    Unmarked,
    /// Only a stale mark was removed.
    MarkDropped,
    /// A brake at this line was released.
    Freed(Bytes),
}

impl Cgroup {
    pub fn read_brake(&self) -> Result<Brake> {
        read_brake(self)
    }

    /// Sets or moves the brake. If the mark cannot be written, nothing is armed.
    ///
    /// A line below current usage blocks the caller while the kernel reclaims. A release from
    /// another thread does not wait for that, but two arms of one cgroup must not overlap.
    pub fn arm(&self, line: Bytes) -> Result<()> {
        // The kernel would round the line down, and it would no longer match its mark.
        if line.0 == 0 || !line.0.is_multiple_of(page_size().0) {
            let path = self.path().to_owned();
            return Err(Error::Unaligned { path, line });
        }
        arm(self, line)
    }

    /// Releases the brake if it is ours, and removes the mark. Never blocks in reclaim.
    pub fn release(&self) -> Result<Release> {
        release(self)
    }
}

/// The single system calls that the protocol is made of, so that tests can interleave them.
trait Steps {
    fn path(&self) -> &Path;
    fn read_high(&self) -> Result<Limit>;
    fn write_high(&self, high: Limit) -> Result<()>;
    fn read_mark(&self) -> Result<Option<Mark>>;
    fn write_mark(&self, lines: Lines) -> Result<()>;
    fn remove_mark(&self) -> Result<()>;
}

fn read_brake(cgroup: &impl Steps) -> Result<Brake> {
    // In this order, because a line is marked before it is written.
    let look = || {
        Ok(match (cgroup.read_high()?, cgroup.read_mark()?) {
            (Limit::Max, None) => Brake::Off,
            (Limit::Max, Some(_)) => Brake::Marked,
            (Limit::Bytes(high), Some(mark)) if mark.claims(high) => Brake::Armed(high),
            (Limit::Bytes(high), _) => Brake::Foreign(high),
        })
    };
    match look()? {
        // A release between the two reads makes our own line look foreign.
        Brake::Foreign(_) => look(),
        brake => Ok(brake),
    }
}

fn arm(cgroup: &impl Steps, line: Bytes) -> Result<()> {
    let previous = match read_brake(cgroup)? {
        Brake::Off | Brake::Marked => None,
        Brake::Armed(high) => Some(high).filter(|high| *high != line),
        Brake::Foreign(high) => {
            let path = cgroup.path().to_owned();
            return Err(Error::Foreign { path, high });
        }
    };
    let lines = Lines { line, previous };
    cgroup.write_mark(lines)?;
    cgroup.write_high(Limit::Bytes(line))?;
    if let Err(error) = cgroup.write_mark(lines) {
        // The first mark may be gone by now.
        cgroup.write_high(Limit::Max)?;
        return Err(error);
    }
    Ok(())
}

fn release(cgroup: &impl Steps) -> Result<Release> {
    if cgroup.read_mark()?.is_none() {
        return Ok(Release::Unmarked);
    }
    let outcome = match read_brake(cgroup)? {
        Brake::Off => return Ok(Release::Unmarked),
        Brake::Foreign(_) => return cgroup.remove_mark().map(|()| Release::MarkDropped),
        Brake::Marked => Release::MarkDropped,
        Brake::Armed(line) => {
            cgroup.write_high(Limit::Max)?;
            Release::Freed(line)
        }
    };
    cgroup.remove_mark()?;
    // It was `max` a moment ago, so a number here comes from an arm whose mark we may just have
    // removed. Comparing it with the mark that we read would miss a whole arm since that read.
    match cgroup.read_high()? {
        Limit::Max => Ok(outcome),
        Limit::Bytes(line) => cgroup.write_high(Limit::Max).map(|()| Release::Freed(line)),
    }
}

impl Steps for Cgroup {
    fn path(&self) -> &Path {
        Cgroup::path(self)
    }

    fn read_high(&self) -> Result<Limit> {
        self.read_memory_high()
    }

    fn write_high(&self, high: Limit) -> Result<()> {
        // Opened anew: writes to one open file take turns, and another may be stuck in reclaim.
        self.open_file("memory.high", OFlag::O_WRONLY | OFlag::O_TRUNC)?
            .write_all(format!("{high}\n").as_bytes())
            .map_err(|source| Error::io("write", self.path().join("memory.high"), source))
    }

    fn read_mark(&self) -> Result<Option<Mark>> {
        let mut raw = [0; 64];
        match fgetxattr(self.dir(), MARK_XATTR, &mut raw) {
            Ok(length) => Ok(Some(Mark::parse(&raw[..length]))),
            // Longer than any mark of version 1.
            Err(Errno::RANGE) => Ok(Some(Mark::Unknown)),
            // Cgroups have had user attributes since Linux 5.7.
            Err(Errno::NODATA | Errno::OPNOTSUPP) => Ok(None),
            Err(errno) => Err(Error::io("read the mark on", self.path().into(), errno)),
        }
    }

    fn write_mark(&self, lines: Lines) -> Result<()> {
        let raw = lines.to_string();
        fsetxattr(self.dir(), MARK_XATTR, raw.as_bytes(), XattrFlags::empty())
            .map_err(|errno| Error::io("write the mark on", self.path().into(), errno))
    }

    fn remove_mark(&self) -> Result<()> {
        match fremovexattr(self.dir(), MARK_XATTR) {
            Ok(()) | Err(Errno::NODATA) => Ok(()),
            Err(errno) => Err(Error::io("remove the mark on", self.path().into(), errno)),
        }
    }
}
