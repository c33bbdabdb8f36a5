//! Finds the directories of pods and containers, whatever the driver and the runtime.
//!
//! ```text
//! mount / … / kubepods root / [QoS level] / pod / container / the workload's own cgroups
//! ```
//!
//! Only the levels above pods are searched, so the cost does not grow with the number of
//! containers, and nothing that a workload makes inside its cgroup is ever seen.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::names::{
    container_id, holds_processes, is_kubepods, is_pod, is_qos_level, name, pod_patterns,
};
use crate::read::Cgroup;
use crate::tree::Tree;

/// How far below the mount a kubepods root may be, with room for a node inside a container.
const MAX_DEPTH: usize = 8;
/// How many directories one search may list: privileged workloads can make cgroups anywhere.
const MAX_LISTINGS: usize = 1024;

/// A pod's cgroup directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodDir {
    path: PathBuf,
    kubepods: PathBuf,
}

/// A container's cgroup directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContainerDir {
    /// 64 hex digits, without a scheme such as `containerd://`.
    pub id: String,
    pub path: PathBuf,
}

impl Tree {
    /// The directory of the pod with this UID.
    ///
    /// `None` if it does not exist yet, if it is not named after the UID (static pods), or while
    /// nothing tells it from a twin in another tree. Asking again later is cheap. Fails if the pod
    /// was not found, and a directory that may hold it could not be listed.
    pub fn find_pod(&self, uid: &str) -> Result<Option<PodDir>> {
        let Some(patterns) = pod_patterns(uid) else {
            return Ok(None);
        };
        let mut roots = self.kubepods_roots()?;
        // A kubelet that changes driver leaves its old tree behind, pod directories and all.
        if roots.len() > 1 {
            roots.retain(Kubepods::is_live);
        }
        let mut errors = Vec::new();
        let mut pods: Vec<PodDir> = roots
            .iter()
            .flat_map(|root| root.pods(&mut errors))
            .filter(|pod| patterns.iter().any(|glob| glob.matches(name(&pod.path))))
            .collect();
        if pods.is_empty() {
            return first_failure(errors).map(|()| None);
        }
        if pods.len() > 1 {
            pods.retain(PodDir::is_live);
        }
        Ok(pods.pop().filter(|_| pods.is_empty()))
    }

    /// The directories in which pod directories appear: each kubepods root and its QoS levels.
    pub fn pod_parents(&self) -> Vec<PathBuf> {
        let roots = self.kubepods_roots().unwrap_or_default();
        roots.into_iter().flat_map(|root| root.parents).collect()
    }

    fn kubepods_roots(&self) -> Result<Vec<Kubepods>> {
        let mut search = Search::new(self.root());
        let mut roots = search.run();
        if roots.is_empty() {
            roots = search.run();
        }
        if roots.is_empty() {
            first_failure(search.errors)?;
        }
        Ok(roots)
    }
}

/// A directory that is gone holds no pod, so that is no failure.
fn first_failure(errors: Vec<Error>) -> Result<()> {
    let failure = errors.into_iter().find(|error| !error.is_gone());
    failure.map_or(Ok(()), Err)
}

impl PodDir {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The kubepods root above this pod, whose limit bounds all pods together.
    pub fn kubepods(&self) -> &Path {
        &self.kubepods
    }

    /// The pod's containers, in order of id.
    ///
    /// Names cannot tell these from the pause container, an earlier run that is not yet removed,
    /// or gVisor's empty placeholders, so those are listed too.
    pub fn containers(&self) -> Result<Vec<ContainerDir>> {
        let mut containers: Vec<ContainerDir> = subdirectories(&self.path)?
            .into_iter()
            .filter_map(|path| {
                let id = container_id(name(&path))?.to_owned();
                Some(ContainerDir { id, path })
            })
            .collect();
        containers.sort();
        Ok(containers)
    }

