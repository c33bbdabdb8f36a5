//! Finds, reads, brakes and watches the cgroups of Kubernetes containers.
//!
//! ```text
//! Tree ─find_pod─▶ PodDir ─containers─▶ ContainerDir ─Cgroup::open─▶ Cgroup ─▶ Watcher
//! ```
//!
//! Everything is synchronous and needs cgroup v2. The only things ever written are a cgroup's
//! `memory.high`, its `memory.max`, and the mark that says what is memlift's.

mod brake;
mod error;
mod locate;
mod mark;
mod mount;
mod names;
mod neighbours;
mod parse;
mod read;
mod sweep;
mod tree;
mod units;
mod watch;

pub use brake::{Brake, Limits, Release, Setting};
pub use error::{Error, Result, unless_gone};
pub use locate::{ContainerDir, PodDir};
pub use mark::MARK_XATTR;
pub use mount::MountError;
pub use neighbours::neighbours;
pub use parse::{MemoryEvents, MemoryStat, Pressure};
pub use read::{Cgroup, Gauge, Usage};
pub use sweep::Sweep;
pub use tree::{Access, Tree};
pub use units::{Bytes, Limit, page_size};
pub use watch::{Waker, Watch, Watcher};
