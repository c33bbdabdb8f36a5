//! What scenarios are written with. All of it blocks, and every wait has a deadline.

pub mod agent;
pub mod api;
pub mod audit;
pub mod background;
pub mod busy_worker;
pub mod clock;
pub mod cluster;
pub mod command;
pub mod context;
pub mod counters;
pub mod expect;
pub mod faults;
pub mod invariants;
pub mod kubelet;
pub mod lab;
pub mod pod;
pub mod pod_state;
pub mod probe;
pub mod programs;
pub mod quantity;
pub mod record;
pub mod sample;
pub mod stage;
pub mod terms;
pub mod workload;

/// The imports of a scenario file.
pub mod prelude {
    pub use anyhow::{Context as _, Result, bail, ensure};
    pub use memlift_invariants::{Ceiling, Demand, Growth, Protection};
    pub use serde_json::{Value, json};

    pub use super::clock::{now, observe_for, wait_for, wait_until};
    pub use super::context::Context;
    pub use super::lab::Variant;
    pub use super::pod::Pod;
    pub use super::quantity::{GIB, MIB, mib};
    pub use super::workload::{APP, BURST, Container, HOLD, PEAK, Workload};
    pub use super::{expect, faults};
}
