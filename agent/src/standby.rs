//! What an agent does before it is in charge of its node: it answers its port, and touches nothing.

use std::path::Path;
use std::time::{Duration, Instant};

use memlift_api::Snapshot;
use memlift_cgroup::Tree;
use memlift_engine::Stage;
use tracing::{info, warn};

use crate::mailbox::{Channels, Pulse, ToEngine};
use crate::node_lock::NodeLock;

const TRY_EVERY: Duration = Duration::from_secs(1);

/// Returns `None` if the agent is told to stop first.
pub fn wait_for_node(
    tree: &Tree,
    heartbeat: Option<&Path>,
    channels: &Channels,
) -> Option<NodeLock> {
    let try_take = || {
        NodeLock::try_take(tree, heartbeat).unwrap_or_else(|error| {
            warn!("cannot lock the node's cgroups, so a second agent would go unnoticed: {error}");
            Some(NodeLock::default())
        })
    };
    if let Some(lock) = try_take() {
        return Some(lock);
    }
    let snapshot = Snapshot::standing_by();
    if let Some(why) = &snapshot.unsupported {
        warn!(step = "node", "{}. {}", why.message, why.cure);
    }
    loop {
        // Ready, or neither release could finish a rollout.
        channels.pulse.send_replace(Pulse {
            at: Instant::now(),
            stage: Stage::Ready,
        });
        match channels.inbox.recv_timeout(TRY_EVERY) {
            Ok(ToEngine::Shutdown) => return None,
            Ok(ToEngine::Snapshot(reply)) => drop(reply.send(snapshot.clone())),
            // Nothing else comes before the watches start.
            _ => {}
        }
        if let Some(lock) = try_take() {
            info!(
                step = "node",
                "the other agent has gone, so this one takes over the node"
            );
            return Some(lock);
        }
    }
}
