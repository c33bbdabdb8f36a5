//! Tries every order of the single reads and writes that the agent, the keeper, the kubelet and
//! systemd make in the cgroups of one pod. memlift's are made by its real code.
//!
//! ```text
//! Story ─▶ World ─step─▶ agent, keeper ─▶ Thread ─Op─▶ judge ─▶ Kernel ◀─ kubelet, systemd, load
//! ```

mod agent;
mod check;
mod judge;
mod kernel;
mod kubelet;
mod plan;
mod properties;
mod repair;
mod replay;
mod shared;
mod story;
mod thread;
mod world;

pub use check::{Counterexample, check, refute};
pub use judge::Race;
pub use story::{Act, Brake, HIGH, LOW, Sabotage, Story};
