//! memlift's annotations on a workload itself. They do nothing there, as only pods are read.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use memlift_api::is_memlift_key;
use serde::Serialize;
use serde_json::Value;

use super::findings::{Check, Findings, Verdict};
use crate::api::Server;
use crate::failure::Failure;
use crate::install::qualified;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    CronJob,
    Job,
    ReplicaSet,
}

impl Kind {
    /// ReplicaSets are many, and hold copies of their Deployments' annotations.
    const LISTED: [Self; 5] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::CronJob,
        Self::Job,
    ];

    fn resource(self) -> ApiResource {
        match self {
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            Self::CronJob => ApiResource::erase::<CronJob>(&()),
            Self::Job => ApiResource::erase::<Job>(&()),
            Self::ReplicaSet => ApiResource::erase::<ReplicaSet>(&()),
        }
    }

    /// The kind that creates this one, and hands annotations down to it.
    fn parent(self) -> Option<Self> {
        match self {
            Self::ReplicaSet => Some(Self::Deployment),
            Self::Job => Some(Self::CronJob),
            _ => None,
        }
    }

    fn pod_annotations(self) -> &'static str {
        match self {
            Self::CronJob => "spec.jobTemplate.spec.template.metadata.annotations",
            _ => "spec.template.metadata.annotations",
        }
    }

    /// The name of the object's controller, if that is of this kind.
    fn controller_of(self, object: &impl ResourceExt) -> Option<String> {
        let resource = self.resource();
        let owner = object.owner_references().iter().find(|owner| {
            owner.controller == Some(true)
                && owner.kind == resource.kind
                && owner.api_version == resource.api_version
        })?;
        // The API server does not validate an owner's name, and this one goes into a URL.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        (owner.name.starts_with(char::is_alphanumeric) && owner.name.chars().all(is_plain))
            .then(|| owner.name.clone())
    }
}

/// The fields are those of `explain -o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Misplaced {
    kind: Kind,
    /// With its namespace.
    workload: String,
    key: String,
    belongs_in: &'static str,
}

impl Misplaced {
    fn all_on(kind: Kind, object: &DynamicObject) -> Vec<Self> {
        let annotations_at = |path: &str| -> BTreeMap<String, String> {
            let found: &Value = path.split('.').fold(&object.data, |at, key| &at[key]);
            serde_json::from_value(found.clone()).unwrap_or_default()
        };
        let of_pods = annotations_at(kind.pod_annotations());
        let mut outside = annotations_at("spec.jobTemplate.metadata.annotations");
        outside.extend(object.annotations().clone());
        outside
            .into_iter()
            // Charts often put the same annotations on both, which does no harm.
            .filter(|(key, value)| is_memlift_key(key) && of_pods.get(key) != Some(value))
            .map(|(key, _)| Self {
                kind,
                workload: qualified(object),
                key,
                belongs_in: kind.pod_annotations(),
            })
            .collect()
    }

    fn cure(&self) -> String {
        let after = match self.kind {
            Kind::Job => ", and create the Job again, because its template cannot be changed",
            _ => "",
        };
        format!("Move it to {}{after}.", self.belongs_in)
    }

    pub fn advice(&self) -> String {
        format!(
            "The annotation {} does nothing, because it is on the {:?} {} and not on its pod template. {}",
            self.key,
            self.kind,
            self.workload,
            self.cure()
        )
    }
}

pub(super) async fn check(server: &Server, findings: &mut Findings) {
    for listed in join_all(Kind::LISTED.map(|kind| in_cluster(server, kind))).await {
        match listed {
            Ok(found) => {
                for one in found {
                    let message = format!(
                        "the annotation {} does nothing, because it is on the {:?} and not on its pod template",
                        one.key, one.kind
                    );
                    findings.add_for(
                        &one.workload,
                        Check::Workloads,
                        Verdict::warning(message, one.cure()),
                    );
                }
            }
            Err(failure) => findings.add(Check::Workloads, Verdict::failed(&failure)),
        }
    }
}

async fn in_cluster(server: &Server, kind: Kind) -> Result<Vec<Misplaced>, Failure> {
    let resource = kind.resource();
    let action = format!("list {} in all namespaces", resource.plural);
    let api = Api::all_with(server.client.clone(), &resource);
    let on_one = |object: DynamicObject| {
        let parent = kind
            .parent()
            .and_then(|parent| parent.controller_of(&object));
        Some(Misplaced::all_on(kind, &object)).filter(|found| parent.is_none() && !found.is_empty())
    };
    let found = server
        .list(&action, api, ListParams::default(), on_one)
        .await?;
    Ok(found.into_iter().flatten().collect())
}

/// Looks at the topmost of the pod's controllers, which is the one that people edit.
pub async fn above(server: &Server, pod: &Pod) -> Result<Vec<Misplaced>, Failure> {
    let namespace = pod.namespace().unwrap_or_default();
    let mut kinds = Kind::LISTED.into_iter().chain([Kind::ReplicaSet]);
    let mut next = kinds.find_map(|kind| Some((kind, kind.controller_of(pod)?)));
    while let Some((kind, name)) = next {
        let resource = kind.resource();
        let action = format!("get {} in namespace {namespace}", resource.plural);
        let api = Api::namespaced_with(server.client.clone(), &namespace, &resource);
        let Some(object) = server.get::<DynamicObject>(&action, api, &name).await? else {
            break;
        };
        next = kind
            .parent()
            .and_then(|parent| Some((parent, parent.controller_of(&object)?)));
        if next.is_none() {
            return Ok(Misplaced::all_on(kind, &object));
        }
    }
    Ok(Vec::new())
}
