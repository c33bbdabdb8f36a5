//! What memlift costs a healthy workload, against the same workload without it.

use crate::kit::counters::{Counters, stop_reading_at_the_end};
use crate::kit::prelude::*;
use crate::kit::programs;

/// The file fits under the limit of 256Mi but not under its brake. Reading it in a loop is the
/// worst case, because each page is evicted just before it is needed.
pub fn hot_set_that_just_fits_the_limit_stays_cached(cx: &Context) -> Result<()> {
    const FILE: f64 = 240.0;
    let steps = format!("file:{FILE}:/scratch/file gate scan:60:/scratch/file gate");
    stop_reading_at_the_end(cx, 2);
    let workload = Workload::hog("cached", &steps).scratch(json!({}));
    let pods = cx.start([workload.control(), workload.protect("2x")])?;
    cx.declare_always(&pods[1], |seen| seen.demand = Demand::Calm);
    expect::armed(&pods[1], APP)?;
    pods.iter().try_for_each(|pod| pod.open_gate(1))?;
    let after = |passes: f64| -> Result<[Counters; 2]> {
        let [control, pod] = pods.each_ref().map(|it| Counters::after(it, passes * FILE));
        Ok([control?, pod?])
    };
    let (warm, [without, with]) = (after(3.0)?, after(6.0)?);
    let later = [without.since(warm[0]), with.since(warm[1])];
    cx.fact(format!(
        "read from disk {:.2} times as much in six passes; refaulted {:.0} MiB against {:.0}, \
         and in the last three {:.0} against {:.0}",
        (FILE + with.refaulted) / (FILE + without.refaulted),
        with.refaulted,
        without.refaulted,
        later[1].refaulted,
        later[0].refaulted,
    ));
    ensure!(later[0].miss_rate() < 0.01, "the file does not fit at all");
    ensure!(later[1].miss_rate() < 0.01, "the brake keeps evicting it");
    expect::never_resized(&pods[1])
}

/// Node takes its container's `memory.high` for the limit. A container with siblings needs a line
/// of its own once its first minute is over, so there a late start is only reported.
pub fn node_sizes_its_heap_as_without_memlift(cx: &Context) -> Result<()> {
    let node = programs::container(cx, APP, programs::NODE)?.memory("32Mi", "1Gi");
    let alone = Workload::new("alone", [node]);
    let family = alone
        .clone()
        .named("family")
        .with(Container::hog("sibling", ""));
    let turn = cx.turn()?;
    let pods = cx.start([alone.control(), alone.protect("2x"), family.protect("2x")])?;
    let started = now();
    let heaps = |nth| -> Result<[u64; 3]> {
        let [control, alone, family] = pods.each_ref().map(|pod| -> Result<u64> {
            Ok(mib(expect::repeats(pod, APP, "heap ", nth)?.text
                ["heap ".len()..]
                .parse()?))
        });
        Ok([control?, alone?, family?])
    };
    let [control, alone, family] = heaps(1)?;
    drop(turn);
    ensure!(
        alone == control && family == control,
        "at the start: {alone} MiB alone and {family} with a sibling, against {control}"
    );
    wait_until("the first minute to pass", 90, || now() > started + 62.0)?;
    expect::kernel(&pods[2], APP, "to have a line of its own", 30, |it| {
        it.own.line().is_some()
    })?;
    expect::armed(&pods[1], APP)?;
    pods.iter().try_for_each(|pod| pod.open_gate(1))?;
    let [control, alone, family] = heaps(2)?;
    cx.fact(format!(
        "after a minute: {alone} MiB alone and {family} with a sibling, against {control}"
    ));
    ensure!(alone == control, "the heap is smaller");
    Ok(())
}
