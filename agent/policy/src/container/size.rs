//! A container's spec against what the kernel holds.

use memlift_api::{Bytes, Resources};

use crate::io::{ContainerView, Owner};

/// The last is the most urgent: a spec below the kernel is the one that can kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Drift {
    None,
    SpecAbove,
    SpecBelow,
}

/// Who last changed the limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Author {
    Memlift,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) spec: Resources,
    /// What the kernel holds, or what a container that is not running would start with.
    pub(crate) applied: Resources,
    /// `applied.limit`, or less while the pod's cgroup binds first.
    pub(crate) usable: Bytes,
    pub(crate) author: Author,
}

impl Size {
    /// `None` without a limit. `presumed` stands in where `managedFields` name no author.
    pub(crate) fn measure(
        container: &ContainerView,
        baseline: Option<Resources>,
        kernel_limit: Option<Bytes>,
        presumed: Author,
    ) -> Option<Self> {
        let memory = container.memory.as_ref()?;
        let spec = memory.resources;
        let baseline = baseline.unwrap_or(spec);
        let limit = match (kernel_limit, container.status.allocated) {
            (Some(limit), _) => limit,
            // What is allocated may also lag behind a request that someone else had set.
            (None, Some(allocated)) if memory.request_owner != Owner::Other => {
                spec.limit
                    - (spec.request - allocated.max(baseline.request))
                        .min(spec.limit - baseline.limit)
            }
            (None, _) => spec.limit,
        };
        // memlift moves request and limit together by whole MiB, so the spec and the kernel's
        // page-rounded limit give the exact values that the kernel was told.
        let applied = spec.moved_to(
            spec.limit + (limit - spec.limit).nearest_mib() - (spec.limit - limit).nearest_mib(),
        );
        let author = match memory.limit_owner {
            Owner::Other => Author::Other,
            _ if spec.limit > baseline.limit => Author::Memlift,
            // memlift rolled back to a baseline that someone else had set, and that has not landed.
            Owner::Memlift if spec.limit > applied.limit => Author::Other,
            Owner::Memlift => Author::Memlift,
            Owner::Nobody => presumed,
        };
        Some(Self {
            spec,
            applied,
            usable: applied.limit,
            author,
        })
    }

    pub(crate) fn drift(self) -> Drift {
        match self.spec.limit.cmp(&self.applied.limit) {
            std::cmp::Ordering::Greater => Drift::SpecAbove,
            std::cmp::Ordering::Less => Drift::SpecBelow,
            std::cmp::Ordering::Equal => Drift::None,
        }
    }
}
