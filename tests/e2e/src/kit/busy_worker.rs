//! Keeps the kubelet's worker for one pod in a hook, where it applies no resize of that pod.
//! Other pods do not notice, so these need no wave to themselves.

use anyhow::Result;
use serde_json::{Value, json};

use super::context::Context;
use super::expect;
use super::pod::Pod;
use super::workload::{Container, HOG, Workload};

const SIBLING: &str = "sibling";

/// Beyond the gates of any workload.
const END_OF_HOOK: u32 = 99;

/// Reports `hook`, and lasts until the scenario mends its faults.
fn hook() -> Value {
    let script = format!(
        "echo $HOG_NAME hook >$HOG_REPORT; until [ -e /lab/$POD_UID-{END_OF_HOOK} ]; do usleep 300000; done"
    );
    json!({"exec": {"command": ["sh", "-c", script]}})
}

pub fn with_post_start(container: Container) -> Container {
    container.set("lifecycle", json!({"postStart": hook()}))
}

/// Adds a container that [`stop_sibling`] can stop, and that memlift leaves alone.
pub fn with_sibling(workload: Workload) -> Workload {
    let idle = json!(["sh", "-c", "trap exit TERM; sleep infinity & wait"]);
    let sibling = Container::new(SIBLING, HOG, idle)
        .memory("32Mi", "32Mi")
        .set("lifecycle", json!({"preStop": hook()}));
    workload
        .with(sibling)
        .annotate(&format!("{SIBLING}.memlift.io/enabled"), "false")
        .set("terminationGracePeriodSeconds", 120)
}

/// Returns once the sibling's `preStop` runs. A new image makes the kubelet replace a container.
pub fn stop_sibling(cx: &Context, pod: &Pod) -> Result<()> {
    let patch =
        json!({"spec": {"containers": [{"name": SIBLING, "image": "lab.invalid/pause:1"}]}});
    cx.cluster.api.patch(&pod.path(), &patch)?;
    enters_hook(cx, pod, SIBLING)
}

/// Returns once the container's hook runs. [`Context::mend`] ends it.
pub fn enters_hook(cx: &Context, pod: &Pod, container: &str) -> Result<()> {
    cx.defer(|cx| {
        cx.pods()
            .iter()
            .try_for_each(|pod| pod.open_gate(END_OF_HOOK))
    });
    expect::repeats(pod, container, "hook", 1).map(drop)
}
