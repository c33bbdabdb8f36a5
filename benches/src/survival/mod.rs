//! Survival: which bursts live, and how much longer they take.

mod batch;
mod burst;
mod catches;
pub mod plan;

use anyhow::{Context, Result};
use memlift_e2e::kit::clock::{Time, now};
use memlift_e2e::kit::quantity::bytes;

use crate::journal::Journal;
use crate::pace::jitter;
use crate::results::Arm;
use crate::site::pods::{Load, Memory, PodPlan};
use crate::site::{MIB, Site, items};
use batch::Batch;
use plan::{POD_SIZE, Trial};

/// Seconds between two uses of a pod, so that a burst's first resize is not back to back.
const REST: f64 = 2.5;

/// The pod that stays for the whole run. It is the large limit's arm, and takes the bare patches
/// that memlift is compared with: in the same minutes, and in a pod of the same shape.
pub struct Reference {
    memory: Memory,
    /// One bare patch for this many of memlift's bursts.
    period: usize,
    bursts: usize,
    rested: Time,
}

impl Reference {
    const POD: &str = "reference";

    fn load(index: usize) -> Load {
        Load::new(Self::POD, index)
    }

    fn patch_if_due(&mut self, site: &Site, journal: &mut Journal) -> Result<()> {
        self.bursts += 1;
        if self.bursts.is_multiple_of(self.period) {
            self.patch(site, journal)
        } else {
            Ok(())
        }
    }

    fn patch(&mut self, site: &Site, journal: &mut Journal) -> Result<()> {
        jitter(self.rested)?;
        self.memory = self.memory.moved(1);
        let timed =
            journal.tolerate(site.timed_resize(&Self::load(0), self.memory, "bare patch"))?;
        self.rested = now() + REST;
        timed.map_or(Ok(()), |(_, patch)| {
            journal.record(|results| results.bare.push(patch.kernel))
        })
    }
}

pub fn run(
    site: &Site,
    journal: &mut Journal,
    mut queue: Vec<Trial>,
    deadline: Time,
) -> Result<()> {
    if site.agent_pod()?.is_none() {
        journal.note(
            "survival, memlift",
            "cannot run: install memlift on the node, with log.format=json",
        );
        queue.retain(|trial| trial.arm != Arm::Memlift);
    }
    let room = room_mib(site)?;
    let planned = queue.len();
    queue.retain(|trial| trial.cell.ceiling_mib() <= room);
    if queue.len() < planned {
        journal.note(
            "survival, room",
            &format!(
                "{} bursts do not fit in {room} MiB and were left out",
                planned - queue.len()
            ),
        );
    }
    let largest = queue
        .iter()
        .map(|trial| trial.cell.ceiling_mib())
        .max()
        .context("no burst is left to run")?;
    let memory = Memory {
        request_mib: 16,
        limit_mib: largest,
    };
    let pods = [PodPlan {
        name: Reference::POD.into(),
        containers: vec![(memory, None); POD_SIZE],
    }];
    site.start(&pods)?;
    let period = if planned < 60 { 1 } else { 3 };
    let mut reference = Reference {
        memory,
        period,
        bursts: 0,
        rested: now() + REST,
    };
    reference.patch(site, journal)?;

    let (began, mut sent, mut number) = (now(), 0, 0);
    while !queue.is_empty() && now() < deadline {
        let trials = plan::take_batch(&mut queue, room);
        (sent, number) = (sent + trials.len(), number + 1);
        journal.say(&format!(
            "batch {number}: {} bursts, then {} more",
            trials.len(),
            queue.len()
        ));
        let batch = Batch::new(number, &trials);
        let outcome = batch.run(site, journal, &mut reference, deadline);
        journal.tolerate(outcome)?;
        journal.tolerate(site.remove(&batch.pods))?;
        // When only memlift's own runs still fit, they go first.
        let own = queue
            .iter()
            .filter(|trial| trial.arm == Arm::Memlift)
            .count();
        if (now() - began) / sent as f64 * own as f64 * 1.2 > deadline - now() && number >= 8 {
            queue.sort_by_key(|trial| trial.arm != Arm::Memlift);
        }
    }
    if now() >= deadline {
        journal.note(
            "survival, time",
            "time ran out before the plan did; `run survival --append` adds more",
        );
    }
    site.remove(&pods)
}

/// What the scheduler's books have left, less a margin for the node's real memory.
fn room_mib(site: &Site) -> Result<u64> {
    let allocatable = bytes(&site.node_status()?["allocatable"]["memory"])
        .context("the node has no allocatable memory")?;
    let pods = site.api.get(&format!(
        "/api/v1/pods?fieldSelector=spec.nodeName%3D{}",
        site.node
    ))?;
    let containers = items(&pods["items"])
        .iter()
        .flat_map(|pod| items(&pod["spec"]["containers"]));
    let requested: u64 = containers
        .filter_map(|container| bytes(&container["resources"]["requests"]["memory"]))
        .sum();
    Ok(allocatable.saturating_sub(requested) / MIB * 4 / 5)
}
