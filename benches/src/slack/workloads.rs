//! Synthetic days of memory use.

use std::f64::consts::TAU;

use memlift_sim::{MIB, Workload, secs};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub const DAY: u64 = 24 * 3600;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A daily wave from 400 to 1200 MiB, with 5% of noise every five minutes.
    Periodic,
    /// 500 MiB, and twelve spikes of two to four times that, which last one to five minutes.
    Spiky,
    /// From 300 MiB, 80 to 120 MiB more each hour, freed every eight hours.
    Leaking,
}

/// From `at` seconds on, memory falls to `target` at once or grows to it at `rate` bytes a second.
struct Step {
    at: u64,
    target: u64,
    rate: u64,
}

pub struct Day(Vec<Step>);

impl Day {
    pub fn draw(shape: Shape, seed: u64) -> Self {
        let mut dice = SmallRng::seed_from_u64(seed);
        let step = |at: u64, mib: f64, mib_per_s: u64| Step {
            at,
            target: mib as u64 * MIB,
            rate: mib_per_s * MIB,
        };
        let mut steps = Vec::new();
        match shape {
            Shape::Periodic => {
                for at in (0..DAY).step_by(300) {
                    let wave = 800.0 - 400.0 * (TAU * at as f64 / DAY as f64).cos();
                    steps.push(step(at, wave * dice.random_range(0.95..1.05), 1));
                }
            }
            Shape::Spiky => {
                steps.push(step(0, 500.0, 200));
                for slot in (0..DAY).step_by(7200) {
                    let at = slot + dice.random_range(60..6800);
                    steps.push(step(at, 500.0 * dice.random_range(2.0..4.0), 200));
                    steps.push(step(at + dice.random_range(60..300), 500.0, 200));
                }
            }
            Shape::Leaking => {
                let hourly = dice.random_range(80.0..120.0);
                for at in (0..DAY).step_by(120) {
                    steps.push(step(
                        at,
                        300.0 + hourly * (at % (8 * 3600)) as f64 / 3600.0,
                        1,
                    ));
                }
            }
        }
        steps[0].rate = 200 * MIB;
        Self(steps)
    }

    pub fn first_level(&self) -> u64 {
        self.0[0].target
    }

    pub fn workload(&self) -> Workload {
        let start = Workload::starting(self.0[0].target, self.0[0].rate);
        self.0[1..].iter().fold(start, |so_far, step| {
            so_far.then(secs(step.at), step.target, step.rate)
        })
    }

    /// The bytes wanted in each second.
    pub fn demand(&self) -> Vec<u64> {
        let mut level = 0;
        let next = |second: u64| {
            let step = &self.0[self.0.partition_point(|step| step.at <= second) - 1];
            level = step.target.min(level + step.rate);
            level
        };
        (0..DAY).map(next).collect()
    }
}
