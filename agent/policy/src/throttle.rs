//! Keeps a lasting condition from becoming a stream of Events.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::message::Reason;
use crate::units::Moment;

/// When each reason was last recorded, for a container (by index) or the pod.
#[derive(Debug, Default)]
pub(crate) struct Throttle(BTreeMap<(Reason, Option<usize>), Moment>);

impl Throttle {
    pub(crate) fn admits(&mut self, now: Moment, reason: Reason, container: Option<usize>) -> bool {
        let silence = match reason {
            Reason::MemoryAtCeiling => Duration::MAX,
            Reason::MemoryNodeFull => Duration::from_secs(300),
            Reason::MemoryWouldRaise | Reason::ResizeRefused | Reason::ResizeRolledBack => {
                Duration::from_secs(600)
            }
            Reason::MemoryOOMKilled => Duration::from_secs(60),
            Reason::MemoryRaised | Reason::MemoryLowered | Reason::NotProtected => return true,
        };
        let last = self.0.get(&(reason, container));
        let admitted = last.is_none_or(|last| now.since(*last) >= silence);
        if admitted {
            self.0.insert((reason, container), now);
        }
        admitted
    }

    /// Once things have changed, the same trouble is news again.
    pub(crate) fn forget(&mut self, container: Option<usize>, forgotten: impl Fn(Reason) -> bool) {
        self.0
            .retain(|(reason, whose), _| *whose != container || !forgotten(*reason));
    }
}
