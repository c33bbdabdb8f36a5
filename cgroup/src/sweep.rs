//! Releases every brake on the node, knowing nothing but the tree.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::Files;
use crate::locate::{Search, subdirectories};
use crate::names::{is_pod, name};
use crate::read::Cgroup;
use crate::release::{Writers, release_pod};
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
    pub fn release_all(&self, writers: Writers) -> Sweep {
        let mut sweep = Sweep::default();
        let mut search = Search::new(self.root());
        // Both runs, because the agent may have armed while the first found nothing. The likely
        // places are swept before the slower second run starts.
        for _ in 0..2 {
            for parent in search.run().into_iter().flat_map(|root| root.parents) {
                sweep.release_pods_in(&parent, writers);
            }
        }
        sweep.failed.append(&mut search.errors);
        sweep
    }
}

impl Sweep {
    fn release_pods_in(&mut self, parent: &Path, writers: Writers) {
        for dir in self.list(parent).iter().filter(|dir| is_pod(name(dir))) {
            // Whatever their names: another release may know runtimes that this one does not.
            let opened = self.list(dir).into_iter().map(Cgroup::open);
            let containers: Vec<Cgroup> = opened.filter_map(|it| self.note_failure(it)).collect();
            let pod = self.note_failure(Cgroup::open(dir));
            let files: Vec<&dyn Files> = containers.iter().map(|it| it as _).collect();
            let lines = release_pod(&files, pod.as_ref().map(|it| it as _), writers);
            for (cgroup, line) in containers.iter().chain(&pod).zip(lines) {
                if let Some(line) = self.note_failure(line).flatten() {
                    self.released.push((cgroup.path().into(), line));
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
