//! What is worth counting. Unlike Events, these are not held back, but for a node that stays full.

use std::time::Duration;

/// The words are metric labels, so users' alerts depend on them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happening {
    Raised {
        trigger: &'static str,
    },
    /// In observe mode.
    WouldRaise {
        trigger: &'static str,
    },
    Lowered,
    /// From sending a patch to seeing its limit in the kernel.
    Applied(Duration),
    Refused {
        reason: &'static str,
    },
    RolledBack {
        reason: &'static str,
    },
    Killed {
        cause: &'static str,
    },
    /// A hold has ended.
    Held(Duration),
}
