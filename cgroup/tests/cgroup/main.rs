//! Tests of the public API on temporary directories. They need no root and touch no real cgroup.

mod brake;
mod fixture;
mod locate;
mod mount;
mod node;
mod properties;
mod read;
mod watch;
