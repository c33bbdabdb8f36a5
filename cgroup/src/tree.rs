//! The root of a node's cgroups, as this process sees it.

use std::path::{Path, PathBuf};

/// Whether brakes can be set through a mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
}

/// The node's cgroup v2 tree. It caches nothing, so it never goes stale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    pub(crate) root: PathBuf,
    pub(crate) access: Access,
}

impl Tree {
    /// Takes `root` on trust as a writable tree.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            access: Access::ReadWrite,
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn access(&self) -> Access {
        self.access
    }
}
