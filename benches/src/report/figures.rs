//! The figures that tables, plots and targets share.

use crate::latency::MAIN;
use crate::results::{Arm, Burst, Catch, Cell, Fate, Patch, Results, Slack};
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

pub fn survival<'a>(bursts: impl Iterator<Item = &'a Burst>) -> Option<Estimate> {
    let lived: Vec<bool> = bursts.map(|burst| burst.took().is_some()).collect();
    share(lived.iter().filter(|lived| **lived).count(), lived.len())
}

impl Burst {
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

    /// By the kernel's count or by the agent's log.
    pub fn was_paused(&self) -> bool {
        let free = matches!(
            self.fate,
            Fate::Survived {
                over_high: None | Some(0),
                ..
            }
        );
        !free || self.patches.iter().any(Option::is_some)
    }
}

impl Results {
    pub fn cases(&self) -> Vec<&str> {
        let mut cases = distinct(
            self.latency
                .iter()
                .chain(&self.variants)
                .map(|patch| &*patch.case),
        );
        cases.sort_by_key(|case| (*case != MAIN, *case));
        cases
    }

    pub fn timings(&self, case: &str, stage: fn(&Patch) -> Option<f64>) -> Vec<f64> {
        self.latency
            .iter()
            .chain(&self.variants)
            .filter(|patch| patch.case == case)
            .filter_map(stage)
            .collect()
    }

    /// The median bare apply latency: of the patches between the bursts, or else of the main case.
    pub fn bare_latency(&self) -> Option<f64> {
        median(&self.bare).or_else(|| median(&self.timings(MAIN, |patch| Some(patch.kernel))))
    }

    pub fn cells(&self) -> Vec<Cell> {
        let mut cells = distinct(self.bursts.iter().map(|burst| burst.cell));
        cells.sort_by_key(|cell| (cell.limit_mib, cell.rate.unwrap_or(u64::MAX), cell.threads));
        cells
    }

    pub fn of_arm(&self, arm: Arm) -> impl Iterator<Item = &Burst> {
        self.bursts.iter().filter(move |burst| burst.arm == arm)
    }

    pub fn of(&self, cell: Cell, arm: Arm) -> impl Iterator<Item = &Burst> {
        self.of_arm(arm).filter(move |burst| burst.cell == cell)
    }

    /// For each survivor, its time over the median under the large limit.
    pub fn time_added(&self, cell: Cell, arm: Arm) -> Vec<f64> {
        let times = |arm: Arm| {
            self.of(cell, arm)
                .filter_map(Burst::took)
                .collect::<Vec<_>>()
        };
        let base = median(&times(Arm::Large));
        times(arm)
            .into_iter()
            .filter_map(|took| Some(took - base?))
            .collect()
    }

    /// Catches that led to a burst's first resize, which is the kind that a bare patch is.
    pub fn first_catches(&self) -> Vec<Catch> {
        self.bursts
            .iter()
            .filter_map(|burst| *burst.patches.first()?)
            .collect()
    }

    pub fn later_catches(&self) -> Vec<Catch> {
        self.bursts
            .iter()
            .flat_map(|burst| burst.patches.iter().skip(1).flatten().copied())
            .collect()
    }

    pub fn days(&self, workload: &str, arm: &str, figure: fn(&Slack) -> f64) -> Vec<f64> {
        self.slack
            .iter()
            .filter(|day| day.workload == workload && day.arm == arm)
            .map(figure)
            .collect()
    }

    pub fn soak_seconds(&self) -> f64 {
        self.soak
            .first()
            .zip(self.soak.last())
            .map_or(0.0, |(first, last)| last.at - first.at)
    }

    /// Median resident MiB in the soak's last sixth, less that in its fourth. The first half is left
    /// for each code path to be paged in.
    pub fn soak_growth(&self) -> Option<f64> {
        let resident: Vec<f64> = self.soak.iter().map(|point| point.resident_mib).collect();
        let sixth = |index: usize| {
            median(&resident[resident.len() * index / 6..resident.len() * (index + 1) / 6])
        };
        Some(sixth(5)? - sixth(3)?)
    }
}
