//! Gathers what pods cannot show of themselves: their agents' word, or else their nodes' books.

use std::collections::{BTreeMap, BTreeSet};

use memlift_policy::{PodSnapshot, Snapshot};

use super::agents::{self, Address, Health};
use super::api::Server;
use super::books;
use super::failure::Failure;
use super::install::{Install, Presence};
use super::pods::{Appraised, Protector};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Node(String),
    /// By the pod's uid.
    Sidecar(String),
}

impl Source {
    fn of(pod: &Appraised) -> Option<Self> {
        match pod.protector {
            _ if pod.snapshot.is_none() => None,
            Protector::Sidecar { .. } => Some(Self::Sidecar(pod.view.id.uid.0.to_string())),
            Protector::Node | Protector::Excluded => pod.node.clone().map(Self::Node),
        }
    }
}

pub struct Witnesses<'a> {
    install: &'a Install,
    agents: Result<BTreeMap<String, Address>, Failure>,
    states: BTreeMap<Source, Result<Snapshot, Failure>>,
    full_nodes: BTreeSet<String>,
    /// What could not be found out, and why.
    pub notes: Vec<String>,
}

impl<'a> Witnesses<'a> {
    pub async fn gather(server: &Server, install: &'a Install, pods: &[Appraised]) -> Self {
        let mut nodes: BTreeSet<&str> = pods
            .iter()
            .filter(|pod| matches!(Source::of(pod), Some(Source::Node(_))))
            .filter_map(|pod| pod.node.as_deref())
            .collect();
        let agents = match nodes.len() {
            0 => Ok(BTreeMap::new()),
            1 => agents::by_node(server, install, nodes.first().copied()).await,
            _ => agents::by_node(server, install, None).await,
        };
        let addresses: BTreeMap<Source, &Address> = pods
            .iter()
            .filter_map(|pod| Some((Source::of(pod)?, address(&agents, pod)?)))
            .collect();
        let states = agents::ask(server, addresses.into_iter()).await;
        nodes.retain(|node| !matches!(states.get(&Source::Node((*node).into())), Some(Ok(_))));
        let home = install.namespace().unwrap_or_default();
        let full_nodes = books::full_nodes(server, &nodes, home).await;

        let by_sidecar = |pod: &Appraised| matches!(pod.protector, Protector::Sidecar { .. });
        let only_sidecars = !pods.is_empty() && pods.iter().all(by_sidecar);
        let mut notes: Vec<String> = install
            .doubt
            .iter()
            .filter(|_| !only_sidecars)
            .cloned()
            .collect();
        notes.extend(pods.iter().filter_map(sidecar_doubt));
        let mut silent = states.values().filter_map(|state| state.as_ref().err());
        if let Some(failure) = silent.next() {
            notes.push(format!(
                "{} of {} agents could not be asked ({}), so their pods show no usage.",
                1 + silent.count(),
                states.len(),
                failure.cause()
            ));
        }
        if let Err(failure) = &agents {
            notes.push(format!(
                "Whether the agents are running is not known ({}).",
                failure.cause()
            ));
        }
        if let Err(failure) = &full_nodes {
            notes.push(format!(
                "Whether a node is full is not known ({}).",
                failure.cause()
            ));
        }
        Self {
            install,
            agents,
            states,
            full_nodes: full_nodes.unwrap_or_default(),
            notes,
        }
    }

    pub fn state(&self, pod: &Appraised) -> Option<&Snapshot> {
        self.states.get(&Source::of(pod)?)?.as_ref().ok()
    }

    /// The agent's own account of the pod.
    pub fn account(&self, pod: &Appraised) -> Option<&PodSnapshot> {
        let pods = &self.state(pod)?.pods;
        pods.iter().find(|seen| *seen.uid == *pod.view.id.uid.0)
    }

    /// Why no agent looks after the pod, if that is known to be so.
    pub fn absence(&self, pod: &Appraised) -> Option<String> {
        match (address(&self.agents, pod), &self.install.presence) {
            (Some(agent), _) => match &agent.health {
                Health::Ready => None,
                Health::Down(why) => Some(format!("its agent is down ({why})")),
            },
            (None, Presence::Absent) => Some("memlift is not installed".into()),
            (None, _) => self
                .agents
                .is_ok()
                .then(|| "no agent runs on its node".into()),
        }
    }

    pub fn is_on_full_node(&self, pod: &Appraised) -> bool {
        pod.node
            .as_ref()
            .is_some_and(|node| self.full_nodes.contains(node))
    }
}

fn address<'a>(
    agents: &'a Result<BTreeMap<String, Address>, Failure>,
    pod: &'a Appraised,
) -> Option<&'a Address> {
    match &pod.protector {
        Protector::Sidecar { address, .. } => Some(address),
        Protector::Node | Protector::Excluded => agents.as_ref().ok()?.get(pod.node.as_ref()?),
    }
}

fn sidecar_doubt(pod: &Appraised) -> Option<String> {
    let Protector::Sidecar { complaint, .. } = &pod.protector else {
        return None;
    };
    Some(format!(
        "The arguments of the sidecar in {} could not be read ({}), so the defaults are assumed.",
        pod.view.id,
        complaint.as_ref()?
    ))
}
