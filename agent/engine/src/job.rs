//! A change to a pod's cgroups, from the policy's terms into the cgroup crate's.

use memlift_api::Bytes;
use memlift_cgroup::{self as cgroup, Brake, Files, Result, Setting, Writers, unless_gone};
use memlift_policy::{BrakeReading, CgroupId, Fall, Limits, Write};

/// In both, the pod's own cgroup comes last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Write(Vec<Write>),
    Release(Vec<CgroupId>),
}

impl Job {
    /// `files` has none for a cgroup that is gone.
    pub fn run<'a>(
        &self,
        files: &dyn Fn(&CgroupId) -> Option<&'a dyn Files>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<()> {
        match self {
            Self::Write(writes) => {
                let open = |write: &Write| Some((files(&write.cgroup)?, setting(write)));
                cgroup::write_pod(&Vec::from_iter(writes.iter().filter_map(open)), is_wanted)
            }
            Self::Release(cgroups) => {
                let (pod, runs): (Vec<_>, Vec<_>) =
                    cgroups.iter().partition(|id| **id == CgroupId::Pod);
                let containers: Vec<_> = runs.into_iter().filter_map(files).collect();
                let pod = pod.into_iter().find_map(files);
                let mut lines = cgroup::release_pod(&containers, pod, Writers::Alone).into_iter();
                lines.try_for_each(|line| unless_gone(line).map(drop))
            }
        }
    }
}

fn setting(&Write { from, to, fall, .. }: &Write) -> Setting {
    let size = |size: Bytes| cgroup::Bytes(size.0);
    Setting {
        from: size(from),
        by_kubelet: size(to.by_kubelet),
        limit: size(to.limit),
        max: size(to.max),
        line: to.line().map(size),
        may_kill: fall == Fall::EndsHold,
    }
}

/// `None` without a memory limit.
pub fn limits_for_policy(limits: cgroup::Limits) -> Option<Limits> {
    let size = |limit: cgroup::Limit| limit.bytes().map(|size| Bytes(size.0));
    Some(Limits {
        by_kubelet: size(limits.by_kubelet)?,
        limit: size(limits.limit)?,
        max: size(limits.max)?,
        brake: match limits.brake {
            Brake::Off => BrakeReading::Off,
            Brake::Armed(line) => BrakeReading::Armed(Bytes(line.0)),
            Brake::Foreign(line) => BrakeReading::Foreign(Bytes(line.0)),
        },
        is_marked: limits.is_marked,
    })
}
