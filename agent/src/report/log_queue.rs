//! A bounded queue of log lines, and the one thread that may block on writing them.
//!
//! tracing-appender does not fit: when its queue is full at exit it says so on standard output,
//! which is the pipe that is full.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};

/// In bytes, some 700 lines. The writer holds as much again while it is blocked.
const CAPACITY: usize = 128 * 1024;

#[derive(Default)]
pub struct LogQueue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    /// Lines that did not fit, since the writer last took some.
    lost: u64,
    writer: Writer,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Writer {
    #[default]
    Idle,
    Busy(ThreadId),
}

impl State {
    fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.lost == 0
    }
}

impl LogQueue {
    /// `report_lost` gets the count of dropped lines once `output` takes more. It may log.
    pub fn spawn_writer(
        self: &Arc<Self>,
        mut output: impl Write + Send + 'static,
        report_lost: impl Fn(u64) + Send + 'static,
    ) -> io::Result<()> {
        let queue = Arc::clone(self);
        // The thread inherits this mask. The keeper reads SIGTERM from a signalfd, and a thread that
        // left it unblocked would take it instead, with the brakes still on.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let spawned = thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                let (lines, lost) = queue.take();
                if lost > 0 {
                    report_lost(lost);
                }
                // There is nowhere to report a log that cannot be written.
                let _ = output.write_all(&lines);
            }
        });
        mask.thread_set_mask()?;
        spawned.map(drop)
    }

    /// Gives up after `timeout`.
    pub fn wait_until_written(&self, timeout: Duration) {
        let unwritten = |state: &mut State| !state.is_empty() || state.writer != Writer::Idle;
        drop(
            self.changed
                .wait_timeout_while(self.lock(), timeout, unwritten),
        );
    }

    /// Waits for lines, or for the loss of some.
    fn take(&self) -> (Vec<u8>, u64) {
        let mut state = self.lock();
        state.writer = Writer::Idle;
        self.changed.notify_all();
        let mut state = self
            .changed
            .wait_while(state, |state| state.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        state.writer = Writer::Busy(thread::current().id());
        (
            std::mem::take(&mut state.lines),
            std::mem::take(&mut state.lost),
        )
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each write is one line, which is kept or dropped whole.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.lock();
        // The count of lost lines must not be lost itself.
        let from_writer = state.writer == Writer::Busy(thread::current().id());
        if from_writer || state.lines.len() + line.len() <= CAPACITY {
            state.lines.extend_from_slice(line);
        } else {
            state.lost += 1;
        }
        self.changed.notify_all();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use nix::sys::signal::Signal;

    use super::*;

    #[test]
    fn the_writer_takes_no_signal_and_its_creator_still_does() {
        let blocks_sigterm = || SigSet::thread_get_mask().unwrap().contains(Signal::SIGTERM);
        let queue = Arc::new(LogQueue::default());
        let (sender, reports) = mpsc::channel();
        let report = move |lost| sender.send((lost, blocks_sigterm())).unwrap();
        queue.spawn_writer(io::sink(), report).unwrap();
        assert!(!blocks_sigterm());

        (&*queue).write_all(&vec![0; CAPACITY + 1]).unwrap();
        assert_eq!(reports.recv_timeout(Duration::from_secs(60)), Ok((1, true)));
    }
}
