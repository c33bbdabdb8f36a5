//! Every decision that memlift makes, with no I/O and no clock.
//!
//! Feed [`Node::handle`] an [`Input`], drain [`Node::poll_action`], and come back at
//! [`Node::poll_timeout`]. Imports point down this list only:
//!
//! | Module | Decides, or holds |
//! |---|---|
//! | `node` | Who gets how much of the node's room; the reserve; the API server's health; the keeper's lease; each workload's history |
//! | `advice` | The request and limit for a manifest. Only the command line asks for it. |
//! | `pod` | Who is protected; which cgroup is whose; the baseline; the one resize; in `pod::plan`, what to do next |
//! | `container` | The ledger of a limit, the brake, the demand for memory, giving back, and what a kill earns |
//! | `reporter`, `call`, `context` | Events that do not repeat; API calls that back off; the turn, and what holds for the whole node |
//! | `io`, `config`, `time`, `tuning` | Inputs and actions; the install's settings; instants; the constants |

mod advice;
mod call;
mod config;
mod container;
mod context;
mod io;
mod node;
mod pod;
mod reporter;
#[cfg(test)]
mod testing;
mod time;
mod tuning;

pub use advice::*;
pub use config::*;
pub use container::ledger::{Author, Facts, Ledger, Progress, Wanted};
pub use container::line::PendingLimit;
pub use io::*;
pub use node::{Lease, Node};
pub use pod::{appraise, concerns, overcommit_obstacle};
pub use time::Moment;
pub use tuning::{LONG_ENOUGH_WATCH, POD_LEVEL_NOISE, SILENCE_TOLERATED, SMALLEST_STEP};
