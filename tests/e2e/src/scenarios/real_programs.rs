//! Debian's Redis, Python and PostgreSQL, with a limit of 128Mi.

use crate::kit::prelude::*;
use crate::kit::programs;

fn program(cx: &Context, script: &str) -> Result<Workload> {
    Ok(Workload::small("program", programs::container(cx, APP, script)?).scratch(json!({})))
}

fn is_saved(cx: &Context, script: &str) -> Result<()> {
    let workload = program(cx, script)?;
    let [control, pod] = cx.start([workload.control(), workload.protect("3x")])?;
    // The control must die of the work, and not of getting ready for it.
    expect::reaches(&control, APP, "ready")?;
    expect::reaches(&pod, APP, "ready")?;
    let turn = cx.turn()?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::oom_killed(&control, APP)?;
    expect::event(&pod, "MemoryRaised")?;
    drop(turn);
    expect::saved(cx, &pod, APP)
}

pub fn redis_overwritten_during_bgsave_is_saved(cx: &Context) -> Result<()> {
    is_saved(cx, programs::REDIS)
}

pub fn python_loading_more_than_its_limit_is_saved(cx: &Context) -> Result<()> {
    is_saved(cx, programs::PYTHON)
}

pub fn postgres_sorting_in_memory_is_saved(cx: &Context) -> Result<()> {
    is_saved(cx, programs::POSTGRES_SORT)
}

pub fn postgres_scanning_a_large_table_raises_nothing(cx: &Context) -> Result<()> {
    let [pod] = cx.start([program(cx, programs::POSTGRES_SCAN)?.protect("3x")])?;
    cx.declare_always(&pod, |seen| seen.demand = Demand::Calm);
    expect::baseline_stored(&pod)?;
    pod.open_gate(1)?;
    expect::finishes(&pod, APP)?;
    let fullest = pod.samples(APP).iter().map(|it| it.own.current).max();
    let fullest = mib(fullest.unwrap_or(0));
    cx.fact(format!("filled {fullest} of 128 MiB"));
    ensure!(fullest >= 90, "the cache never reached the brake");
    expect::never_resized(&pod)
}
