//! A Prometheus in the lab's network that scrapes the agent and evaluates the shipped alerts.

use std::fs;
use std::process::Stdio;

use tempfile::TempDir;

use crate::kit::clock::retry;
use crate::kit::command::Process;
use crate::kit::lab::{Lab, repository};
use crate::kit::pod_state::{items, text};
use crate::kit::prelude::*;

const ADDRESS: &str = "127.0.0.1:19090";

pub struct Prometheus<'a> {
    lab: &'a Lab,
    _process: Process,
    _dir: TempDir,
}

impl<'a> Prometheus<'a> {
    /// Returns after the first scrape.
    pub fn start(cx: &Context<'a>) -> Result<Self> {
        let (lab, dir) = (&cx.cluster.lab, tempfile::tempdir()?);
        let target = format!(
            "{}:9090",
            text(&cx.agent.pod()?.state().0["status"]["podIP"])
        );
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [repository().join("deploy/helm/memlift/files/alerts.yaml")],
            "scrape_configs": [{
                "job_name": "memlift",
                "honor_labels": true,
                "static_configs": [{"targets": [target], "labels": {"node": "lab"}}],
            }],
        });
        fs::write(dir.path().join("config"), config.to_string())?;
        let unpacked = repository().join("target/tools/bin/prometheus");
        let program = if unpacked.exists() {
            unpacked
        } else {
            "prometheus".into()
        };
        let log = dir.path().join("log");
        let process = Process::spawn(
            lab.command(&["net"])
                .arg(program)
                .arg(format!("--config.file={}/config", dir.path().display()))
                .arg(format!("--storage.tsdb.path={}/data", dir.path().display()))
                .arg(format!("--web.listen-address={ADDRESS}"))
                .stdin(Stdio::null())
                .stderr(fs::File::create(&log)?),
        )?;
        let prometheus = Self {
            lab,
            _process: process,
            _dir: dir,
        };
        prometheus.expect("up == 1").with_context(|| {
            let log = fs::read_to_string(log).unwrap_or_default();
            format!(
                "no scrape; `scripts/require.sh prometheus` installs the server. Its log: {log}"
            )
        })?;
        Ok(prometheus)
    }

    fn get(&self, path: &str, query: &str) -> Result<Value> {
        let (url, query) = (
            format!("http://{ADDRESS}/api/v1/{path}"),
            format!("query={query}"),
        );
        let curl = [
            "net",
            "curl",
            "-q",
            "-sSG",
            "--noproxy",
            "*",
            "--max-time",
            "10",
        ];
        let body = self
            .lab
            .run(&[&curl[..], &["--data-urlencode", &query, &url]].concat())?;
        let reply: Value = serde_json::from_str(&body)?;
        ensure!(reply["status"] == "success", "Prometheus answers {reply}");
        Ok(reply["data"].clone())
    }

    /// Waits until `query` returns a series.
    pub fn expect(&self, query: &str) -> Result<()> {
        retry(&format!("data from `{query}`"), 30, || {
            let data = self.get("query", query)?;
            ensure!(
                items(&data["result"]).next().is_some(),
                "it returns nothing"
            );
            Ok(())
        })
    }

    /// Every rule has been evaluated without an error. Returns their number.
    pub fn healthy_rules(&self) -> Result<usize> {
        let data = self.get("rules", "")?;
        let rules: Vec<_> = items(&data["groups"])
            .flat_map(|group| items(&group["rules"]))
            .collect();
        ensure!(!rules.is_empty(), "Prometheus loaded no rule");
        for rule in &rules {
            ensure!(rule["health"] == "ok", "a rule does not evaluate: {rule}");
        }
        Ok(rules.len())
    }
}

/// The dashboard's queries as Grafana would send them: those that only observe mode feeds, and
/// the rest.
pub fn dashboard_queries() -> Result<(Vec<String>, Vec<String>)> {
    let file = fs::read_to_string(repository().join("deploy/monitoring/dashboard.json"))?;
    let dashboard: Value = serde_json::from_str(&file)?;
    let (observing, rest): (Vec<_>, Vec<_>) = items(&dashboard["panels"])
        .flat_map(|panel| items(&panel["targets"]))
        .map(|target| {
            text(&target["expr"])
                .replace("$__range", "1h")
                .replace("$__rate_interval", "10m")
                .replace("$namespace", ".*")
                .replace("$node", "lab")
        })
        .partition(|query| query.contains("memlift_would_raise_total"));
    ensure!(
        !observing.is_empty() && !rest.is_empty(),
        "the dashboard lacks queries"
    );
    Ok((observing, rest))
}
