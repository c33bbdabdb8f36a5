//! What several tests share: the stand-in for a node, and the data files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

pub use crate::node::{Brake, Line, Node, id, plain};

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
