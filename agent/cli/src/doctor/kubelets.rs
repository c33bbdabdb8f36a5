//! Asks kubelets, through the API server's proxy, what a Node's status leaves out.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use memlift_policy::Readiness;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::linux_node::LinuxNode;
use crate::api::{CONCURRENCY, Server};
use crate::failure::Failure;

/// A kubelet's metrics run to hundreds of kilobytes, so a large cluster is sampled.
pub const MOST_ASKED: usize = 48;
const ACTION: &str = "get nodes/proxy";

pub struct Kubelet {
    /// `None` where the metric is missing.
    pub cgroup_version: Result<Option<u8>, Failure>,
    /// Its `KubeletConfiguration`.
    pub config: Result<Value, Failure>,
    /// The total of CPU stalls, by PSI; `None` where it does not report them.
    pub stalled: Result<Option<u64>, Failure>,
}

#[derive(Deserialize)]
struct Configz {
    kubeletconfig: Map<String, Value>,
}

pub async fn ask(server: &Server, nodes: &[LinuxNode]) -> BTreeMap<String, Kubelet> {
    stream::iter(sample(nodes))
        .map(|node| async move { (node.name.clone(), ask_one(server, &node.name).await) })
        .buffer_unordered(CONCURRENCY)
        .collect()
        .await
}

/// One ready node of each kind, then a second of each, and so on.
fn sample(nodes: &[LinuxNode]) -> Vec<&LinuxNode> {
    let mut seen: BTreeMap<[&String; 3], usize> = BTreeMap::new();
    let mut ranked: Vec<(usize, &LinuxNode)> = Vec::new();
    for node in nodes
        .iter()
        .filter(|node| node.view.readiness == Readiness::Ready)
    {
        let info = &node.info;
        let kind = [&info.os_image, &info.kernel_version, &info.kubelet_version];
        let rank = seen.entry(kind).or_default();
        *rank += 1;
        ranked.push((*rank, node));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked
        .into_iter()
        .take(MOST_ASKED)
        .map(|(_, node)| node)
        .collect()
}

async fn ask_one(server: &Server, node: &str) -> Kubelet {
    let paths = [
        "metrics",
        "configz",
        "stats/summary?only_cpu_and_memory=true",
    ];
    let [metrics, config, summary] = paths.map(|path| format!("/api/v1/nodes/{node}/proxy/{path}"));
    let (metrics, config, summary) = tokio::join!(
        server.text(ACTION, &metrics),
        server.json::<Configz>(ACTION, &config),
        server.json::<Value>(ACTION, &summary),
    );
    Kubelet {
        cgroup_version: metrics.map(|metrics| {
            let mut lines = metrics.lines();
            lines.find_map(|line| line.strip_prefix("kubelet_cgroup_version ")?.parse().ok())
        }),
        config: config.map(|config| config.kubeletconfig.into()),
        stalled: summary.map(|summary| summary["node"]["cpu"]["psi"]["some"]["total"].as_u64()),
    }
}
