//! Every decision that memlift makes, with no I/O and no clock.
//!
//! ```text
//! Input ─▶ Node ─▶ Pod ─▶ Run (trend, demand, standby, brake)
//!           │       └───▶ eligibility, baseline, resize, giveback, kills
//!           └─▶ arbiter, reserve, link ─▶ Action
//! ```
//!
//! Feed [`Node::handle`], drain [`Node::poll_action`], and come back at [`Node::poll_timeout`].

mod arbiter;
mod baseline;
mod brake;
mod cause;
mod config;
mod demand;
mod eligibility;
mod giveback;
mod happening;
mod kills;
mod link;
mod message;
mod node;
mod outbox;
mod outlook;
mod pod;
mod poll;
mod quantity;
mod reserve;
mod resize;
mod retry;
mod run;
mod sample;
mod settings;
mod snapshot;
mod standby;
mod store;
mod text;
mod throttle;
mod trend;
mod units;
mod values;
mod view;

pub use baseline::{BASELINE_KEY, LONGEST_BASELINE, Ledger, LedgerError};
pub use cause::Cause;
pub use config::*;
pub use demand::SMALLEST_STEP;
pub use happening::Happening;
pub use message::*;
pub use node::{Lease, Node};
pub use pod::appraise;
pub use quantity::{NotAQuantity, Quantity};
pub use sample::*;
pub use settings::{Settings, is_memlift_key};
pub use snapshot::*;
pub use text::printable;
pub use units::*;
pub use values::*;
pub use view::*;
