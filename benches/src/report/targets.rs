//! The targets, judged from the results.

use super::figures::{distinct, survival};
use super::format::{milliseconds, percent, seconds, table};
use crate::footprint::SOAK_SECONDS;
use crate::results::{Arm, Burst, Results};
use crate::slack::MEMLIFT;
use crate::stats::{largest, median, quantile};

/// Growth in MiB that still counts as flat.
const FLAT: f64 = 0.25;

/// What was measured, and whether that meets the target. `None` without samples.
type Verdict = Option<(String, bool)>;
type Judge = fn(&Results) -> Verdict;

const TARGETS: &[(&str, &str, Judge)] = &[
    (
        "Bursts survived, within ceiling and room",
        "all, in at least 200 runs",
        survived,
    ),
    (
        "Caught → patch sent, p99",
        "at most 2% of the bare apply latency",
        caught_to_patch,
    ),
    (
        "Caught → new `memory.max`, median",
        "at most 1.10 × a bare patch",
        caught_to_limit,
    ),
    ("Resizes for an 8× burst", "at most 2", resizes),
    (
        "Time added to an 8× burst, one thread",
        "at most 4 × the bare apply latency",
        |results| time_added(results, 1, 4.0),
    ),
    (
        "Time added to an 8× burst, 16 threads",
        "at most 8 × the bare apply latency",
        |results| time_added(results, 16, 8.0),
    ),
    (
        "Growth that takes 10 s or more to reach the limit",
        "no pause",
        slow_growth,
    ),
    (
        "Agent's resident memory",
        "at most 10 MiB, flat over a 30-minute soak",
        resident,
    ),
    ("Keeper's heap", "at most 1 MiB", keeper),
    (
        "Idle CPU, agent and keeper",
        "at most 2% of the kubelet's",
        idle_cpu,
    ),
    ("Idle API traffic", "watches only", idle_calls),
    (
        "Ten times the containers",
        "at most ten times the CPU and memory",
        scale,
    ),
    ("Slack", "at most 23%, with no kill", slack),
];

pub fn targets_table(results: &Results) -> String {
    let row = |(measure, target, judge): &(&str, &str, Judge)| {
        let (measured, verdict) = match judge(results) {
            Some((measured, met)) => (measured, if met { "met" } else { "**missed**" }),
            None => (String::new(), "not measured"),
        };
        vec![
            measure.to_string(),
            target.to_string(),
            measured,
            verdict.into(),
        ]
    };
    table(
        &["Measure", "Target", "Measured", "Verdict"],
        TARGETS.iter().map(row),
    )
}

fn survived(results: &Results) -> Verdict {
    let share = survival(results.of_arm(Arm::Memlift))?;
    Some((
        format!("{}, n = {}", percent(Some(share)), share.n),
        share.value == 1.0 && share.n >= 200,
    ))
}

fn caught_to_patch(results: &Results) -> Verdict {
    let times: Vec<f64> = results
        .first_catches()
        .iter()
        .map(|catch| catch.to_patch)
        .collect();
    let p99 = quantile(&times, 0.99)?;
    let share = p99.value / results.bare_latency()?;
    Some((
        format!(
            "{:.1}%: {} ms, n = {}",
            share * 100.0,
            milliseconds(Some(p99)),
            p99.n
        ),
        share <= 0.02,
    ))
}

fn caught_to_limit(results: &Results) -> Verdict {
    let times: Vec<f64> = results
        .first_catches()
        .iter()
        .filter_map(|catch| catch.to_limit)
        .collect();
    let p50 = quantile(&times, 0.5)?;
    let ratio = p50.value / results.bare_latency()?;
    Some((
        format!(
            "{ratio:.2} ×: {} ms, n = {}",
            milliseconds(Some(p50)),
            p50.n
        ),
        ratio <= 1.10,
    ))
}

fn resizes(results: &Results) -> Verdict {
    let eightfold = results
        .of_arm(Arm::Memlift)
        .filter(|burst| burst.cell.is_eightfold() && burst.took().is_some());
    let counts: Vec<usize> = eightfold.map(|burst| burst.limits_mib.len()).collect();
    let (most, over) = (
        counts.iter().max()?,
        counts.iter().filter(|count| **count > 2).count(),
    );
    Some((
        format!("at most {most}; more than 2 in {over} of {}", counts.len()),
        over == 0,
    ))
}

