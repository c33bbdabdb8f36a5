//! The keeper: a process with no API access that releases memlift's brakes when the engine cannot.

use std::path::Path;
use std::time::Duration;

use memlift_cgroup::{Sweep, Tree};
use memlift_policy::Moment;
use tracing::{error, info, warn};

use crate::heartbeat::{self, Heartbeat};
use crate::signals::Termination;

/// A lease can be replaced by a shorter one, but none is shorter than this when a brake is armed.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// While the engine stays away, in case a release failed.
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub fn run(heartbeat: &Path) -> anyhow::Result<()> {
    let termination = Termination::catch()?;
    let tree = match Tree::discover() {
        Ok(tree) => tree,
        Err(why) => {
            // Exiting would keep the agent, which reports this to users, from starting.
            warn!("there are no brakes to keep: {why}");
            return Ok(termination.wait()?);
        }
    };
    let heartbeat = Heartbeat::open(heartbeat)?;
    info!("keeping the brakes under {}", tree.root().display());
    let mut keeper = Keeper::default();
    loop {
        let pause = keeper.look(heartbeat::now(), heartbeat.read(), &tree);
        if termination.comes_within(pause)? {
            // The agent may be dead with its lease still running. One that lives arms again at once.
            report(&tree.release_all(), "the keeper is stopping");
            return Ok(());
        }
    }
}

#[derive(Debug, Default)]
struct Keeper {
    /// The lease that had run out at the last sweep, and when that was.
    swept: Option<(Moment, Moment)>,
}

impl Keeper {
    /// Returns how long to sleep.
    fn look(&mut self, now: Moment, lease: Moment, tree: &Tree) -> Duration {
        if now < lease {
            return lease.since(now).min(LOOK_EVERY);
        }
        if self
            .swept
            .is_none_or(|(expired, at)| expired != lease || now.since(at) >= SWEEP_EVERY)
        {
            self.swept = Some((lease, now));
            report(&tree.release_all(), "the agent has no heartbeat");
        }
        LOOK_EVERY
    }
}

fn report(sweep: &Sweep, why: &str) {
    if !sweep.released.is_empty() {
        warn!(
            step = "released",
            "released {} brakes: {why}",
            sweep.released.len()
        );
    }
    for failure in &sweep.failed {
        error!("cannot release a brake: {failure}");
    }
}
