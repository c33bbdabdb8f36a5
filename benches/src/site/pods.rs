//! Starts, resizes and removes pods that run `guest/load.c`.

use anyhow::{Context, Result};
use memlift_e2e::kit::clock::{Time, now, wait_for, wait_until};
use serde_json::{Value, json};

use super::{MIB, Site, items, text};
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

#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub request_mib: u64,
    pub limit_mib: u64,
}

impl Memory {
    pub fn exactly(mib: u64) -> Self {
        Self {
            request_mib: mib,
            limit_mib: mib,
        }
    }

    pub fn moved(self, mib: i64) -> Self {
        Self {
            request_mib: self.request_mib.saturating_add_signed(mib),
            limit_mib: self.limit_mib.saturating_add_signed(mib),
        }
    }

    pub fn resources(self) -> Value {
        let memory = |mib: u64| json!({"memory": format!("{mib}Mi")});
        json!({"requests": memory(self.request_mib), "limits": memory(self.limit_mib)})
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
        let began = now();
        for plan in plans {
            self.api.create(&self.pods_path(), &self.pod_for(plan))?;
        }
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

    pub fn remove(&self, plans: &[PodPlan]) -> Result<()> {
        for plan in plans {
            self.api
                .delete(&format!("{}/{}", self.pods_path(), plan.name))?;
        }
        wait_until("pods to go", 120, || {
            let pods = self.watch.pods();
            !plans.iter().any(|plan| pods.contains_key(&plan.name))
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
        let (sent, limit) = (now(), (memory.limit_mib * MIB) as f64);
        self.resize(load, memory)?;
        let reply = now() - sent;
        let line = self.conductor.wait(&load.name(), sent, 30.0, |line| {
            line.kind == "max" && line.values == [limit]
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
    pub fn shown_in_status(&self, pod: &str, limit_mib: u64, since: Time) -> Result<Time> {
        wait_for(
            &format!("the status of {pod} to show {limit_mib}Mi"),
            20,
            || {
                let pods = self.watch.pods();
                let mut limits = pods.get(pod).into_iter().flat_map(|seen| &seen.limits);
                Ok(limits
                    .find(|(at, limit)| *at > since && *limit == limit_mib * MIB)
                    .map(|(at, _)| *at))
            },
        )
    }

    pub fn exit_code(&self, load: &Load) -> Result<i64> {
        wait_for(&format!("the exit code of {}", load.name()), 30, || {
            let status = self.watch.status(&load.pod);
            let own = items(&status["containerStatuses"])
                .iter()
                .find(|one| one["name"] == load.container());
            Ok(own.and_then(|one| one["state"]["terminated"]["exitCode"].as_i64()))
        })
    }
}
