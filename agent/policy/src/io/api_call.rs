//! The three calls to the API server, and what can come of them.

use memlift_api::{Bytes, Resources};

use super::view::{ContainerKind, ContainerView, MemorySpec, PodView, Spelling};

#[derive(Clone, Debug, PartialEq)]
pub enum ApiCall {
    /// Read the pod.
    Fetch,
    /// Set the baseline annotation, or with `None` remove it.
    Store(Option<String>),
    /// One patch of `pods/resize` that fails with 422 unless the uid and every `from` still hold.
    Resize(Vec<Step>),
}

impl ApiCall {
    pub fn kind(&self) -> CallKind {
        match self {
            Self::Fetch => CallKind::Fetch,
            Self::Store(_) => CallKind::Store,
            Self::Resize(_) => CallKind::Resize,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Fetch,
    Store,
    Resize,
}

/// One container's part of a resize.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub container: String,
    pub kind: ContainerKind,
    pub index: usize,
    pub from: Resources,
    pub from_spelling: Spelling,
    pub to: Resources,
}

impl Step {
    pub fn new(container: &ContainerView, memory: &MemorySpec, to: Resources) -> Self {
        Self {
            container: container.name.clone(),
            kind: container.kind,
            index: container.index,
            from: memory.resources,
            from_spelling: memory.spelling.clone(),
            to,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The pod as the call left it.
    Done(Box<PodView>),
    /// 404, or another pod has the name now.
    Gone,
    /// 403. `excess` is by how much the request was over a quota, a LimitRange or the node's size.
    Forbidden {
        message: String,
        excess: Option<Bytes>,
    },
    /// 422: a refusal, or only a failed `test`.
    Invalid(String),
    /// No verdict (a timeout, 429, 5xx). The call may have taken effect all the same.
    Failed(String),
}
