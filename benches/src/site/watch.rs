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
use super::pods::Load;

#[derive(Default)]
pub struct Seen {
    pub status: Value,
    /// The first container's limit in each status, and when that arrived.
    pub limits: Vec<(Time, u64)>,
    /// For each container, every limit that its spec has had, and when that arrived.
    pub accepted: BTreeMap<usize, Vec<(Time, u64)>>,
}

impl Seen {
    fn update(&mut self, at: Time, pod: &Pod) {
        self.status = json!(pod.status);
        let shown = limit_of(&self.status["containerStatuses"][0]);
        self.limits.extend(shown.map(|limit| (at, limit)));
        for (index, container) in items(&json!(pod.spec)["containers"]).iter().enumerate() {
            let history = self.accepted.entry(index).or_default();
            let last = history.last().map(|(_, limit)| *limit);
            let changed = limit_of(container).filter(|limit| Some(*limit) != last);
            history.extend(changed.map(|limit| (at, limit)));
        }
    }
}

fn limit_of(container: &Value) -> Option<u64> {
    bytes(&container["resources"]["limits"]["memory"])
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
                        seen.update(at, &pod);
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

    /// Every limit that the API server has accepted for it, oldest first.
    pub fn accepted(&self, load: &Load) -> Vec<(Time, u64)> {
        let pods = self.pods();
        let history = pods
            .get(&load.pod)
            .and_then(|seen| seen.accepted.get(&load.index));
        history.cloned().unwrap_or_default()
    }

    pub fn limit_in_spec(&self, load: &Load) -> Option<u64> {
        self.accepted(load).pop().map(|(_, limit)| limit)
    }

    pub fn limit_in_status(&self, load: &Load) -> Option<u64> {
        limit_of(&self.container_status(load))
    }

    pub fn container_status(&self, load: &Load) -> Value {
        let status = self.status(&load.pod);
        let mut all = items(&status["containerStatuses"]).iter();
        all.find(|one| one["name"] == load.container())
            .cloned()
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
