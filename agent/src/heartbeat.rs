//! The file between the engine and the keeper. It holds a lease: the instant on the node's
//! monotonic clock by which the engine will have written again, or has stopped.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use memlift_policy::Moment;
use nix::time::ClockId;

/// The clock that all containers of a node share.
pub fn now() -> Moment {
    let time = ClockId::CLOCK_MONOTONIC.now();
    Moment(time.expect("Linux has a monotonic clock").into())
}

pub struct Heartbeat(File);

impl Heartbeat {
    /// Creates the file if its other user has not started yet.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        options
            .open(path)
            .map(Self)
            .with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn write(&self, lease: Moment) -> io::Result<()> {
        self.0
            .write_all_at(&(lease.0.as_millis() as u64).to_le_bytes(), 0)
    }

    /// A lease that cannot be read has run out.
    pub fn read(&self) -> Moment {
        let mut millis = [0; 8];
        let read = self.0.read_exact_at(&mut millis, 0);
        read.map_or(Moment::default(), |()| {
            Moment(Duration::from_millis(u64::from_le_bytes(millis)))
        })
    }
}
