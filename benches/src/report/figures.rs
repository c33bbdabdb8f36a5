//! The figures that tables, plots and targets share. Each sample is compared with the bare patches
//! and the controls of its own run, so that runs can be merged.

use crate::results::{Arm, Cell, Fate, Part, Results, Sample, Slack};
use crate::stats::{Estimate, median, share};

/// In order of first appearance.
pub fn distinct<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for one in all {
        if !seen.contains(&one) {
            seen.push(one);
        }
    }
    seen
}

pub fn survival<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<Estimate> {
    let lived: Vec<bool> = samples.map(|sample| sample.took().is_some()).collect();
    share(lived.iter().filter(|lived| **lived).count(), lived.len())
}

impl Sample {
    pub fn took(&self) -> Option<f64> {
        match self.fate {
            Fate::Survived { took, .. } => Some(took),
            _ => None,
        }
    }

    pub fn longest_stall(&self) -> Option<f64> {
        match self.fate {
            Fate::Survived { longest_stall, .. } => Some(longest_stall),
            _ => None,
        }
    }

    /// The part `late` sends the same bursts as the part `bursts`, so the two are pooled.
    fn part(&self) -> Part {
        match self.trial.part {
            Part::Late => Part::Bursts,
            part => part,
        }
    }
}

impl Results {
    pub fn of(&self, part: Part, arm: Arm) -> impl Iterator<Item = &Sample> {
        self.samples
            .iter()
            .filter(move |sample| sample.part() == part && sample.trial.arm == arm)
    }

    pub fn of_cell(&self, part: Part, arm: Arm, cell: Cell) -> impl Iterator<Item = &Sample> {
        self.of(part, arm)
            .filter(move |sample| sample.trial.cell == cell)
    }

    pub fn cells(&self, part: Part) -> Vec<Cell> {
        let own = self.samples.iter().filter(|sample| sample.part() == part);
        let mut cells = distinct(own.map(|sample| sample.trial.cell));
        cells.sort_by_key(|cell| (cell.limit_mib, cell.rate.unwrap_or(u64::MAX), cell.threads));
        cells
    }

    pub fn bare_patches(&self, run: u64) -> Vec<f64> {
        let patches = self.runs.get(&run).into_iter().flat_map(|run| &run.bare);
        patches.map(|patch| patch.kernel).collect()
    }

    /// Each sample's `seconds`, over the median bare apply latency of its run.
    pub fn ratios<'a>(
        &self,
        samples: impl Iterator<Item = &'a Sample>,
        seconds: impl Fn(&Sample) -> Option<f64>,
    ) -> Vec<f64> {
        samples
            .filter_map(|sample| Some(seconds(sample)? / median(&self.bare_patches(sample.run))?))
            .collect()
    }

    /// The median of a figure for the same workload in the same run, in another arm.
    pub fn control(
        &self,
        sample: &Sample,
        arm: Arm,
        figure: fn(&Sample) -> Option<f64>,
    ) -> Option<f64> {
        let controls = self
            .of_cell(sample.part(), arm, sample.trial.cell)
            .filter(|control| control.run == sample.run);
        median(&controls.filter_map(figure).collect::<Vec<_>>())
    }

    /// As ratios, by how much a figure exceeds that under the large limit.
    pub fn excess<'a>(
        &self,
        samples: impl Iterator<Item = &'a Sample>,
        figure: fn(&Sample) -> Option<f64>,
    ) -> Vec<f64> {
        self.ratios(samples, |sample| {
            Some(figure(sample)? - self.control(sample, Arm::Large, figure)?)
        })
    }

    pub fn time_added(&self, arm: Arm, cell: Cell) -> Vec<f64> {
        self.excess(self.of_cell(Part::Bursts, arm, cell), Sample::took)
    }

    pub fn stalls(&self, cell: Cell) -> Vec<f64> {
        self.ratios(
            self.of_cell(Part::Bursts, Arm::Memlift, cell),
            Sample::longest_stall,
        )
    }

    pub fn days(&self, workload: &str, arm: &str, figure: fn(&Slack) -> f64) -> Vec<f64> {
        self.slack
            .iter()
            .filter(|day| day.workload == workload && day.arm == arm)
            .map(figure)
            .collect()
    }
}
