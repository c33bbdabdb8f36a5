//! How much of the node's cgroups the agent can see.

use std::path::Path;

use memlift_cgroup::{Access, MountError, Tree};
use memlift_policy::{CgroupAccess, Scope};

const ALONE: &str =
    "the memlift sidecar sees no other container; set shareProcessNamespace: true on the pod";

pub enum Reach {
    Tree(Tree),
    /// The containers beside a sidecar.
    Neighbours,
    /// The cause and the cure.
    Nothing(String),
}

impl Reach {
    pub fn discover(scope: Scope) -> Self {
        match scope {
            Scope::Node => {
                Tree::discover().map_or_else(|why| Self::Nothing(why.to_string()), Self::Tree)
            }
            Scope::Pod if !Path::new("/sys/fs/cgroup/cgroup.controllers").exists() => {
                Self::Nothing(MountError::V1.to_string())
            }
            Scope::Pod if std::process::id() == 1 => Self::Nothing(ALONE.into()),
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
            Self::Nothing(why) => CgroupAccess::Unusable(why.clone()),
        }
    }
}
