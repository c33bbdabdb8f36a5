//! Sends one burst through one container, and plays the poller if that is its arm.

use anyhow::{Result, bail};
use memlift_e2e::kit::clock::{Time, now};

use super::plan::Trial;
use crate::results::{Arm, Fate};
use crate::site::conductor::Line;
use crate::site::pods::{Load, Memory};
use crate::site::{MIB, Site};

/// Seconds past its own length after which a burst counts as hung.
const PATIENCE: f64 = 60.0;

pub struct Flight {
    pub trial: Trial,
    pub load: Load,
    pub began: Time,
    pub fate: Option<Fate>,
    poller_has_patched: bool,
}

impl Flight {
    pub fn launch(site: &Site, trial: Trial, load: &Load) -> Result<Self> {
        let (cell, began) = (trial.cell, now());
        if trial.arm == Arm::Poller {
            site.conductor.order(
                "poll",
                &load.name(),
                &(cell.limit_mib * MIB * 4 / 5).to_string(),
            )?;
        }
        let order = format!(
            "burst {} {} {}",
            cell.peak_mib(),
            cell.rate.unwrap_or(0),
            cell.threads
        );
        site.conductor.order("tell", &load.name(), &order)?;
        Ok(Self {
            trial,
            load: load.clone(),
            began,
            fate: None,
            poller_has_patched: false,
        })
    }

    /// Acts on what the conductor has said so far.
    pub fn advance(&mut self, site: &Site) -> Result<()> {
        let cell = self.trial.cell;
        for line in site.conductor.lines(&self.load.name(), self.began) {
            match (line.kind.as_str(), &line.values[..]) {
                ("over", _) if !self.poller_has_patched => {
                    self.poller_has_patched = true;
                    site.resize(&self.load, Memory::exactly(cell.ceiling_mib()))?;
                }
                ("done", &[took, longest_stall, over_high]) => {
                    let over_high = (over_high >= 0.0).then_some(over_high as u64);
                    self.fate = Some(Fate::Survived {
                        took,
                        longest_stall,
                        over_high,
                    });
                }
                ("gone", _) => self.fate = self.fate.or(Some(Fate::Killed)),
                ("missing", _) => bail!("{} ended before its burst", self.load.name()),
                _ => {}
            }
        }
        let length = cell.rate.map_or(0, |rate| cell.peak_mib() / rate) as f64;
        if self.fate.is_none() && now() > self.began + length + PATIENCE {
            self.fate = Some(Fate::Hung);
        }
        Ok(())
    }

    /// Each higher limit in MiB, and when the kernel got it, on the node's wall clock.
    pub fn raises(&self, site: &Site) -> (Vec<u64>, Vec<f64>) {
        let mut highest = self.trial.cell.limit_mib;
        let raise = |line: Line| {
            let mib = *line.values.first()? as u64 / MIB;
            // A limit is written more than once in each resize.
            (self.trial.arm != Arm::Large && line.kind == "max" && mib > highest).then(|| {
                highest = mib;
                (mib, line.node_time)
            })
        };
        site.conductor
            .lines(&self.load.name(), self.began)
            .into_iter()
            .filter_map(raise)
            .unzip()
    }
}
