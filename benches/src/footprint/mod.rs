//! Footprint: what the agent costs while idle, and the most memory that it takes in a run.

pub mod calls;
pub mod scale;
mod usage;

use anyhow::{Context, Result};
use memlift_e2e::kit::clock::observe_for;

use crate::journal::Journal;
use crate::options::Effort;
use crate::results::Footprint;
use crate::site::Site;
use calls::Counter;

/// The fewest protected pods that the idle cost is measured with.
pub const PODS: usize = 10;
/// Three of the kubelet's housekeeping periods.
const WINDOW: usize = 30;
/// Seconds for the kubelet to finish starting or resizing pods, which would flatter the agent.
const SETTLE: u32 = 10;

/// Comes after the trials, so that the peak includes them.
pub fn measure(
    site: &Site,
    journal: &mut Journal,
    counter: &Counter,
    pods: usize,
    effort: Effort,
) -> Result<()> {
    let window = effort.of(WINDOW).max(10) as u32;
    journal.say(&format!("{pods} protected pods, idle for {window} s"));
    let (agent, keeper, kubelet) = (
        pid(site, "memlift agent")?,
        pid(site, "memlift keeper")?,
        pid(site, "kubelet")?,
    );
    observe_for(SETTLE)?;
    let calls = counter.read(site)?;
    let before = (
        usage::read(site, &agent)?,
        usage::read(site, &keeper)?,
        usage::read(site, &kubelet)?,
    );
    observe_for(window)?;
    let samples = journal.results.samples.iter();
    let footprint = Footprint {
        pods,
        agent: usage::since(site, &agent, before.0)?,
        keeper: usage::since(site, &keeper, before.1)?,
        kubelet: usage::since(site, &kubelet, before.2)?,
        calls: counter.since(site, calls)?,
        peak_mib: usage::read(site, &agent)?.peak_mib,
        trials: samples
            .filter(|sample| sample.run == journal.run && sample.trial.arm.is_protected())
            .count(),
    };
    journal.record(|results| results.footprint = Some(footprint))
}

fn pid(site: &Site, command: &str) -> Result<String> {
    let found = site
        .lab()?
        .ssh(&format!("pgrep -n -f '^([^ ]*/)?{command}( |$)'"));
    found.with_context(|| format!("no process `{command}` runs on the node"))
}
