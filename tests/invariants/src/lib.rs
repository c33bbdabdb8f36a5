//! memlift's invariants as checks, shared by the simulator and the tests on a real cluster.
//!
//! Make one [`Checker`] for each container (a pod's successor of the same name gets new ones) and
//! show it an [`Observation`] whenever something may have changed. An observation is taken to hold
//! until the next one, so a sampled observer needs [`Tolerances`] wider than its period. Take the
//! first observation before memlift has resized the container: its spec is the baseline.
//!
//! ```
//! use std::time::Duration;
//! use memlift_invariants::*;
//!
//! const MIB: u64 = 1 << 20;
//! let original = Resources { request: 128 * MIB, limit: 256 * MIB };
//! let mut checker = Checker::new(Tolerances::LAB);
//! let mut seen = Observation::new(Terms::default(), original);
//! seen.cgroup = Some(Cgroup { own: Limits::new(256 * MIB, None, None, 10 * MIB), ..Cgroup::default() });
//! assert_eq!(checker.observe(&seen), Ok(()));
//!
//! // memlift raises the limit and forgets the request.
//! seen.at = Duration::from_secs(1);
//! seen.baseline = Some(original);
//! seen.resized_by = Writer::Memlift;
//! seen.spec.limit = 512 * MIB;
//! assert_eq!(checker.observe(&seen).unwrap_err().invariant, Invariant::MoveTogether);
//! ```
//!
//! [`Invariant`] says what each check demands. A fact that an observer cannot see stays at its
//! default, which turns off only the checks that need it. Two checks stand apart from the stream:
//! [`check_at_rest`] for the end of a test, and [`check_survival`] for a run against its control.
//!
//! All sizes are in bytes.

mod brake;
mod checker;
mod drift;
mod hold;
mod observation;
mod outcome;
mod resize;
mod stopwatch;
mod taking_back;
mod tolerances;
mod violation;

pub use checker::Checker;
pub use observation::{
    Agent, Ceiling, Cgroup, Demand, Faults, Fit, Growth, Kill, Kubelet, Limits, Observation,
    PodCgroup, Protection, Resources, Rollback, Terms, Writer,
};
pub use outcome::{Fate, check_at_rest, check_survival};
pub use tolerances::Tolerances;
pub use violation::{Invariant, Violation};
