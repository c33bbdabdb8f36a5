//! The numbers by which the watcher says which pod it has news of, and of what kind.

/// Stirs when a pod's directory appears. No pod has this number.
pub const POD_PARENTS: u64 = 0;

/// Tells the cgroups of one pod apart. Two that share a slot only cost a needless read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u16);

impl Slot {
    pub const POD: Self = Self(0);

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// In order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    /// A count in `memory.events` rose.
    Counted,
    /// One of a cgroup's limits was written.
    Written(Slot),
    /// A cgroup came or went.
    Changed,
}

/// One pod's range of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tokens(u64);

impl Tokens {
    const CHANGED: u64 = 1 << u16::BITS;
    const COUNTED: u64 = Self::CHANGED + 1;
    const RANGE: u64 = Self::COUNTED + 1;

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn of(self, news: News) -> u64 {
        self.0 * Self::RANGE
            + match news {
                News::Counted => Self::COUNTED,
                News::Written(slot) => slot.0.into(),
                News::Changed => Self::CHANGED,
            }
    }

    pub fn decode(token: u64) -> (Self, News) {
        let news = match token % Self::RANGE {
            Self::COUNTED => News::Counted,
            Self::CHANGED => News::Changed,
            slot => News::Written(Slot(slot as u16)),
        };
        (Self(token / Self::RANGE), news)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_token_decodes_to_its_pod_and_its_news() {
        let written = [Slot::POD, Slot(1), Slot(u16::MAX)].map(News::Written);
        for pod in [Tokens::default().next(), Tokens(1 << 40)] {
            for news in [News::Counted, News::Changed].into_iter().chain(written) {
                assert_ne!(pod.of(news), POD_PARENTS);
                assert_eq!(Tokens::decode(pod.of(news)), (pod, news));
            }
        }
    }
}
