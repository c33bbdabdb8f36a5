//! The API server, with a deadline on every call and lists in pages.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::failure::Failure;
use crate::kubeconfig;
use crate::options::Connection;

const PAGE: u32 = 500;
/// Calls in flight, where there is one for each node.
pub const CONCURRENCY: usize = 24;

pub struct Server {
    pub client: Client,
    url: String,
    deadline: Duration,
}

impl Server {
    pub async fn connect(options: &Connection) -> Result<Self, Failure> {
        let (client, url) = kubeconfig::connect(options).await?;
        Ok(Self {
            client,
            url,
            deadline: options.request_timeout,
        })
    }

    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn within<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// `action` reads as in "you may not list pods".
    pub async fn call<T>(
        &self,
        action: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Failure> {
        let late = |_| {
            let deadline = humantime::format_duration(self.deadline);
            Failure::NoCluster(format!("{} gave no answer in {deadline}", self.url))
        };
        timeout(self.deadline, call)
            .await
            .map_err(late)?
            .map_err(|error| Failure::of_call(error, action, &self.url))
    }

    pub async fn text(&self, action: &str, path: &str) -> Result<String, Failure> {
        self.call(action, async {
            let request = http::Request::get(path).body(Vec::new());
            let request = request.map_err(kube::Error::HttpError)?;
            self.client.request_text(request).await
        })
        .await
    }

    pub async fn json<T: DeserializeOwned>(&self, action: &str, path: &str) -> Result<T, Failure> {
        serde_json::from_str(&self.text(action, path).await?)
            .map_err(|error| Failure::Other(format!("cannot {action}: {error}")))
    }

    /// Holds one page at a time, and of each object only what `keep` makes of it.
    pub async fn list<K: Clone + Debug + DeserializeOwned, T>(
        &self,
        action: &str,
        api: Api<K>,
        filter: ListParams,
        mut keep: impl FnMut(K) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        let (mut kept, mut params) = (Vec::new(), filter.limit(PAGE));
        loop {
            let page = self.call(action, api.list(&params)).await?;
            kept.extend(page.items.into_iter().filter_map(&mut keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }
}

pub fn labelled(selector: Option<&str>) -> ListParams {
    ListParams {
        label_selector: selector.map(str::to_owned),
        ..ListParams::default()
    }
}
