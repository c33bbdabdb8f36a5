//! The Helm release, and the agent's pod.

use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::clock::{retry, wait_for, wait_until};
use super::cluster::Cluster;
use super::command::run;
use super::lab::{Lab, repository};
use super::pod::Pod;
use super::pod_state::{items, text};

const CHART: &str = "deploy/helm/memlift";
const OPTIONS: [&str; 4] = ["-n", "memlift", "--set", "log.format=json"];

/// Returns while its pods are still ending.
pub fn uninstall_release(lab: &Lab) -> Result<()> {
    lab.run(&[
        "helm",
        "uninstall",
        "memlift",
        "-n",
        "memlift",
        "--ignore-not-found",
    ])
    .map(drop)
}

#[derive(Clone, Copy)]
pub struct Agent<'a>(pub &'a Cluster);

impl<'a> Agent<'a> {
    /// Installs the chart afresh, with `values` as `--set` takes them.
    pub fn install(self, values: &[&str]) -> Result<()> {
        self.install_chart(CHART, values)
    }

    /// Installs an earlier commit's own chart and image. Compiles them, unless that has been done.
    pub fn install_previous_release(self) -> Result<()> {
        let script = repository().join("scripts/build-previous-release.sh");
        let release = run(&mut Command::new(script), "", 1800, &|_| ())?;
        let release = release.trim();
        let image = format!("{release}/memlift.tar");
        self.0.lab.run(&["load", &image])?;
        self.install_chart(&format!("{release}/chart"), &[])
    }

    fn install_chart(self, chart: &str, values: &[&str]) -> Result<()> {
        self.uninstall()?;
        self.helm(&["install", "--create-namespace"], chart, values)?;
        self.wait_until_ready().map(drop)
    }

    /// Returns at once, while the old pod is still being replaced.
    pub fn upgrade(self, values: &[&str]) -> Result<()> {
        self.helm(&["upgrade"], CHART, values)
    }

    fn helm(self, verb: &[&str], chart: &str, values: &[&str]) -> Result<()> {
        let mut args = [&["helm"], verb, &["memlift", chart], &OPTIONS].concat();
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        self.0.lab.run(&args).map(drop)
    }

    pub fn uninstall(self) -> Result<()> {
        uninstall_release(&self.0.lab)?;
        wait_until("memlift's pods to go", 120, || {
            !self
                .0
                .record
                .lock()
                .live_pods()
                .any(|pod| pod.namespace() == "memlift")
        })
    }

    /// The release's pod with this `app.kubernetes.io/name`, unless it is on its way out.
    pub fn find_pod(self, name: &str) -> Option<Pod<'a>> {
        let record = self.0.record.lock();
        let mut pods = record
            .live_pods()
            .filter(|pod| pod.namespace() == "memlift" && !pod.is_terminating());
        let state =
            pods.find(|pod| pod.0["metadata"]["labels"]["app.kubernetes.io/name"] == name)?;
        Some(Pod::new(self.0, state.clone()))
    }

    pub fn pod(self) -> Result<Pod<'a>> {
        self.find_pod("memlift").context("the agent has no pod")
    }

    pub fn wait_until_ready(self) -> Result<Pod<'a>> {
        let ready = || {
            Ok(self
                .find_pod("memlift")
                .filter(|pod| pod.state().condition("Ready").is_some()))
        };
        wait_for("the agent to be Ready", 120, ready).map_err(|error| {
            error.context(
                self.find_pod("memlift")
                    .map(|pod| pod.describe())
                    .unwrap_or_default(),
            )
        })
    }

    /// Replaces the pod, and with it the kubelet's memory of its crashes.
    pub fn replace_pod(self) -> Result<()> {
        let old = self.pod()?;
        old.delete()?;
        old.wait_until_gone()?;
        self.wait_until_ready().map(drop)
    }

    /// How often the agent and the keeper have restarted in their pod.
    pub fn restarts(self) -> Result<u64> {
        let state = self.pod()?.state();
        Ok(state
            .container_names()
            .map(|name| state.restarts(name))
            .sum())
    }

    pub fn state(self) -> Result<Value> {
        self.state_of(&self.pod()?)
    }

    /// Of any release's agent.
    pub fn state_of(self, agent: &Pod) -> Result<Value> {
        Ok(serde_json::from_str(&self.get(agent, "state")?)?)
    }

    pub fn metrics(self) -> Result<String> {
        self.get(&self.pod()?, "metrics")
    }

    fn get(self, agent: &Pod, page: &str) -> Result<String> {
        let url = format!(
            "http://{}:9090/{page}",
            text(&agent.state().0["status"]["podIP"])
        );
        self.0.lab.run(&[
            "net",
            "curl",
            "-q",
            "-fsS",
            "--noproxy",
            "*",
            "--max-time",
            "10",
            &url,
        ])
    }

    /// Waits until `/state` shows `expected` for a container's `field`, such as `ceiling`.
    pub fn expect_state(
        self,
        pod: &Pod,
        container: &str,
        field: &str,
        expected: u64,
    ) -> Result<()> {
        retry(
            &format!("/state to show {field} {expected} for {pod}/{container}"),
            20,
            || {
                let state = self.state()?;
                let entry = items(&state["pods"])
                    .filter(|entry| {
                        entry["namespace"] == pod.original.namespace()
                            && entry["name"] == pod.original.name()
                    })
                    .flat_map(|entry| items(&entry["containers"]))
                    .find(|entry| entry["name"] == container);
                match entry {
                    Some(entry) if entry[field] == expected => Ok(()),
                    Some(entry) => bail!("it shows {entry}"),
                    None => bail!("it does not list the container"),
                }
            },
        )
    }

    pub fn expect_unable_to_grow(self, expected: u64) -> Result<()> {
        retry(
            &format!("/state to show unableToGrow {expected}"),
            60,
            || match self.state()? {
                state if state["unableToGrow"] == expected => Ok(()),
                state => bail!("it shows {state}"),
            },
        )
    }
}
