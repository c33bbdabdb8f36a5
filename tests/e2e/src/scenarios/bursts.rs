//! The main job: growth of every shape is saved, while the same growth dies without memlift.

use crate::kit::prelude::*;

/// Runs `workload` from its first gate, and then its control.
fn only_the_protected_pod_survives(
    cx: &Context,
    workload: Workload,
    containers: &[&str],
) -> Result<()> {
    let [control, pod] = cx.start([workload.control(), workload.protect("8x")])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    containers
        .iter()
        .try_for_each(|name| expect::saved(cx, &pod, name))?;
    control.open_gate(1)?;
    containers
        .iter()
        .try_for_each(|name| expect::oom_killed(&control, name))?;
    expect::untouched(&control)
}

pub fn growth_at_50_mib_a_second_is_saved(cx: &Context) -> Result<()> {
    let workload = Workload::hog("growth", "gate anon:1200:50");
    // It needs little CPU and a long time, so it takes no turn.
    let [control, pod] = cx.start([workload.control(), workload.protect("8x")])?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, APP)?;
    expect::oom_killed(&control, APP)
}

pub fn unthrottled_burst_in_a_guaranteed_pod_is_saved(cx: &Context) -> Result<()> {
    let resources = json!({"limits": {"memory": "256Mi", "cpu": "700m"}});
    let container = Container::hog(APP, "gate anon:1200").set("resources", resources);
    only_the_protected_pod_survives(cx, Workload::new("burst", [container]), &[APP])?;
    ensure!(
        cx.pods()
            .iter()
            .all(|pod| pod.state().qos() == "Guaranteed"),
        "the pods are not Guaranteed"
    );
    Ok(())
}

pub fn burst_of_16_threads_is_saved(cx: &Context) -> Result<()> {
    let container = Container::hog(APP, "gate threads:1200:16").memory("100Mi", "256Mi");
    only_the_protected_pod_survives(cx, Workload::new("threads", [container]), &[APP])
}

pub fn burst_in_one_map_populate_call_is_saved(cx: &Context) -> Result<()> {
    only_the_protected_pod_survives(cx, Workload::hog("populate", "gate populate:1200"), &[APP])
}

pub fn write_to_a_memory_backed_volume_is_saved(cx: &Context) -> Result<()> {
    // The kubelet sizes the tmpfs once, to the pod's limit. With a container that has no limit,
    // the pod has none either, and `sizeLimit` counts.
    let unlimited = Container::hog("unlimited", "").set("resources", json!({}));
    let workload = Workload::new(
        "tmpfs",
        [
            Container::hog(APP, "gate write:1200:/scratch/file"),
            unlimited,
        ],
    )
    .annotate("unlimited.memlift.io/enabled", "false")
    .scratch(json!({"medium": "Memory", "sizeLimit": "2Gi"}));
    only_the_protected_pod_survives(cx, workload, &[APP])
}

pub fn burst_at_start_up_is_saved(cx: &Context) -> Result<()> {
    let workload = Workload::hog("eager", "anon:1200");
    let _turn = cx.turn()?;
    let [pod] = cx.start([workload.clone().protect("8x")])?;
    expect::saved(cx, &pod, APP)?;
    let [control] = cx.start([workload.control()])?;
    expect::oom_killed(&control, APP)
}

pub fn two_containers_bursting_at_once_are_both_saved(cx: &Context) -> Result<()> {
    let names = ["first", "second"];
    let workload = Workload::new(
        "pair",
        names.map(|name| Container::hog(name, "gate anon:1200")),
    );
    only_the_protected_pod_survives(cx, workload, &names)
}

pub fn burst_in_a_native_sidecar_is_saved(cx: &Context) -> Result<()> {
    let sidecar = Container::hog("sidecar", "gate anon:600").set("restartPolicy", "Always".into());
    let [pod] = cx.start([Workload::hog("sidecar", "")
        .set("initContainers", json!([sidecar.0]))
        .protect("4x")])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::saved(cx, &pod, "sidecar")?;
    ensure!(
        pod.limits(APP) == [256 * MIB],
        "the idle container was resized"
    );
    Ok(())
}

pub fn limits_that_are_not_whole_pages_are_raised_and_confirmed(cx: &Context) -> Result<()> {
    let limits = [("decimal", "300M"), ("fraction", "0.3Gi")];
    let containers =
        limits.map(|(name, limit)| Container::hog(name, "gate anon:450").memory(limit, limit));
    let [pod] = cx.start([Workload::new("odd", containers).protect("2x")])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    limits
        .iter()
        .try_for_each(|(name, _)| expect::saved(cx, &pod, name))?;
    ensure!(
        pod.count("ResizeRolledBack") == 0,
        "a raise that had landed was rolled back"
    );
    Ok(())
}

/// The container stays under its own limit at first, so only the pod's can kill it.
pub fn burst_beside_a_debug_container_is_saved(cx: &Context) -> Result<()> {
    let workload = Workload::hog("debugged", "gate anon:200 anon:250");
    let [control, pod] = cx.start([workload.control(), workload.protect("4x")])?;
    let _turn = cx.turn()?;
    for pod in [&control, &pod] {
        pod.debug(Container::hog("debugger", "anon:100"))?;
    }
    for pod in [&control, &pod] {
        expect::finishes(pod, "debugger")?;
        pod.open_gate(1)?;
    }
    expect::saved(cx, &pod, APP)?;
    ensure!(
        pod.cgroups().iter().all(|it| it.gone.is_none()),
        "the debug container died"
    );
    expect::oom_killed(&control, APP)?;
    ensure!(
        control.reports(APP, "anon").is_empty(),
        "the control did not die of the pod's limit"
    );
    Ok(())
}
