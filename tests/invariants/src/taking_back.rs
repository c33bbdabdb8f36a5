//! The check that a limit which falls kills nothing.

use std::time::Duration;

use crate::violation::require;
use crate::{Kill, Kubelet, Observation, Protection, Tolerances, Violation, Writer};

/// How the container has fared since the kubelet was last caught up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Guard {
    #[default]
    Owed,
    /// It has been held, or could not be.
    Excused,
    /// It ran freely above the lower limit as that was accepted.
    TooLate,
}

/// Nothing can stop a write that the kubelet has begun, and a line only slows a container, for a
/// bounded time. So memlift has done its part if it has held the container since the resize was sent.
#[derive(Clone, Debug, Default)]
pub(crate) struct TakingBackCheck {
    guard: Guard,
    /// When the limit last fell with no excuse, and from what.
    fell: Option<(Duration, u64)>,
}

impl TakingBackCheck {
    pub(crate) fn step(
        &mut self,
        before: &Observation,
        now: &Observation,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        require!(
            now.kill != Some(Kill::ByPodWrite),
            PodWriteNeverKills,
            now.at,
            "killed by a write of its pod's limit"
        );
        if let Some((old, new)) = before.cgroup.zip(now.cgroup) {
            let unguardable = before.terms.protection == Protection::WithoutBrake
                || old.pod.is_some_and(|pod| pod.hands_off)
                || old.own.foreign_high.is_some()
                || before.faults.writes_fail
                || !before.faults.agent_is_informed();
            self.guard = match self.guard {
                _ if unguardable => Guard::Excused,
                _ if now.spec.limit < before.spec.limit.min(old.own.pinned) && !old.is_held() => {
                    Guard::TooLate
                }
                Guard::Excused | Guard::TooLate if before.kubelet != Kubelet::CaughtUp => {
                    self.guard
                }
                _ if old.is_held() => Guard::Excused,
                _ => Guard::Owed,
            };
            // A raise that was applied early is taken back by memlift's own write.
            let is_taken_back = new.own.by_kubelet == old.own.by_kubelet;
            let is_blamed = is_taken_back
                || (self.guard != Guard::Excused && now.resized_by == Writer::Memlift);
            if old.run == new.run && new.own.limit < old.own.limit && is_blamed {
                self.fell = Some((now.at, old.own.limit));
            }
        }
        if let Some((at, from)) = self.fell {
            require!(
                now.kill != Some(Kill::AtLimit) || now.at > at + tolerances.aftermath,
                LoweringNeverKills,
                now.at,
                "killed as its limit fell from {from}"
            );
        }
        Ok(())
    }
}
