//! A container that fits its limit runs as it does without memlift, and stays at its baseline.

use super::refusals::set_quota;
use crate::kit::prelude::*;

fn sized(name: &str, limit: &str, steps: &str) -> Workload {
    Workload::new(name, [Container::hog(APP, steps).memory(limit, limit)])
}

/// No resize lands during the hook, so a brake that waits for one fails it.
pub fn peak_that_a_post_start_hook_waits_for_starts(cx: &Context) -> Result<()> {
    let wait = "until [ -e /tmp/up ]; do usleep 200000; done";
    let hook = json!({"postStart": {"exec": {"command": ["timeout", "20", "sh", "-c", wait]}}});
    let container = Container::hog(APP, &format!("{PEAK} write:1:/tmp/up")).set("lifecycle", hook);
    let workload = Workload::new("hooked", [container]);
    let _turn = cx.turn()?;
    let [control, pod] = cx.start([workload.control(), workload.protect("2x")])?;
    cx.fact(expect::unhindered(&pod, &control, APP, PEAK)?);
    for pod in [&control, &pod] {
        wait_until(&format!("{pod} to be Ready"), 30, || {
            pod.state().condition("Ready").is_some()
        })?;
    }
    expect::braking(&pod, APP)?;
    expect::left_at_baseline(&pod)
}

pub fn jobs_that_nearly_fill_64_mib_complete(cx: &Context) -> Result<()> {
    let job = |name| sized(name, "64Mi", "anon:58 exit");
    let _turn = cx.turn()?;
    let [control, pods @ ..] = cx.start([
        job("control"),
        job("one").protect("2x"),
        job("two").protect("2x"),
    ])?;
    for pod in &pods {
        wait_until(&format!("{pod} to end"), 60, || pod.state().has_ended())?;
        ensure!(
            pod.state().0["status"]["phase"] == "Succeeded",
            "{pod} failed"
        );
        cx.fact(expect::unhindered(pod, &control, APP, "anon")?);
        expect::baseline_stored(pod)?;
    }
    Ok(())
}

/// The runtime's own start-up takes most of such a limit.
pub fn idle_pods_of_16_mib_start_together(cx: &Context) -> Result<()> {
    let idle = |name| sized(name, "16Mi", "");
    let _turn = cx.turn()?;
    let protected = ["one", "two", "three"].map(|name| idle(name).protect("2x"));
    let mut pods = cx.start_all(protected.into_iter().chain([idle("control")]))?;
    let control = pods.pop().context("no control")?;
    let start_up = |pod: &Pod| -> Result<f64> {
        let started = expect::finishes(pod, APP)?.at;
        Ok(started
            - pod
                .samples(APP)
                .first()
                .context("the probe never saw it")?
                .at)
    };
    cx.fact(format!(
        "the control started in {:.1} s",
        start_up(&control)?
    ));
    for pod in &pods {
        expect::armed(pod, APP)?;
        let held = pod.longest_hold(APP);
        cx.fact(format!("{:.1} s, held {held:.1}", start_up(pod)?));
        ensure!(held < 3.0, "{pod} was held as it started");
        expect::left_at_baseline(pod)?;
    }
    Ok(())
}

/// One is reached at once, and one by a steady climb that points past the limit.
pub fn plateaus_under_the_limit_leave_the_quota_to_a_third_pod(cx: &Context) -> Result<()> {
    let low = sized("low", "128Mi", "gate anon:100");
    let high = sized("high", "256Mi", "gate anon:246:30");
    set_quota(cx, &format!("{}Mi", 2 * (128 + 256) + 128))?;
    let [low_control, high_control, low, high] = cx.start([
        low.control().named("low-control"),
        high.control().named("high-control"),
        low.protect("2x"),
        high.protect("2x"),
    ])?;
    for pod in [&low, &high] {
        expect::armed(pod, APP)?;
    }
    cx.pods().iter().try_for_each(|pod| pod.open_gate(1))?;
    for (pod, control) in [(&low, &low_control), (&high, &high_control)] {
        cx.fact(expect::unhindered(pod, control, APP, "anon")?);
        cx.declare(pod, |seen| seen.demand = Demand::Calm);
    }
    observe_for(15)?;
    for pod in [&low, &high] {
        expect::braking(pod, APP)?;
        expect::left_at_baseline(pod)?;
    }
    let _turn = cx.turn()?;
    cx.start([sized("third", "128Mi", "")]).map(drop)
}

pub fn fast_sawtooth_under_the_limit_causes_no_flapping(cx: &Context) -> Result<()> {
    const TEETH: usize = 40;
    let steps = format!("gate {}", "anon:58 free sleep:0.4 ".repeat(TEETH));
    let workload = sized("sawtooth", "64Mi", &steps);
    let [control, pod] = cx.start([workload.control(), workload.protect("4x")])?;
    let armed = expect::armed(&pod, APP)?.at;
    cx.pods().iter().try_for_each(|pod| pod.open_gate(1))?;
    expect::finishes(&control, APP)?;
    let done = expect::finishes(&pod, APP)?.at;
    let mut margins: Vec<_> = pod
        .samples(APP)
        .into_iter()
        .filter(|it| (armed..done).contains(&it.at))
        .map(|it| it.own.brakes_at(64 * MIB))
        .collect();
    margins.dedup();
    let given = margins.iter().filter(|margin| **margin).count();
    cx.fact(format!("{given} margins for {TEETH} teeth"));
    ensure!(given <= TEETH / 10, "the brake flaps");
    expect::left_at_baseline(&pod)?;
    // Once the teeth have ended, the margin goes back to the node.
    expect::kernel(&pod, APP, "to be watched again", 40, |it| {
        it.own.max == Some(64 * MIB) && it.line().is_some()
    })
    .map(drop)
}
