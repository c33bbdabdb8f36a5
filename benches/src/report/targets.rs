//! The targets, judged from the results. Times are ratios to the bare apply latency.

use super::figures::survival;
use super::format::{percent, ratio, table};
use crate::results::{Arm, Cell, Part, Results, Sample};
use crate::slack::MEMLIFT;
use crate::stats::{Estimate, largest, median, quantile, shift};

/// What was measured, and whether that meets the target, if the samples can tell. `None` without any.
type Verdict = Option<(String, Option<bool>)>;
type Judge = fn(&Results) -> Verdict;

const TARGETS: &[(&str, &str, Judge)] = &[
    (
        "Bursts survived, 64 threads at 64Mi included",
        "all, in at least 200",
        survived,
    ),
    ("Caught → new `memory.max`, median", "0.2", caught_to_limit),
    (
        "Longest stall of a burst, one thread, median",
        "0.25",
        stall,
    ),
    (
        "Time added to an 8× burst, one thread, median",
        "1",
        |results| time_added(results, 1),
    ),
    ("The same, 16 threads", "1", |results| {
        time_added(results, 16)
    }),
    (
        "Further time added by a kubelet 5 s late",
        "none, within noise",
        late,
    ),
    ("18 containers bursting at once: longest stall", "2", crowd),
    ("A peak within the limit: longest stall", "0.1", peak),
    (
        "An HTTP service's worst request, over a large limit's, median",
        "0.5",
        http,
    ),
    (
        "Files with a full cache: time over no agent's",
        "1×, within noise",
        files,
    ),
    ("Agent's peak memory", "10 MiB", memory),
    (
        "Idle CPU of agent and keeper, of the kubelet's",
        "1%",
        idle_cpu,
    ),
    ("Idle API traffic", "watches only", idle_calls),
    ("Slack on the spiky workload", "23%, with no kill", slack),
];

/// Leaves out what was not measured, unless `complete`.
pub fn targets_table(results: &Results, complete: bool) -> String {
    let row = |(measure, target, judge): &(&str, &str, Judge)| {
        let (measured, verdict) = match judge(results) {
            Some((measured, Some(true))) => (measured, "met"),
            Some((measured, Some(false))) => (measured, "**missed**"),
            Some((measured, None)) => (measured, "too few"),
            None if complete => (String::new(), "not measured"),
            None => return None,
        };
        Some(vec![
            measure.to_string(),
            target.to_string(),
            measured,
            verdict.into(),
        ])
    };
    table(
        &["Measure", "Target", "Measured", "Verdict"],
        TARGETS.iter().filter_map(row),
    )
}

fn counted(estimate: Estimate) -> String {
    format!("{}, n = {}", ratio(Some(estimate)), estimate.n)
}

fn survived(results: &Results) -> Verdict {
    let rescues = || {
        results
            .samples
            .iter()
            .filter(|sample| sample.trial.is_rescue())
    };
    let (all, lived) = (
        survival(rescues())?.n,
        rescues().filter_map(Sample::took).count(),
    );
    let hardest =
        |sample: &&Sample| (sample.trial.cell.limit_mib, sample.trial.cell.threads) == (64, 64);
    let is_enough = all >= 200 && rescues().any(|sample| hardest(&sample));
    let measured = format!(
        "{lived} of {all}; with 64 threads {} of {}",
        rescues().filter(hardest).filter_map(Sample::took).count(),
        rescues().filter(hardest).count()
    );
    Some((measured, (lived < all || is_enough).then_some(lived == all)))
}

fn caught_to_limit(results: &Results) -> Verdict {
    let ratios = results.ratios(results.of(Part::Bursts, Arm::Memlift), |sample| {
        sample.catch?.to_limit
    });
    let median = quantile(&ratios, 0.5)?;
    Some((counted(median), Some(median.value <= 0.2)))
}

/// Judges the worst median among the cells that have `ratios`.
fn worst_cell(
    results: &Results,
    allowed: f64,
    ratios: impl Fn(Cell) -> Option<Vec<f64>>,
) -> Verdict {
    let cells = results.cells(Part::Bursts).into_iter();
    let medians = cells.filter_map(|cell| Some((cell, quantile(&ratios(cell)?, 0.5)?)));
    let (cell, worst) = medians.max_by(|a, b| a.1.value.total_cmp(&b.1.value))?;
    Some((
        format!("{}, from {}Mi", counted(worst), cell.limit_mib),
        Some(worst.value <= allowed),
    ))
}

fn stall(results: &Results) -> Verdict {
    worst_cell(results, 0.25, |cell| {
        (cell.threads == 1 && cell.rate.is_none()).then(|| results.stalls(cell))
    })
}

fn time_added(results: &Results, threads: u64) -> Verdict {
    worst_cell(results, 1.0, |cell| {
        (cell.threads == threads && cell.is_eightfold())
            .then(|| results.time_added(Arm::Memlift, cell))
    })
}

