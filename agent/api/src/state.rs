//! What an agent serves at `/state`. Sizes are in bytes.

use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::codes::Why;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Decides and reports for every container that has a limit, and changes nothing.
    Observe,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub mode: Mode,
    /// Why nothing on this node can be protected.
    pub unsupported: Option<Why>,
    /// Why no resize can land on this node for now.
    pub outage: Option<Why>,
    /// What a container could be granted now, the reserve included.
    pub room: Bytes,
    /// What the reserve pod books now.
    pub reserve: Option<Bytes>,
    /// How many protected containers could not grow right now.
    pub unable_to_grow: usize,
    pub pods: Vec<PodSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSnapshot {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub workload: String,
    /// False for a pod that only observe mode looks at, or that has opted out.
    pub opted_in: bool,
    pub resize: String,
    /// What rules the pod, or some of its containers, out.
    pub not_protected: Vec<Why>,
    /// Its containers and native sidecars that have a memory limit.
    pub containers: Vec<ContainerSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSnapshot {
    pub name: String,
    /// The baseline's limit.
    pub baseline: Bytes,
    pub limit: Bytes,
    /// `None` unless the container is protected.
    pub ceiling: Option<Bytes>,
    /// `None`, like `pressure` and `brake`, unless the container is running.
    pub pinned: Option<Bytes>,
    /// The most pinned memory that this agent has seen in any run of the container.
    pub peak: Option<Bytes>,
    /// A limit under which that peak would need no raise.
    pub suggested_limit: Option<Bytes>,
    /// The share of the last seconds, from 0 to 1, spent waiting for memory; `None` without PSI.
    pub pressure: Option<f64>,
    pub brake: Option<BrakeSnapshot>,
    pub cannot_grow: Option<Why>,
}

impl ContainerSnapshot {
    pub fn is_at_ceiling(&self) -> bool {
        self.ceiling
            .is_some_and(|ceiling| self.limit.headroom_under(ceiling) == Bytes::ZERO)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state")]
pub enum BrakeSnapshot {
    Released { because: Why },
    Armed { line: Bytes },
    Holding { line: Bytes },
}
