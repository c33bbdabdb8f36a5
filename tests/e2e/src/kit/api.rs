//! Calls to the lab's API server, in plain JSON.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;

use super::background::RUNTIME;

const DEADLINE: Duration = Duration::from_secs(30);

pub const NODE: &str = "/api/v1/nodes/lab";

pub struct Api {
    pub client: Client,
    config: Config,
}

impl Api {
    /// Reads this one file, and never `KUBECONFIG` or the user's own.
    pub fn connect(kubeconfig: &Path) -> Result<Self> {
        let (file, options) = (
            Kubeconfig::read_from(kubeconfig)?,
            KubeConfigOptions::default(),
        );
        let mut config = RUNTIME.block_on(Config::from_custom_kubeconfig(file, &options))?;
        config.proxy_url = None;
        Self::new(config)
    }

    pub fn with_token(&self, token: &str) -> Result<Self> {
        let mut config = self.config.clone();
        config.auth_info.token = Some(token.to_owned().into());
        Self::new(config)
    }

    fn new(config: Config) -> Result<Self> {
        let _entered = RUNTIME.enter();
        Ok(Self {
            client: Client::try_from(config.clone())?,
            config,
        })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, "application/json", None)
    }

    pub fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.call("POST", collection, "application/json", Some(object))
    }

    /// Sends a strategic merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.call(
            "PATCH",
            path,
            "application/strategic-merge-patch+json",
            Some(patch),
        )
    }

    /// Succeeds also if the object is already gone.
    pub fn delete(&self, path: &str) -> Result<()> {
        match self.call("DELETE", path, "application/json", None) {
            Err(error) if status_code(&error) != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    fn call(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .header("user-agent", "e2e")
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        let reply = async {
            Ok::<_, anyhow::Error>(
                tokio::time::timeout(DEADLINE, self.client.request(request)).await??,
            )
        };
        RUNTIME
            .block_on(reply)
            .with_context(|| format!("{method} {path}"))
    }
}

/// The HTTP status with which the API server refused a call.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}
