//! The scenarios, one subject a file. One that no wave of the plan lists is dead code, and
//! fails the lints.
//!
//! A scenario gets a namespace of its own. When it ends, the runner undoes its faults, waits for
//! its pods to come to rest, checks the invariants over their history, and deletes them.

pub mod agent_faults;
pub mod annotations;
pub mod brake_cost;
pub mod bursts;
pub mod busy_kubelet;
pub mod chart_values;
pub mod command_line;
pub mod cpu_resizes;
pub mod crowds;
pub mod examples;
pub mod fitting;
pub mod giving_back;
pub mod init_containers;
pub mod lifecycle;
pub mod limits;
pub mod memory_qos;
pub mod monitoring;
pub mod observing;
pub mod other_writers;
pub mod outages;
pub mod overcommit;
pub mod packaging;
pub mod packed;
pub mod platforms;
pub mod pod_level;
pub mod real_programs;
pub mod recovery;
pub mod refusals;
pub mod restraint;
pub mod selftest;
pub mod siblings;
pub mod sidecar;
pub mod suggest;
pub mod sweep;
pub mod thrashing;
pub mod token;
pub mod trimming;
pub mod two_releases;
pub mod unhelped;
