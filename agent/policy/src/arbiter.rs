//! How much memory the node can lend, and who gets it.

use std::ops::AddAssign;

use crate::demand::SMALLEST_STEP;
use crate::sample::NodeSample;
use crate::units::Bytes;
use crate::view::NodeView;

/// The kubelet's default for `memory.available`.
const USUAL_EVICTION_THRESHOLD: Bytes = Bytes::mib(100);
const SMALLEST_MARGIN: Bytes = Bytes::mib(128);
/// Bursts that start together are caught milliseconds apart, so the first must leave some room
/// for up to this many others.
const MOST_RIVALS: u64 = 8;

/// What one pod, or all of them, take and could return.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Account {
    /// Requests, those on their way included.
    pub(crate) booked: Bytes,
    /// Raises that are granted but not used yet.
    pub(crate) unused: Bytes,
    /// Raises that could go back at once.
    pub(crate) idle: Bytes,
    /// Raises on their way back.
    pub(crate) returning: Bytes,
    /// Containers that may ask for a raise.
    pub(crate) growable: u64,
    /// All that they may still ask for.
    pub(crate) headroom: Bytes,
}

impl AddAssign for Account {
    fn add_assign(&mut self, other: Self) {
        self.booked += other.booked;
        self.unused += other.unused;
        self.idle += other.idle;
        self.returning += other.returning;
        self.growable += other.growable;
        self.headroom += other.headroom;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) step: Bytes,
    /// What it takes in place of `step` where room is plentiful.
    pub(crate) leap: Bytes,
    pub(crate) limit: Bytes,
    /// Its own part of [`Account::headroom`].
    pub(crate) headroom: Bytes,
    /// What its pod has in the books already.
    pub(crate) prepaid: Bytes,
}

impl Claim {
    /// The least that gets the container going again for a while.
    pub(crate) fn need(self) -> Bytes {
        self.step
            .min(self.limit.scaled(1, 4).max(SMALLEST_STEP))
            .floor_mib()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arbiter {
    pub(crate) node: NodeView,
    pub(crate) memory: NodeSample,
    pub(crate) pods: Account,
    /// What the reserve pod can hand over.
    pub(crate) reserve: Bytes,
}

impl Arbiter {
    /// The lesser of what the books allow and what the node really has, once `freed` is back.
    pub(crate) fn room(&self, freed: Bytes) -> Bytes {
        self.by_the_books(freed).min(self.really(freed))
    }

    fn by_the_books(&self, freed: Bytes) -> Bytes {
        self.node.allocatable + self.reserve + freed - self.pods.booked
    }

    fn really(&self, freed: Bytes) -> Bytes {
        self.memory.available + freed - self.margin() - self.pods.unused
    }

    pub(crate) fn unbooked(&self) -> Bytes {
        self.node.allocatable - self.pods.booked
    }

    /// How much of `granted` has to come out of the reserve.
    pub(crate) fn overdraft(&self, granted: Bytes) -> Bytes {
        if granted == Bytes::ZERO {
            return Bytes::ZERO;
        }
        self.pods.booked + granted - self.node.allocatable
    }

    fn margin(&self) -> Bytes {
        // The kubelet caps all pods at allocatable plus its hard eviction threshold.
        let threshold = self.memory.pods_limit.unwrap_or_default()
            - self.node.allocatable
            - self.node.huge_pages;
        threshold.max(USUAL_EVICTION_THRESHOLD)
            + self.memory.total.scaled(1, 50).max(SMALLEST_MARGIN)
    }

    /// One grant for each claim, in whole MiB.
    pub(crate) fn share(&self, claims: &[Claim]) -> Vec<Bytes> {
        let mut grants = self.ration(claims);
        self.top_up(claims, &mut grants);
        grants
    }

    /// Lets a grant grow to its leap, within an eighth of the room or what no other container could
    /// ask for. The reserve is left out: a hand-over takes longer than the resize that a leap saves.
    fn top_up(&self, claims: &[Claim], grants: &mut [Bytes]) {
        let granted: Bytes = grants.iter().copied().sum();
        let mut free = self.unbooked().min(self.really(Bytes::ZERO)) - granted;
        let mut askable = self.pods.headroom - granted;
        for (claim, grant) in claims.iter().zip(grants) {
            if *grant > Bytes::ZERO {
                let eighth = (free + *grant).scaled(1, MOST_RIVALS) - *grant;
                let uncontested = free - (askable - (claim.headroom - *grant));
                let more = (claim.leap - *grant)
                    .min(eighth.max(uncontested))
                    .floor_mib();
                (*grant, free, askable) = (*grant + more, free - more, askable - more);
            }
        }
    }

    /// What a modest claim leaves goes to the larger ones.
    fn ration(&self, claims: &[Claim]) -> Vec<Bytes> {
        let (mut books, mut real) = (self.by_the_books(Bytes::ZERO), self.really(Bytes::ZERO));
        let rivals = self.pods.growable.clamp(1, MOST_RIVALS);
        let mut order: Vec<usize> = (0..claims.len()).collect();
        order.sort_by_key(|&index| claims[index].step);
        let mut grants = vec![Bytes::ZERO; claims.len()];
        for (served, index) in order.into_iter().enumerate() {
            let claim = claims[index];
            let part =
                |among: u64| (books.scaled(1, among) + claim.prepaid).min(real.scaled(1, among));
            let least = claim.step.min(SMALLEST_STEP);
            if part(1) >= least {
                let fair = part((claims.len() - served) as u64);
                let grant = claim
                    .step
                    .min(fair)
                    .min(part(rivals).max(claim.need()))
                    .max(least)
                    .floor_mib();
                (books, real) = (books - (grant - claim.prepaid), real - grant);
                grants[index] = grant;
            }
        }
        grants
    }
}
