//! Which agent is in charge of a node, where several releases have put one there.
//!
//! The node's cgroup tree is all that their pods share, so the agent in charge holds an `flock` on
//! it. That needs no write access, and the kernel drops it with the process.
//!
//! | Locked | By the agent in charge | So that |
//! |---|---|---|
//! | The tree's root | Always | Other agents stand by |
//! | Its `cgroup.controllers` | If it sets brakes | Other keepers leave those alone, and its own leaves the marks |
//! | Its own heartbeat file | If it sets brakes | Its own keeper knows them for its own |

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use memlift_cgroup::{Access, Tree, Writers};

/// It lasts until it is dropped.
#[derive(Default)]
pub struct NodeLock {
    _files: Vec<File>,
}

impl NodeLock {
    /// `None` while another agent has it.
    pub fn try_take(tree: &Tree, heartbeat: Option<&Path>) -> io::Result<Option<Self>> {
        let root = File::open(tree.root())?;
        match root.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // Taken in this order and dropped in the reverse, so no keeper mistakes whose they are.
        let mut files = vec![root];
        if tree.access() == Access::ReadWrite {
            for path in heartbeat.into_iter().chain([&*brakes(tree)]) {
                let file = File::open(path)?;
                // A keeper may be releasing, which takes it a moment.
                file.lock()?;
                files.insert(0, file);
            }
        }
        Ok(Some(Self { _files: files }))
    }
}

/// Who else may write marks while the keeper of this `heartbeat` releases, which holds for as long as
/// the lock is kept. `None` if the brakes are another release's. In doubt they are not: to release
/// another's brakes costs less than to leave a container held.
pub fn for_keeper(tree: &Tree, heartbeat: &Path) -> Option<(Writers, NodeLock)> {
    let shared = File::open(brakes(tree)).map(|file| (file.try_lock_shared(), file));
    match shared {
        Ok((Ok(()), file)) => Some((Writers::Alone, NodeLock { _files: vec![file] })),
        Ok((Err(TryLockError::WouldBlock), _)) if !is_locked(heartbeat) => None,
        _ => Some((Writers::BesideTheAgent, NodeLock::default())),
    }
}

fn brakes(tree: &Tree) -> PathBuf {
    tree.root().join("cgroup.controllers")
}

fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_agent_is_in_charge_at_a_time_and_only_its_keeper_may_release() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::at(dir.path());
        let [first, second, _] = ["first", "second", "cgroup.controllers"].map(|name| {
            File::create(dir.path().join(name)).unwrap();
            dir.path().join(name)
        });
        let take = |heartbeat| NodeLock::try_take(&tree, Some(heartbeat)).unwrap();
        let keepers = || [&first, &second].map(|it| for_keeper(&tree, it).map(|it| it.0));

        let lock = take(&first);
        assert!(lock.is_some() && take(&second).is_none());
        assert_eq!(keepers(), [Some(Writers::BesideTheAgent), None]);
        drop(lock);
        assert_eq!(keepers(), [Some(Writers::Alone); 2]);
        let releasing = for_keeper(&tree, &first);
        assert!(File::open(brakes(&tree)).unwrap().try_lock().is_err());
        drop(releasing);
        let _lock = take(&second).unwrap();
        assert_eq!(keepers(), [None, Some(Writers::BesideTheAgent)]);
    }
}
