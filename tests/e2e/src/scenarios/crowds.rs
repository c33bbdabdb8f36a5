//! More containers burst at once than the node can feed.

use crate::kit::clock::retry;
use crate::kit::pod_state::condition;
use crate::kit::prelude::*;

const PODS: u64 = 4;
const CONTAINERS: [&str; 3] = ["a", "b", "c"];
const LIMIT: u64 = 128 * MIB;
/// Past the limit, and within the smallest raise.
const FIRST_STEP: &str = "anon:130";

/// Together they want 7 GiB, of a node that has 4.
fn start_crowd<'a>(cx: &Context<'a>) -> Result<Vec<Pod<'a>>> {
    let steps = format!("gate {FIRST_STEP} gate anon:470");
    let containers =
        || CONTAINERS.map(|name| Container::hog(name, &steps).memory("128Mi", "128Mi"));
    let pods = cx.start_all(
        (0..PODS)
            .map(|number| Workload::new(&format!("crowd-{number}"), containers()).protect("8x")),
    )?;
    members(&pods).try_for_each(|(pod, name)| expect::armed(pod, name).map(drop))?;
    Ok(pods)
}

fn members<'a, 'b>(pods: &'a [Pod<'b>]) -> impl Iterator<Item = (&'a Pod<'b>, &'static str)> {
    pods.iter()
        .flat_map(|pod| CONTAINERS.map(|name| (pod, name)))
}

/// Kills for which the whole node was out of memory, and not one cgroup.
fn node_wide_kills(cx: &Context) -> Result<String> {
    cx.cluster.lab.ssh("dmesg | grep -c global_oom || true")
}

fn crowd_shares(cx: &Context, pods: &[Pod]) -> Result<()> {
    let (began, kills) = (now(), node_wide_kills(cx)?);
    pods.iter().try_for_each(|pod| pod.open_gate(1))?;
    // The kubelet resizes no pod while it clears away a dead container of that pod. So nobody
    // goes on to die before everybody has a raise. The step alone can finish on the margin.
    for (pod, name) in members(pods) {
        expect::reaches(pod, name, FIRST_STEP)?;
        expect::kernel(pod, name, "to get a share", 30, |it| {
            it.own.limit > Some(LIMIT)
        })?;
    }
    pods.iter().try_for_each(|pod| pod.open_gate(2))?;
    let finished = |(pod, name): &(&Pod, &str)| !pod.reports(name, "done").is_empty();
    wait_until("every container to finish or die", 180, || {
        members(pods).all(|member| finished(&member) || !member.0.endings(member.1).is_empty())
    })?;
    // The kubelet looks for pressure every 10 s.
    observe_for(12)?;

    // The highest limit that reached the kernel. `memory.max` alone could show a margin.
    let highest = |(pod, name): (&Pod, &str)| {
        let samples = pod.samples(name);
        let reached = |limit: &u64| samples.iter().any(|it| it.own.runs_with(*limit));
        pod.limits(name)
            .into_iter()
            .filter(reached)
            .max()
            .unwrap_or(0)
    };
    let mut limits: Vec<_> = members(pods).map(highest).map(mib).collect();
    limits.sort_unstable();
    cx.fact(format!(
        "{} finished, limits {limits:?} MiB",
        members(pods).filter(finished).count()
    ));

    let pressed = cx
        .cluster
        .record
        .lock()
        .node
        .iter()
        .any(|(at, node)| *at >= began && condition(node, "MemoryPressure").is_some());
    ensure!(!pressed, "the node reported MemoryPressure");
    ensure!(
        pods.iter().all(|pod| pod.count("Evicted") == 0),
        "a pod was evicted"
    );
    ensure!(
        node_wide_kills(cx)? == kills,
        "the node itself ran out of memory"
    );
    ensure!(
        limits.iter().all(|limit| *limit > mib(LIMIT)),
        "a container got no share"
    );
    ensure!(
        pods.iter().any(|pod| pod.count("MemoryNodeFull") > 0),
        "no pod was told that the node is full"
    );
    Ok(())
}

pub fn twelve_bursts_share_a_node_without_pressure_or_eviction(cx: &Context) -> Result<()> {
    crowd_shares(cx, &start_crowd(cx)?)
}

pub fn twelve_bursts_share_what_a_process_outside_any_pod_has_left(cx: &Context) -> Result<()> {
    // Beyond the crowd's own limits. The scheduler's books offer about twice as much.
    const SPARE: u64 = 800 * MIB;
    let pods = start_crowd(cx)?;
    let lab = &cx.cluster.lab;
    let available = 1024
        * lab
            .ssh("awk '/^MemAvailable/ {print $2}' /proc/meminfo")?
            .parse::<u64>()?;
    let eaten = available
        .checked_sub(members(&pods).count() as u64 * LIMIT + SPARE)
        .context("the node is too small")?;
    cx.defer(|cx| cx.cluster.lab.ssh("systemctl stop eater").map(drop));
    lab.ssh(&format!("rm -f /run/eater; systemd-run --collect --unit eater -p StandardOutput=file:/run/eater hog anon:{}", mib(eaten)))?;
    retry("the process to eat its share", 60, || {
        lab.ssh("grep -q done /run/eater")
    })?;
    cx.fact(format!("{} MiB eaten", mib(eaten)));
    crowd_shares(cx, &pods)?;
    lab.ssh("systemctl is-active eater")
        .map(drop)
        .context("the outside process was killed")
}
