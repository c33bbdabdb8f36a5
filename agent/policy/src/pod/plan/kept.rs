//! Why a container's limit is still above its baseline. The most lasting reason comes first.

use memlift_api::{Bytes, Kept};

use super::situation::{Situation, Standing};
use crate::container::lower_target;

/// `None` unless it is.
pub(in crate::pod) fn kept(situation: &Situation, standing: &Standing) -> Option<Kept> {
    let (Situation { now, pod, node, .. }, container) = (situation, standing.container);
    let baseline = container.baseline.as_ref()?;
    let spec = container
        .spec()
        .filter(|spec| spec.limit > baseline.limit)?;
    if !container.is_raised() {
        return Some(Kept::Shared);
    }
    if container.settings().is_none() || node.is_observing() {
        return Some(Kept::Unmanaged);
    }
    let quiet_time = container.quiet_time();
    let floor = lower_target::floor(baseline, spec);
    let is_at_floor = floor.headroom_under(spec.limit) == Bytes::ZERO;
    let needs_extra = |load: Bytes| load > lower_target::fits_under(floor, standing.sensing);
    let used = container.used(standing.sensing, pod.cgroup.pod_level());
    let started_with = baseline.started.as_ref().map(|start| start.limit);
    Some(match container.run() {
        _ if !node.can_lower() => Kept::OldKubernetes,
        _ if container.give_back.target().is_some() || container.view.has_completed() => {
            Kept::GoingBack
        }
        None if pod.sampler.is_current() => Kept::NotRunning,
        _ if started_with.is_some_and(|limit| is_at_floor && limit >= floor) => Kept::Restarted,
        _ if started_with.is_some() && is_at_floor => Kept::RequestChanged,
        _ if quiet_time.is_none() => Kept::Never,
        Some(run) if needs_extra(run.load().pinned) || run.trend.is_thrashing() => Kept::InUse,
        Some(_) if used.is_some_and(|used| needs_extra(used.load)) => Kept::Cache,
        // A raise that the kubelet is still applying is no obstacle worth naming.
        Some(_)
            if !container.give_back.may_begin(*now)
                || !(situation.may_lower()
                    || (container.is_early() && standing.blocker.is_none())) =>
        {
            Kept::Blocked
        }
        _ => Kept::Waiting(quiet_time?),
    })
}
