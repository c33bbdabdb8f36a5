//! Badly behaved clients of the agent's HTTP port.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::kit::lab::repository;
use crate::kit::pod_state::text;
use crate::kit::prelude::*;

/// Runs `work` while rounds of `flood.sh` follow one another. Both must succeed.
pub fn during(cx: &Context, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (lab, agent) = (&cx.cluster.lab, cx.agent.pod()?.state());
    let address = text(&agent.0["status"]["podIP"]);
    let script = repository().join("tests/e2e/src/scenarios/monitoring/flood.sh");
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let flood = scope.spawn(|| -> Result<()> {
            while !done.load(SeqCst) {
                lab.run(&["net", "bash", &script.to_string_lossy(), address])?;
            }
            Ok(())
        });
        let worked = observe_for(2).and_then(|()| work());
        done.store(true, SeqCst);
        let Ok(flooded) = flood.join() else {
            bail!("the flood's thread panicked");
        };
        worked.and(flooded)
    })
}
