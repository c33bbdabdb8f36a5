//! A Kubernetes API server on loopback, for the tests of the daemon and of the command line.
//!
//! Describe a [`Cluster`], start a [`MockApi`] on it, and point a client at its `url`.

mod cluster;
mod managed_fields;
pub mod pods;
mod resize;
mod server;

pub use cluster::Cluster;
pub use resize::{Gates, RESIZE_GATES};
pub use server::{Exchange, MockApi};
