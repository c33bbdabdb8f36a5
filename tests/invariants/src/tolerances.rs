//! How late and how coarse an observer may be.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tolerances {
    /// Added to the hold: the agent's wake-up, its head start over the keeper, and how late that may be.
    pub hold: Duration,
    /// How long the agent may take to answer the tripwire.
    pub wake: Duration,
    /// How long a brake may outlive the agent: the 3 s of the design, and how late the keeper may be.
    pub keeper: Duration,
    /// How long the agent may take to notice any other change and act on it.
    pub reaction: Duration,
    /// How long a brake may stay armed to prepare a lowering where no raise is possible.
    pub squeeze: Duration,
    /// How long spec and kernel may differ: the 60 s of the design, and a call's deadline.
    pub drift: Duration,
    /// How old the facts behind a patch may be when the observer sees it.
    pub in_flight: Duration,
    /// A kill this soon after a lowering reached the kernel is blamed on the lowering.
    pub aftermath: Duration,
    /// The kernel rounds limits down to this.
    pub page: u64,
}

impl Tolerances {
    /// For an observer that sees every change as it happens.
    pub const EXACT: Self = Self {
        hold: Duration::from_millis(750),
        wake: Duration::from_millis(150),
        keeper: Duration::from_millis(3650),
        reaction: Duration::from_secs(6),
        squeeze: Duration::from_secs(40),
        drift: Duration::from_secs(65),
        in_flight: Duration::from_secs(5),
        aftermath: Duration::ZERO,
        page: 4096,
    };

    /// For an emulated node that is sampled a few times a second.
    pub const LAB: Self = Self {
        hold: Duration::from_secs(3),
        wake: Duration::from_secs(2),
        keeper: Duration::from_secs(15),
        reaction: Duration::from_secs(15),
        squeeze: Duration::from_secs(50),
        drift: Duration::from_secs(75),
        in_flight: Duration::from_secs(10),
        aftermath: Duration::from_secs(3),
        page: 4096,
    };

    pub(crate) fn same_limit(&self, a: u64, b: u64) -> bool {
        a / self.page == b / self.page
    }

    /// Whether `in_kernel` is what memlift writes for `limit` ahead of the kubelet.
    pub(crate) fn is_short(&self, in_kernel: u64, limit: u64) -> bool {
        self.same_limit(in_kernel + self.page, limit)
    }
}
