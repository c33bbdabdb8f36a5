//! Whether a container can have a brake at all, and for how long that may hold it.

use memlift_api::{Blocker, BrakeOff, Switch};

use super::Container;
use super::brake::Permit;
use super::demand::Sensing;
use super::run::Run;
use crate::context::{NodeContext, Turn};
use crate::time::Moment;
use crate::tuning::WRITE_AGAIN_AFTER;

impl Container {
    /// Without a `run`, the answer is for one that has yet to start.
    pub(crate) fn allowance(&self, now: Moment, run: Option<&Run>, node: &NodeContext) -> Permit {
        let settings = self.settings().ok_or(Blocker::NotProtected)?;
        let write_failed_at = run.and_then(|run| run.write_failed_at);
        if !node.writes_cgroups() && !node.is_observing() {
            Err(BrakeOff::ReadOnlyCgroups)
        } else if settings.brake == Switch::Off {
            Err(BrakeOff::Disabled)
        } else if write_failed_at.is_some_and(|at| now.since(at) < WRITE_AGAIN_AFTER) {
            Err(BrakeOff::WriteFailed)
        } else if run.is_some_and(Run::has_foreign_line_above_limit) {
            Err(BrakeOff::ForeignMemoryHigh)
        } else if node.is_observing() {
            Err(BrakeOff::Observing)
        } else {
            Ok(settings.hold.0)
        }
    }

    /// Whether it runs, and memlift may write its `memory.max`.
    pub(crate) fn may_be_written(&self, turn: &Turn) -> bool {
        let allowance = self.allowance(turn.now, self.run(), &turn.node);
        self.run().is_some()
            && turn.node.writes_cgroups()
            && matches!(allowance, Ok(_) | Err(BrakeOff::ForeignMemoryHigh))
    }

    pub(crate) fn sensing(&self, turn: &Turn) -> Sensing {
        match self.allowance(turn.now, self.run(), &turn.node) {
            Ok(_) | Err(BrakeOff::Observing) => Sensing::Brake,
            Err(_) => Sensing::SamplesOnly,
        }
    }
}
