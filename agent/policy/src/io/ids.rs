//! The names of pods and runs.

use std::fmt;
use std::sync::Arc;

/// A pod's `metadata.uid`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodUid(pub Arc<str>);

/// The runtime's id for one run of a container, without its `containerd://` prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub Arc<str>);

/// One of a pod's cgroups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CgroupId {
    Pod,
    Run(RunId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodRef {
    pub uid: PodUid,
    pub namespace: String,
    pub name: String,
    /// The Deployment, Job or the like that it belongs to, which outlasts it.
    pub workload: String,
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
