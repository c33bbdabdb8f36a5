//! The keeper: a process with no API access that releases memlift's brakes when the engine cannot.

use std::path::Path;
use std::time::Duration;

use memlift_cgroup::{Sweep, Tree};
use tracing::{error, info, warn};

use crate::heartbeat::{self, Heartbeat};
use crate::signals::Termination;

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
    let mut heartbeat = Heartbeat::open(heartbeat)?;
    info!("keeping the brakes under {}", tree.root().display());
    loop {
        let (now, lease) = (heartbeat::now(), heartbeat.read());
        let pause = if now < lease {
            lease.since(now)
        } else {
            report(&tree.release_all(), "the agent has no heartbeat");
            SWEEP_EVERY
        };
        if termination.comes_before(pause, heartbeat.bell())? {
            // The agent may be dead with its lease still running. One that lives arms again at once.
            report(&tree.release_all(), "the keeper is stopping");
            return Ok(());
        }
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
