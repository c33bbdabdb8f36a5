//! A stand-in for a node's cgroup tree, and the data that several tests share.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use memlift_cgroup::{Cgroup, Tree};
use serde::Deserialize;
use tempfile::TempDir;

pub struct Node(TempDir);

impl Node {
    pub fn new() -> Self {
        // Not /tmp: a tmpfs has no user attributes before Linux 6.6.
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn tree(&self) -> Tree {
        Tree::at(self.0.path())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn mkdir(&self, dir: &str) -> PathBuf {
        fs::create_dir_all(self.path(dir)).unwrap();
        self.path(dir)
    }

    pub fn write(&self, dir: &str, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.mkdir(dir).join(file), content).unwrap();
    }

    /// Makes a cgroup with no limit and no brake.
    pub fn cgroup(&self, dir: &str) -> Cgroup {
        self.write(dir, "memory.max", "max\n");
        self.write(dir, "memory.high", "max\n");
        Cgroup::open(self.path(dir)).unwrap()
    }
}

/// A container id.
pub fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// What the prose in the other data files means, in a form that a test can check.
#[derive(Deserialize)]
pub struct Expectations {
    pub mountinfo: BTreeMap<String, Verdict>,
    /// Layouts with a directory that has the container's name but not its processes.
    pub layouts_with_a_placeholder: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    ReadWrite(PathBuf),
    ReadOnly(PathBuf),
    /// Words that the message must have.
    Refused(Vec<String>),
}

pub fn expectations() -> Expectations {
    serde_json::from_str(include_str!("../data/expectations.json")).unwrap()
}

#[derive(Deserialize)]
pub struct Layout {
    pub name: String,
    pub pod_uid: String,
    pub container_id: String,
    pub directories: Vec<String>,
    pub container: Option<String>,
    pub pod: Option<String>,
}

impl Layout {
    pub fn all() -> Vec<Self> {
        let all: Vec<Self> = serde_json::from_str(include_str!("../data/layouts.json")).unwrap();
        assert!(!all.is_empty());
        all
    }

    pub fn build(&self) -> Node {
        let node = Node::new();
        for dir in &self.directories {
            node.mkdir(dir);
        }
        node
    }

    /// The container, if it is directly under its pod.
    pub fn container_in_pod(&self) -> Option<&str> {
        let container = self.container.as_deref()?;
        let (parent, _) = container.rsplit_once('/')?;
        (Some(parent) == self.pod.as_deref()).then_some(container)
    }
}
