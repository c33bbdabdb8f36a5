//! End-to-end tests of memlift, on the real cluster in `tests/lab`.
//!
//! ```text
//! runner ─▶ plan ─▶ scenarios ─▶ kit ─▶ lab ─▶ API watches, probe ─▶ record ─▶ invariants
//! ```
//!
//! The binaries `e2e` and `demo` need root. `cargo test` runs only the kit's own unit tests.

pub mod kit;
mod plan;
pub mod runner;
mod scenario;
mod scenarios;
