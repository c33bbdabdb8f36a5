//! A burst returns at every moment of a lowering.
//!
//! Each pod goes through five lowerings, and times its bursts by watching its own cgroup. Where a
//! burst really fell is read from the record afterwards.

use std::collections::BTreeMap;

use crate::kit::prelude::*;

const PODS: u32 = 10;
const ROUNDS: u32 = 5;
const ROUND_WITH_CACHE: u32 = 2;
const BURST: &str = "anon:180";
const BASELINE: u64 = 128 * MIB;
/// Seconds between one pod's round and the next one's, so that the kubelet keeps up.
const STAGGER: f64 = 1.5;
/// Seconds on either side of the kernel's write that count as around it.
const AROUND: f64 = 0.25;
const FEWEST_IN_A_PHASE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    BeforeSqueeze,
    InSqueeze,
    AfterPatch,
    AroundWrite,
    AfterWrite,
}

/// A `sleep` comes last before each returning burst, so that its report dates the burst. The
/// rounds that let a lowering through come last, because each of them doubles the quiet time.
fn steps(number: u32) -> String {
    let spread = |from: f64, to: f64| from + (to - from) * f64::from(number) / f64::from(PODS - 1);
    let squeezed = "below:128:/sys/fs/cgroup/memory.high";
    let rounds: [_; ROUNDS as usize] = [
        format!("sleep:{:.3}", spread(1.5, 3.0)),
        // Cache makes the squeeze last.
        format!("load:/scratch/file {squeezed} sleep:0"),
        format!("{squeezed} sleep:{:.3}", spread(0.05, 0.5)),
        format!("{squeezed} sleep:{:.3}", spread(0.5, 1.4)),
        format!(
            "below:129:/sys/fs/cgroup/memory.max sleep:{:.3}",
            spread(0.0, 0.09)
        ),
    ];
    let rounds = rounds.map(|wait| format!("gate free {wait} {BURST}"));
    format!("file:200:/scratch/file gate {BURST} {}", rounds.join(" "))
}

/// The phase of the lowering that followed `freed`, at the time `burst`.
fn phase(pod: &Pod, freed: f64, burst: f64) -> Phase {
    let log = pod.log();
    let last = |step: &str, since: f64| {
        let mut lines = log.iter().filter(|line| (since..=burst).contains(&line.at));
        Some(lines.rfind(|line| line.fields["step"] == step)?.at)
    };
    let Some(squeezed) = last("squeezing", freed) else {
        return Phase::BeforeSqueeze;
    };
    let Some(patched) = last("patched", squeezed) else {
        return Phase::InSqueeze;
    };
    let samples = pod.samples(APP);
    let written = samples
        .iter()
        .find(|sample| sample.at >= patched && sample.own.max == Some(BASELINE));
    match written.map(|sample| burst - sample.at) {
        Some(late) if late > AROUND => Phase::AfterWrite,
        Some(late) if late >= -AROUND => Phase::AroundWrite,
        _ => Phase::AfterPatch,
    }
}

pub fn fifty_bursts_across_the_lowering_restart_nothing(cx: &Context) -> Result<()> {
    let workload = |number| {
        let container = Container::hog(APP, &steps(number));
        Workload::small(&format!("sweep-{number}"), container)
            .scratch(json!({}))
            .protect("2x")
            .annotate("memlift.io/lower-after", "3s")
    };
    let mut pods = cx.start_all((0..PODS).map(workload).chain([workload(0).control()]))?;
    let control = pods.pop().context("no control")?;
    control.open_gate(1)?;
    expect::oom_killed(&control, APP)?;

    // A death does not end the sweep, so that one run shows every moment that kills.
    let has_reported = |pod: &Pod, step: &str, count: u32| {
        wait_until(&format!("{step} number {count} of {pod}"), 90, || {
            pod.reports(APP, step).len() >= count as usize || pod.kernel(APP).is_none()
        })
    };
    for round in 0..=ROUNDS {
        for pod in &pods {
            has_reported(pod, BURST, round)?;
            let next = now() + STAGGER;
            if round == ROUND_WITH_CACHE {
                // The cache must be loaded before the squeeze begins, however slow the disk is.
                pod.annotate("memlift.io/lower-after", "1h")?;
                pod.open_gate(round + 1)?;
                has_reported(pod, "load", 1)?;
                pod.annotate("memlift.io/lower-after", "1s")?;
            } else {
                pod.open_gate(round + 1)?;
            }
            wait_until("the next pod's turn", 10, || now() >= next)?;
        }
    }
    pods.iter()
        .try_for_each(|pod| has_reported(pod, BURST, ROUNDS + 1))?;
    cx.cluster.probe.catch_up()?;

    let (mut counts, mut deaths) = (BTreeMap::new(), Vec::new());
    for pod in &pods {
        let rounds = pod.reports(APP, "free").into_iter();
        let phases: Vec<_> = rounds
            .zip(pod.reports(APP, "sleep"))
            .map(|(freed, burst)| phase(pod, freed.at, burst.at))
            .collect();
        for phase in &phases {
            *counts.entry(*phase).or_insert(0) += 1;
        }
        if pod.kernel(APP).is_none() {
            deaths.push(format!("{pod} in {:?}", phases.last()));
        }
    }
    let held = pods.iter().map(|pod| pod.longest_hold(APP));
    cx.fact(format!(
        "{counts:?}, held {:.1} s at most",
        held.fold(0.0, f64::max)
    ));
    ensure!(deaths.is_empty(), "killed: {}", deaths.join(", "));
    for phase in [
        Phase::BeforeSqueeze,
        Phase::InSqueeze,
        Phase::AfterPatch,
        Phase::AroundWrite,
    ] {
        ensure!(
            counts.get(&phase) >= Some(&FEWEST_IN_A_PHASE),
            "too few bursts fell in {phase:?}"
        );
    }
    Ok(())
}
