//! Memory in a pod's `spec.resources`, which moves as far as its containers do.
//!
//! A container with no limit of its own shares the pod's: the kubelet gives its cgroup the same
//! value. So to the rest of the policy it is a container with that limit, and all of a pod's sharers
//! move together. When a sibling with a limit of its own is raised, it carries them along.

use memlift_api::Bytes;

use crate::container::Container;
use crate::io::PodView;

/// What `limit_of` makes of the pod-level limit, if there is one.
pub(super) fn limit(
    pod: &PodView,
    containers: &[Container],
    limit_of: impl Fn(&Container) -> Option<Bytes>,
) -> Option<Bytes> {
    let in_spec = pod.memory.as_ref()?.resources.limit;
    if sharers(containers).next().is_some() {
        let limits = sharers(containers).filter_map(limit_of);
        return Some(limits.max().unwrap_or_default());
    }
    let (mut present, mut asked) = (in_spec, Bytes::ZERO);
    for container in containers {
        let limit = limit_of(container);
        if limit.is_some() || container.view.kind.is_long_running() {
            present += limit.unwrap_or_default();
            asked += container.spec().unwrap_or_default().limit;
        }
    }
    (in_spec > Bytes::ZERO).then_some(present - asked)
}

/// The pod's limit without one of its own. Plain init containers run one by one.
pub(super) fn sum(all: &[Container], limit_of: impl Fn(&Container) -> Option<Bytes>) -> Bytes {
    let (mut together, mut most) = (Bytes::ZERO, Bytes::ZERO);
    for container in all {
        let limit = limit_of(container).unwrap_or_default();
        most = most.max(together + limit);
        if container.view.kind.is_long_running() {
            together += limit;
        }
    }
    most
}

/// How far the pod's limit moves when its containers' limits all move one way, by these amounts.
pub(super) fn combined<'a>(moves: impl Iterator<Item = (Option<&'a Container>, Bytes)>) -> Bytes {
    let (mut own, mut shared) = (Bytes::ZERO, Bytes::ZERO);
    for (container, size) in moves {
        if container.is_some_and(Container::shares_pod_limit) {
            shared = shared.max(size);
        } else {
            own += size;
        }
    }
    own.max(shared)
}

/// Tells the sharers how much of their limit is there only for their siblings' raises.
pub(super) fn carry_sharers(containers: &mut [Container]) {
    let others = containers.iter().filter(|it| !it.shares_pod_limit());
    let carried = others.map(Container::lent).sum();
    for sharer in containers.iter_mut().filter(|it| it.shares_pod_limit()) {
        sharer.carried = carried;
    }
}

pub(super) fn sharers(containers: &[Container]) -> impl Iterator<Item = &Container> + Clone {
    containers.iter().filter(|it| it.shares_pod_limit())
}
