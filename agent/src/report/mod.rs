//! How the agent says what it did: Events, logs and its HTTP port.

pub mod events;
pub mod http;
pub mod log;
