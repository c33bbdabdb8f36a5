//! Something that a resize depends on fails. A container that fits in its own limit must come
//! through as it would without memlift, and be protected again afterwards.

use crate::kit::faults::Processes;
use crate::kit::prelude::*;

/// With nothing going back there is no leap, so the first raise stops short of the ceiling and
/// leaves the brake on.
fn protect_for_good(workload: Workload, max: &str) -> Workload {
    workload
        .protect(max)
        .annotate("memlift.io/lower-after", "never")
}

fn peaking(name: &str, hold: u32) -> Workload {
    let workload = Workload::hog(name, &format!("gate {PEAK} gate anon:600"));
    protect_for_good(workload, "4x").hold(hold)
}

/// Runs `pods` into their brakes, and only then strikes with `fault`. An agent that knew of the
/// fault first would release its brakes ahead of need, and no hold would be tested.
fn catch_then(cx: &Context, pods: &[&Pod], fault: fn(&Context) -> Result<()>) -> Result<()> {
    for pod in pods {
        expect::baseline_stored(pod)?;
        expect::armed(pod, APP)?;
    }
    Processes::find(cx)?.paused(cx, || {
        pods.iter().try_for_each(|pod| pod.open_gate(1))?;
        pods.iter()
            .try_for_each(|pod| expect::held(pod, APP).map(drop))?;
        fault(cx)
    })
}

/// The hold ends, and the container reaches 95% of its own limit.
fn is_let_go(cx: &Context, pod: &Pod) -> Result<()> {
    expect::released(pod, APP)?;
    expect::reaches(pod, APP, PEAK)?;
    expect::freed(cx, pod, APP)?;
    ensure!(
        pod.kernel(APP).and_then(|sample| sample.max) == Some(256 * MIB),
        "a resize landed despite the fault"
    );
    Ok(())
}

/// Once the fault is over, the container gets its raise and survives a real burst.
fn recovers(cx: &Context, pod: &Pod) -> Result<()> {
    cx.mend()?;
    let mended = now();
    // The agent ended the hold, and not the keeper. Its log comes through containerd, so only now.
    for step in ["caught", "released"] {
        wait_until(&format!("the agent to log `{step}` for {pod}"), 30, || {
            pod.log().iter().any(|line| line.fields["step"] == step)
        })?;
    }
    expect::kernel(pod, APP, "to be raised", 150, |sample| {
        sample.max > Some(256 * MIB)
    })?;
    cx.fact(format!("raised {:.0} s after the fault", now() - mended));
    expect::armed(pod, APP)?;
    pod.open_gate(2)?;
    expect::finishes(pod, APP)?;
    expect::raised(pod, APP).map(drop)
}

fn rides_out(cx: &Context, fault: fn(&Context) -> Result<()>) -> Result<()> {
    let [pod] = cx.start([peaking("peak", HOLD)])?;
    catch_then(cx, &[&pod], fault)?;
    is_let_go(cx, &pod)?;
    recovers(cx, &pod)
}

pub fn frozen_api_server_holds_nothing_past_the_hold(cx: &Context) -> Result<()> {
    rides_out(cx, faults::freeze_api_server)
}

pub fn absent_api_server_holds_nothing_past_the_hold(cx: &Context) -> Result<()> {
    rides_out(cx, faults::stop_api_server)
}

pub fn api_server_answering_429_holds_nothing_past_the_hold(cx: &Context) -> Result<()> {
    rides_out(cx, faults::throttle_agent)?;
    let calls = cx.pods()[0].writes("pods/resize")?;
    let throttled = calls.iter().filter(|call| call.code == 429).count();
    cx.fact(format!("{throttled} calls got 429"));
    ensure!(
        (1..=20).contains(&throttled),
        "the agent should meet the 429, and then back off"
    );
    Ok(())
}

pub fn restarted_containerd_holds_nothing_past_the_hold(cx: &Context) -> Result<()> {
    rides_out(cx, faults::stop_containerd)
}

pub fn stopped_kubelet_holds_nothing_past_the_hold_and_the_resize_is_rolled_back(
    cx: &Context,
) -> Result<()> {
    let [pod, brief] = cx.start([peaking("peak", HOLD), peaking("brief", 4)])?;
    catch_then(cx, &[&pod, &brief], faults::stop_kubelet)?;
    is_let_go(cx, &brief)?;
    is_let_go(cx, &pod)?;

    wait_until("the rollback", 75, || pod.limits(APP).len() > 2)?;
    let versions = pod.versions();
    let mut changes = versions
        .windows(2)
        .filter(|pair| pair[0].1.limit(APP) != pair[1].1.limit(APP))
        .map(|pair| pair[1].0);
    let (sent, undone) = changes
        .next()
        .zip(changes.next())
        .context("the spec did not change twice")?;
    cx.fact(format!("rolled back after {:.0} s", undone - sent));
    ensure!(
        pod.limits(APP)[2] == 256 * MIB,
        "the second change was no rollback"
    );
    recovers(cx, &pod)
}

/// systemd writes its own idea of `memory.high` back into the cgroups that it manages.
pub fn daemon_reload_leaves_the_container_protected(cx: &Context) -> Result<()> {
    let workload = Workload::hog("reloaded", "gate anon:600");
    let [pod] = cx.start([protect_for_good(workload, "8x")])?;
    expect::armed(&pod, APP)?;
    cx.cluster.lab.ssh("systemctl daemon-reload")?;
    cx.cluster.probe.catch_up()?;
    expect::armed(&pod, APP)?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, APP)?;

    let limit = pod.state().limit(APP);
    cx.cluster.lab.ssh("systemctl daemon-reload")?;
    observe_for(2)?;
    ensure!(
        expect::armed(&pod, APP)?.max == Some(limit),
        "the reload undid the raise"
    );
    Ok(())
}

pub fn peak_under_a_liveness_probe_is_not_restarted_while_no_resize_lands(
    cx: &Context,
) -> Result<()> {
    let server = |name, port: u16| {
        let probe = json!({"httpGet": {"port": port}, "periodSeconds": 2, "failureThreshold": 3, "initialDelaySeconds": 2});
        let container =
            Container::hog(APP, &format!("serve:{port} gate {PEAK}")).set("livenessProbe", probe);
        Workload::new(name, [container]).set("restartPolicy", "Always")
    };
    // Its own hold is far too long for the probe, and must be cut.
    let protected = server("probed", 8081).protect("8x").hold(30);
    let [pod, control] = cx.start([protected, server("control", 8082)])?;
    // The control shows that a brake which stays on does fail this probe.
    let line = expect::armed(&pod, APP)?.high.context("no brake")?;
    faults::set_foreign_brake(cx, &control, APP, line)?;
    expect::baseline_stored(&pod)?;
    // A pause would fail the probe. The agent learns of a frozen server only from the call that
    // the catch makes it send, so here the fault can come first.
    faults::freeze_api_server(cx)?;
    pod.open_gate(1)?;
    control.open_gate(1)?;
    expect::finishes(&pod, APP)?;
    wait_until("the probe to restart the control", 60, || {
        control.reports(APP, "started").len() > 1
    })?;
    observe_for(6)?;
    expect::finishes(&pod, APP)?;
    expect::freed(cx, &pod, APP)?;
    cx.mend()?;
    expect::kernel(&pod, APP, "to be raised", 150, |sample| {
        sample.max > Some(256 * MIB)
    })?;
    expect::raised(&pod, APP).map(drop)
}
