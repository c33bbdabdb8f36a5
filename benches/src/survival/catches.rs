//! Reads from the agent's log how soon each catch became a patch, and then a limit.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::results::Catch;
use crate::site::pods::Load;
use crate::site::{Site, text};

pub fn read_log(site: &Site, seconds: f64) -> Result<Vec<Value>> {
    let pod = site
        .agent_pod()?
        .context("memlift has no pod on the node")?;
    let (namespace, name) = (
        text(&pod["metadata"]["namespace"]),
        text(&pod["metadata"]["name"]),
    );
    let log = site.get_text(&format!(
        "/api/v1/namespaces/{namespace}/pods/{name}/log?container=agent&sinceSeconds={}",
        seconds as u64 + 60
    ))?;
    let lines: Vec<Value> = log
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    ensure!(
        !lines.is_empty(),
        "the agent logged no JSON: install it with log.format=json"
    );
    Ok(lines)
}

/// `raised_at` is when each higher limit reached the kernel, on the node's wall clock.
pub fn of(log: &[Value], namespace: &str, load: &Load, raised_at: &[f64]) -> Vec<Option<Catch>> {
    let pod = format!("{namespace}/{}", load.pod);
    let is_ours = |line: &&Value| {
        let fields = &line["fields"];
        fields["step"] == "patched"
            && fields["pod"] == pod
            && fields["container"] == load.container()
    };
    let catch = |line: &Value| {
        let to_patch = line["fields"]["since_caught_us"].as_f64()? / 1e6;
        let logged = humantime::parse_rfc3339(text(&line["timestamp"])).ok()?;
        let patched = logged
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()?
            .as_secs_f64();
        let raised = raised_at.iter().find(|at| **at > patched);
        Some(Catch {
            to_patch,
            to_limit: raised.map(|at| at - patched + to_patch),
        })
    };
    log.iter().filter(is_ours).map(catch).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_catch_is_timed_to_the_next_limit_of_its_own_container() {
        let line = |container: &str, micros: Option<u64>| {
            json!({"timestamp": "1970-01-01T00:00:10.500000Z", "fields":
                {"step": "patched", "pod": "n/p", "container": container, "since_caught_us": micros}})
        };
        let log = [
            line("c0", None),
            line("c1", Some(1)),
            line("c0", Some(250_000)),
        ];
        let caught = Catch {
            to_patch: 0.25,
            to_limit: Some(0.75),
        };
        assert_eq!(
            of(&log, "n", &Load::new("p", 0), &[9.0, 11.0]),
            [None, Some(caught)]
        );
    }
}
