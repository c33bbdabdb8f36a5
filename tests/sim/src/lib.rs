//! Drives the real policy, in virtual time, against a model of one node.
//!
//! ```text
//! Scenario ─▶ World ─▶ Record
//!               ├─ kernel ◀─▶ engine (policy, keeper) ◀─▶ api ◀─▶ kubelet ─▶ kernel
//!               └─ observer ─▶ memlift_invariants
//! ```
//!
//! Write a [`Scenario`] by hand or draw one with [`generate`], then [`judge`] it: it runs with and
//! without memlift, and every invariant is checked. The clock jumps from one event to the next.
//!
//! A failing history prints its seed. To replay it alone, with its whole trace:
//!
//! ```sh
//! MEMLIFT_SEED=17 cargo test -p memlift-sim --test histories -- --nocapture
//! ```
//!
//! `MEMLIFT_SEED=0..50000` runs a range instead of the usual one.

mod agenda;
mod api;
mod cgroup;
mod engine;
mod generate;
mod incident;
mod judge;
mod kernel;
mod kubelet;
mod lifecycle;
mod observer;
mod pod;
mod record;
mod scenario;
mod units;
mod view;
mod workload;
mod world;

pub use engine::Saboteur;
pub use generate::{Climate, generate};
pub use incident::{ApiFault, Incident};
pub use judge::{Verdict, judge, judge_sabotaged};
pub use record::{ContainerRecord, Death, Move, PodRecord, Record, Resize};
pub use scenario::{Cluster, ContainerPlan, Driver, Enrolment, PodPlan, Psi, Scenario};
pub use units::{GIB, MIB, millis, secs};
pub use workload::{AfterKill, Files, Workload};
