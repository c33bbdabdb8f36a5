//! The log, as text or JSON.

use memlift_options::{LogFormat, LogOptions};
use memlift_policy::{Note, Topic};
use tracing::{Level, info, warn};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::heartbeat;

pub fn init(options: &LogOptions) {
    // The libraries repeat errors that the agent reports in its own words.
    let libraries = if options.log_level >= Level::DEBUG {
        options.log_level.into()
    } else {
        LevelFilter::OFF
    };
    let filter = Targets::new()
        .with_default(libraries)
        .with_target("memlift", options.log_level);
    let (registry, lines) = (
        tracing_subscriber::registry().with(filter),
        tracing_subscriber::fmt::layer().with_target(false),
    );
    match options.log_format {
        LogFormat::Text => registry.with(lines).init(),
        LogFormat::Json => registry.with(lines.json()).init(),
    }
}

pub fn note(note: &Note) {
    let (step, pod) = (
        note.topic.as_str(),
        note.pod.as_ref().map(ToString::to_string),
    );
    let since_caught_us = note
        .caught_at
        .map(|at| heartbeat::now().since(at).as_micros() as u64);
    match note.topic {
        Topic::Failed | Topic::Node => {
            warn!(step, pod, container = note.container, "{}", note.message)
        }
        _ => info!(
            step,
            pod,
            container = note.container,
            since_caught_us,
            "{}",
            note.message
        ),
    }
}
