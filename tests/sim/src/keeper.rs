//! The keeper, which releases every brake once the engine's lease has run out.

use std::time::Duration;

use memlift_cgroup::Writers;
use memlift_invariants::Agent;

use crate::agenda::Event;
use crate::units::millis;
use crate::world::World;

/// How late the keeper may wake on a busy node.
const LONGEST_DELAY: Duration = millis(500);
const SWEEP_EVERY: Duration = millis(3000);

#[derive(Debug, Default)]
pub(crate) struct Keeper {
    /// What the heartbeat file says.
    pub(crate) lease: Duration,
    pub(crate) down_until: Duration,
    next_sweep: Duration,
}

impl World<'_> {
    /// An engine that runs renews in time, so the keeper only has to look once it has gone.
    pub(crate) fn await_lease(&mut self) {
        let late = self.delay("keeper", 0, Duration::ZERO..=LONGEST_DELAY);
        let left = self.keeper.lease.saturating_sub(self.now);
        self.after(left + late, Event::KeeperLooks);
    }

    pub(crate) fn kill_keeper(&mut self, span: Duration) {
        self.keeper.down_until = self.keeper.down_until.max(self.now + span);
        self.after(span, Event::KeeperReturns);
    }

    pub(crate) fn revive_keeper(&mut self) {
        self.keeper_looks();
        let left = self.keeper.lease.saturating_sub(self.now);
        self.after(left, Event::KeeperLooks);
        self.observe_all();
    }

    pub(crate) fn keeper_looks(&mut self) {
        let writers = match self.agent_health() {
            Agent::Stopped => Writers::BesideTheAgent,
            Agent::Down => Writers::Alone,
            Agent::Running | Agent::DownWithKeeper => return,
        };
        if self.now >= self.keeper.lease {
            self.record.keeper_releases += self.release_all(writers);
            if self.now >= self.keeper.next_sweep {
                self.keeper.next_sweep = self.now + SWEEP_EVERY;
                self.after(SWEEP_EVERY, Event::KeeperLooks);
            }
        }
    }
}
