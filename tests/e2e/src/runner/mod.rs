//! Runs a plan: boots each lab, installs the chart, runs each wave and counts the results.

mod options;
mod plan;
mod report;
mod wave;

use anyhow::Result;

pub use self::options::{Options, USAGE};
use self::plan::Boot;
use self::report::Tally;
use crate::kit::agent::Agent;
use crate::kit::background::{catch_signals, ensure_not_interrupted};
use crate::kit::clock::now;
use crate::kit::cluster::Cluster;
use crate::kit::context::LABEL;
use crate::kit::lab::Lifetime;
use crate::scenarios;

/// Returns whether every chosen scenario passed.
pub fn run(options: &Options) -> Result<bool> {
    let boots = plan::plan(options.select(scenarios::all())?);
    if options.list {
        report::list(&boots);
        return Ok(true);
    }
    catch_signals()?;
    let tally = Tally::new()?;
    for boot in &boots {
        if let Err(error) = run_boot(boot, options.lifetime, &tally) {
            println!("lab {}: {error:#}", boot.variant.name);
        }
        boot.waves
            .iter()
            .flat_map(|wave| &wave.scenarios)
            .for_each(|scenario| tally.fail_unless_run(scenario));
    }
    Ok(tally.close())
}

fn run_boot(boot: &Boot, lifetime: Lifetime, tally: &Tally) -> Result<()> {
    ensure_not_interrupted()?;
    println!("lab {}: starting", boot.variant.name);
    let began = now();
    let cluster = Cluster::start(boot.variant, lifetime, &|_| ())?;
    if lifetime.reuse {
        cluster.lab.run(&[
            "kubectl",
            "delete",
            "pods",
            "--all-namespaces",
            "--selector",
            LABEL,
        ])?;
    }
    println!("lab {}: up after {:.0} s", boot.variant.name, now() - began);
    let result = run_waves(boot, &cluster, tally);
    tally.save_log(&cluster)?;
    result
}

fn run_waves(boot: &Boot, cluster: &Cluster, tally: &Tally) -> Result<()> {
    let agent = Agent(cluster);
    let mut installed = None;
    for wave in &boot.waves {
        ensure_not_interrupted()?;
        if installed != Some(wave.values) || agent.pod().is_err() {
            agent.install(wave.values)?;
            installed = Some(wave.values);
        } else if agent.restarts()? > 0 {
            // The kubelet would make the next restart wait, and no scenario should inherit that.
            agent.replace_pod()?;
        }
        agent.wait_until_ready()?;
        wave::run(wave, cluster, tally)?;
    }
    Ok(())
}
