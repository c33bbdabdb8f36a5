//! Containers that serve trial after trial, because starting one takes longer than a burst.

use anyhow::{Result, bail};
use memlift_e2e::kit::clock::{Time, now};

use crate::results::{Arm, Cell, Part, Trial};
use crate::site::Site;
use crate::site::pods::{Load, Memory, PodPlan};

/// Seconds between two uses of a pod, so that no resize comes back to back with another.
pub const REST: f64 = 2.5;
/// Containers in one pod, where the pod's shape does not matter or is the point.
pub const POD_SIZE: usize = 6;
/// Above every peak that a cell can have.
const LARGE_MIB: u64 = 8192;

/// Containers that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Protected {
        limit_mib: u64,
        ceiling_mib: u64,
    },
    Crowd {
        limit_mib: u64,
        ceiling_mib: u64,
    },
    Plain {
        limit_mib: u64,
    },
    /// Most of these are killed, so they come several to a pod.
    Doomed {
        limit_mib: u64,
    },
}

impl Lane {
    pub fn of(trial: Trial) -> Self {
        let Cell {
            limit_mib,
            ceiling_mib,
            ..
        } = trial.cell;
        match (trial.arm, trial.part) {
            (_, Part::Crowd) => Self::Crowd {
                limit_mib,
                ceiling_mib,
            },
            (Arm::Memlift | Arm::Late, _) => Self::Protected {
                limit_mib,
                ceiling_mib,
            },
            (Arm::Large, _) => Self::Plain {
                limit_mib: LARGE_MIB,
            },
            (_, Part::Rivals) => Self::Doomed { limit_mib },
            _ => Self::Plain { limit_mib },
        }
    }

    /// The containers to start for so many trials. A used one needs some 10 s to be watched again.
    pub fn size_for(self, trials: usize) -> usize {
        match self {
            Self::Protected {
                limit_mib: ..=128, ..
            } => trials.div_ceil(3).min(8),
            Self::Protected {
                limit_mib: ..=512, ..
            } => trials.div_ceil(4).min(2),
            Self::Protected { .. } | Self::Plain { .. } => 1,
            Self::Crowd { .. } | Self::Doomed { .. } => trials.min(2 * POD_SIZE),
        }
    }

    fn pod_size(self) -> usize {
        match self {
            Self::Protected { .. } | Self::Plain { .. } => 1,
            Self::Crowd { .. } | Self::Doomed { .. } => POD_SIZE,
        }
    }

    fn container(self) -> (Memory, Option<u64>) {
        match self {
            Self::Protected {
                limit_mib,
                ceiling_mib,
            }
            | Self::Crowd {
                limit_mib,
                ceiling_mib,
            } => (Memory::exactly(limit_mib), Some(ceiling_mib)),
            Self::Plain { limit_mib } | Self::Doomed { limit_mib } => {
                (Memory::unbooked(limit_mib), None)
            }
        }
    }

    fn is_protected(self) -> bool {
        self.container().1.is_some()
    }
}

struct Slot {
    lane: Lane,
    load: Load,
    baseline: Memory,
    rested: Time,
}

impl Slot {
    /// At its baseline and, if protected, under the tripwire: a brake left on would be a head start.
    fn is_ready(&self, site: &Site) -> bool {
        let (load, limit) = (&self.load, self.baseline.limit);
        let is_watched = || {
            site.conductor
                .limits(&load.name())
                .is_some_and(|now| now.lowest_high() < limit as f64)
        };
        now() >= self.rested
            && self.is_at_baseline(site)
            && (!self.lane.is_protected() || is_watched())
    }

    fn is_at_baseline(&self, site: &Site) -> bool {
        let (load, limit) = (&self.load, self.baseline.limit);
        site.watch.limit_in_spec(load) == Some(limit)
            && site.watch.limit_in_status(load) == Some(limit)
            && site.is_applied(load)
    }

    fn has_finished_a_raise(&self, site: &Site) -> bool {
        let limit = site.watch.limit_in_spec(&self.load);
        limit.is_some_and(|limit| limit > self.baseline.limit)
            && limit == site.watch.limit_in_status(&self.load)
    }
}

pub struct Pool<'a> {
    site: &'a Site,
    slots: Vec<Slot>,
    pods_started: usize,
}