    fn is_live(&self) -> bool {
        populated(&self.path).unwrap_or_else(|_| self.containers().is_ok_and(|all| !all.is_empty()))
    }
}

/// The tree of one kubelet.
pub(crate) struct Kubepods {
    path: PathBuf,
    /// The root itself, then its QoS levels.
    pub(crate) parents: Vec<PathBuf>,
}

impl Kubepods {
    fn pods(&self, errors: &mut Vec<Error>) -> Vec<PodDir> {
        self.parents
            .iter()
            .filter_map(|parent| {
                subdirectories(parent)
                    .map_err(|error| errors.push(error))
                    .ok()
            })
            .flatten()
            .filter(|path| is_pod(name(path)))
            .map(|path| PodDir {
                path,
                kubepods: self.path.clone(),
            })
            .collect()
    }

    /// The live tree always has processes, since the agent is a pod itself.
    fn is_live(&self) -> bool {
        populated(&self.path)
            .unwrap_or_else(|_| self.pods(&mut Vec::new()).iter().any(PodDir::is_live))
    }
}

/// A bounded, breadth-first search for kubepods roots that never enters a pod.
///
/// The first run stays out of services and containers, which is enough on nearly every node and
/// lists about ten directories. The second enters them, for a node that is itself a container.
pub(crate) struct Search {
    queue: VecDeque<(PathBuf, usize)>,
    /// What the first run passed by. `None` from the second run on.
    skipped: Option<VecDeque<(PathBuf, usize)>>,
    pub(crate) errors: Vec<Error>,
}

impl Search {
    pub(crate) fn new(mount: &Path) -> Self {
        Self {
            queue: VecDeque::from([(mount.to_owned(), 0)]),
            skipped: Some(VecDeque::new()),
            errors: Vec::new(),
        }
    }

    pub(crate) fn run(&mut self) -> Vec<Kubepods> {
        let mut roots = Vec::new();
        for _ in 0..MAX_LISTINGS {
            let Some((dir, depth)) = self.queue.pop_front() else {
                break;
            };
            match subdirectories(&dir) {
                Ok(children) if depth > 0 && is_kubepods(name(&dir)) => {
                    roots.push(self.visit_root(dir, children, depth));
                }
                Ok(children) => children
                    .into_iter()
                    .for_each(|child| self.enqueue(child, depth + 1)),
                Err(error) if depth > 0 && error.is_gone() => {}
                Err(error) => self.errors.push(error),
            }
        }
        self.queue = self.skipped.take().unwrap_or_default();
        roots
    }

    fn visit_root(&mut self, path: PathBuf, children: Vec<PathBuf>, depth: usize) -> Kubepods {
        let mut parents = vec![path.clone()];
        for child in children {
            if is_qos_level(name(&child)) {
                parents.push(child);
            } else if !is_pod(name(&child)) {
                // `--cgroup-root=/kubepods` puts one root inside another.
                self.enqueue(child, depth + 1);
            }
        }
        parents.sort();
        Kubepods { path, parents }
    }

    fn enqueue(&mut self, dir: PathBuf, depth: usize) {
        // With mixed drivers a pod's container sits outside the pod, as `<slice>:<runtime>:<id>`.
        if depth > MAX_DEPTH || name(&dir).contains(".slice:") {
            return;
        }
        match &mut self.skipped {
            // First in line, so that no crowd of other cgroups can use up the budget before it.
            _ if is_kubepods(name(&dir)) => self.queue.push_front((dir, depth)),
            Some(skipped) if holds_processes(name(&dir)) => skipped.push_back((dir, depth)),
            _ => self.queue.push_back((dir, depth)),
        }
    }
}

pub(crate) fn subdirectories(dir: &Path) -> Result<Vec<PathBuf>> {
    let failed = |source: std::io::Error| Error::io("list", dir.to_owned(), source);
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.push(entry.path());
        }
    }
    Ok(found)
}

fn populated(dir: &Path) -> Result<bool> {
    Cgroup::open(dir)?.read_populated()
}
