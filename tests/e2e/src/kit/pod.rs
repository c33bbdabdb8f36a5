//! A handle on one pod: what the record knows of it, and what a scenario can do to it.

use std::fmt::{self, Write};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::audit;
use super::clock::{Time, wait_for, wait_until};
use super::cluster::Cluster;
use super::pod_state::{self, Ending, PodState, text};
use super::quantity::mib;
use super::record::{Cgroup, Event, LogLine, Report};
use super::sample::{Level, Sample};
use super::workload::Container;

#[derive(Clone)]
pub struct Pod<'a> {
    pub cluster: &'a Cluster,
    /// The pod as it was created.
    pub original: PodState,
}

impl<'a> Pod<'a> {
    pub fn new(cluster: &'a Cluster, original: PodState) -> Self {
        Self { cluster, original }
    }

    pub fn path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/pods/{}",
            self.original.namespace(),
            self.original.name()
        )
    }

    pub fn state(&self) -> PodState {
        let record = self.cluster.record.lock();
        record
            .pods
            .get(self.original.uid())
            .map_or(&self.original, |pod| pod.latest())
            .clone()
    }

    pub fn versions(&self) -> Vec<(Time, PodState)> {
        let record = self.cluster.record.lock();
        record
            .pods
            .get(self.original.uid())
            .map(|pod| pod.versions.clone())
            .unwrap_or_default()
    }

    pub fn deleted(&self) -> Option<Time> {
        self.cluster
            .record
            .lock()
            .pods
            .get(self.original.uid())?
            .deleted
    }

    /// Each limit that the container's spec has had, in order.
    pub fn limits(&self, container: &str) -> Vec<u64> {
        let mut limits: Vec<_> = self
            .versions()
            .iter()
            .map(|(_, state)| state.limit(container))
            .collect();
        limits.dedup();
        limits
    }

    /// Those limits as text, such as `256 > 768 MiB`.
    pub fn story(&self, container: &str) -> String {
        let limits = self.limits(container).into_iter();
        let limits: Vec<_> = limits.map(|limit| mib(limit).to_string()).collect();
        format!("{} MiB", limits.join(" > "))
    }

    /// One cgroup for each run of the container that the pod's status has named, oldest first.
    pub fn runs(&self, container: &str) -> Vec<Cgroup> {
        let versions = self.versions();
        let mut ids: Vec<_> = versions
            .iter()
            .filter_map(|(_, state)| state.container_id(container))
            .collect();
        ids.dedup();
        let record = self.cluster.record.lock();
        ids.iter()
            .filter_map(|id| record.cgroups.get(*id).cloned())
            .collect()
    }

    /// How each run of the container has ended, oldest first.
    pub fn endings(&self, container: &str) -> Vec<Ending> {
        pod_state::endings(self.versions().iter().map(|(_, state)| state), container)
    }

    /// The container's cgroup right now, if it is running.
    pub fn kernel(&self, container: &str) -> Option<Sample> {
        let state = self.state();
        let record = self.cluster.record.lock();
        let cgroup = record.cgroups.get(state.container_id(container)?)?;
        cgroup.gone.is_none().then(|| cgroup.latest())
    }

    pub fn samples(&self, container: &str) -> Vec<Sample> {
        self.runs(container)
            .into_iter()
            .flat_map(|run| run.samples)
            .collect()
    }

    /// All of the pod's cgroups, the sandbox's included.
    pub fn cgroups(&self) -> Vec<Cgroup> {
        let record = self.cluster.record.lock();
        record
            .cgroups
            .values()
            .filter(|cgroup| cgroup.pod_uid == self.original.uid_on_node())
            .cloned()
            .collect()
    }

    pub fn longest_hold(&self, container: &str) -> f64 {
        let until = self.cluster.record.lock().probed_until;
        self.runs(container)
            .iter()
            .map(|run| run.longest_hold(until))
            .fold(0.0, f64::max)
    }

    pub fn events(&self) -> Vec<Event> {
        let record = self.cluster.record.lock();
        let uids = [self.original.uid(), self.original.uid_on_node()];
        record
            .events
            .iter()
            .filter(|event| uids.contains(&event.pod_uid.as_str()))
            .cloned()
            .collect()
    }

    /// How often an Event with this reason has occurred.
    pub fn count(&self, reason: &str) -> u64 {
        self.events()
            .iter()
            .filter(|event| event.reason == reason)
            .map(|event| event.count)
            .sum()
    }

    /// The container's reports that start with `prefix`.
    pub fn reports(&self, container: &str, prefix: &str) -> Vec<Report> {
        let from = format!("{}/{container}", self.original.uid_on_node());
        let record = self.cluster.record.lock();
        record
            .reports
            .iter()
            .filter(|report| report.from == from && report.text.starts_with(prefix))
            .cloned()
            .collect()
    }

    /// What the agent and the keeper have logged about this pod.
    pub fn log(&self) -> Vec<LogLine> {
        let name = format!("{}/{}", self.original.namespace(), self.original.name());
        self.cluster
            .record
            .lock()
            .log
            .iter()
            .filter(|line| line.fields["pod"] == name)
            .cloned()
            .collect()
    }

    /// When the agent logged `step` for this pod, such as `caught` or `granted`.
    pub fn steps(&self, step: &str) -> Vec<Time> {
        let lines = self.log().into_iter();
        lines
            .filter(|line| line.fields["step"] == step)
            .map(|line| line.at)
            .collect()
    }

    /// The agent's calls, accepted or not, to `resource` (`pods` or `pods/resize`) under this pod's name.
    pub fn writes(&self, resource: &str) -> Result<Vec<audit::Write>> {
        let mut writes = audit::writes(&self.cluster.lab, self.original.namespace())?;
        writes.retain(|write| write.resource == resource && write.name == self.original.name());
        Ok(writes)
    }

    /// Lets every container pass its `number`th gate, counted from 1.
    pub fn open_gate(&self, number: u32) -> Result<()> {
        self.cluster
            .probe
            .open_gate(&format!("{}-{number}", self.original.uid_on_node()))
    }

    pub fn annotate(&self, key: &str, value: &str) -> Result<()> {
        self.cluster
            .api
            .patch(
                &self.path(),
                &json!({"metadata": {"annotations": {key: value}}}),
            )
            .map(drop)
    }

    /// Resizes a container as someone other than memlift.
    pub fn resize(&self, container: &str, resources: Value) -> Result<()> {
        let patch = json!({"spec": {"containers": [{"name": container, "resources": resources}]}});
        let reply = self.cluster.api.patch(
            &format!("{}/resize?fieldManager=someone-else", self.path()),
            &patch,
        )?;
        let generation = reply["metadata"]["generation"].as_u64();
        wait_until("the watch to show the resize", 30, || {
            self.state().0["metadata"]["generation"].as_u64() >= generation
        })
    }

    /// Adds a container as `kubectl debug` does. It has no limit but the pod's.
    pub fn debug(&self, container: Container) -> Result<()> {
        let container = container.set("resources", json!({})).0;
        let patch = json!({"spec": {"ephemeralContainers": [container]}});
        let path = format!("{}/ephemeralcontainers", self.path());
        self.cluster.api.patch(&path, &patch).map(drop)
    }

    /// The runtime sometimes misses the kernel's notice and reports a plain `Error`, so the
    /// kernel's log has the last word.
    pub fn was_oom_killed(&self, Ending { id, reason, .. }: &Ending) -> Result<bool> {
        let count = format!("dmesg | grep -c 'oom-kill:.*{id}' || true");
        Ok(reason == "OOMKilled" || (!id.is_empty() && self.cluster.lab.ssh(&count)? != "0"))
    }

    /// The node's id of the container's first process.
    pub fn pid(&self, container: &str) -> Result<u32> {
        let state = self.state();
        let id = state
            .container_id(container)
            .with_context(|| format!("{self}/{container} has not started"))?;
        let pid = self.cluster.lab.ssh(&format!(
            "cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/init.pid"
        ))?;
        Ok(pid.parse()?)
    }

    /// The container's cgroup directory on the node.
    pub fn cgroup_dir(&self, container: &str) -> Result<String> {
        let path = self.cluster.lab.ssh(&format!(
            "sed -n 's/^0:://p' /proc/{}/cgroup",
            self.pid(container)?
        ))?;
        Ok(format!("/sys/fs/cgroup{path}"))
    }

    pub fn delete(&self) -> Result<()> {
        // A successor may have taken the name.
        if self.deleted().is_some() {
            Ok(())
        } else {
            self.cluster.api.delete(&self.path())
        }
    }

    /// Removes the pod from the API without waiting for a kubelet.
    pub fn force_delete(&self) -> Result<()> {
        self.cluster
            .api
            .delete(&format!("{}?gracePeriodSeconds=0", self.path()))?;
        wait_until(&format!("{self} to be deleted"), 30, || {
            self.deleted().is_some()
        })
    }

    pub fn wait_until_gone(&self) -> Result<()> {
        wait_until(&format!("{self} to go"), 120, || {
            self.deleted().is_some() && self.cgroups().iter().all(|cgroup| cgroup.gone.is_some())
        })
    }

    /// Waits until the status names a run of every container.
    pub fn wait_until_started(&self) -> Result<()> {
        wait_for(&format!("{self} to start"), 180, || {
            let state = self.state();
            let started = state
                .container_names()
                .all(|name| state.container_id(name).is_some());
            ensure!(
                started || !state.has_ended(),
                "{self} did not start: {}",
                state.0["status"]["message"]
            );
            Ok(started.then_some(()))
        })
    }

    /// The pod's story, for a failure's report.
    pub fn describe(&self) -> String {
        let state = self.state();
        let mut lines: Vec<(Time, String)> = Vec::new();
        let mut out = format!(
            "pod {}/{self}: {} {}\n",
            state.namespace(),
            text(&state.0["status"]["phase"]),
            state.qos()
        );
        for name in state.container_names() {
            let _ = writeln!(
                out,
                "  {name}: {} restarts, {}",
                state.restarts(name),
                state.status(name)["state"]
            );
            for ending in self.endings(name) {
                let _ = writeln!(out, "    {ending:?}");
            }
            lines.extend(
                self.reports(name, "")
                    .into_iter()
                    .map(|report| (report.at, format!("{name} says: {}", report.text))),
            );
            let specs = self.versions().into_iter().map(|(at, state)| {
                let (pending, running) = (
                    state.condition("PodResizePending"),
                    state.condition("PodResizeInProgress"),
                );
                let open = pending
                    .or(running.map(|_| "in progress"))
                    .unwrap_or_default();
                (
                    at,
                    format!(
                        "{name} spec: request {} limit {} {open}",
                        mib(state.request(name)),
                        mib(state.limit(name))
                    ),
                )
            });
            let mut specs: Vec<_> = specs.collect();
            specs.dedup_by(|next, previous| next.1 == previous.1);
            lines.extend(specs);
            for mut run in self.runs(name) {
                let settings = |it: Level| (it.max, it.high, it.marked, it.is_held());
                run.samples
                    .dedup_by_key(|it| (settings(it.own), settings(it.pod), it.oom_kills));
                lines.extend(
                    run.samples
                        .iter()
                        .map(|sample| (sample.at, format!("{name} cgroup: {sample}"))),
                );
                lines.extend(run.gone.map(|at| (at, format!("{name} cgroup: gone"))));
            }
        }
        lines.extend(self.events().iter().map(|e| {
            (
                e.at,
                format!("Event {} x{}: {}", e.reason, e.count, e.message),
            )
        }));
        lines.extend(self.log().iter().map(|line| (line.at, line.to_string())));
        lines.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (at, line) in lines {
            let _ = writeln!(out, "  {at:8.2} {line}");
        }
        out
    }
}

impl fmt::Display for Pod<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.original.name())
    }
}
