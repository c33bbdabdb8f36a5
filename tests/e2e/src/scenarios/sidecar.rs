//! memlift as a sidecar, from its example, on a node whose own agent must stay out of it.

use super::examples;
use crate::kit::pod_state::items;
use crate::kit::prelude::*;

const CREEP: &str = "creep";

pub fn sidecar_example_saves_slow_growth(cx: &Context) -> Result<()> {
    // Its growth begins by itself, so it must not meet the other scenarios' start.
    cx.start([])?;
    let turn = cx.turn()?;
    examples::apply(cx, &["sidecar-mode"])?;
    let pod = examples::next_pod(cx, CREEP)?;
    cx.declare_always(&pod, |seen| {
        seen.terms.protection = Protection::WithoutBrake
    });
    let (spec, app) = (&pod.original.0["spec"], pod.original.container(CREEP));
    ensure!(
        items(&app["volumeMounts"]).next().is_none(),
        "the workload has a mount, perhaps the token"
    );
    let control = cx.create(
        Workload::new("control", [Container(app.clone())])
            .set("securityContext", spec["securityContext"].clone())
            .set("hostNetwork", false)
            .set("volumes", json!([])),
    )?;
    pod.wait_until_started()?;
    control.wait_until_started()?;
    drop(turn);

    expect::oom_killed(&control, CREEP)?;
    examples::survives(cx, &pod, CREEP)?;
    expect::raised(&pod, CREEP)?;
    ensure!(pod.state().restarts("memlift") == 0, "the sidecar crashed");
    expect::never_braked(&pod, CREEP)?;
    // Only the DaemonSet's calls count here.
    expect::never_resized(&pod)
}
