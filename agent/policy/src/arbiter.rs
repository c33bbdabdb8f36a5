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
}

impl AddAssign for Account {
    fn add_assign(&mut self, other: Self) {
        self.booked += other.booked;
        self.unused += other.unused;
        self.idle += other.idle;
        self.returning += other.returning;
        self.growable += other.growable;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) step: Bytes,
    pub(crate) limit: Bytes,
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
        let by_the_books = self.node.allocatable + self.reserve + freed - self.pods.booked;
        let really = self.memory.available + freed - self.margin() - self.pods.unused;
        by_the_books.min(really)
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

    /// One grant for each claim, in whole MiB. What a modest claim leaves goes to the larger ones.
    pub(crate) fn share(&self, claims: &[Claim]) -> Vec<Bytes> {
        let mut room = self.room(Bytes::ZERO);
        let hedged = room.scaled(1, self.pods.growable.clamp(1, MOST_RIVALS));
        let mut order: Vec<usize> = (0..claims.len()).collect();
        order.sort_by_key(|&index| claims[index].step);
        let mut grants = vec![Bytes::ZERO; claims.len()];
        for (served, index) in order.into_iter().enumerate() {
            let claim = claims[index];
            let least = claim.step.min(SMALLEST_STEP);
            let fair = room.scaled(1, (claims.len() - served) as u64);
            if room >= least {
                grants[index] = claim
                    .step
                    .min(fair)
                    .min(hedged.max(claim.need()))
                    .max(least)
                    .floor_mib();
                room -= grants[index];
            }
        }
        grants
    }
}
