//! The invariants by name, and the report of a broken one.

use std::error::Error;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    /// Whatever lives without memlift lives with it; see [`crate::check_survival`].
    Survival,
    /// No container is held for longer than its hold. Held time adds up, across releases, until
    /// memory arrives or pinned memory falls back under the line.
    Hold,
    /// A container within its limit is slowed only for as long as the agent takes to wake. One that
    /// would be dead without memlift may also wait there while the kubelet has a resize to apply.
    NotHeldWithinLimit,
    /// `memory.max` holds a limit that the API server has accepted, or one page less, or a margin
    /// more. Whatever is not the kubelet's is marked, and what the spec no longer has goes once it is
    /// unused. A margin has a line, unless it is a pod's that is still needed.
    WithinAcceptedSpec,
    /// No raise is sent while the kubelet has yet to apply the last.
    OneRaiseAhead,
    /// A container that is not opted in gets no cgroup write, baseline or resize. Someone else's
    /// `memory.high` stays, and memlift's own carries the mark.
    HandsOff,
    /// No margin or line at the ceiling, on a full node or without a running agent, except for
    /// a line around a lowering.
    BrakeOnlyWhileGrowable,
    /// Request and limit move by the same amount. With `overcommit` the limit may go ahead, and the
    /// request may catch up, but never passes it.
    MoveTogether,
    /// Spec and kernel do not stay apart after a resize by memlift, unless a rollback would kill.
    NoDrift,
    /// No resize that restarts or evicts, and no liveness probe fails within the limit.
    NoDisruption,
    /// No raise ends above the ceiling or the cap.
    Ceiling,
    /// No lowering ends below the baseline. What someone else sets is that field's new baseline.
    Baseline,
    /// The true baseline is in the annotation at every resize, and stays while a raise does.
    BaselineStored,
    /// Page cache, and a peak or a plateau under the limit, raise nothing.
    NoNeedlessRaise,
    /// Nothing is given back below the limit that the running container started with.
    StartingLimit,
    /// Nothing is given back by a container that thrashes.
    NoLoweringUnderPressure,
    /// Neither giving back nor a rollback kills.
    LoweringNeverKills,
    /// memlift never puts a pod's `memory.max` below what the pod holds.
    PodWriteNeverKills,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub invariant: Invariant,
    pub at: Duration,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (invariant, at) = (self.invariant, self.at);
        write!(f, "{invariant:?} broken at {at:.3?}: {}", self.detail)
    }
}

impl Error for Violation {}

/// Returns a violation unless the condition holds.
macro_rules! require {
    ($holds:expr, $invariant:ident, $at:expr, $($detail:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::Violation {
                invariant: $crate::Invariant::$invariant,
                at: $at,
                detail: format!($($detail)+),
            });
        }
    };
}
pub(crate) use require;
