//! Runs one batch of bursts, each in a fresh container.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_e2e::kit::clock::{Time, now};
use rand::Rng;

use super::burst::Flight;
use super::plan::{POD_SIZE, Trial};
use super::{REST, Reference, catches};
use crate::journal::Journal;
use crate::pace::{dice, jitter, sleep_until};
use crate::results::{Arm, Burst, Fate};
use crate::site::Site;
use crate::site::pods::{Load, Memory, PodPlan};

const SIGKILL_EXIT: i64 = 137;

pub struct Batch {
    pub pods: Vec<PodPlan>,
    trials: Vec<(Trial, Load)>,
}

impl Batch {
    /// Each arm gets pods of its own, which take turns.
    pub fn new(number: usize, trials: &[Trial]) -> Self {
        let mut pods: BTreeMap<String, Vec<(Memory, Option<u64>)>> = BTreeMap::new();
        let mut placed = Vec::new();
        for (index, &trial) in trials.iter().enumerate() {
            let count =
                |trials: &[Trial]| trials.iter().filter(|other| other.arm == trial.arm).count();
            let (earlier, all) = (count(&trials[..index]), count(trials));
            if trial.arm == Arm::Large {
                placed.push((trial, Reference::load(earlier)));
                continue;
            }
            let protected = trial.arm == Arm::Memlift;
            let turn = earlier % all.div_ceil(POD_SIZE).max(if protected { 2 } else { 1 });
            let name = format!("{:?}-{number}-{turn}", trial.arm).to_lowercase();
            let containers = pods.entry(name.clone()).or_default();
            placed.push((trial, Load::new(&name, containers.len())));
            containers.push((
                Memory::exactly(trial.cell.limit_mib),
                protected.then(|| trial.cell.ceiling_mib()),
            ));
        }
        let pods = pods
            .into_iter()
            .map(|(name, containers)| PodPlan { name, containers })
            .collect();
        Self {
            pods,
            trials: placed,
        }
    }

    pub fn run(
        &self,
        site: &Site,
        journal: &mut Journal,
        reference: &mut Reference,
        deadline: Time,
    ) -> Result<()> {
        site.start(&self.pods)?;
        sleep_until(now() + REST)?;
        let (began, mut flights) = (now(), Vec::new());
        let flown = if self.trials.iter().all(|(trial, _)| trial.is_slow()) {
            self.together(site, journal, &mut flights)
        } else {
            self.in_turn(site, journal, reference, deadline, &mut flights)
        };
        // Also after an interruption, so that finished bursts are kept.
        record(site, journal, &flights, began).and(flown)
    }

    fn in_turn(
        &self,
        site: &Site,
        journal: &mut Journal,
        reference: &mut Reference,
        deadline: Time,
        flights: &mut Vec<Flight>,
    ) -> Result<()> {
        let mut rested: BTreeMap<&str, Time> = BTreeMap::new();
        for (trial, load) in self.trials.iter().take_while(|_| now() < deadline) {
            journal.show(&format!("{}: {}", trial.arm.label(), trial.cell));
            if trial.resizes() {
                jitter(rested.get(&*load.pod).copied().unwrap_or_default())?;
            }
            let mut flight = vec![Flight::launch(site, *trial, load)?];
            fly(site, journal, &mut flight, None)?;
            flights.append(&mut flight);
            rested.insert(&load.pod, now() + REST);
            if trial.arm == Arm::Memlift {
                reference.patch_if_due(site, journal)?;
            }
        }
        Ok(())
    }

