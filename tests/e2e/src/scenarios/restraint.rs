//! When memlift must do nothing, or nothing more.

use crate::kit::prelude::*;

pub fn pod_that_has_not_opted_in_is_untouched(cx: &Context) -> Result<()> {
    // A ceiling alone opts nothing in.
    let workload = Workload::hog("plain", &format!("gate {PEAK} gate anon:100"))
        .annotate("memlift.io/max", "8x");
    let [pod] = cx.start([workload])?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, PEAK)?;
    observe_for(5)?;
    pod.open_gate(2)?;
    expect::oom_killed(&pod, APP)?;
    expect::untouched(&pod)
}

pub fn page_cache_raises_nothing(cx: &Context) -> Result<()> {
    let workload = Workload::hog("reader", "gate cache:400:/scratch/file").scratch(json!({}));
    let [pod] = cx.start([workload.protect("8x")])?;
    cx.declare_always(&pod, |seen| seen.demand = Demand::Calm);
    let line = expect::armed(&pod, APP)?.line().context("no brake")?;
    let turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::finishes(&pod, APP)?;
    drop(turn);
    observe_for(3)?;
    let fullest = pod
        .samples(APP)
        .iter()
        .map(|sample| sample.own.current)
        .max()
        .unwrap_or(0);
    ensure!(
        fullest + 8 * MIB >= line,
        "the cache never reached the brake: {} MiB",
        mib(fullest)
    );
    cx.fact(format!(
        "cache filled {} MiB under a line of {}",
        mib(fullest),
        mib(line)
    ));
    expect::never_resized(&pod)
}

pub fn container_at_its_ceiling_is_not_braked_and_dies_promptly(cx: &Context) -> Result<()> {
    let steps = "gate anon:300 gate anon:190 gate anon:900";
    let control = Workload::new(
        "control",
        [Container::hog(APP, steps).memory("512Mi", "512Mi")],
    );
    let [control, pod] = cx.start([control, Workload::hog("capped", steps).protect("2x")])?;
    let _turn = cx.turn()?;
    for pod in [&control, &pod] {
        pod.open_gate(1)?;
        expect::reaches(pod, APP, "anon:300")?;
    }
    ensure!(
        expect::raised(&pod, APP)? == 512 * MIB,
        "the limit is not at the ceiling"
    );
    let since = expect::released(&pod, APP)?.at;
    ensure!(
        pod.count("MemoryAtCeiling") == 0,
        "it was warned while far from the ceiling"
    );
    for pod in [&control, &pod] {
        pod.open_gate(2)?;
        expect::reaches(pod, APP, "anon:190")?;
    }
    expect::event(&pod, "MemoryAtCeiling")?;

    for pod in [&pod, &control] {
        let opened = now();
        pod.open_gate(3)?;
        wait_until("the kill", 60, || pod.kernel(APP).is_none())?;
        cx.fact(format!("{pod} died after {:.1} s", now() - opened));
    }
    expect::oom_killed(&pod, APP)?;
    expect::oom_killed(&control, APP)?;
    let braked = pod
        .samples(APP)
        .iter()
        .any(|sample| sample.at >= since && sample.has_brake_or_mark());
    ensure!(!braked, "the brake came back at the ceiling");
    Ok(())
}

pub fn leak_dies_once_at_the_ceiling(cx: &Context) -> Result<()> {
    let [pod] = cx.start([Workload::hog("leak", "gate anon:2000:30")
        .set("restartPolicy", "Always")
        .protect("2x")])?;
    pod.open_gate(1)?;
    expect::oom_killed(&pod, APP)?;
    let last = pod.runs(APP).first().context("no run")?.latest().own;
    // A slow kubelet has yet to apply the raise by then.
    ensure!(
        last.runs_with(512 * MIB) && last.max == last.limit,
        "the first kill came at a limit of {:?} MiB",
        last.max.map(mib)
    );
    wait_until("the restart", 90, || pod.runs(APP).len() > 1)?;
    cx.agent.expect_state(&pod, APP, "ceiling", 512 * MIB)?;
    cx.fact(format!(
        "limits {:?} MiB",
        pod.limits(APP).into_iter().map(mib).collect::<Vec<_>>()
    ));
    ensure!(
        pod.state().limit(APP) == 512 * MIB,
        "the kill moved the limit off the ceiling"
    );
    Ok(())
}

pub fn plain_init_container_is_never_held(cx: &Context) -> Result<()> {
    // Its limit equals the app's, so its cgroup could be mistaken for the app's.
    let init = Container::hog("init", &format!("{PEAK} sleep:3 exit"));
    let [pod] = cx.start([Workload::hog("init", "")
        .set("initContainers", json!([init.0]))
        .protect("8x")])?;
    expect::reaches(&pod, "init", PEAK)?;
    expect::armed(&pod, APP)?;
    expect::has_no_brake_of_its_own(&pod, "init")?;
    expect::never_resized(&pod)
}