fn late(results: &Results) -> Verdict {
    let of_cell = |cell: Cell| {
        let further = shift(
            &results.time_added(Arm::Late, cell),
            &results.time_added(Arm::Memlift, cell),
        )?;
        let threads = if cell.threads == 1 {
            "one thread".into()
        } else {
            format!("{} threads", cell.threads)
        };
        Some((
            format!("{threads} {}", counted(further)),
            further.low.map(|low| low <= 0.0),
        ))
    };
    let (texts, verdicts): (Vec<String>, Vec<_>) = results
        .cells(Part::Bursts)
        .into_iter()
        .filter_map(of_cell)
        .unzip();
    let all_live = survival(results.of(Part::Bursts, Arm::Late))?.value == 1.0;
    let met = if !all_live || verdicts.contains(&Some(false)) {
        Some(false)
    } else {
        (!verdicts.is_empty() && !verdicts.contains(&None)).then_some(true)
    };
    Some((texts.join("; ") + losses(all_live), met))
}

/// A container that dies reports no time, so it must not leave a row looking better.
fn losses(all_live: bool) -> &'static str {
    if all_live { "" } else { "; some died" }
}

fn longest_stall(results: &Results, part: Part, allowed: f64) -> Verdict {
    let all_live = survival(results.of(part, Arm::Memlift))?.value == 1.0;
    let stalls = results.ratios(results.of(part, Arm::Memlift), Sample::longest_stall);
    let Some((worst, median)) = largest(stalls.iter().copied()).zip(median(&stalls)) else {
        return (!all_live).then(|| ("all died".into(), Some(false)));
    };
    let measured = format!(
        "{worst:.2}, median {median:.2}, n = {}{}",
        stalls.len(),
        losses(all_live)
    );
    Some((measured, Some(all_live && worst <= allowed)))
}

fn crowd(results: &Results) -> Verdict {
    longest_stall(results, Part::Crowd, 2.0)
}

fn raised(results: &Results, part: Part) -> usize {
    results
        .of(part, Arm::Memlift)
        .filter(|sample| !sample.raises_mib.is_empty())
        .count()
}

fn peak(results: &Results) -> Verdict {
    let (measured, met) = longest_stall(results, Part::Peak, 0.1)?;
    let control =
        largest(results.ratios(results.of(Part::Peak, Arm::Large), Sample::longest_stall))?;
    Some((
        format!(
            "{measured}; {} raised; large limit {control:.2}",
            raised(results, Part::Peak)
        ),
        met,
    ))
}

fn http(results: &Results) -> Verdict {
    let samples = || results.of(Part::Http, Arm::Memlift);
    let all_live = samples().all(|sample| sample.worst_request.is_some());
    let excess = quantile(
        &results.excess(samples(), |sample| sample.worst_request),
        0.5,
    )?;
    Some((
        counted(excess) + losses(all_live),
        Some(all_live && excess.value <= 0.5),
    ))
}

fn files(results: &Results) -> Verdict {
    // Logarithms, so that the shift between the arms is a factor.
    let logs = |arm: Arm| -> Vec<f64> {
        let log = |sample: &Sample| {
            Some((sample.took()? / results.control(sample, Arm::None, Sample::took)?).ln())
        };
        results.of(Part::Files, arm).filter_map(log).collect()
    };
    let factor = shift(&logs(Arm::Memlift), &logs(Arm::None))?.map(f64::exp);
    let all_live = survival(results.of(Part::Files, Arm::Memlift))?.value == 1.0;
    let measured = format!(
        "{}; {} raised{}",
        counted(factor),
        raised(results, Part::Files),
        losses(all_live)
    );
    Some((
        measured,
        if all_live {
            factor.low.map(|low| low <= 1.0)
        } else {
            Some(false)
        },
    ))
}

fn memory(results: &Results) -> Verdict {
    let footprint = results.footprint.as_ref()?;
    let measured = format!(
        "{:.1} MiB over {} trials; keeper's heap {:.1} MiB",
        footprint.peak_mib, footprint.trials, footprint.keeper.anonymous_mib
    );
    Some((measured, Some(footprint.peak_mib <= 10.0)))
}

fn idle_cpu(results: &Results) -> Verdict {
    let footprint = results.footprint.as_ref()?;
    let own = footprint.agent.cpu_share + footprint.keeper.cpu_share;
    let share = own / footprint.kubelet.cpu_share;
    let measured = format!(
        "{:.1}%: {:.1} of {:.0} mCPU, with {} pods",
        share * 100.0,
        own * 1e3,
        footprint.kubelet.cpu_share * 1e3,
        footprint.pods
    );
    Some((measured, Some(share <= 0.01)))
}

fn idle_calls(results: &Results) -> Verdict {
    let calls = results.footprint.as_ref()?.calls;
    let others = calls.reads + calls.writes;
    Some((
        format!("{others} other requests in {:.0} s", calls.seconds),
        Some(others == 0.0),
    ))
}

fn slack(results: &Results) -> Verdict {
    let unused = quantile(&results.days("spiky", MEMLIFT, |day| day.unused), 0.5)?;
    let kills: f64 = results
        .days("spiky", MEMLIFT, |day| day.kills as f64)
        .iter()
        .sum();
    let measured = format!("{}, n = {}; {kills} kills", percent(Some(unused)), unused.n);
    Some((measured, Some(unused.value <= 0.23 && kills == 0.0)))
}