    fn together(
        &self,
        site: &Site,
        journal: &mut Journal,
        flights: &mut Vec<Flight>,
    ) -> Result<()> {
        journal.show(&format!("{} slow bursts, side by side", self.trials.len()));
        let mut trials: Vec<_> = self.trials.iter().collect();
        // The longest first, so that they end together.
        trials.sort_by_key(|(trial, _)| {
            std::cmp::Reverse(trial.cell.peak_mib() / trial.cell.rate.unwrap_or(1))
        });
        while !trials.is_empty() {
            // The kubelet resizes a pod's containers one by one, so siblings would wait for each other.
            let is_free = |(trial, load): &&(Trial, Load)| {
                let is_sibling =
                    |flight: &Flight| flight.fate.is_none() && flight.load.pod == load.pod;
                !trial.resizes() || !flights.iter().any(is_sibling)
            };
            if let Some(next) = trials.iter().position(is_free) {
                let (trial, load) = trials.remove(next);
                flights.push(Flight::launch(site, *trial, load)?);
            }
            fly(
                site,
                journal,
                flights,
                Some(now() + dice().random_range(0.8..1.8)),
            )?;
        }
        fly(site, journal, flights, None)
    }
}

/// Tends the flights until a time, or else until all have ended. One that fails is dropped.
fn fly(
    site: &Site,
    journal: &mut Journal,
    flights: &mut Vec<Flight>,
    until: Option<Time>,
) -> Result<()> {
    while until.map_or(flights.iter().any(|flight| flight.fate.is_none()), |end| {
        now() < end
    }) {
        ensure_not_interrupted()?;
        for index in (0..flights.len()).rev() {
            if flights[index].fate.is_none()
                && journal.tolerate(flights[index].advance(site))?.is_none()
            {
                flights.remove(index);
            }
        }
        std::thread::sleep(Duration::from_millis(3));
    }
    Ok(())
}

fn record(site: &Site, journal: &mut Journal, flights: &[Flight], began: Time) -> Result<()> {
    // A last raise may still be on its way to the kernel.
    std::thread::sleep(Duration::from_secs(1));
    let mut log = Vec::new();
    if flights
        .iter()
        .any(|flight| flight.trial.arm == Arm::Memlift)
    {
        match catches::read_log(site, now() - began) {
            Ok(lines) => log = lines,
            Err(error) => journal.fail(&error)?,
        }
    }
    for flight in flights {
        let Some(fate) = flight.fate else { continue };
        let Trial { cell, arm } = flight.trial;
        if fate == Fate::Killed
            && let Err(error) = confirm_kill(site, &flight.load)
        {
            // A death under memlift counts against it, whatever the cause.
            journal.fail(&anyhow!("{}, {cell}: {error:#}", arm.label()))?;
            if arm != Arm::Memlift {
                continue;
            }
        }
        let (limits_mib, raised_at) = flight.raises(site);
        if arm == Arm::Memlift && !matches!(fate, Fate::Survived { .. }) {
            journal.say(&format!(
                "LOST {} ({cell}): {fate:?} after {limits_mib:?}",
                flight.load.name()
            ));
            let lines: String = log.iter().map(|line| format!("{line}\n")).collect();
            std::fs::write(
                journal.dir.join(format!("lost-{}.log", flight.load.pod)),
                lines,
            )?;
        }
        let patches = catches::of(&log, &site.namespace, &flight.load, &raised_at);
        journal.record(|results| {
            results.bursts.push(Burst {
                cell,
                arm,
                fate,
                limits_mib,
                patches,
            })
        })?;
    }
    Ok(())
}

fn confirm_kill(site: &Site, load: &Load) -> Result<()> {
    let code = site.exit_code(load)?;
    ensure!(
        code == SIGKILL_EXIT,
        "{} was not killed, but exited with {code}",
        load.name()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::plan::{standard, take_batch};
    use super::*;

    #[test]
    fn every_trial_gets_a_container_of_its_own() {
        let mut queue = standard(false);
        while !queue.is_empty() {
            let batch = Batch::new(1, &take_batch(&mut queue, 9000));
            assert!(
                batch
                    .pods
                    .iter()
                    .all(|pod| pod.containers.len() <= POD_SIZE)
            );
            for (_, load) in &batch.trials {
                assert!(load.index < POD_SIZE);
                assert_eq!(
                    batch
                        .trials
                        .iter()
                        .filter(|(_, other)| other == load)
                        .count(),
                    1
                );
            }
        }
    }
}
