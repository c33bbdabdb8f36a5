//! Finds, reads, brakes and watches the cgroups of Kubernetes containers.
//!
//! ```text
//! Tree ─find_pod─▶ PodDir ─containers─▶ ContainerDir ─Cgroup::open─▶ Cgroup ─▶ Watcher
//! ```
//!
//! Everything is synchronous and needs cgroup v2. The only things ever written are a cgroup's
//! `memory.high`, its `memory.max`, and the mark that says what is memlift's.

mod error;
mod files;
mod limits;
mod locate;
mod mark;
mod mount;
mod names;
mod neighbours;
mod parse;
mod read;
mod release;
mod sweep;
mod tree;
mod units;
mod watch;
mod write;

pub use error::{Error, Result, unless_gone};
pub use files::{Files, Load};
pub use limits::{Brake, Limits};
pub use locate::{ContainerDir, PodDir};
pub use mark::{Claims, MARK_XATTR, Mark};
pub use mount::MountError;
pub use neighbours::neighbours;
pub use parse::{MemoryEvents, MemoryStat, Pressure};
pub use read::{Cgroup, Gauge, MaxFile, Usage};
pub use release::{Writers, release_pod};
pub use sweep::Sweep;
pub use tree::{Access, Tree};
pub use units::{Bytes, Limit, page_size};
pub use watch::{Waker, Watch, Watcher};
pub use write::{Setting, write_pod};
