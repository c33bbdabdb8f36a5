//! Amounts of memory.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An amount of memory. Arithmetic saturates, so room is never negative and no input overflows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Self = Self(0);
    pub const MIB: Self = Self(1 << 20);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(Self::MIB.0))
    }

    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        let exact = u128::from(self.0) * u128::from(numerator) / u128::from(denominator.max(1));
        Self(u64::try_from(exact).unwrap_or(u64::MAX))
    }

    pub fn floor_to(self, unit: Self) -> Self {
        Self(self.0 - self.0 % unit.0)
    }

    pub fn ceil_to(self, unit: Self) -> Self {
        (self + unit - Self(1)).floor_to(unit)
    }

    pub fn floor_mib(self) -> Self {
        self.floor_to(Self::MIB)
    }

    pub fn nearest_mib(self) -> Self {
        (self + Self::MIB.scaled(1, 2)).floor_mib()
    }

    /// Whether it is less than `other` by more than rounding to a page explains.
    pub fn is_under(self, other: Self) -> bool {
        (other - self).nearest_mib() > Self::ZERO
    }

    /// The whole MiB by which this limit can still grow under `ceiling`.
    pub fn headroom_under(self, ceiling: Self) -> Self {
        (ceiling - self).floor_mib()
    }

    /// What arrives in `span` if `self` arrives in `observed`.
    pub fn extrapolated(self, observed: Duration, span: Duration) -> Self {
        self.scaled(span.as_millis() as u64, observed.as_millis() as u64)
    }
}

impl Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Bytes {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Add::add)
    }
}

/// Exact, and in the unit that traces and failed tests are read in.
impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / Self::MIB.0, self.0 % Self::MIB.0) {
            (mib, 0) => write!(f, "{mib}Mi"),
            (mib, rest) => write!(f, "{mib}Mi+{rest}"),
        }
    }
}

/// As a manifest would have it, rounded up to a whole MiB.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.div_ceil(Self::MIB.0) {
            mib if mib > 0 && mib % 1024 == 0 => write!(f, "{}Gi", mib / 1024),
            mib => write!(f, "{mib}Mi"),
        }
    }
}

/// A container's memory request and limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub request: Bytes,
    pub limit: Bytes,
}

impl Resources {
    /// By how much the limit is above the request.
    pub fn gap(self) -> Bytes {
        self.limit - self.request
    }

    /// Moves the limit to `limit`, and the request by the same amount.
    pub fn moved_to(self, limit: Bytes) -> Self {
        let request = self.request + limit - self.limit;
        Self { request, limit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_spelled_as_in_a_manifest() {
        let sizes = [0, 256 << 20, (256 << 20) + 1, 1536 << 20, 2 << 30];
        assert_eq!(
            sizes.map(|size| Bytes(size).to_string()),
            ["0Mi", "256Mi", "257Mi", "1536Mi", "2Gi"]
        );
    }
}
