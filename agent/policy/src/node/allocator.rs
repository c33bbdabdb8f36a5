//! How much memory the node can lend, and who gets it. Subtraction of `Bytes` stops at zero.

use memlift_api::Bytes;

use crate::context::Backing;
use crate::io::{NodeSample, NodeView};
use crate::pod::{Account, Amount, Claim};
use crate::tuning::{self, MOST_RIVALS};

#[derive(Clone, Copy, Debug)]
pub(super) struct Allocator {
    pub(super) node: NodeView,
    pub(super) memory: NodeSample,
    pub(super) pods: Account,
    /// What the reserve pod can hand over.
    pub(super) reserve: Bytes,
    /// What it has handed over already.
    pub(super) owed_to_reserve: Bytes,
    /// The most that may be overcommitted in all.
    pub(super) overcommit: Bytes,
}

impl Allocator {
    /// The lesser of what the books allow and what the node really has, once `freed` is back.
    pub(super) fn room(&self, freed: Amount, granted: Amount) -> Bytes {
        (self.by_the_books(freed) - granted.booked)
            .min(self.by_real_memory(freed) - granted.total())
    }

    /// The same for a raise of the limit alone.
    pub(super) fn room_to_overcommit(&self, freed: Amount, granted: Amount) -> Bytes {
        (self.by_overcommit(freed) - granted.overcommitted)
            .min(self.by_real_memory(freed) - granted.total())
    }

    pub(super) fn by_the_books(&self, freed: Amount) -> Bytes {
        self.node.allocatable + self.reserve + freed.booked - self.pods.booked
    }

    pub(super) fn by_overcommit(&self, freed: Amount) -> Bytes {
        self.overcommit + freed.overcommitted - self.pods.overcommitted
    }

    pub(super) fn by_real_memory(&self, freed: Amount) -> Bytes {
        self.memory.available + freed.total() - self.margin() - self.pods.unused
    }

    pub(super) fn unbooked(&self) -> Bytes {
        self.node.allocatable - self.pods.booked
    }

    /// How much of the grants, and of what the kubelet has yet to admit, has to come out of the reserve.
    pub(super) fn overdraft(&self, claims: &[Claim]) -> Bytes {
        let booked = |claim: &Claim| claim.granted().booked - claim.prepaid;
        let granted: Bytes = claims.iter().map(booked).sum();
        let excess = (self.pods.booked + granted - self.node.allocatable).min(self.reserve);
        if granted > Bytes::ZERO {
            excess
        } else {
            excess.min(self.pods.unadmitted)
        }
    }

    fn margin(&self) -> Bytes {
        // The kubelet caps all pods at allocatable plus its hard eviction threshold.
        let threshold = self.memory.pods_limit.unwrap_or_default()
            - self.node.allocatable
            - self.node.huge_pages;
        let (share, least) = tuning::NODE_MARGIN;
        threshold.max(tuning::USUAL_EVICTION_THRESHOLD) + share.of(self.memory.total).max(least)
    }

    /// Sets each claim's grant. Only what the books and the reserve leave with nothing is overcommitted.
    pub(super) fn share(&self, claims: &mut [Claim]) {
        let none = Amount::default();
        let (books, real) = (self.by_the_books(none), self.by_real_memory(none));
        let real = self.ration(claims.iter_mut(), books, real);
        let is_left_out = |it: &&mut Claim| !it.is_granted() && it.backing == Backing::Preferred;
        for claim in claims.iter_mut().filter(is_left_out) {
            (claim.backing, claim.prepaid) = (Backing::Waived, Bytes::ZERO);
        }
        let waived = claims.iter_mut().filter(|it| it.backing == Backing::Waived);
        self.ration(waived, self.by_overcommit(none), real);
        self.top_up(claims);
    }

