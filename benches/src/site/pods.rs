//! Starts, resizes and removes pods that run `guest/load.c`.

use anyhow::{Context, Result};
use memlift_e2e::kit::clock::{Time, now, wait_for, wait_until};
use serde_json::{Value, json};

use super::conductor::Limits;
use super::{MIB, Site, text};
use crate::results::Patch;

/// A container, by its pod's name and its place in the pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub pod: String,
    pub index: usize,
}

impl Load {
    pub fn new(pod: &str, index: usize) -> Self {
        Self {
            pod: pod.into(),
            index,
        }
    }

    pub fn container(&self) -> String {
        format!("c{}", self.index)
    }

    /// What the conductor calls it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.pod, self.container())
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub request: u64,
    pub limit: u64,
}

impl Memory {
    pub fn exactly(mib: u64) -> Self {
        Self {
            request: mib * MIB,
            limit: mib * MIB,
        }
    }

    /// Books next to nothing, which leaves the node's room to memlift.
    pub fn unbooked(limit_mib: u64) -> Self {
        Self {
            request: 16 * MIB,
            limit: limit_mib * MIB,
        }
    }

    pub fn moved(self, bytes: i64) -> Self {
        Self {
            request: self.request.saturating_add_signed(bytes),
            limit: self.limit.saturating_add_signed(bytes),
        }
    }

    pub fn resources(self) -> Value {
        let memory = |bytes: u64| json!({"memory": bytes.to_string()});
        json!({"requests": memory(self.request), "limits": memory(self.limit)})
    }
}

pub struct PodPlan {
    pub name: String,
    /// Each container's memory, and its ceiling in MiB if memlift is to protect it.
    pub containers: Vec<(Memory, Option<u64>)>,
}

pub fn manifest(name: &str, node: &str, containers: Vec<Value>) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "containers": containers,
            "nodeName": node,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "tolerations": [{"operator": "Exists"}],
            // The conductor's socket is there, and a pod starts in half the time.
            "hostNetwork": true,
            "automountServiceAccountToken": false,
        },
    })
}

impl Site {
    pub fn pods_path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.namespace)
    }

    /// Returns once every container runs and the conductor watches its limit.
    pub fn start(&self, plans: &[PodPlan]) -> Result<()> {
        self.adopt(plans, self.create(plans)?)
    }

    /// The first half of `start`. Returns when it began.
    pub fn create(&self, plans: &[PodPlan]) -> Result<Time> {
        let began = now();
        for plan in plans {
            self.api.create(&self.pods_path(), &self.pod_for(plan))?;
        }
        Ok(began)
    }

    /// The second half.
    pub fn adopt(&self, plans: &[PodPlan], began: Time) -> Result<()> {
        for plan in plans {
            for status in self.watch.wait_until_running(&plan.name)? {
                let name = format!("{}/{}", plan.name, text(&status["name"]));
                let hello = self
                    .conductor
                    .wait(&name, began, now() - began + 20.0, |line| {
                        line.kind == "hello"
                    })?;
                hello.with_context(|| format!("{name} never reached the conductor"))?;
                let (_, id) = text(&status["containerID"])
                    .split_once("://")
                    .context("no container ID")?;
                self.conductor.ask("watch", &name, id, "watching")?;
            }
        }
        Ok(())
    }

    fn pod_for(&self, plan: &PodPlan) -> Value {
        let mut annotations = json!({"memlift.io/enabled": "false"});
        let mut containers = Vec::new();
        for (index, (memory, ceiling)) in plan.containers.iter().enumerate() {
            let load = Load::new(&plan.name, index);
            if let Some(ceiling) = ceiling {
                annotations["memlift.io/enabled"] = "true".into();
                annotations[format!("{}.memlift.io/max", load.container())] =
                    format!("{ceiling}Mi").into();
            }
            containers.push(json!({
                "name": load.container(),
                "image": self.image,
                "imagePullPolicy": "IfNotPresent",
                "command": ["/bin/load", self.namespace, load.name()],
                "resources": memory.resources(),
            }));
        }
        let mut pod = manifest(&plan.name, &self.node, containers);
        pod["metadata"]["annotations"] = annotations;
        pod
    }

    pub fn remove(&self, names: &[String]) -> Result<()> {
        for name in names {
            self.api.delete(&format!("{}/{name}", self.pods_path()))?;
        }
        wait_until("pods to go", 120, || {
            let pods = self.watch.pods();
            !names.iter().any(|name| pods.contains_key(name))
        })
    }

    pub fn resize(&self, load: &Load, memory: Memory) -> Result<()> {
        let patch = json!({"spec": {"containers": [{"name": load.container(), "resources": memory.resources()}]}});
        self.api
            .patch(&format!("{}/{}/resize", self.pods_path(), load.pod), &patch)
            .map(drop)
    }

    /// Resizes, and waits for the kernel to hold the limit. Also returns when the patch was sent.
    pub fn timed_resize(&self, load: &Load, memory: Memory, case: &str) -> Result<(Time, Patch)> {
        let (sent, limit) = (now(), memory.limit as f64);
        self.resize(load, memory)?;
        let reply = now() - sent;
        let line = self.conductor.wait(&load.name(), sent, 30.0, |line| {
            Limits::of(line).is_some_and(|now| now.max == limit)
        })?;
        let line = line.with_context(|| {
            let conditions = &self.watch.status(&load.pod)["conditions"];
            format!(
                "{case}: memory.max of {} did not follow in 30 s: {conditions}",
                load.name()
            )
        })?;
        Ok((
            sent,
            Patch {
                case: case.into(),
                reply,
                kernel: line.at - sent,
                status: None,
            },
        ))
    }

    /// When the status of the pod's first container first showed this limit after `since`.
    pub fn shown_in_status(&self, pod: &str, wanted: u64, since: Time) -> Result<Time> {
        wait_for(
            &format!("the status of {pod} to show {wanted} bytes"),
            20,
            || {
                let pods = self.watch.pods();
                let mut limits = pods.get(pod).into_iter().flat_map(|seen| &seen.limits);
                Ok(limits
                    .find(|(at, limit)| *at > since && *limit == wanted)
                    .map(|(at, _)| *at))
            },
        )
    }

    /// Until the watch has caught up with a resize.
    pub fn wait_for_spec(&self, load: &Load, limit: u64) -> Result<()> {
        let has_had = || {
            self.watch
                .accepted(load)
                .iter()
                .any(|(_, accepted)| *accepted == limit)
        };
        wait_until(
            &format!("the spec of {} to show {limit} bytes", load.name()),
            10,
            has_had,
        )
    }

    /// Whether the kubelet has written the spec's limit. memlift's own write is a page short.
    pub fn is_applied(&self, load: &Load) -> bool {
        let page = self.conductor.page;
        let wanted = self
            .watch
            .limit_in_spec(load)
            .map(|limit| (limit / page * page) as f64);
        self.conductor.limits(&load.name()).map(|now| now.max) == wanted
    }

    pub fn exit_code(&self, load: &Load) -> Result<i64> {
        wait_for(&format!("the exit code of {}", load.name()), 30, || {
            Ok(self.watch.container_status(load)["state"]["terminated"]["exitCode"].as_i64())
        })
    }
}
