//! What it takes to move a container's limit and its request one at a time.
//!
//! How much is overcommitted can be read off the pod ([`Baseline::overcommitted`]). What cannot is
//! how the latest patch split its move, and whether the kubelet has applied a request that caught
//! up: no cgroup shows that. Without this record, after a restart, a rollback may leave a request
//! that the node has no room for. The kubelet then objects, and [`Split::adopt`] takes it from there.

use memlift_api::{Baseline, Bytes, Resources};

use crate::call::Backoff;
use crate::io::Move;
use crate::time::Moment;
use crate::tuning;

/// `spec` with this limit. The request moves with it, but what is overcommitted goes back first.
pub(crate) fn moved_to(baseline: &Baseline, spec: Resources, limit: Bytes) -> Resources {
    let booked = Resources {
        limit: (spec.limit - baseline.overcommitted(spec)).max(limit.min(spec.limit)),
        ..spec
    };
    booked.moved_to(limit)
}

#[derive(Clone, Copy, Debug)]
struct Patch {
    from: Resources,
    to: Resources,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Awaited,
    Applied,
}

#[derive(Debug, Default)]
pub(crate) struct Split {
    /// Rollbacks aside.
    latest: Option<Patch>,
    /// Each catch-up counts as failed until it has been applied. None holds up a raise.
    catch_ups: Backoff,
}

impl Split {
    pub(crate) fn note_patch(&mut self, now: Moment, from: Resources, to: Resources) {
        if from.limit == to.limit {
            self.catch_ups.fail(now, tuning::REFUSAL_PAUSES);
        }
        self.latest = Some(Patch {
            from,
            to,
            stage: Stage::Awaited,
        });
    }

    /// Takes a request that the kubelet will not admit for a catch-up, so that it is rolled back.
    pub(crate) fn adopt(&mut self, now: Moment, spec: Resources, allocated: Bytes) {
        let from = Resources {
            request: allocated,
            ..spec
        };
        self.note_patch(now, from, spec);
    }

    /// Someone else's change makes the record worthless.
    pub(crate) fn observe_spec(&mut self, spec: Resources) {
        self.latest.take_if(|it| ![it.from, it.to].contains(&spec));
    }

    /// The kubelet has applied `spec`. Returns the request's move, if that ends a catch-up.
    pub(crate) fn note_applied(&mut self, spec: Resources) -> Option<Move> {
        let caught_up = self.catch_up(spec);
        self.latest.as_mut().filter(|it| it.to == spec)?.stage = Stage::Applied;
        let (from, to) = (caught_up?.from.request, spec.request);
        self.catch_ups = Backoff::default();
        Some(Move { from, to })
    }

    fn catch_up(&self, spec: Resources) -> Option<Patch> {
        let awaited = self.latest.filter(|it| it.stage == Stage::Awaited);
        awaited.filter(|it| it.to == spec && it.from.limit == spec.limit)
    }

    pub(crate) fn is_catching_up(&self, spec: Resources) -> bool {
        self.catch_up(spec).is_some()
    }

    pub(crate) fn may_catch_up(&self, now: Moment) -> bool {
        self.catch_ups.is_over(now)
    }

    /// What the spec was, or was meant to be, when it had this limit.
    pub(crate) fn spec_at(&self, spec: Resources, limit: Bytes) -> Option<Resources> {
        let Patch { from, to, .. } = self.latest?;
        let moves = limit != spec.limit || self.is_catching_up(spec);
        [from, to].into_iter().find(|it| moves && it.limit == limit)
    }
}

#[cfg(test)]
mod tests {
    use memlift_api::Gap;

    use super::*;
    use crate::testing::{at, mib};

    fn spec(request: u64, limit: u64) -> Resources {
        Resources {
            request: mib(request),
            limit: mib(limit),
        }
    }

    #[test]
    fn the_request_falls_only_once_nothing_is_overcommitted() {
        let baseline = Baseline {
            gap: Some(Gap(mib(128))),
            ..Baseline::new(spec(128, 256))
        };
        assert_eq!(
            [600, 400, 300, 256].map(|limit| moved_to(&baseline, spec(228, 500), mib(limit))),
            [(328, 600), (228, 400), (172, 300), (128, 256)].map(|(r, l)| spec(r, l))
        );
    }

    #[test]
    fn a_catch_up_is_open_from_its_acceptance_until_it_is_applied() {
        let (mut split, from, to) = (Split::default(), spec(128, 512), spec(384, 512));
        split.note_patch(at(0.0), from, to);
        assert!(!split.is_catching_up(from) && split.is_catching_up(to));
        assert_eq!(split.note_applied(from), None);
        assert_eq!(split.spec_at(to, mib(512)), Some(from));
        assert!(!split.may_catch_up(at(1.0)));

        assert_eq!(split.note_applied(to).map(|it| it.from), Some(mib(128)));
        assert_eq!(split.spec_at(to, mib(512)), None);
        assert!(!split.is_catching_up(to) && split.may_catch_up(at(1.0)));
    }
}
