//! Drives the real engine and policy, in virtual time, against a model of one node.
//!
//! ```text
//! Scenario ─▶ World ─▶ Record
//!               ├─ kernel ◀─▶ engine (policy) ◀─▶ api ◀─▶ kubelet ─▶ kernel
//!               └─ observer ─▶ memlift_invariants
//! ```
//!
//! Write a [`Scenario`] by hand or draw one with [`generate`], then [`judge`] it: it runs with and
//! without memlift, and every invariant is checked. The clock jumps from one event to the next.
//!
//! A failing history prints its seed. To replay it alone, with its whole trace:
//!
//! ```sh
//! MEMLIFT_SEED=17 cargo test -p memlift-sim --test histories seeded -- --nocapture
//! ```
//!
//! `MEMLIFT_SEED=0..50000` runs a range instead of the usual one. Every history has to pass.

mod agenda;
mod agent;
mod api;
mod cgroup;
mod checks;
mod controls;
mod engine;
mod excuses;
mod files;
mod generate;
mod host;
mod incident;
mod judge;
mod keeper;
mod kernel;
mod kubelet;
mod lifecycle;
mod news;
mod observer;
mod pod;
mod record;
mod scenario;
mod survey;
mod units;
mod view;
mod workload;
mod world;

pub use checks::{Check, Failure};
pub use engine::Saboteur;
pub use generate::{Climate, generate};
pub use incident::{ApiFault, Incident};
pub use judge::{Loss, Verdict, judge, judge_sabotaged};
pub use record::{ContainerRecord, Death, Move, PodRecord, Record, Resize, Victim};
pub use scenario::{
    Cluster, ContainerPlan, Driver, Enrolment, PodLevel, PodPlan, Psi, Restarts, Scenario,
};
pub use survey::{QUICK_SEEDS, Survey, survey, wide_seeds};
pub use units::{GIB, MIB, millis, secs};
pub use workload::{AfterKill, Files, Workload};
