//! With the default quiet time, the part of a raise that was never used goes back early.

use super::giving_back::{BURST, burst, lowered_to, lowerings, small};
use crate::kit::prelude::*;

/// Waits for the first lowering, and returns how long after `since` it was sent.
fn first_lowering(pod: &Pod, since: f64) -> Result<f64> {
    let sent = wait_for("a lowering", 70, || Ok(lowerings(pod).first().copied()))?;
    Ok(sent - since)
}

pub fn raise_is_trimmed_to_its_peak_half_a_minute_after_growth_stops(cx: &Context) -> Result<()> {
    let workload = small("leap", &format!("gate {BURST}"));
    let [control, pod] = cx.start([workload.control(), workload.protect("10x")])?;
    let raised = burst(cx, &pod, 1, 1)?;
    control.open_gate(1)?;
    ensure!(raised > 384 * MIB, "{} MiB is no leap", mib(raised));
    let after = first_lowering(&pod, expect::finishes(&pod, APP)?.at)?;
    let kept = pod.state().limit(APP);
    cx.fact(format!("{} after {after:.0} s", pod.story(APP)));
    ensure!((20.0..60.0).contains(&after), "that is not about 30 s");
    ensure!(
        (220 * MIB..=260 * MIB).contains(&kept),
        "it kept {} MiB for a peak of 180",
        mib(kept)
    );
    lowered_to(&pod, kept)?;
    expect::armed(&pod, APP)?;
    expect::oom_killed(&control, APP)
}

/// Only a container above its baseline is raised ahead of need, so this one bursts first.
pub fn needless_raise_goes_back_whole(cx: &Context) -> Result<()> {
    let [pod] = cx.start([small("needless", "gate anon:140 gate anon:100:15").protect("2x")])?;
    let needed = burst(cx, &pod, 1, 1)?;
    pod.annotate("memlift.io/max", "8x")?;
    expect::armed(&pod, APP)?;
    pod.open_gate(2)?;
    let stopped = expect::finishes(&pod, APP)?.at;
    ensure!(
        pod.limits(APP).iter().any(|limit| *limit > needed),
        "steady growth towards the limit earned no raise"
    );
    let after = first_lowering(&pod, stopped)?;
    cx.fact(format!("{} after {after:.0} s", pod.story(APP)));
    ensure!(after < 25.0, "it waited for the trim");
    lowered_to(&pod, needed)
}

/// Each tooth is too brief for a slow sample, and a trim under it would earn the next raise.
pub fn sawtooth_under_a_raise_is_trimmed_once(cx: &Context) -> Result<()> {
    let steps = format!("gate {}", "anon:90 free sleep:0.7 ".repeat(70));
    let container = Container::hog(APP, &steps).memory("64Mi", "64Mi");
    let [pod] = cx.start([Workload::new("sawtooth", [container]).protect("8x")])?;
    burst(cx, &pod, 1, 1)?;
    expect::finishes(&pod, APP)?;
    cx.fact(pod.story(APP));
    let limits = pod.limits(APP);
    ensure!(
        lowerings(&pod).len() == 1,
        "it was not trimmed exactly once"
    );
    ensure!(
        limits.iter().rev().take(2).is_sorted(),
        "it was raised again"
    );
    Ok(())
}
