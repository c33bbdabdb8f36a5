//! Keeps a container's baseline true to what other people do to its memory.

use memlift_api::{Baseline, Bytes, Gap, Resources};

use super::ledger::Author;
use crate::io::{MemorySpec, Owner};

/// A value that someone else set is the new baseline. So is one under the recorded baseline, which
/// memlift cannot have set: that keeps a forged record from lifting the ceiling.
///
/// `presumed` made any change since `earlier` that `managedFields` name no author for. Returns
/// whether someone else has taken a raise back.
pub(crate) fn follow(
    baseline: &mut Baseline,
    spec: &MemorySpec,
    earlier: Resources,
    presumed: Author,
) -> bool {
    let Resources { request, limit } = spec.resources;
    let is_foreign = |owner: Owner, changed: bool| {
        owner == Owner::Other || (owner == Owner::Nobody && changed && presumed == Author::Other)
    };
    let gap = Gap(spec.resources.gap());
    let foreign_limit = is_foreign(spec.limit_owner, limit != earlier.limit);
    let reverted = foreign_limit && earlier.limit > baseline.limit && limit <= baseline.limit;
    if is_foreign(spec.request_owner, request != earlier.request) || request < baseline.request {
        // Whoever chooses a request has chosen how far the limit is above it.
        if request != baseline.request || request != earlier.request {
            baseline.gap = baseline.gap.and(Some(gap));
        }
        baseline.request = request;
    }
    if foreign_limit || limit < baseline.limit {
        (baseline.limit, baseline.gap) = (limit, baseline.gap.and(Some(gap)));
    }
    reverted
}

/// Who is behind the limit in `spec`, while the kubelet has applied `applied`. `presumed` made the
/// latest change, if `managedFields` name no author.
pub(crate) fn author(
    baseline: &Baseline,
    spec: &MemorySpec,
    applied: Bytes,
    presumed: Author,
) -> Author {
    let is_unapplied_raise = applied.is_under(spec.resources.limit);
    match spec.limit_owner {
        Owner::Other => Author::Other,
        _ if baseline.overcommitted(spec.resources) > Bytes::ZERO => Author::Memlift,
        // Any other raise moves the request too, so someone has changed that since, and taken the
        // raise over.
        _ if spec.request_owner == Owner::Other && is_unapplied_raise => Author::Other,
        _ if spec.resources.limit > baseline.limit => Author::Memlift,
        // memlift rolled back to a baseline that someone else had set, and that has not landed.
        Owner::Memlift if is_unapplied_raise => Author::Other,
        Owner::Memlift => Author::Memlift,
        Owner::Nobody => presumed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{memory, mib};

    /// The baseline of 256 MiB, and whether it was a revert, after a limit of 512 became `limit`.
    fn after(limit: u64, owner: Owner, presumed: Author) -> (Bytes, bool) {
        let resources = |size| memory(size, Owner::Memlift).resources;
        let mut baseline = Baseline::new(resources(256));
        let reverted = follow(
            &mut baseline,
            &memory(limit, owner),
            resources(512),
            presumed,
        );
        (baseline.limit, reverted)
    }

    #[test]
    fn only_someone_elses_change_moves_the_baseline() {
        assert_eq!(after(768, Owner::Memlift, Author::Other), (mib(256), false));
        assert_eq!(after(768, Owner::Other, Author::Memlift), (mib(768), false));
        assert_eq!(
            after(768, Owner::Nobody, Author::Memlift),
            (mib(256), false)
        );
        assert_eq!(after(768, Owner::Nobody, Author::Other), (mib(768), false));
    }

    #[test]
    fn someone_elses_return_to_the_baseline_is_a_revert() {
        assert_eq!(after(256, Owner::Other, Author::Other), (mib(256), true));
        assert_eq!(after(256, Owner::Memlift, Author::Other), (mib(256), false));
    }
}
