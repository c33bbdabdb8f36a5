//! What users write: odd spellings work, and mistakes are named.

use crate::kit::prelude::*;

pub fn odd_spellings_are_read_as_meant(cx: &Context) -> Result<()> {
    const LIMIT: u64 = 128 * MIB;
    let ceilings = [
        (" 4Gi ", 4 * GIB),
        ("4X", 4 * LIMIT),
        ("1.5x", LIMIT * 3 / 2),
        ("4G", 4_000_000_000),
        ("4096Mi", 4 * GIB),
        ("1e9", 1_000_000_000),
        ("4GB", 4_000_000_000),
        ("4gi", 4 * GIB),
        ("4GiB", 4 * GIB),
    ];
    let groups = [
        ("True", "30s", &ceilings[..5]),
        ("yes", "1m30s", &ceilings[5..]),
    ];
    let name = |index: usize| format!("c{index}");
    let pods = cx.start(groups.map(|(enabled, hold, ceilings)| {
        let containers = (0..ceilings.len())
            .map(|index| Container::hog(&name(index), "").memory("128Mi", "128Mi"));
        let workload = Workload::new(&enabled.to_lowercase(), containers)
            .annotate("memlift.io/enabled", enabled)
            .annotate("memlift.io/hold", hold);
        let annotate = |workload: Workload, (index, (max, _)): (usize, &(&str, u64))| {
            workload.annotate(&format!("{}.memlift.io/max", name(index)), max)
        };
        ceilings.iter().enumerate().fold(workload, annotate)
    }))?;
    for (pod, (_, _, ceilings)) in pods.iter().zip(groups) {
        cx.declare_always(pod, |seen| seen.terms.protection = Protection::Full);
        for (index, (max, bytes)) in ceilings.iter().enumerate() {
            expect::armed(pod, &name(index)).with_context(|| format!("max `{max}`"))?;
            cx.agent
                .expect_state(pod, &name(index), "ceiling", *bytes)
                .with_context(|| format!("max `{max}`"))?;
        }
        ensure!(pod.count("NotProtected") == 0, "{pod} got NotProtected");
        // The admission policy reads these spellings too, and could refuse the baseline.
        wait_until("the baseline", 30, || {
            pod.state().annotation("memlift.io/baseline").is_some()
        })?;
    }
    Ok(())
}

/// Each faulty pod, and a word that its Event must hold.
fn mistakes() -> Vec<(Workload, &'static str)> {
    let container = || Container::hog(APP, "").memory("128Mi", "128Mi");
    let plain = |name| Workload::new(name, [container()]);
    let with =
        |name, field, value| Workload::new(name, [container().set(field, value)]).protect("2x");
    let restart = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    vec![
        (plain("millibytes").protect("512m"), "512m"),
        (plain("bare-number").protect("4"), "4"),
        (plain("low-ceiling").protect("100Mi"), "100"),
        (
            plain("unknown-key")
                .protect("2x")
                .annotate("memlift.io/maximum", "4x"),
            "maximum",
        ),
        (
            plain("unknown-container")
                .protect("2x")
                .annotate("wbe.memlift.io/max", "4x"),
            "wbe",
        ),
        (
            plain("wrong-place").label("memlift.io/enabled", "true"),
            "label",
        ),
        (with("unbounded", "resources", json!({})), "limit"),
        (
            with("restarts", "resizePolicy", restart).set("restartPolicy", "Always"),
            "RestartContainer",
        ),
        (
            plain("important")
                .protect("2x")
                .set("priorityClassName", "system-cluster-critical"),
            "priority",
        ),
        (
            plain("isolated")
                .protect("2x")
                .set("runtimeClassName", "gvisor"),
            "gvisor",
        ),
    ]
}

/// Puts a manifest on the node, and returns the pod's mirror.
fn start_static_pod<'a>(cx: &Context<'a>) -> Result<Pod<'a>> {
    let mut manifest = Workload::hog("from-file", "").protect("2x").0;
    manifest["metadata"]["namespace"] = cx.namespace.as_str().into();
    let file = format!("/etc/kubernetes/manifests/{}.json", cx.namespace);
    // The kubelet ignores a name with a leading dot, so it never reads half a file.
    let write =
        format!("cat >/etc/kubernetes/manifests/.new && mv /etc/kubernetes/manifests/.new {file}");
    cx.defer(move |cx| cx.cluster.lab.ssh(&format!("rm -f {file}")).map(drop));
    cx.cluster
        .lab
        .feed(&["ssh", &write], &manifest.to_string())?;
    let pod = cx.find("from-file-lab")?;
    pod.wait_until_started()?;
    Ok(pod)
}

pub fn each_mistake_gets_one_event_and_harms_no_other_pod(cx: &Context) -> Result<()> {
    // The lab has only runc, so the class has just the name of a sandbox.
    let class = json!({"metadata": {"name": "gvisor"}, "handler": "runc"});
    faults::install(cx, "/apis/node.k8s.io/v1/runtimeclasses", &class)?;
    let neighbour = cx.create(Workload::hog("neighbour", "gate anon:500").protect("4x"))?;
    let mut faulty = vec![(start_static_pod(cx)?, "static")];
    let (workloads, causes): (Vec<_>, Vec<_>) = mistakes().into_iter().unzip();
    faulty.extend(cx.start_all(workloads)?.into_iter().zip(causes));
    neighbour.wait_until_started()?;

    let turn = cx.turn()?;
    neighbour.open_gate(1)?;
    expect::saved(cx, &neighbour, APP)?;
    drop(turn);

    let mut failures = Vec::new();
    for (pod, cause) in &faulty {
        cx.declare_always(pod, |seen| seen.terms.protection = Protection::None);
        let verdict =
            expect::not_protected(pod, cause).and_then(|()| expect::never_braked(pod, APP));
        failures.extend(verdict.err().map(|error| format!("{error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    cx.fact(format!("{} mistakes named", faulty.len()));
    Ok(())
}
