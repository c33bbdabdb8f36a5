//! A lab under observation: its API client, its watches, its probe and their record.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::runtime::watcher;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::api::{Api, NODE};
use super::background::RUNTIME;
use super::clock::now;
use super::lab::{Lab, Lifetime, Variant, repository};
use super::pod_state::{PodState, text};
use super::probe::Probe;
use super::quantity::bytes;
use super::record::{Record, SharedRecord};

/// An archive of memlift's image, and the `make` target that builds it.
pub struct Image(&'static str, &'static str);

pub const RELEASE_IMAGE: Image = Image("target/memlift.tar", "image");
pub const TEST_IMAGE: Image = Image("target/memlift-test.tar", "build");

pub struct Cluster {
    pub api: Api,
    pub record: SharedRecord,
    pub probe: Probe,
    watches: [JoinHandle<()>; 3],
    /// Last, so that it goes down after all that talks to it.
    pub lab: Lab,
}

impl Cluster {
    /// Boots the lab and loads memlift's image. The chart is not installed yet.
    pub fn start(
        variant: Variant,
        lifetime: Lifetime,
        Image(archive, target): Image,
        progress: &dyn Fn(&str),
    ) -> Result<Self> {
        ensure!(
            repository().join(archive).is_file(),
            "{archive} is missing: run `make {target}`"
        );
        let lab = Lab::start(variant, lifetime, progress)?;
        progress(&format!("loading {archive}"));
        lab.run(&["load", archive])?;
        let api = Api::connect(&lab.file("admin.kubeconfig"))?;
        let record = SharedRecord::default();
        let probe = Probe::start(&lab, &record)?;
        let watches = [
            watch::<Pod>(&api, &record, Record::add_pod, mark_deleted),
            watch::<Event>(
                &api,
                &record,
                |record, event| record.add_event(&event),
                |_, _| (),
            ),
            watch::<Node>(
                &api,
                &record,
                |record, node| record.node.push((now(), node)),
                |_, _| (),
            ),
        ];
        Ok(Self {
            api,
            record,
            probe,
            watches,
            lab,
        })
    }

    pub fn allocatable(&self) -> Result<u64> {
        bytes(&self.api.get(NODE)?["status"]["allocatable"]["memory"])
            .context("the node has no allocatable memory")
    }

    /// What the scheduler's books have left.
    pub fn unrequested(&self) -> Result<u64> {
        let allocatable = self.allocatable()?;
        let record = self.record.lock();
        let pods = record.live_pods().filter(|pod| !pod.has_ended());
        let requested: u64 = pods.map(PodState::booked).sum();
        allocatable
            .checked_sub(requested)
            .context("the node is overbooked")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.watches.iter().for_each(JoinHandle::abort);
    }
}

/// Tells by its UID whether an object is gone.
type Gone<'a> = &'a dyn Fn(&str) -> bool;

fn mark_deleted(record: &mut Record, gone: Gone) {
    for (_, pod) in record.pods.iter_mut().filter(|(uid, _)| gone(uid)) {
        pod.deleted.get_or_insert_with(now);
    }
}

fn watch<K>(
    api: &Api,
    record: &SharedRecord,
    apply: fn(&mut Record, Value),
    delete: fn(&mut Record, Gone),
) -> JoinHandle<()>
where
    K: kube::Resource<DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + 'static,
{
    let (api, record) = (kube::Api::<K>::all(api.client.clone()), record.clone());
    RUNTIME.spawn(async move {
        let json = |object: K| serde_json::to_value(object).expect("API objects are JSON");
        let uid = |object: &Value| text(&object["metadata"]["uid"]).to_owned();
        let mut changes = watcher(api, watcher::Config::default()).boxed();
        let mut listed = Vec::new();
        while let Some(change) = changes.next().await {
            match change {
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    let object = json(object);
                    listed.push(uid(&object));
                    apply(&mut record.lock(), object);
                }
                Ok(watcher::Event::InitDone) => delete(&mut record.lock(), &|known| {
                    !listed.iter().any(|uid| uid == known)
                }),
                Ok(watcher::Event::Apply(object)) => apply(&mut record.lock(), json(object)),
                Ok(watcher::Event::Delete(object)) => {
                    let deleted = uid(&json(object));
                    delete(&mut record.lock(), &|known| known == deleted);
                }
                // Scenarios stop the API server, and a growing backoff would miss its return.
                Err(_) => tokio::time::sleep(Duration::from_millis(300)).await,
            }
        }
    })
}
