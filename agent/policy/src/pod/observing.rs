//! Observe mode: a grant is reported where it would have been sent.

use crate::happening::Happening;
use crate::message::Reason;
use crate::outbox::Outbox;
use crate::outlook::Outlook;
use crate::units::{Bytes, Moment};

use super::Pod;
use super::container::Rehearsal;

impl Pod {
    pub(super) fn rehearse(
        &mut self,
        now: Moment,
        grants: &[(usize, Bytes)],
        outlook: &Outlook,
        out: &mut Outbox,
    ) {
        for &(index, grant) in grants {
            let (Some(want), Some(spec)) = (self.want(now, index, outlook), self.spec(index))
            else {
                continue;
            };
            let message = format!(
                "Observe mode, so nothing was changed. If it were protected, memlift would have raised the \
                 memory limit of container {} from {} to {}: {}.",
                self.name(index),
                spec.limit,
                spec.limit + grant,
                want.trigger
            );
            self.tell(now, Some(index), Reason::MemoryWouldRaise, &message, out);
            self.count(
                Some(index),
                Happening::WouldRaise {
                    trigger: want.trigger.label(),
                },
                out,
            );
            self.containers[index].rehearsal = Rehearsal::Reported(now);
        }
    }

    /// The limit stays, and so does the need. It is reported again once it has gone and come back.
    pub(super) fn end_rehearsals(&mut self, now: Moment) {
        for index in self.indices() {
            let needy = self
                .live_run(index)
                .is_some_and(|run| run.demand.want().is_some());
            let container = &mut self.containers[index];
            if let Rehearsal::Reported(last_needy) = container.rehearsal {
                container.debt = None;
                container.rehearsal = match now.since(last_needy) {
                    _ if needy => Rehearsal::Reported(now),
                    calm if calm >= crate::giveback::BRIEF_QUIET => Rehearsal::None,
                    _ => container.rehearsal,
                };
            }
        }
    }
}
