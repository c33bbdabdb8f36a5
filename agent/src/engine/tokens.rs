//! The numbers by which the watcher says which pod it has news of, and of what kind.

/// Stirs when a pod's directory appears. No pod has this number.
pub const POD_PARENTS: u64 = 0;

/// In order of how much has to be read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    /// A count in `memory.events` rose.
    Counted,
    /// A cgroup came or went, or a limit was written.
    Changed,
}

/// One pod's pair of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tokens(u64);

impl Tokens {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn of(self, news: News) -> u64 {
        self.0 * 2 + u64::from(news == News::Counted)
    }

    pub fn decode(token: u64) -> (Self, News) {
        (
            Self(token / 2),
            if token % 2 == 1 {
                News::Counted
            } else {
                News::Changed
            },
        )
    }
}
