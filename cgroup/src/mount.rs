//! Finds the mount that shows the node's cgroup tree, or says why there is none.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use procfs::process::MountInfo;
use procfs::{FromBufRead, ProcError, ProcessCGroups};

use crate::tree::{Access, Tree};

/// Why the node's tree is out of reach. Retrying does not help.
#[derive(Debug, thiserror::Error)]
pub enum MountError {
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot parse /proc/self/cgroup: {0}")]
    Parse(#[source] ProcError),
    #[error("this node uses cgroup v1")]
    V1,
    #[error("this node uses hybrid cgroups, with the memory controller on v1")]
    Hybrid,
    #[error("no cgroup2 file system is mounted")]
    NotMounted,
    #[error("{path} shows only this container's own cgroup")]
    OwnSubtree { path: PathBuf },
    #[error("{path} shows a side branch of the cgroup tree ({branch})")]
    SideBranch { path: PathBuf, branch: PathBuf },
    #[error("there is no kubepods cgroup below {path}")]
    NoKubepods { path: PathBuf },
}

impl MountError {
    /// What to change.
    pub fn cure(&self) -> String {
        let mount_it = "mount the node's whole /sys/fs/cgroup into the pod as a hostPath volume";
        match self {
            Self::Read { .. } | Self::Parse(_) => "check that /proc is mounted".into(),
            Self::V1 | Self::Hybrid => {
                "memlift needs cgroup v2: use a node image that has it, or boot with \
                                        systemd.unified_cgroup_hierarchy=1"
                    .into()
            }
            Self::NotMounted | Self::OwnSubtree { .. } | Self::SideBranch { .. } => mount_it.into(),
            Self::NoKubepods { .. } => {
                format!("{mount_it}, and leave the kubelet's cgroupsPerQOS on")
            }
        }
    }
}

impl Tree {
    /// Finds the tree among this process's mounts.
    pub fn discover() -> Result<Self, MountError> {
        Self::discover_from(&read("/proc/self/mountinfo")?, &read("/proc/self/cgroup")?)
    }

    /// The first of the [`candidates`](Self::candidates) that turns out to hold pods.
    pub fn discover_from(mountinfo: &str, self_cgroup: &str) -> Result<Self, MountError> {
        let mut trees = Self::candidates(mountinfo, self_cgroup)?;
        // mountinfo only proves an ancestor of our own cgroup, which may be too low a one.
        match trees.iter().position(|tree| !tree.pod_parents().is_empty()) {
            Some(index) => Ok(trees.remove(index)),
            None => Err(MountError::NoKubepods {
                path: trees.remove(0).root,
            }),
        }
    }

    /// The cgroup2 mounts that show an ancestor of this process's cgroup, writable ones first and
    /// then the highest. Never empty. Does no I/O.
    pub fn candidates(mountinfo: &str, self_cgroup: &str) -> Result<Vec<Self>, MountError> {
        let mounts = cgroup2_mounts(mountinfo);
        let own = own_cgroup(self_cgroup, !mounts.is_empty())?;

        let mut found = Vec::new();
        let mut refusal = MountError::NotMounted;
        for (path, mount) in mounts {
            let branch = unescape(&mount.root);
            match levels_above(&branch, &own) {
                // Every container has this mount, so any other says more about the mistake.
                Some(0) if matches!(refusal, MountError::SideBranch { .. }) => {}
                Some(0) => refusal = MountError::OwnSubtree { path },
                None => refusal = MountError::SideBranch { path, branch },
                Some(levels) => {
                    let access = access(&mount);
                    found.push((levels, Self { root: path, access }));
                }
            }
        }
        if found.is_empty() {
            return Err(refusal);
        }
        found.sort_by_key(|(levels, tree)| (tree.access == Access::ReadOnly, Reverse(*levels)));
        Ok(found.into_iter().map(|(_, tree)| tree).collect())
    }
}

/// Lossy, because an unrelated mount's name need not be UTF-8.
fn read(path: &str) -> Result<String, MountError> {
    let bytes = fs::read(path).map_err(|source| MountError::Read {
        path: path.into(),
        source,
    })?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// By mount point. A later mount hides an earlier one in the same place.
fn cgroup2_mounts(mountinfo: &str) -> BTreeMap<PathBuf, MountInfo> {
    mountinfo
        .lines()
        // One odd line about another file system must not stop the agent.
        .filter_map(|line| MountInfo::from_line(line).ok())
        .filter(|mount| mount.fs_type == "cgroup2")
        .map(|mount| (unescape(&mount.mount_point.to_string_lossy()), mount))
        .collect()
}

/// This process's place in the v2 tree, provided that the memory controller is there too.
fn own_cgroup(self_cgroup: &str, v2_is_mounted: bool) -> Result<PathBuf, MountError> {
    let ProcessCGroups(groups) =
        ProcessCGroups::from_buf_read(self_cgroup.as_bytes()).map_err(MountError::Parse)?;
    let memory_on_v1 = groups
        .iter()
        .any(|group| group.controllers.iter().any(|name| name == "memory"));
    match groups.iter().find(|group| group.hierarchy == 0) {
        Some(group) if !memory_on_v1 => Ok(PathBuf::from(&group.pathname)),
        Some(_) if v2_is_mounted => Err(MountError::Hybrid),
        _ => Err(MountError::V1),
    }
}

/// How far above `own` a mount's root is, or `None` if it is off to one side.
fn levels_above(branch: &Path, own: &Path) -> Option<usize> {
    // Both are relative to the cgroup namespace, whose ancestors have no name but `..`.
    let steps = || branch.components().skip(1);
    if steps().all(|step| step == Component::ParentDir) {
        return Some(steps().count() + own.components().skip(1).count());
    }
    let below = own.strip_prefix(branch).ok()?;
    Some(below.components().count())
}

fn access(mount: &MountInfo) -> Access {
    if mount.mount_options.contains_key("ro") || mount.super_options.contains_key("ro") {
        Access::ReadOnly
    } else {
        Access::ReadWrite
    }
}

/// Undoes mountinfo's octal escapes, such as `\040` for a space; procfs leaves them in.
fn unescape(field: &str) -> PathBuf {
    let mut pieces = field.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece
            .split_at_checked(3)
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 8).ok()?, rest)));
        let (byte, rest) = escape.unwrap_or((b'\\', piece));
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    OsString::from_vec(bytes).into()
}
