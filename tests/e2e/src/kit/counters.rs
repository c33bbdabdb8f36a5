//! What `hog` reports each second of its own cgroup, while it keeps reading a file.

use std::fmt;

use anyhow::{Context as _, Result, ensure};

use super::clock::wait_for;
use super::context::Context;
use super::pod::Pod;
use super::record::Report;
use super::workload::APP;

const PAGES_PER_MIB: f64 = 256.0;

/// Opens `gate` when the scenario ends, so that its readers leave the CPUs to the others.
pub fn stop_reading_at_the_end(cx: &Context, gate: u32) {
    cx.defer(move |cx| cx.pods().iter().try_for_each(|pod| pod.open_gate(gate)));
}

/// Totals since the container started, or between two reports. Sizes are in MiB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counters {
    pub seconds: f64,
    pub read: f64,
    pub refaulted: f64,
    pub activated: f64,
    pub restored: f64,
    pub major_faults: f64,
    /// Seconds; `None` without PSI.
    pub stalled: Option<f64>,
}

impl Counters {
    fn parse(report: &Report) -> Option<Self> {
        let field = |key| report.number(key).filter(|number| *number >= 0.0);
        Some(Self {
            seconds: field("ms")? / 1e3,
            read: field("mib")?,
            refaulted: field("refault")? / PAGES_PER_MIB,
            activated: field("activate")? / PAGES_PER_MIB,
            restored: field("restore")? / PAGES_PER_MIB,
            major_faults: field("pgmajfault")?,
            stalled: field("stall_us").map(|micros| micros / 1e6),
        })
    }

    /// The totals once the container has read `mib` in all.
    pub fn after(pod: &Pod, mib: f64) -> Result<Self> {
        wait_for(&format!("{pod} to read {mib} MiB"), 180, || {
            ensure!(!pod.state().has_ended(), "{pod} died while reading");
            let Some(report) = pod.reports(APP, "counters").pop() else {
                return Ok(None);
            };
            let counters = Self::parse(&report).with_context(|| format!("{report:?}"))?;
            Ok((counters.read >= mib).then_some(counters))
        })
    }

    /// What it costs the container to read the next `mib`.
    pub fn over_next(pod: &Pod, mib: f64) -> Result<Self> {
        let before = Self::after(pod, 0.0)?;
        Ok(Self::after(pod, before.read + mib)?.since(before))
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            seconds: self.seconds - before.seconds,
            read: self.read - before.read,
            refaulted: self.refaulted - before.refaulted,
            activated: self.activated - before.activated,
            restored: self.restored - before.restored,
            major_faults: self.major_faults - before.major_faults,
            stalled: self.stalled.zip(before.stalled).map(|(a, b)| a - b),
        }
    }

    pub fn miss_rate(self) -> f64 {
        self.refaulted / self.read
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = |total: f64| total / self.seconds;
        write!(
            f,
            "read {:.0}, refault {:.1}, activate {:.1}, restore {:.1} MiB/s, {:.0} major faults/s, ",
            rate(self.read),
            rate(self.refaulted),
            rate(self.activated),
            rate(self.restored),
            rate(self.major_faults),
        )?;
        match self.stalled {
            Some(stalled) => write!(f, "PSI {:.1}%", 100.0 * rate(stalled)),
            None => f.write_str("no PSI"),
        }
    }
}