impl<'a> Pool<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self {
            site,
            slots: Vec::new(),
            pods_started: 0,
        }
    }

    /// Starts what is missing for each lane to have so many containers.
    pub fn fill(&mut self, sizes: &[(Lane, usize)]) -> Result<()> {
        let (mut plans, mut slots) = (Vec::new(), Vec::new());
        for &(lane, size) in sizes {
            let containers =
                vec![lane.container(); size.saturating_sub(self.count(|other| other == lane))];
            for containers in containers.chunks(lane.pod_size()) {
                self.pods_started += 1;
                let name = format!("load-{}", self.pods_started);
                slots.extend(
                    containers
                        .iter()
                        .enumerate()
                        .map(|(index, (baseline, _))| Slot {
                            lane,
                            load: Load::new(&name, index),
                            baseline: *baseline,
                            rested: 0.0,
                        }),
                );
                plans.push(PodPlan {
                    name,
                    containers: containers.into(),
                });
            }
        }
        self.site.start(&plans)?;
        let rested = now() + REST;
        self.slots
            .extend(slots.into_iter().map(|slot| Slot { rested, ..slot }));
        Ok(())
    }

    pub fn count(&self, wanted: impl Fn(Lane) -> bool) -> usize {
        self.slots.iter().filter(|slot| wanted(slot.lane)).count()
    }

    pub fn all_ready(&self, wanted: impl Fn(Lane) -> bool) -> bool {
        self.slots
            .iter()
            .all(|slot| !wanted(slot.lane) || slot.is_ready(self.site))
    }

    /// The longest rested first.
    pub fn ready(&self, lane: Lane) -> Vec<Load> {
        let mut slots: Vec<&Slot> = self
            .slots
            .iter()
            .filter(|slot| slot.lane == lane && slot.is_ready(self.site))
            .collect();
        slots.sort_by(|a, b| a.rested.total_cmp(&b.rested));
        slots.into_iter().map(|slot| slot.load.clone()).collect()
    }

    /// To be called after each use or resize.
    pub fn rest(&mut self, load: &Load) {
        let siblings = self
            .slots
            .iter_mut()
            .filter(|slot| slot.load.pod == load.pod);
        // Nothing resizes a plain container.
        for slot in siblings.filter(|slot| !matches!(slot.lane, Lane::Plain { .. })) {
            slot.rested = now() + REST;
        }
    }

    pub fn retire(&mut self, load: &Load) {
        self.slots.retain(|slot| slot.load != *load);
    }

    /// Deletes the pods, so that they take no CPU from what follows.
    pub fn remove(&mut self, wanted: impl Fn(Lane) -> bool) -> Result<()> {
        let pods: Vec<String> = self
            .slots
            .extract_if(.., |slot| wanted(slot.lane))
            .map(|slot| slot.load.pod)
            .collect();
        self.site.remove(&pods)
    }

    /// Takes back each finished raise, and returns the containers that this resized.
    pub fn reset(&mut self) -> Result<Vec<Load>> {
        let (site, mut resized) = (self.site, Vec::new());
        for slot in &mut self.slots {
            if !slot.has_finished_a_raise(site) {
                continue;
            }
            // A page more is a new baseline to memlift. The old one would be a revert, and after
            // two of those it leaves the pod alone.
            let baseline = slot.baseline.moved(site.conductor.page as i64);
            site.resize(&slot.load, baseline)?;
            slot.baseline = baseline;
            site.wait_for_spec(&slot.load, baseline.limit)?;
            resized.push(slot.load.clone());
        }
        resized.iter().for_each(|load| self.rest(load));
        Ok(resized)
    }

    /// Retires the containers that have long failed to become ready, and says what they showed.
    pub fn retire_stuck(&mut self) -> Result<()> {
        // The kubelet holds a lowering back for as long as it remembers a burst's usage.
        const PATIENCE: f64 = 60.0;
        let site = self.site;
        let is_stuck = |slot: &mut Slot| now() > slot.rested + PATIENCE && !slot.is_ready(site);
        let describe = |Slot { load, baseline, .. }: Slot| {
            format!(
                "{} is not back at {} bytes: spec {:?}, status {:?}, {:?}",
                load.name(),
                baseline.limit,
                site.watch.limit_in_spec(&load),
                site.watch.limit_in_status(&load),
                site.conductor.limits(&load.name())
            )
        };
        // memlift leaves the margin on for longer each time that it is needed, which is no fault.
        let retired = self.slots.extract_if(.., is_stuck);
        let faulty = retired.filter(|slot| !slot.is_at_baseline(site));
        let stuck: Vec<String> = faulty.map(describe).collect();
        if !stuck.is_empty() {
            bail!(stuck.join("; "));
        }
        Ok(())
    }
}
