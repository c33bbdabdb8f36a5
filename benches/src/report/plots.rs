//! What each picture shows.

use super::chart::{Axis, Chart, Series};
use super::figures::{distinct, survival};
use crate::latency::MAIN;
use crate::results::{Arm, Cell, Patch, Results};
use crate::stats::{Estimate, quantile};

/// The limit whose survival curve is the README's picture, `survival.svg`.
const HEADLINE_MIB: u64 = 256;

/// Charts by file name. A name begins with the part that it belongs to.
pub fn all(results: &Results) -> Vec<(String, Chart)> {
    let mut charts = vec![
        ("latency".into(), latency(results)),
        ("soak".into(), soak(results)),
        ("slack".into(), slack(results)),
    ];
    for limit in distinct(results.cells().iter().map(|cell| cell.limit_mib)) {
        let name = if limit == HEADLINE_MIB {
            "survival".into()
        } else {
            format!("survival-{limit}")
        };
        let lived = by_rate(results, limit, |cell, arm| survival(results.of(cell, arm)));
        let added = by_rate(results, limit, |cell, arm| {
            quantile(&results.time_added(cell, arm), 0.5)
        });
        let title = |what: &str| format!("{what} past a limit of {limit}Mi, with 95% intervals");
        charts.push((
            name.clone(),
            Chart {
                title: title("Bursts"),
                y_label: "survived, %",
                unit: 100.0,
                ..lived
            },
        ));
        charts.push((
            format!("{name}-time"),
            Chart {
                title: title("Time added to bursts"),
                y_label: "median, s",
                ..added
            },
        ));
    }
    charts
}

fn series(label: &str, estimates: impl IntoIterator<Item = Option<Estimate>>) -> Series {
    let points = estimates
        .into_iter()
        .enumerate()
        .filter_map(|(x, estimate)| Some((x as f64, estimate?)));
    Series {
        label: label.into(),
        points: points.collect(),
    }
}

fn by_rate(results: &Results, limit: u64, figure: impl Fn(Cell, Arm) -> Option<Estimate>) -> Chart {
    let cells: Vec<Cell> = results
        .cells()
        .into_iter()
        .filter(|cell| cell.limit_mib == limit)
        .collect();
    let name = |cell: &Cell| match cell.threads {
        1 => cell.rate_label(),
        threads => format!("{threads} threads"),
    };
    Chart {
        title: String::new(),
        x_label: "growth",
        y_label: "",
        axis: Axis::Steps(cells.iter().map(name).collect()),
        unit: 1.0,
        series: Arm::ALL
            .map(|arm| series(arm.label(), cells.iter().map(|cell| figure(*cell, arm))))
            .into(),
    }
}

fn latency(results: &Results) -> Chart {
    let percentiles = [10, 25, 50, 75, 90, 99];
    let stage = |label: &str, time: fn(&Patch) -> Option<f64>| {
        let samples = results.timings(MAIN, time);
        series(
            label,
            percentiles.map(|p| quantile(&samples, f64::from(p) / 100.0)),
        )
    };
    Chart {
        title: "A bare raise, with 95% intervals".into(),
        x_label: "percentile",
        y_label: "seconds from the patch",
        axis: Axis::Steps(percentiles.map(|p| format!("p{p}")).into()),
        unit: 1.0,
        series: vec![
            stage("reply", |patch| Some(patch.reply)),
            stage("memory.max", |patch| Some(patch.kernel)),
            stage("status", |patch| patch.status),
        ],
    }
}

fn soak(results: &Results) -> Chart {
    let points = results.soak.iter().map(|point| {
        let resident = Estimate {
            value: point.resident_mib,
            low: None,
            high: None,
            n: results.soak.len(),
        };
        ((point.at - results.soak[0].at) / 60.0, resident)
    });
    Chart {
        title: "The agent over the soak".into(),
        x_label: "minutes",
        y_label: "MiB",
        axis: Axis::Numbers,
        unit: 1.0,
        series: vec![Series {
            label: "resident".into(),
            points: points.collect(),
        }],
    }
}

fn slack(results: &Results) -> Chart {
    let workloads = distinct(results.slack.iter().map(|day| day.workload.clone()));
    let arm = |arm: &str| {
        series(
            arm,
            workloads
                .iter()
                .map(|name| quantile(&results.days(name, arm, |day| day.unused), 0.5)),
        )
    };
    Chart {
        title: "Slack over a synthetic day, with 95% intervals".into(),
        x_label: "workload",
        y_label: "unused share of the limit, %",
        series: distinct(results.slack.iter().map(|day| &*day.arm))
            .into_iter()
            .map(arm)
            .collect(),
        axis: Axis::Kinds(workloads),
        unit: 100.0,
    }
}
