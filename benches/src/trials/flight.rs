//! Sends one workload through one container, and plays the poller if that is its arm.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail};
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_e2e::kit::clock::{Time, now};

use crate::results::{Arm, Fate, Part, Trial};
use crate::site::conductor::Line;
use crate::site::pods::{Load, Memory};
use crate::site::{MIB, Site};

/// Seconds past its own length after which a workload counts as hung.
const PATIENCE: f64 = 45.0;
/// A raise that is asked for this soon after a workload's end is still its own.
const AFTERMATH: f64 = 2.0;
/// Some four times the cache that fits beside the pinned memory.
const FILE_MIB: u64 = 200;

pub struct Flight {
    pub trial: Trial,
    pub load: Load,
    pub began: Time,
    pub fate: Fate,
    pub worst_request: Option<f64>,
    /// The conductor's line about its end, unless it hung.
    end: Option<Line>,
    poller_has_patched: bool,
}

impl Flight {
    pub fn launch(site: &Site, trial: Trial, load: &Load) -> Result<Self> {
        let (cell, began) = (trial.cell, now());
        if trial.arm == Arm::Poller {
            let threshold = cell.limit_mib * MIB * 4 / 5;
            site.conductor
                .order("poll", &load.name(), &threshold.to_string())?;
        }
        let order = match trial.part {
            Part::Files => format!("files {} {FILE_MIB}", cell.peak_mib),
            _ => format!(
                "burst {} {} {}",
                cell.peak_mib,
                cell.rate.unwrap_or(0),
                cell.threads
            ),
        };
        site.conductor.order("tell", &load.name(), &order)?;
        Ok(Self {
            trial,
            load: load.clone(),
            began,
            fate: Fate::Hung,
            worst_request: None,
            end: None,
            poller_has_patched: false,
        })
    }

    /// Waits for its end, or until it counts as hung.
    pub fn land(&mut self, site: &Site) -> Result<()> {
        let cell = self.trial.cell;
        let length = cell.rate.map_or(0, |rate| cell.peak_mib / rate) as f64;
        loop {
            for line in site.conductor.lines(&self.load.name(), self.began) {
                self.fate = match (line.kind.as_str(), &line.values[..]) {
                    ("done", &[took, longest_stall]) => Fate::Survived {
                        took,
                        longest_stall,
                    },
                    ("gone", _) => Fate::Killed,
                    ("missing", _) => bail!("{} ended before its trial", self.load.name()),
                    ("over", _) if !self.poller_has_patched => {
                        self.poller_has_patched = true;
                        site.resize(&self.load, Memory::unbooked(cell.ceiling_mib))?;
                        continue;
                    }
                    _ => continue,
                };
                self.end = Some(line);
                return Ok(());
            }
            if now() > self.began + length + PATIENCE {
                return Ok(());
            }
            ensure_not_interrupted()?;
            // The poller's patch waits on this. Otherwise the lab needs the CPU more.
            let pause = if self.trial.arm == Arm::Poller { 2 } else { 20 };
            std::thread::sleep(Duration::from_millis(pause));
        }
    }

    /// Each higher limit that the API server accepted for it, in bytes.
    pub fn raises(&self, site: &Site) -> Vec<u64> {
        let end = self
            .end
            .as_ref()
            .map_or(self.began + PATIENCE, |line| line.at);
        let accepted = site.watch.accepted(&self.load);
        let is_own = |pair: &&[(Time, u64)]| {
            (self.began..end + AFTERMATH).contains(&pair[1].0) && pair[1].1 > pair[0].1
        };
        accepted
            .windows(2)
            .filter(is_own)
            .map(|pair| pair[1].1)
            .collect()
    }

    /// When its lines in the agent's log can be, on the node's wall clock.
    pub fn span(&self) -> Option<Range<f64>> {
        let end = self.end.as_ref()?;
        Some(end.node_time - (end.at - self.began)..end.node_time + AFTERMATH)
    }
}
