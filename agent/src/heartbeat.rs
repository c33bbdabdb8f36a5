//! The files between the engine and the keeper. One holds a lease: the instant on the node's
//! monotonic clock by which the engine will have written again, or has stopped. The keeper sleeps
//! until then, so the other is a FIFO that wakes it when it has to look sooner.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use memlift_policy::Moment;
use nix::errno::Errno;
use nix::libc::O_NONBLOCK;
use nix::sys::stat::Mode;
use nix::time::ClockId;
use nix::unistd::mkfifo;

/// The clock that all containers of a node share.
pub fn now() -> Moment {
    let time = ClockId::CLOCK_MONOTONIC.now();
    Moment(time.expect("Linux has a monotonic clock").into())
}

pub struct Heartbeat {
    lease: File,
    bell: File,
    written: Moment,
}

impl Heartbeat {
    /// Creates the files if their other user has not started yet.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || -> io::Result<Self> {
            let bell = path.with_added_extension("bell");
            match mkfifo(&bell, Mode::S_IRUSR | Mode::S_IWUSR) {
                Ok(()) | Err(Errno::EEXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
            // With both ends of the FIFO open, neither process depends on the other being there.
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(false);
            options.custom_flags(O_NONBLOCK);
            Ok(Self {
                lease: options.open(path)?,
                bell: options.open(bell)?,
                written: Moment::default(),
            })
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn write(&mut self, lease: Moment) -> io::Result<()> {
        let millis = lease.0.as_millis() as u64;
        self.lease.write_all_at(&millis.to_le_bytes(), 0)?;
        let lease = Moment(Duration::from_millis(millis));
        let before = std::mem::replace(&mut self.written, lease);
        // Judged after the write: a keeper that saw the last lease run out is in a long sleep.
        if lease < before || before <= now() {
            // It fails only if the FIFO is full, and then the keeper wakes anyway.
            let _ = self.bell.write(&[0]);
        }
        Ok(())
    }

    /// Becomes readable when the last [`Self::read`] is no longer a safe time to sleep until.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    /// A lease that cannot be read has run out.
    pub fn read(&mut self) -> Moment {
        // It fails when the bell has not rung.
        let _ = self.bell.read(&mut [0; 256]);
        let mut millis = [0; 8];
        let read = self.lease.read_exact_at(&mut millis, 0);
        read.map_or(Moment::default(), |()| {
            Moment(Duration::from_millis(u64::from_le_bytes(millis)))
        })
    }
}

#[cfg(test)]
mod tests {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

    use super::*;

    #[test]
    fn the_keeper_is_woken_only_when_it_would_oversleep() {
        let dir = tempfile::tempdir().unwrap();
        let open = || Heartbeat::open(&dir.path().join("heartbeat")).unwrap();
        let (mut engine, mut keeper) = (open(), open());
        let hours = |count: u64| Moment(Duration::from_secs(now().0.as_secs() + count * 3600));
        assert_eq!(keeper.read(), Moment::default());
        for (lease, wakes, case) in [
            (hours(2), true, "the first"),
            (hours(3), false, "a longer one"),
            (hours(1), true, "a shorter one"),
            (Moment::default(), true, "the last"),
            (hours(1), true, "one after a lapse"),
        ] {
            engine.write(lease).unwrap();
            let mut bell = [PollFd::new(keeper.bell(), PollFlags::POLLIN)];
            assert_eq!(
                poll(&mut bell, PollTimeout::ZERO),
                Ok(wakes.into()),
                "{case}"
            );
            assert_eq!(keeper.read(), lease, "{case}");
        }
    }
}
