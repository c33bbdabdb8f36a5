//! Slack: how much of its limit a workload leaves unused over a simulated day.

mod recommender;
mod workloads;

use anyhow::Result;
use memlift_api::Settings;
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_sim::{ContainerPlan, MIB, PodPlan, Scenario, judge, secs};

use crate::journal::Journal;
use crate::options::Effort;
use crate::results::Slack;
use workloads::{DAY, Day, Shape};

pub const MEMLIFT: &str = "memlift";

#[derive(Default)]
struct Outcome {
    /// The limit in each second.
    limits: Vec<u64>,
    kills: usize,
    resizes: usize,
}

pub fn run(journal: &mut Journal, effort: Effort) -> Result<()> {
    for shape in [Shape::Periodic, Shape::Spiky, Shape::Leaking] {
        let workload = format!("{shape:?}").to_lowercase();
        journal.say(&workload);
        for seed in 1..=effort.of(6) as u64 {
            ensure_not_interrupted()?;
            let day = Day::draw(shape, seed);
            let demand = day.demand();
            let peak = demand.iter().copied().max().unwrap_or_default();
            let arms = [
                (
                    "static limit at the peak",
                    Outcome {
                        limits: vec![peak; demand.len()],
                        ..Outcome::default()
                    },
                ),
                (
                    "recommender",
                    recommender::run(&Day::draw(shape, seed + 1000).demand(), &demand),
                ),
                (MEMLIFT, simulate(&day, seed)),
            ];
            let rows = arms.map(|(arm, outcome)| Slack {
                workload: workload.clone(),
                arm: arm.into(),
                unused: unused(&demand, &outcome.limits),
                kills: outcome.kills,
                resizes: outcome.resizes,
            });
            journal.record(|results| results.slack.extend(rows))?;
        }
    }
    Ok(())
}

/// The real policy, from a limit a quarter above the first level.
fn simulate(day: &Day, seed: u64) -> Outcome {
    let baseline = day.first_level() / MIB * 5 / 4 * MIB;
    let pod = PodPlan {
        lower_after: Settings::default().lower_after,
        ..PodPlan::new(vec![ContainerPlan::new(baseline, day.workload())])
    };
    let scenario = Scenario {
        seed,
        ..Scenario::new(secs(DAY), vec![pod])
    };
    let verdict = judge(&scenario);
    let app = verdict.with.app(0);
    let limit_at = |second: u64| {
        let done = app
            .resizes
            .partition_point(|resize| resize.at <= secs(second));
        app.resizes[..done]
            .last()
            .map_or(baseline, |resize| resize.to.limit)
    };
    Outcome {
        limits: (0..DAY).map(limit_at).collect(),
        kills: app.deaths.len(),
        resizes: app.resizes.len(),
    }
}

/// Unused byte-seconds over booked byte-seconds.
fn unused(demand: &[u64], limits: &[u64]) -> f64 {
    let used: u64 = demand
        .iter()
        .zip(limits)
        .map(|(wanted, limit)| wanted.min(limit))
        .sum();
    1.0 - used as f64 / limits.iter().sum::<u64>() as f64
}
