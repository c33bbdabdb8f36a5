//! The daemon's handle on the API server.

use std::sync::Arc;

use kube::Client;
use memlift_policy::{ApiCall, Outcome, PodRef};

use super::watch::{Target, Watches};
use super::{calls, client};
use crate::mailbox::Mailbox;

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

    pub async fn call(&self, pod: &PodRef, call: &ApiCall) -> Outcome {
        calls::send(&self.client, &self.home_namespace, pod, call).await
    }

    pub async fn watch(self, mailbox: Mailbox) {
        let watches = Watches {
            client: self.client,
            target: self.target,
            home_namespace: self.home_namespace,
        };
        watches.run(mailbox).await;
    }
}
