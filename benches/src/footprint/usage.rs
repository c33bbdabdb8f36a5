//! A process's CPU and memory, as the conductor reads them from `/proc`.

use anyhow::{Context, Result};

use crate::results::Cost;
use crate::site::Site;
use crate::site::conductor::Line;

/// One look at a process.
#[derive(Clone, Copy)]
pub struct Usage {
    at: f64,
    cpu: f64,
    resident_mib: f64,
    pub peak_mib: f64,
    anonymous_mib: f64,
}

/// `None` if the process had ended.
fn parse(line: &Line) -> Option<Usage> {
    let [cpu, resident, peak, anonymous] = line.values[..] else {
        return None;
    };
    Some(Usage {
        at: line.node_time,
        cpu,
        resident_mib: resident / 1024.0,
        peak_mib: peak / 1024.0,
        anonymous_mib: anonymous / 1024.0,
    })
}

pub fn read(site: &Site, pid: &str) -> Result<Usage> {
    parse(&site.conductor.ask("usage", pid, pid, "usage")?)
        .with_context(|| format!("process {pid} has ended"))
}

pub fn since(site: &Site, pid: &str, before: Usage) -> Result<Cost> {
    let after = read(site, pid)?;
    Ok(Cost {
        cpu_share: (after.cpu - before.cpu) / (after.at - before.at),
        resident_mib: after.resident_mib,
        anonymous_mib: after.anonymous_mib,
    })
}
