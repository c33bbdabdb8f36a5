//! What each picture shows.

use super::chart::{Axis, Chart, Series};
use super::figures::{self, distinct};
use crate::results::{Arm, Part, Results};
use crate::stats::{Estimate, quantile};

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

pub fn survival(results: &Results) -> Chart {
    let cells = results.cells(Part::Rivals);
    let arm = |arm: Arm| {
        series(
            arm.label(),
            cells
                .iter()
                .map(|cell| figures::survival(results.of_cell(Part::Rivals, arm, *cell))),
        )
    };
    let limit = cells.first().map_or(0, |cell| cell.limit_mib);
    Chart {
        title: format!("Bursts past a limit of {limit}Mi, with 95% intervals"),
        x_label: "growth",
        y_label: "survived, %",
        axis: Axis::Steps(cells.iter().map(|cell| cell.rate_label()).collect()),
        unit: 100.0,
        series: [Arm::None, Arm::Poller, Arm::Memlift].map(arm).into(),
    }
}

/// Of the run with the most bare patches, since seconds do not compare across runs.
pub fn latency(results: &Results) -> Chart {
    let percentiles = [10, 25, 50, 75, 90];
    let runs = results.runs.iter().max_by_key(|(_, run)| run.bare.len());
    let run = runs.map_or(0, |(id, _)| *id);
    let curve = |label: &str, samples: Vec<f64>| {
        series(
            label,
            percentiles.map(|p| quantile(&samples, f64::from(p) / 100.0)),
        )
    };
    let bursts = results
        .of(Part::Bursts, Arm::Memlift)
        .filter(|sample| sample.run == run);
    Chart {
        title: "Time to the new memory.max, with 95% intervals".into(),
        x_label: "percentile",
        y_label: "ms",
        axis: Axis::Steps(percentiles.map(|p| format!("p{p}")).into()),
        unit: 1e3,
        series: vec![
            curve("the kubelet, from a bare patch", results.bare_patches(run)),
            curve(
                "memlift, from a catch",
                bursts.filter_map(|sample| sample.catch?.to_limit).collect(),
            ),
        ],
    }
}

pub fn slack(results: &Results) -> Chart {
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
