//! Takes the lines and margins off a pod's cgroups, knowing nothing but their marks. A raise that
//! memlift has written stays, and so does its mark.

use crate::error::{Error, Result, unless_gone};
use crate::files::Files;
use crate::limits::{Brake, Seen, swap_max};
use crate::units::{Bytes, Limit};

/// Every pod has a little shared memory that is none of its containers'.
const SHMEM_NOISE: u64 = 1 << 20;

/// Whether anyone else may write marks meanwhile. The keeper's job is to act while the agent is
/// stuck, so it cannot wait for a write that the agent has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Writers {
    Alone,
    /// The marks stay, for what the agent may be about to write. So does the pod's `memory.max`,
    /// which could otherwise fall under a raise that the agent has just written.
    BesideTheAgent,
}

/// The line that each cgroup had, if it was ours; the pod's comes last. A container that is past its
/// limit dies. This blocks while the kernel reclaims.
pub fn release_pod(
    containers: &[&dyn Files],
    pod: Option<&dyn Files>,
    writers: Writers,
) -> Vec<Result<Option<Bytes>>> {
    let of_container = |cgroup: &&dyn Files| release(*cgroup, writers, &|_| Ok(true));
    let mut lines: Vec<_> = containers.iter().map(of_container).collect();
    let has_failed = |it: &Result<_>| it.as_ref().is_err_and(|error| !error.is_gone());
    let may_fall = writers == Writers::Alone && !lines.iter().any(has_failed);
    lines.extend(pod.map(|pod| {
        release(pod, writers, &|limit| {
            Ok(may_fall && covers_raises(containers, limit)? && fits(pod, containers, limit)?)
        })
    }));
    lines
}

/// A container's raise stays, and may rest on the pod's margin if a write was cut short. Without one,
/// the containers' limits are the kubelet's business: pod-level resources can be less than their sum.
fn covers_raises(containers: &[&dyn Files], limit: Limit) -> Result<bool> {
    let (mut needed, mut has_raise) = (0, false);
    for cgroup in containers {
        let read = || Seen::under(cgroup.read_mark()?, *cgroup);
        if let Some(limits) = unless_gone(read())?.map(|seen| seen.in_force()) {
            needed += limits.max.bytes().unwrap_or_default().0;
            has_raise |= limits.max > limits.by_kubelet;
        }
    }
    Ok(!has_raise || Limit::Bytes(Bytes(needed)) <= limit)
}

/// Files that a container wrote in its margin outlive it, and take its siblings' room.
fn fits(pod: &dyn Files, containers: &[&dyn Files], limit: Limit) -> Result<bool> {
    let within_limit = |cgroup: &dyn Files| {
        if !cgroup.read_populated()? {
            return Ok(0);
        }
        let (shmem, files) = (cgroup.read_load()?.shmem, cgroup.read_max()?);
        let maxima = files.into_iter().filter_map(|(_, max)| max.bytes());
        Ok(maxima.fold(shmem, Bytes::min).0)
    };
    let mut accounted_for = SHMEM_NOISE;
    for cgroup in containers {
        accounted_for += unless_gone(within_limit(*cgroup))?.unwrap_or(0);
    }
    let load = pod.read_load()?;
    Ok(Limit::Bytes(load.pinned) <= limit && load.shmem.0 < accounted_for)
}

fn release(
    cgroup: &dyn Files,
    writers: Writers,
    may_fall_to: &dyn Fn(Limit) -> Result<bool>,
) -> Result<Option<Bytes>> {
    let Some(mark) = cgroup.read_mark()? else {
        return Ok(None);
    };
    let seen = Seen::under(Some(mark), cgroup)?;
    let take_margins_off = || {
        let mut is_plain = true;
        for (file, limits) in &seen.0 {
            let falls = limits.max > limits.limit && may_fall_to(limits.limit)?;
            match falls.then(|| swap_max(cgroup, *file, limits.max, limits.limit)) {
                Some(Ok(())) => is_plain &= limits.limit == limits.by_kubelet,
                None => is_plain &= limits.max == limits.by_kubelet,
                Some(Err(Error::Overtaken { .. })) => {}
                Some(Err(error)) => return Err(error),
            }
        }
        Ok(is_plain)
    };
    let is_plain = take_margins_off();
    // Even after an error: a line with no agent would hold its container for ever.
    let line = match seen.in_force().brake {
        Brake::Armed(line) => cgroup.write_high(Limit::Max).map(|()| Some(line))?,
        Brake::Off | Brake::Foreign(_) => None,
    };
    if is_plain? && writers == Writers::Alone {
        cgroup.write_mark(None)?;
    }
    Ok(line)
}