/// The median of the worst cell.
fn time_added(results: &Results, threads: u64, allowed: f64) -> Verdict {
    let cells = results
        .cells()
        .into_iter()
        .filter(|cell| cell.is_eightfold() && cell.threads == threads);
    let medians = cells.filter_map(|cell| {
        Some((
            cell,
            quantile(&results.time_added(cell, Arm::Memlift), 0.5)?,
        ))
    });
    let (cell, worst) = medians.max_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
    let ratio = worst.value / results.bare_latency()?;
    Some((
        format!(
            "{ratio:.1} ×: median {} s from {}Mi, n = {}",
            seconds(Some(worst)),
            cell.limit_mib,
            worst.n
        ),
        ratio <= allowed,
    ))
}

fn slow_growth(results: &Results) -> Verdict {
    let slow: Vec<&Burst> = results
        .of_arm(Arm::Memlift)
        .filter(|burst| burst.cell.takes_ten_seconds_to_the_limit())
        .collect();
    let paused = slow.iter().filter(|burst| burst.was_paused()).count();
    (!slow.is_empty()).then(|| {
        (
            format!("{paused} of {} reached the brake", slow.len()),
            paused == 0,
        )
    })
}

fn resident(results: &Results) -> Verdict {
    let peak = largest(results.soak.iter().map(|point| point.peak_mib))?;
    let (growth, length) = (results.soak_growth()?, results.soak_seconds());
    let measured = format!(
        "peak {peak:.1} MiB; {growth:+.2} MiB over the second half of {:.0} min",
        length / 60.0
    );
    Some((
        measured,
        peak <= 10.0 && growth <= FLAT && length >= SOAK_SECONDS,
    ))
}

fn keeper(results: &Results) -> Verdict {
    let heap = largest(results.idle.iter().map(|idle| idle.keeper.anonymous_mib))?;
    Some((format!("{heap:.2} MiB anonymous"), heap <= 1.0))
}

fn idle_cpu(results: &Results) -> Verdict {
    let shares = results.idle.iter().map(|idle| {
        (
            idle.pods,
            (idle.agent.cpu_share + idle.keeper.cpu_share) / idle.kubelet.cpu_share,
        )
    });
    let (pods, worst) = shares.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((
        format!("{:.1}% at worst, with {pods} pods", worst * 100.0),
        worst <= 0.02,
    ))
}

fn idle_calls(results: &Results) -> Verdict {
    let windows = results.idle.iter().filter_map(|idle| idle.calls);
    let (others, length) = windows
        .map(|calls| (calls.reads + calls.writes, calls.seconds))
        .reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    Some((
        format!("{others} other requests in {length:.0} s"),
        others == 0.0,
    ))
}

fn scale(results: &Results) -> Verdict {
    let [few, many] = &results.scale[..] else {
        return None;
    };
    let (cpu, memory) = (
        many.agent.cpu_share / few.agent.cpu_share,
        many.agent.resident_mib / few.agent.resident_mib,
    );
    let measured = format!(
        "{cpu:.1} × the CPU and {memory:.1} × the memory, from {} to {}",
        few.containers, many.containers
    );
    Some((measured, cpu <= 10.0 && memory <= 10.0))
}

fn slack(results: &Results) -> Verdict {
    let workloads = distinct(results.slack.iter().map(|day| &*day.workload));
    let medians: Vec<(&str, f64)> = workloads
        .into_iter()
        .filter_map(|name| {
            Some((
                name,
                median(&results.days(name, MEMLIFT, |day| day.unused))?,
            ))
        })
        .collect();
    let worst = largest(medians.iter().map(|(_, unused)| *unused))?;
    let kills: usize = results
        .slack
        .iter()
        .filter(|day| day.arm == MEMLIFT)
        .map(|day| day.kills)
        .sum();
    let each: Vec<String> = medians
        .iter()
        .map(|(name, unused)| format!("{name} {:.1}%", unused * 100.0))
        .collect();
    Some((
        format!("{}; {kills} kills", each.join(", ")),
        worst <= 0.23 && kills == 0,
    ))
}
