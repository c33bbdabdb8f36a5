//! The keeper: a process with no API access that releases memlift's brakes when the engine cannot.

use std::path::Path;
use std::time::Duration;

use memlift_cgroup::Tree;
use tracing::{error, info, warn};

use crate::heartbeat::{self, Heartbeat};
use crate::node_lock;
use crate::signals::Termination;

/// While the engine stays away: a release can fail, and a pod can free what its margin held.
const SWEEP_EVERY: Duration = Duration::from_secs(3);

pub fn run(path: &Path) -> anyhow::Result<()> {
    let termination = Termination::catch()?;
    let tree = match Tree::discover() {
        Ok(tree) => tree,
        Err(why) => {
            // Exiting would keep the agent, which reports this to users, from starting.
            warn!("the keeper has nothing to do: {why}");
            return Ok(termination.wait()?);
        }
    };
    let mut heartbeat = Heartbeat::open(path)?;
    info!(
        "watching the agent, to let held containers go if it stops; their cgroups are under {}",
        tree.root().display()
    );
    loop {
        let (now, lease) = (heartbeat::now(), heartbeat.read());
        let pause = if now < lease {
            lease.since(now)
        } else {
            release(&tree, path, "the agent is not responding");
            SWEEP_EVERY
        };
        if termination.comes_before(pause, heartbeat.bell())? {
            // The agent may be dead with its lease still running. One that lives arms again at once.
            release(&tree, path, "the keeper is stopping");
            return Ok(());
        }
    }
}

fn release(tree: &Tree, heartbeat: &Path, why: &str) {
    let Some((writers, _lock)) = node_lock::for_keeper(tree, heartbeat) else {
        return;
    };
    let sweep = tree.release_all(writers);
    if !sweep.released.is_empty() {
        warn!(
            step = "released",
            "restored the limits of {} cgroups, because {why}",
            sweep.released.len()
        );
    }
    for failure in &sweep.failed {
        error!("cannot restore a cgroup's limits: {failure}");
    }
}
