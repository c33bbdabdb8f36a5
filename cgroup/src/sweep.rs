//! Releases every brake on the node, knowing nothing but the tree.

use std::path::{Path, PathBuf};

use crate::brake::Release;
use crate::error::{Error, Result};
use crate::locate::{Search, subdirectories};
use crate::names::{is_pod, name};
use crate::read::Cgroup;
use crate::tree::Tree;
use crate::units::Bytes;

/// What [`Tree::release_all`] did.
#[derive(Debug, Default)]
pub struct Sweep {
    /// The cgroups that were freed, each with the line that it had.
    pub released: Vec<(PathBuf, Bytes)>,
    /// A brake may remain behind each of these. A cgroup that vanished is no failure.
    pub failed: Vec<Error>,
}

impl Tree {
    /// Releases every marked brake in every kubepods tree, carrying on past errors.
    ///
    /// It looks no deeper than a pod's children, which is as deep as brakes are set.
    pub fn release_all(&self) -> Sweep {
        let mut sweep = Sweep::default();
        let mut search = Search::new(self.root());
        // Both runs, because the agent may have armed while the first found nothing. The likely
        // places are swept before the slower second run starts.
        for _ in 0..2 {
            for parent in search.run().into_iter().flat_map(|root| root.parents) {
                sweep.release_pods_in(&parent);
            }
        }
        sweep.failed.append(&mut search.errors);
        sweep
    }
}

impl Sweep {
    fn release_pods_in(&mut self, parent: &Path) {
        for pod in self.list(parent).iter().filter(|dir| is_pod(name(dir))) {
            // Whatever their names: another release may know runtimes that this one does not.
            // The pod's own comes last, so that a kill hits the container that is past its limit.
            for dir in self.list(pod).into_iter().chain([pod.clone()]) {
                let release = Cgroup::open(&dir).and_then(|cgroup| cgroup.release());
                if let Some(Release::Freed(line)) = self.note_failure(release) {
                    self.released.push((dir, line));
                }
            }
        }
    }

    fn list(&mut self, dir: &Path) -> Vec<PathBuf> {
        self.note_failure(subdirectories(dir)).unwrap_or_default()
    }

    fn note_failure<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(Error::Gone { .. }) => {}
            Err(error) => self.failed.push(error),
        }
        None
    }
}
