//! The policy's state, as `/state` serves it. Sizes are in bytes.

use serde::Serialize;

use crate::units::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// Why nothing on this node can be protected.
    pub unsupported: Option<String>,
    /// What a container could be granted now, the reserve included.
    pub room: Bytes,
    /// What the reserve pod books now.
    pub reserve: Option<Bytes>,
    /// How many protected containers could not grow right now.
    pub unable_to_grow: usize,
    pub pods: Vec<PodSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSnapshot {
    pub namespace: String,
    pub name: String,
    pub resize: &'static str,
    pub not_protected: Option<String>,
    pub containers: Vec<ContainerSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSnapshot {
    pub name: String,
    /// The baseline's limit.
    pub baseline: Bytes,
    pub limit: Bytes,
    /// `None` unless the container is protected.
    pub ceiling: Option<Bytes>,
    /// `None`, like `brake`, unless the container is running.
    pub pinned: Option<Bytes>,
    pub brake: Option<BrakeSnapshot>,
    pub cannot_grow: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "state")]
pub enum BrakeSnapshot {
    Released { because: String },
    Armed { line: Bytes },
    Holding { line: Bytes },
}
