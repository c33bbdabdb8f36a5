//! The real engine and the real policy, on a temporary directory laid out like a node's cgroups.
//!
//! The clock stands still until a test moves it, and inotify queues an event before the write that
//! causes it returns, so no test sleeps. Sizes are in MiB.

mod brakes;
mod harness;
mod kernel;
mod lifecycle;
#[path = "../../../../cgroup/tests/cgroup/node.rs"]
mod node;
mod read_errors;
mod sampling;
