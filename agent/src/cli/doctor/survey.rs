//! Reads what several checks share. Each part can fail alone.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Node, NodeSystemInfo, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use memlift_policy::{NodeView, PodSnapshot, Snapshot};

use super::kubelets::{self, Kubelet};
use crate::cli::agents::{self, Address};
use crate::cli::api::{Server, labelled};
use crate::cli::books::Books;
use crate::cli::failure::Failure;
use crate::cli::install::Install;
use crate::cli::options::DoctorOptions;
use crate::cli::pods::{Appraised, UNFINISHED};
use crate::k8s::digest;

pub struct Machine {
    pub name: String,
    pub info: NodeSystemInfo,
    pub view: NodeView,
}

pub struct Population {
    pub books: Books,
    /// The pods that concern memlift.
    pub pods: Vec<PodSnapshot>,
}

pub struct Survey {
    pub install: Install,
    /// Where memlift is, or is to be.
    pub namespace: String,
    /// The Linux nodes.
    pub nodes: Result<Vec<Machine>, Failure>,
    pub population: Result<Population, Failure>,
    pub agents: Result<BTreeMap<String, Address>, Failure>,
    pub states: BTreeMap<String, Result<Snapshot, Failure>>,
    pub kubelets: BTreeMap<String, Kubelet>,
}

impl Survey {
    pub async fn take(server: &Server, options: &DoctorOptions) -> Result<Self, Failure> {
        let install = Install::find(server).await?;
        let selector = labelled(options.selector.as_deref());
        let (nodes, population, mut agents) = tokio::join!(
            server.list("list nodes", server.all(), selector, machine),
            population(server, &install),
            agents::by_node(server, &install, None),
        );
        if let (Ok(nodes), Ok(agents)) = (&nodes, &mut agents) {
            let chosen: BTreeSet<&String> = nodes.iter().map(|node| &node.name).collect();
            agents.retain(|node, _| chosen.contains(node));
        }
        let addresses = agents
            .iter()
            .flatten()
            .map(|(node, agent)| (node.clone(), agent));
        let (states, kubelets) = tokio::join!(
            agents::ask(server, addresses),
            kubelets::ask(server, nodes.as_deref().unwrap_or_default()),
        );
        Ok(Self {
            namespace: install.namespace().unwrap_or(&options.namespace).to_owned(),
            install,
            nodes,
            population,
            agents,
            states,
            kubelets,
        })
    }

    pub fn state(&self, node: &str) -> Option<&Snapshot> {
        self.states.get(node)?.as_ref().ok()
    }
}

fn machine(node: Node) -> Option<Machine> {
    Some(Machine {
        name: node.name_any(),
        view: digest::node(&node)?,
        info: node
            .status?
            .node_info
            .filter(|info| info.operating_system == "linux")?,
    })
}

async fn population(server: &Server, install: &Install) -> Result<Population, Failure> {
    let mut books = Books::default();
    let enter = |pod: Pod| {
        let pod = Appraised::new(&pod, install);
        if let Some(node) = &pod.node {
            books.enter(node, &pod.view);
        }
        pod.snapshot
    };
    let filter = ListParams::default().fields(UNFINISHED);
    let pods = server
        .list("list pods in all namespaces", server.all(), filter, enter)
        .await?;
    Ok(Population { books, pods })
}
