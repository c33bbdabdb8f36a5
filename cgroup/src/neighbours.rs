//! Finds the other containers of one's own pod with no mount of the node's tree.
//!
//! In a pod that shares its process namespace, `/proc/<pid>/cgroup` names a process's container,
//! and `/proc/<pid>/root` leads to that container's own, read-only view of its cgroup.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::error::Result;
use crate::locate;
use crate::locate::ContainerDir;
use crate::names::container_id;

/// The containers, other than the caller's, whose cgroups it may read, in order of id.
pub fn neighbours(proc: &Path) -> Result<Vec<ContainerDir>> {
    let mut found = BTreeMap::new();
    for process in locate::subdirectories(proc)? {
        // Processes end at any time, and other users' are closed to us.
        let Ok(membership) = fs::read_to_string(process.join("cgroup")) else {
            continue;
        };
        let path = process.join("root/sys/fs/cgroup");
        if let Some(id) = sibling_id(&membership)
            && !found.contains_key(id)
            && path.join("memory.max").exists()
        {
            found.insert(id.to_owned(), path);
        }
    }
    Ok(found
        .into_iter()
        .map(|(id, path)| ContainerDir { id, path })
        .collect())
}

/// From a private cgroup namespace, a sibling reads as `0::/../<its directory>`.
fn sibling_id(membership: &str) -> Option<&str> {
    let path = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::/../"))?;
    container_id(path.split('/').find(|part| *part != "..")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_readable_sibling_is_found_once() {
        let [app, crun, hidden] = ["a", "b", "c"].map(|digit| digit.repeat(64));
        let proc = tempfile::tempdir().unwrap();
        let processes = [
            ("7", "0::/".to_owned(), true),
            ("8", format!("0::/../cri-containerd-{app}.scope"), true),
            ("9", format!("0::/../cri-containerd-{app}.scope"), true),
            ("10", format!("0::/../../crio-{crun}.scope/container"), true),
            ("11", format!("0::/../{hidden}"), false),
            ("12", format!("0::/{hidden}"), true),
        ];
        for (pid, membership, readable) in processes {
            let root = proc.path().join(pid).join("root/sys/fs/cgroup");
            fs::create_dir_all(&root).unwrap();
            fs::write(proc.path().join(pid).join("cgroup"), membership + "\n").unwrap();
            if readable {
                fs::write(root.join("memory.max"), "4096\n").unwrap();
            }
        }
        let ids: Vec<String> = neighbours(proc.path())
            .unwrap()
            .into_iter()
            .map(|dir| dir.id)
            .collect();
        assert_eq!(ids, [app, crun]);
    }
}
