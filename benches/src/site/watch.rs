//! Follows the namespace's pods.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{Config, Event, watcher};
use memlift_e2e::kit::api::Api;
use memlift_e2e::kit::background::RUNTIME;
use memlift_e2e::kit::clock::{Time, now, wait_for};
use memlift_e2e::kit::quantity::bytes;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::items;

#[derive(Default)]
pub struct Seen {
    pub status: Value,
    /// The first container's limit in each status, and when that arrived.
    pub limits: Vec<(Time, u64)>,
}

pub struct Watch {
    pods: Arc<Mutex<BTreeMap<String, Seen>>>,
    task: JoinHandle<()>,
}

impl Watch {
    pub fn start(api: &Api, namespace: &str) -> Self {
        let api = kube::Api::<Pod>::namespaced(api.client.clone(), namespace);
        let pods = Arc::new(Mutex::new(BTreeMap::<String, Seen>::new()));
        let shared = pods.clone();
        let task = RUNTIME.spawn(async move {
            let lock = || shared.lock().expect("no holder panics");
            let mut events = watcher(api, Config::default()).boxed();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                        let (at, mut pods) = (now(), lock());
                        let seen = pods.entry(pod.name_any()).or_default();
                        seen.status = json!(pod.status);
                        let limit = bytes(
                            &seen.status["containerStatuses"][0]["resources"]["limits"]["memory"],
                        );
                        seen.limits.extend(limit.map(|limit| (at, limit)));
                    }
                    Ok(Event::Delete(pod)) => drop(lock().remove(&pod.name_any())),
                    Ok(Event::Init) => lock().clear(),
                    Ok(Event::InitDone) => {}
                    Err(_) => tokio::time::sleep(Duration::from_millis(500)).await,
                }
            }
        });
        Self { pods, task }
    }

    pub fn pods(&self) -> MutexGuard<'_, BTreeMap<String, Seen>> {
        self.pods.lock().expect("no holder panics")
    }

    pub fn status(&self, pod: &str) -> Value {
        self.pods()
            .get(pod)
            .map(|seen| seen.status.clone())
            .unwrap_or_default()
    }

    /// Returns the statuses of its containers.
    pub fn wait_until_running(&self, pod: &str) -> Result<Vec<Value>> {
        let running = wait_for(&format!("pod {pod} to run"), 180, || {
            let status = self.status(pod);
            let all = items(&status["containerStatuses"]);
            let any_is = |state: &str| all.iter().any(|one| one["state"][state].is_object());
            ensure!(
                status["phase"] != "Failed" && !any_is("terminated"),
                "pod {pod} ended early"
            );
            Ok((any_is("running") && !any_is("waiting")).then(|| all.to_vec()))
        });
        running.with_context(|| format!("status {}", self.status(pod)))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
