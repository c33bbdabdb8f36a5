//! Where the agent finds cgroups: in the node's tree, beside itself in a pod, or nowhere.

use std::path::Path;

use memlift_cgroup::{Access, MountError, Tree};
use memlift_policy::{CgroupAccess, Scope};

const ALONE: &str =
    "the memlift sidecar sees no other container; set shareProcessNamespace: true on the pod";

pub enum CgroupSource {
    Tree(Tree),
    /// The containers beside a sidecar.
    Neighbours,
    /// The cause and the cure.
    Unusable(String),
}

impl CgroupSource {
    pub fn discover(scope: Scope) -> Self {
        match scope {
            Scope::Node => {
                Tree::discover().map_or_else(|why| Self::Unusable(why.to_string()), Self::Tree)
            }
            Scope::Pod if !Path::new("/sys/fs/cgroup/cgroup.controllers").exists() => {
                Self::Unusable(MountError::V1.to_string())
            }
            Scope::Pod if std::process::id() == 1 => Self::Unusable(ALONE.into()),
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
