//! Runs the scenarios of one wave side by side, each with the checks that all of them share.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::plan::Wave;
use super::report::Tally;
use crate::kit::clock::now;
use crate::kit::cluster::Cluster;
use crate::kit::context::Context;
use crate::kit::stage::Stage;
use crate::scenario::Scenario;

/// An error means that the lab could not be put back in order.
pub fn run(wave: &Wave, cluster: &Cluster, tally: &Tally) -> Result<()> {
    let stage = &Stage::new(wave.scenarios.len());
    std::thread::scope(|scope| {
        let spawn = |scenario| scope.spawn(move || run_scenario(scenario, cluster, stage, tally));
        let threads: Vec<_> = wave.scenarios.iter().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| {
            thread
                .join()
                .map_err(|_| anyhow!("a scenario's thread panicked"))?
        })
    })
}

fn run_scenario(
    scenario: &Scenario,
    cluster: &Cluster,
    stage: &Stage,
    tally: &Tally,
) -> Result<()> {
    let mut cx = Context::new(cluster, stage);
    let began = now();
    let body = AssertUnwindSafe(|| {
        cx.enter_namespace(scenario.namespace)?;
        (scenario.run)(&cx)
    });
    let result = catch_unwind(body).unwrap_or_else(|_| Err(anyhow!("the scenario panicked")));
    cx.arrive();
    let mended = cx.mend();
    let result = result.and_then(|()| check_aftermath(scenario, &cx));
    let reported = tally.add(scenario, &cx, began, result);
    stage.leave()?;
    mended
        .and(reported)
        .and_then(|()| cx.delete_pods())
        .with_context(|| format!("cleaning up after {}", scenario.name))
}

fn check_aftermath(scenario: &Scenario, cx: &Context) -> Result<()> {
    cx.check_invariants(scenario.values)?;
    ensure!(
        cx.expects_crash.get() || cx.agent.restarts()? == 0,
        "the agent or the keeper crashed"
    );
    Ok(())
}
