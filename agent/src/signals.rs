//! SIGTERM and SIGINT for the subcommands that run no async runtime.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;

pub struct Termination(SignalFd);

impl Termination {
    /// As process 1 of a container, a program gets no signal that it has not asked for.
    pub fn catch() -> nix::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        signals.thread_block()?;
        SignalFd::new(&signals).map(Self)
    }

    pub fn wait(&self) -> nix::Result<()> {
        self.0.read_signal().map(drop)
    }

    /// Waits until `timeout` passes or `other` is readable.
    pub fn comes_before(&self, timeout: Duration, other: BorrowedFd) -> nix::Result<bool> {
        // Rounded up, or the caller would spin through its last millisecond.
        let timeout = PollTimeout::try_from(timeout.as_millis() + 1).unwrap_or(PollTimeout::MAX);
        let mut files = [self.0.as_fd(), other].map(|file| PollFd::new(file, PollFlags::POLLIN));
        match poll(&mut files, timeout) {
            Err(Errno::EINTR) => Ok(false),
            ready => ready.map(|_| files[0].any() == Some(true)),
        }
    }
}