    /// Smallest first, so that what a modest claim leaves goes to the larger ones. Each gets an equal
    /// share of what is left, and no more than its part among all that could ask, unless its bare
    /// need is more. One that can wait gets nothing then. Returns what is left of `real`.
    fn ration<'a>(
        &self,
        claims: impl Iterator<Item = &'a mut Claim>,
        mut books: Bytes,
        mut real: Bytes,
    ) -> Bytes {
        let rivals = self.pods.growable.clamp(1, MOST_RIVALS);
        let mut smallest_first: Vec<&mut Claim> = claims.collect();
        smallest_first.sort_by_key(|claim| claim.step);
        let unserved = (1..=smallest_first.len() as u64).rev();
        for (claim, unserved) in smallest_first.into_iter().zip(unserved) {
            let share_among =
                |count: u64| (books.scaled(1, count) + claim.prepaid).min(real.scaled(1, count));
            let least = claim.least();
            if share_among(1) >= least {
                let spare = (real - self.pods.approaching).scaled(1, rivals);
                let part = share_among(rivals).min(spare);
                if claim.can_wait() && part < claim.need() {
                    continue;
                }
                let fair = share_among(unserved).min(part.max(claim.need()));
                claim.grant = claim.step.min(fair).max(least).floor_mib();
                (books, real) = (books - (claim.grant - claim.prepaid), real - claim.grant);
            }
        }
        real
    }

    /// Lets a grant grow to its burst step, within an eighth of the room, a third if the others could
    /// all still double and any one reach its ceiling, or what none of them could ask for. The reserve is left out: a hand-over takes longer than the resize that it saves.
    fn top_up(&self, claims: &mut [Claim]) {
        let granted: Bytes = claims.iter().map(|claim| claim.grant).sum();
        let unbooked = self.unbooked() - self.owed_to_reserve - self.pods.overcommitted;
        let real = self.by_real_memory(Amount::default()) - self.pods.approaching;
        let mut free = unbooked.min(real) - granted;
        let mut askable = self.pods.headroom - granted;
        let is_booked = |claim: &&mut Claim| claim.granted().booked > Bytes::ZERO;
        for claim in claims.iter_mut().filter(is_booked) {
            let others_double = self.pods.doubling - claim.limit.min(claim.headroom);
            let spare = free - others_double.max(self.pods.largest_headroom.0);
            let third = (tuning::BURST_SHARE.of(free + claim.grant) - claim.grant).min(spare);
            let eighth = (free + claim.grant).scaled(1, MOST_RIVALS) - claim.grant;
            let uncontested = free - (askable - (claim.headroom - claim.grant));
            let wanted = claim.burst_step - claim.grant;
            let more = wanted.min(eighth.max(third).max(uncontested)).floor_mib();
            (claim.grant, free, askable) = (claim.grant + more, free - more, askable - more);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::container::demand::{Sensing, Want};
    use crate::io::{PodUid, Trigger};
    use crate::testing::{mib, node};

    /// The grants for these (step, burst step), each under a limit of 256 MiB and 4 GiB from its ceiling.
    fn grants(unbooked: u64, available: u64, steps: &[(u64, u64)]) -> Vec<Bytes> {
        grants_for(Trigger::Caught(mib(256)), unbooked, available, steps)
    }

    fn grants_for(
        trigger: Trigger,
        unbooked: u64,
        available: u64,
        steps: &[(u64, u64)],
    ) -> Vec<Bytes> {
        let claim = |&(step, burst_step): &(u64, u64)| Claim {
            pod: PodUid::default(),
            container: "app".into(),
            grant: Bytes::ZERO,
            want: Want {
                step: mib(step),
                trigger,
            },
            step: mib(step),
            burst_step: mib(burst_step),
            limit: mib(256),
            headroom: mib(4096),
            prepaid: Bytes::ZERO,
            backing: Backing::Required,
            sensing: Sensing::Brake,
        };
        let count = steps.len() as u64;
        let allocator = Allocator {
            node: node(unbooked),
            memory: NodeSample {
                total: mib(4096),
                available: mib(available),
                pods_limit: None,
            },
            pods: Account {
                growable: count,
                headroom: mib(4096 * count),
                doubling: mib(256 * count),
                largest_headroom: mib(4096).into(),
                ..Account::default()
            },
            reserve: Bytes::ZERO,
            owed_to_reserve: Bytes::ZERO,
            overcommit: Bytes::ZERO,
        };
        let mut claims: Vec<Claim> = steps.iter().map(claim).collect();
        allocator.share(&mut claims);
        claims.iter().map(|claim| claim.grant).collect()
    }

    #[test]
    fn scarce_room_is_shared_out_and_the_modest_get_all_they_ask() {
        assert_eq!(grants(300, 4000, &[(512, 0), (20, 0)]), [mib(140), mib(20)]);
        assert_eq!(grants(7, 4000, &[(512, 0)]), [Bytes::ZERO]);
    }

    #[test]
    fn what_the_node_really_has_binds_too_less_its_margin() {
        assert_eq!(grants(4000, 328, &[(512, 0)]), [mib(100)]);
    }

    #[test]
    fn a_burst_takes_more_than_its_step_but_leaves_most_to_its_rivals() {
        assert_eq!(grants(3000, 4000, &[(512, 2000)]), [mib(2000)]);
        assert_eq!(
            grants(3000, 4000, &[(512, 2000), (64, 0)]),
            [mib(512), mib(64)]
        );
        assert_eq!(
            grants(7264, 9000, &[(512, 4000), (64, 0), (0, 0)])[0],
            mib(2400)
        );
    }

    #[test]
    fn nobody_gets_a_scrap_that_would_not_stop_its_next_kill() {
        for (trigger, least) in [(Trigger::Caught(mib(276)), 28), (Trigger::Killed, 64)] {
            assert_eq!(grants_for(trigger, least, 4000, &[(256, 0)]), [mib(least)]);
            assert_eq!(
                grants_for(trigger, least - 1, 4000, &[(256, 0)]),
                [Bytes::ZERO]
            );
        }
    }
}
