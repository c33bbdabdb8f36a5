//! The numbers by which the watcher says which pod a notification is for, and of what kind.

/// Reported when a pod's directory appears. No pod has this number.
pub const POD_PARENTS: u64 = 0;

/// Tells the cgroups of one pod apart. Two that share an index only cost a needless read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CgroupIndex(u16);

impl CgroupIndex {
    pub const POD: Self = Self(0);

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// A count in `memory.events` rose.
    MemoryEvents,
    /// One of a cgroup's limits was written.
    LimitWritten(CgroupIndex),
    /// A cgroup came or went.
    Subdirectories,
}

/// One pod's range of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tokens(u64);

impl Tokens {
    const SUBDIRECTORIES: u64 = 1 << u16::BITS;
    const MEMORY_EVENTS: u64 = Self::SUBDIRECTORIES + 1;
    const RANGE: u64 = Self::MEMORY_EVENTS + 1;

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn of(self, token: Token) -> u64 {
        self.0 * Self::RANGE
            + match token {
                Token::MemoryEvents => Self::MEMORY_EVENTS,
                Token::LimitWritten(index) => index.0.into(),
                Token::Subdirectories => Self::SUBDIRECTORIES,
            }
    }

    pub fn decode(token: u64) -> (Self, Token) {
        let kind = match token % Self::RANGE {
            Self::MEMORY_EVENTS => Token::MemoryEvents,
            Self::SUBDIRECTORIES => Token::Subdirectories,
            index => Token::LimitWritten(CgroupIndex(index as u16)),
        };
        (Self(token / Self::RANGE), kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_token_decodes_to_its_pod_and_its_notification() {
        let written =
            [CgroupIndex::POD, CgroupIndex(1), CgroupIndex(u16::MAX)].map(Token::LimitWritten);
        for pod in [Tokens::default().next(), Tokens(1 << 40)] {
            for notification in [Token::MemoryEvents, Token::Subdirectories]
                .into_iter()
                .chain(written)
            {
                assert_ne!(pod.of(notification), POD_PARENTS);
                assert_eq!(Tokens::decode(pod.of(notification)), (pod, notification));
            }
        }
    }
}
