//! One table or two for each part.

use super::figures::{distinct, survival};
use super::format::{milliseconds, percent, plain, seconds, table};
use crate::results::{Arm, Burst, Catch, Cell, Idle, Patch, Results, Scale};
use crate::stats::{largest, median, quantile};

const NODES: f64 = 5000.0;
const SPREAD: [&str; 5] = ["", "n", "p50, ms", "p90, ms", "p99, ms"];

fn spread(label: &str, samples: &[f64]) -> Vec<String> {
    let quantiles = [0.5, 0.9, 0.99].map(|q| milliseconds(quantile(samples, q)));
    [label.into(), samples.len().to_string()]
        .into_iter()
        .chain(quantiles)
        .collect()
}

pub fn latency(results: &Results) -> String {
    let rows = results.cases().into_iter().flat_map(|case| {
        let row = |stage: &str, time: fn(&Patch) -> Option<f64>| {
            spread(&format!("{case} → {stage}"), &results.timings(case, time))
        };
        [
            row("reply", |patch| Some(patch.reply)),
            row("`memory.max`", |patch| Some(patch.kernel)),
            row("status", |patch| patch.status),
        ]
    });
    table(&SPREAD, rows)
}

pub fn survival_tables(results: &Results) -> String {
    let head = [
        "Burst",
        "Arm",
        "n",
        "Survived",
        "Time added p50, s",
        "p90, s",
        "p99, s",
        "p50 ÷ bare",
        "Longest stall, s",
        "Resizes, median",
        "most",
    ];
    let rows = results
        .cells()
        .into_iter()
        .flat_map(|cell| Arm::ALL.map(|arm| survival_row(results, cell, arm)))
        .flatten();
    let mut reaction = vec![spread("Bare patch → `memory.max`", &results.bare)];
    for (which, catches) in [
        ("first resize", results.first_catches()),
        ("later resizes", results.later_catches()),
    ] {
        let times =
            |time: fn(&Catch) -> Option<f64>| catches.iter().filter_map(time).collect::<Vec<_>>();
        reaction.push(spread(
            &format!("Caught → patch sent, {which}"),
            &times(|catch| Some(catch.to_patch)),
        ));
        reaction.push(spread(
            &format!("Caught → `memory.max`, {which}"),
            &times(|catch| catch.to_limit),
        ));
    }
    format!("{}\n{}", table(&head, rows), table(&SPREAD, reaction))
}

fn survival_row(results: &Results, cell: Cell, arm: Arm) -> Option<Vec<String>> {
    let share = survival(results.of(cell, arm))?;
    let added = results.time_added(cell, arm);
    let resizes: Vec<f64> = results
        .of(cell, arm)
        .map(|burst| burst.limits_mib.len() as f64)
        .collect();
    let mut row = vec![
        cell.to_string(),
        arm.label().into(),
        share.n.to_string(),
        percent(Some(share)),
    ];
    row.extend([0.5, 0.9, 0.99].map(|q| seconds(quantile(&added, q))));
    row.extend([
        plain(
            median(&added)
                .zip(results.bare_latency())
                .map(|(added, bare)| added / bare),
            1,
        ),
        plain(
            largest(results.of(cell, arm).filter_map(Burst::longest_stall)),
            2,
        ),
        plain(median(&resizes), 0),
        plain(largest(resizes), 0),
    ]);
    Some(row)
}

pub fn idle(results: &Results) -> String {
    let head = [
        "Protected pods",
        "Agent, MiB",
        "Keeper's heap, MiB",
        "Agent, mCPU",
        "Keeper, mCPU",
        "Kubelet, mCPU",
        "Watches begun",
        "Reads",
        "Writes",
    ];
    let row = |idle: &Idle| {
        let mut row = vec![
            idle.pods.to_string(),
            format!("{:.1}", idle.agent.resident_mib),
            format!("{:.2}", idle.keeper.anonymous_mib),
        ];
        row.extend(
            [idle.agent, idle.keeper, idle.kubelet]
                .map(|cost| format!("{:.2}", cost.cpu_share * 1e3)),
        );
        row.extend((0..3).map(|kind| {
            plain(
                idle.calls
                    .map(|calls| [calls.watches, calls.reads, calls.writes][kind]),
                0,
            )
        }));
        row
    };
    table(&head, results.idle.iter().map(row))
}

pub fn scale(results: &Results) -> String {
    let row = |scale: &Scale| {
        vec![
            scale.containers.to_string(),
            scale.armed.to_string(),
            scale.seconds.to_string(),
            format!("{:.1}", scale.agent.resident_mib),
            format!("{:.1}", scale.agent.cpu_share * 1e3),
        ]
    };
    table(
        &[
            "Plain cgroups",
            "Brakes armed",
            "Window, s",
            "Agent, MiB",
            "Agent, mCPU",
        ],
        results.scale.iter().map(row),
    )
}

pub fn api_load(results: &Results) -> String {
    let mut rows = Vec::new();
    if let Some(calls) = results.soak_calls {
        let mut add = |what: &str, measured: String, each_second: f64| {
            rows.push(vec![
                what.into(),
                measured,
                format!("{:.1}", each_second * NODES),
            ])
        };
        add(
            "Watches renewed",
            format!("{} in {:.0} s", calls.watches, calls.seconds),
            calls.watches / calls.seconds,
        );
        for (what, count) in [("Reads", calls.reads), ("Writes", calls.writes)] {
            add(
                &format!("{what}, if every node were as busy as the soak"),
                format!("{count} in {:.0} s", calls.seconds),
                count / calls.seconds,
            );
            if calls.bursts > 0 {
                let each = count / calls.bursts as f64;
                add(
                    &format!("{what}, at one burst a node an hour"),
                    format!("{each:.1} a burst, over {} bursts", calls.bursts),
                    each / 3600.0,
                );
            }
        }
    }
    table(
        &[
            "Requests",
            "Measured on one node",
            "Each second, from 5,000 nodes",
        ],
        rows,
    )
}

pub fn slack(results: &Results) -> String {
    let row = |(workload, arm): (&str, &str)| {
        let unused = results.days(workload, arm, |day| day.unused);
        vec![
            workload.into(),
            arm.into(),
            unused.len().to_string(),
            percent(quantile(&unused, 0.5)),
            results
                .days(workload, arm, |day| day.kills as f64)
                .iter()
                .sum::<f64>()
                .to_string(),
            plain(
                median(&results.days(workload, arm, |day| day.resizes as f64)),
                0,
            ),
        ]
    };
    let pairs = distinct(results.slack.iter().map(|day| (&*day.workload, &*day.arm)));
    table(
        &[
            "Workload",
            "Arm",
            "Days",
            "Unused share of the limit, median",
            "Kills, in all",
            "Resizes a day",
        ],
        pairs.into_iter().map(row),
    )
}
