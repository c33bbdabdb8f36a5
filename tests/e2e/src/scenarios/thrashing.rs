//! Pinned memory fills 80% of the limit, and files compete for the rest.
//!
//! Each pod opts in only after it has been measured, so it is its own control.

use crate::kit::counters::{Counters, stop_reading_at_the_end};
use crate::kit::prelude::*;

/// Returns once the file has been read through, with what reading another `sample` MiB costs.
fn start_reader<'a>(
    cx: &Context<'a>,
    size: u32,
    step: &str,
    sample: f64,
) -> Result<(Pod<'a>, Counters)> {
    let steps = format!(
        "file:{size}:/scratch/file anon:204 gate load:/scratch/file {step}:/scratch/file gate"
    );
    stop_reading_at_the_end(cx, 2);
    let workload = Workload::hog("reader", &steps).annotate("memlift.io/max", "1.5x");
    let plain = cx.cluster.lab.variant == Variant::CGROUPFS;
    if plain {
        // The kernel's two ways to age pages count refaults differently, so each lab takes one.
        cx.cluster
            .lab
            .ssh("echo n >/sys/kernel/mm/lru_gen/enabled")?;
    }
    let [pod] = cx.start([workload.scratch(json!({}))])?;
    pod.open_gate(1)?;
    let alone = Counters::over_next(&pod, sample)?;
    cx.fact(format!("without memlift: {alone}"));
    ensure!(
        alone.stalled.is_none() == plain,
        "PSI is not as this lab should have it"
    );
    pod.annotate("memlift.io/enabled", "true")?;
    expect::baseline_stored(&pod)?;
    Ok((pod, alone))
}

fn thrashing_ends(cx: &Context, step: &str) -> Result<()> {
    let (pod, alone) = start_reader(cx, 100, step, 120.0)?;
    ensure!(alone.miss_rate() > 0.25, "it does not thrash");
    let raised = wait_until("a raise", 30, || pod.limits(APP).len() > 1);
    if raised.is_err() {
        cx.fact(format!("with: {}", Counters::over_next(&pod, 60.0)?));
    }
    raised?;
    expect::raised(&pod, APP)?;
    expect::event_saying(&pod, "MemoryRaised", &["thrashing"])?;
    // Random reads take a while to bring all of the file back.
    Counters::over_next(&pod, 240.0)?;
    let after = Counters::over_next(&pod, 60.0)?;
    cx.fact(format!("after {}: {after}", pod.story(APP)));
    ensure!(
        after.miss_rate() < alone.miss_rate() / 4.0,
        "it still thrashes"
    );
    Ok(())
}

/// The lab's disk is the host's memory, so a miss costs little. At 20 MiB/s the stall would hover
/// around the 1% that counts as thrashing.
pub fn hot_file_that_thrashes_gets_a_raise(cx: &Context) -> Result<()> {
    thrashing_ends(cx, "pick:120")
}

pub fn hot_mapping_that_thrashes_gets_a_raise(cx: &Context) -> Result<()> {
    thrashing_ends(cx, "peek:20")
}

/// No raise within the ceiling would let this file stay in the cache.
pub fn file_streamed_in_a_loop_gets_no_raise(cx: &Context) -> Result<()> {
    let (pod, _) = start_reader(cx, 1024, "scan:60", 360.0)?;
    cx.declare(&pod, |seen| seen.demand = Demand::Calm);
    cx.fact(format!("with: {}", Counters::over_next(&pod, 1024.0)?));
    expect::never_resized(&pod)
}
