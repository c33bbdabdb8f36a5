//! Runs the scenarios of one wave side by side, each with the checks that all of them share.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use anyhow::{Context as _, Result, anyhow, ensure};

use super::{Verdict, history};
use crate::kit::clock::now;
use crate::kit::cluster::Cluster;
use crate::kit::context::Context;
use crate::kit::stage::Stage;
use crate::plan::Wave;
use crate::scenario::Scenario;

pub struct Outcome {
    pub verdict: Verdict,
    /// One line, with the scenario's duration and what it measured.
    pub summary: String,
    /// Whether its faults are undone and its pods gone.
    pub cleaned_up: bool,
}

pub fn run(wave: &Wave, cluster: &Cluster) -> Vec<Outcome> {
    let stage = &Stage::new(wave.scenarios.len(), wave.suite.most_pods);
    std::thread::scope(|scope| {
        let spawn = |scenario| scope.spawn(move || run_scenario(wave, scenario, cluster, stage));
        let threads: Vec<_> = wave.scenarios.iter().map(spawn).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

fn run_scenario(wave: &Wave, scenario: &Scenario, cluster: &Cluster, stage: &Stage) -> Outcome {
    let mut cx = Context::new(cluster, stage);
    let began = now();
    let body = AssertUnwindSafe(|| {
        cx.enter_namespace(scenario.namespace)?;
        (scenario.run)(&cx)
    });
    let result = catch_unwind(body).unwrap_or_else(|_| Err(anyhow!("the scenario panicked")));
    cx.arrive();
    let mended = cx.mend();
    let result = result.and_then(|()| check_aftermath(wave, &cx));

    let summary = format!("{} ({:.0} s) {}", scenario.name, now() - began, cx.facts());
    let mut story = history::tell(&cx, began);
    if let Err(error) = &result {
        // Here, and not in the verdict, so that a log's last lines hold every failure's reason.
        story = format!("FAILED: {error:#}\n{story}");
        eprintln!("\n{summary}\n{story}");
    }
    let saved = history::save_story(&wave.path_of(scenario), &format!("{summary}\n{story}"));

    let cleanup = stage.leave().and(mended).and_then(|()| cx.delete_pods());
    let cleaned_up = cleanup.is_ok();
    let verdict = match (result.and(cleanup.context("cleaning up")), saved) {
        (Ok(()), Ok(_)) => Ok(()),
        (Err(error), Ok(file)) => Err(format!("{error:#}\nIts history is in {file}.")),
        (Err(error), Err(_)) | (Ok(()), Err(error)) => Err(format!("{error:#}")),
    };
    Outcome {
        verdict,
        summary,
        cleaned_up,
    }
}

fn check_aftermath(wave: &Wave, cx: &Context) -> Result<()> {
    cx.check_invariants(wave.values)?;
    ensure!(
        cx.expects_crash.get() || cx.agent.restarts()? == 0,
        "the agent or the keeper crashed"
    );
    Ok(())
}
