//! The log, as text or JSON. Lines pass through a bounded queue to a thread of their own, so that
//! a full pipe delays no resize and no release of a brake.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use memlift_engine::Note;
use memlift_options::{LogFormat, LogOptions};
use memlift_policy::{LogLine, Moment, Subject};
use tracing::{Dispatch, Level, dispatcher, error, info, warn};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::log_queue::LogQueue;
use super::wording::{self, LogStep};
use crate::heartbeat;

/// How long an exit waits for a reader to take the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs a daemon with its log on standard output, and returns its exit code.
pub fn run_logged(
    options: &LogOptions,
    daemon: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<i32> {
    let (dispatch, queue) = start(options, io::stdout()).context("cannot start the log")?;
    dispatcher::set_global_default(dispatch)?;
    let result = daemon();
    if let Err(failure) = &result {
        // Not left to `main`, which would block on standard error.
        error!("{failure:#}");
    }
    queue.wait_until_written(FLUSH_TIMEOUT);
    Ok(result.is_err().into())
}

fn start(
    options: &LogOptions,
    output: impl Write + Send + 'static,
) -> io::Result<(Dispatch, Arc<LogQueue>)> {
    let queue = Arc::new(LogQueue::default());
    let dispatch = format_into(Arc::clone(&queue), options);
    let own = dispatch.clone();
    queue.spawn_writer(output, move |lost_lines| {
        dispatcher::with_default(&own, || {
            error!(
                lost_lines,
                "the log was not read fast enough, so lines were dropped"
            );
        });
    })?;
    Ok((dispatch, queue))
}

fn format_into(queue: Arc<LogQueue>, options: &LogOptions) -> Dispatch {
    // The libraries repeat errors that the agent reports in its own words.
    let libraries = if options.log_level >= Level::DEBUG {
        options.log_level.into()
    } else {
        LevelFilter::OFF
    };
    let filter = Targets::new()
        .with_default(libraries)
        .with_target("memlift", options.log_level);
    let registry = tracing_subscriber::registry().with(filter);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(queue);
    match options.log_format {
        LogFormat::Text => registry.with(lines).into(),
        LogFormat::Json => registry.with(lines.json()).into(),
    }
}

pub fn line(subject: Option<&Subject>, line: &LogLine) {
    let (step, message) = wording::log_line(line);
    let caught_at = match line {
        LogLine::Patched(_, caught_at) => *caught_at,
        _ => None,
    };
    write(step, subject, caught_at, &message);
}

pub fn note(note: &Note) {
    let (step, message) = wording::note(note);
    write(step, None, None, &message);
}

fn write(step: LogStep, subject: Option<&Subject>, caught_at: Option<Moment>, message: &str) {
    let pod = subject.map(|subject| subject.pod.to_string());
    let container = subject.and_then(|subject| subject.container.as_deref());
    let since_caught_us = caught_at.map(|at| heartbeat::now().since(at).as_micros() as u64);
    match step {
        LogStep::Failed | LogStep::Node => warn!(step = step.code(), pod, container, "{message}"),
        _ => info!(
            step = step.code(),
            pod, container, since_caught_us, "{message}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::sync::mpsc;
    use std::thread;

    use serde_json::Value;

    use super::*;

    /// Only a failing test waits this long.
    const TIMEOUT: Duration = Duration::from_secs(60);

    #[test]
    fn an_unread_pipe_blocks_nobody_and_each_line_is_written_or_counted() {
        // Several times what the pipe and the queue hold together, with pages of any size.
        const LINES: u64 = 4000;
        let options = LogOptions {
            log_format: LogFormat::Json,
            log_level: Level::ERROR,
        };
        let (reader, pipe) = io::pipe().unwrap();
        let (dispatch, _queue) = start(&options, pipe).unwrap();
        let (done, logged) = mpsc::channel();
        thread::spawn(move || {
            let _default = dispatcher::set_default(&dispatch);
            let filler = "x".repeat(1000);
            (0..LINES).for_each(|number| error!(number, filler));
            done.send(()).unwrap();
        });
        logged.recv_timeout(TIMEOUT).expect("logging blocked");

        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(reader).lines();
            lines.try_for_each(|line| sender.send(line.unwrap()))
        });
        let (mut written, mut lost) = (Vec::new(), 0);
        while written.len() as u64 + lost < LINES {
            let line = lines.recv_timeout(TIMEOUT).expect("lines went uncounted");
            let fields = &serde_json::from_str::<Value>(&line).unwrap()["fields"];
            written.extend(fields["number"].as_u64());
            lost += fields["lost_lines"].as_u64().unwrap_or(0);
        }
        assert_eq!(written.len() as u64 + lost, LINES);
        assert!(written.is_sorted());
        assert!(lost > LINES / 2, "the queue kept {} lines", written.len());
    }
}
