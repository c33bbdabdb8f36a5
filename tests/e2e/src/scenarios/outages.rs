//! The API server fails. A peak within the limit does not notice, a burst past it dies as it would
//! without memlift, and protection returns with the server.

use crate::kit::faults::Processes;
use crate::kit::prelude::*;

/// 97% of the limit, with what `hog` itself takes.
const HIGH_PEAK: &str = "anon:246";

/// It needs memory to answer its liveness probe, which a brake would make it fail.
fn server(name: &str, port: u16) -> Workload {
    let probe = json!({"httpGet": {"port": port}, "periodSeconds": 2, "timeoutSeconds": 3, "initialDelaySeconds": 2});
    let steps = format!("serve:{port} gate {HIGH_PEAK} gate anon:200");
    Workload::new(
        name,
        [Container::hog(APP, &steps).set("livenessProbe", probe)],
    )
}

/// `strike` starts the fault, and takes its pod past the limit by opening its second gate.
/// Returns that pod.
fn rides_out<'a>(cx: &Context<'a>, strike: impl FnOnce(&Pod) -> Result<()>) -> Result<Pod<'a>> {
    let [control, peak, burst] = cx.start([
        server("control", 8082),
        server("peak", 8081).protect("4x"),
        Workload::hog("burst", &format!("gate {PEAK} gate anon:200"))
            .protect("4x")
            .hold(HOLD),
    ])?;
    for pod in [&peak, &burst] {
        expect::baseline_stored(pod)?;
        expect::armed(pod, APP)?;
    }
    burst.open_gate(1)?;
    expect::reaches(&burst, APP, PEAK)?;
    expect::braking(&burst, APP)?;
    strike(&burst)?;

    control.open_gate(1)?;
    peak.open_gate(1)?;
    cx.fact(format!(
        "peak {}",
        expect::unhindered(&peak, &control, APP, HIGH_PEAK)?
    ));
    wait_until("the burst to die", 30, || burst.kernel(APP).is_none())?;
    cx.fact(format!("burst held {:.1} s", burst.longest_hold(APP)));
    control.open_gate(2)?;

    cx.mend()?;
    let mended = now();
    expect::oom_killed(&burst, APP)?;
    expect::oom_killed(&control, APP)?;
    expect::left_at_baseline(&peak)?;
    expect::kernel(&peak, APP, "to be protected again", 90, |it| {
        it.own.brakes_at(256 * MIB)
    })?;
    cx.fact(format!("protected {:.0} s after the fault", now() - mended));
    peak.open_gate(2)?;
    expect::saved(cx, &peak, APP)?;
    Ok(burst)
}

/// An agent that knew of `fault` first could take the margin away, and no hold would be tested.
fn catch_then(cx: &Context, pod: &Pod, fault: fn(&Context) -> Result<()>) -> Result<()> {
    Processes::find(cx)?.paused(cx, || {
        pod.open_gate(2)?;
        expect::held(pod, APP)?;
        fault(cx)
    })
}

/// The agent learns of a frozen server only from the call that the burst makes it send.
pub fn frozen_api_server_slows_no_peak_and_a_burst_dies_at_the_end_of_its_hold(
    cx: &Context,
) -> Result<()> {
    let burst = rides_out(cx, |burst| {
        faults::freeze_api_server(cx)?;
        burst.open_gate(2)
    })?;
    // The invariants bound it from above.
    ensure!(
        burst.longest_hold(APP) > f64::from(HOLD) - 2.0,
        "the hold was cut short"
    );
    Ok(())
}

pub fn absent_api_server_slows_no_peak_and_holds_nothing_past_the_hold(cx: &Context) -> Result<()> {
    rides_out(cx, |burst| catch_then(cx, burst, faults::stop_api_server)).map(drop)
}

pub fn api_server_answering_429_slows_no_peak_and_holds_nothing_past_the_hold(
    cx: &Context,
) -> Result<()> {
    let burst = rides_out(cx, |burst| catch_then(cx, burst, faults::throttle_agent))?;
    let calls = burst.writes("pods/resize")?;
    let throttled = calls.iter().filter(|call| call.code == 429).count();
    cx.fact(format!("{throttled} calls got 429"));
    ensure!(
        (1..=20).contains(&throttled),
        "the agent should meet the 429, and then back off"
    );
    Ok(())
}
