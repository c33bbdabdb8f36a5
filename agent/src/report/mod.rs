//! How the agent says what it did: Events, logs, metrics and its HTTP port.

pub mod events;
pub mod http;
pub mod log;
mod log_queue;
pub mod metrics;
mod wording;
