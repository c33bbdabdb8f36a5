//! Where the agent finds cgroups: in the node's tree, beside itself in a pod, or nowhere.

use std::path::Path;

use memlift_api::Fault;
use memlift_cgroup::{Access, MountError, Tree};
use memlift_policy::{CgroupAccess, Scope};

pub enum CgroupSource {
    Tree(Tree),
    /// The containers beside a sidecar.
    Neighbours,
    Unusable(Fault),
}

impl From<MountError> for CgroupSource {
    fn from(error: MountError) -> Self {
        Self::Unusable(Fault::Cgroups {
            cause: error.to_string(),
            cure: error.cure(),
        })
    }
}

impl CgroupSource {
    pub fn discover(scope: Scope) -> Self {
        match scope {
            Scope::Node => Tree::discover().map_or_else(Self::from, Self::Tree),
            Scope::Pod if !Path::new("/sys/fs/cgroup/cgroup.controllers").exists() => {
                MountError::V1.into()
            }
            Scope::Pod if std::process::id() == 1 => Self::Unusable(Fault::Cgroups {
                cause: "the memlift sidecar sees no other container".into(),
                cure: "set shareProcessNamespace: true on the pod".into(),
            }),
            Scope::Pod => Self::Neighbours,
        }
    }

    pub fn tree(&self) -> Option<&Tree> {
        match self {
            Self::Tree(tree) => Some(tree),
            _ => None,
        }
    }

    pub fn access(&self) -> CgroupAccess {
        match self {
            Self::Tree(tree) if tree.access() == Access::ReadWrite => CgroupAccess::ReadWrite,
            Self::Tree(_) | Self::Neighbours => CgroupAccess::ReadOnly,
            Self::Unusable(why) => CgroupAccess::Unusable(why.clone()),
        }
    }
}
