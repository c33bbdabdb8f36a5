//! The API server: watches become inputs, and calls become outcomes. Nothing here decides.

mod booking;
mod calls;
mod client;
mod digest;
mod owners;
mod refusal;
mod watch;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Client;
use memlift_policy::Bytes;

/// The field manager of every write.
const MANAGER: &str = "memlift";

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    node: Arc<str>,
    /// Where the reserve pod is.
    home_namespace: Arc<str>,
}

impl Cluster {
    pub fn new(config: kube::Config, node: &str, home_namespace: &str) -> kube::Result<Self> {
        Ok(Self {
            client: client::connect(config)?,
            node: node.into(),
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
