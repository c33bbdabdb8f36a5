//! The API server: watches become inputs, and calls become outcomes.

mod booking;
mod calls;
mod client;
pub mod digest;
mod digest_node;
mod owners;
mod refusal;
#[cfg(test)]
mod tests;
mod watch;
mod workload;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Client;
use memlift_policy::Bytes;

/// The field manager of every write.
const MANAGER: &str = "memlift";

/// What the agent protects, by name.
#[derive(Clone)]
pub enum Target {
    Node(Arc<str>),
    Pod(Arc<str>),
}

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    target: Target,
    /// That of the agent's own pod, and so of the reserve.
    home_namespace: Arc<str>,
}

impl Cluster {
    pub fn new(config: kube::Config, target: Target, home_namespace: &str) -> kube::Result<Self> {
        Ok(Self {
            client: client::connect(config)?,
            target,
            home_namespace: home_namespace.into(),
        })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }
}

type ResourceList = std::collections::BTreeMap<String, Quantity>;

fn memory_in(list: Option<&ResourceList>) -> Option<&Quantity> {
    list?.get("memory")
}

fn to_bytes(text: &str) -> Option<Bytes> {
    text.parse().map(memlift_policy::Quantity::bytes).ok()
}

fn memory_bytes(list: Option<&ResourceList>) -> Option<Bytes> {
    to_bytes(&memory_in(list)?.0)
}
