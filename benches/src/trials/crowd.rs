//! Eighteen containers, in three pods, that burst at the same moment.

use anyhow::{Result, ensure};

use super::Stage;
use super::flight::Flight;
use super::pool::{Lane, POD_SIZE};
use crate::journal::Journal;
use crate::results::{Arm, Cell, Part, Trial};

pub const SIZE: usize = 3 * POD_SIZE;
pub const ROUNDS: usize = 3;

/// Eightfold would be more than the node has.
const TRIAL: Trial = Trial {
    part: Part::Crowd,
    cell: Cell {
        peak_mib: 192,
        ceiling_mib: 256,
        ..Cell::new(64, None, 1)
    },
    arm: Arm::Memlift,
};

pub fn run(stage: &mut Stage, journal: &mut Journal, rounds: usize) -> Result<()> {
    let (site, lane) = (stage.site, Lane::of(TRIAL));
    for round in 1..=rounds {
        stage.pool.fill(&[(lane, SIZE)])?;
        stage.wait_until_ready(journal, |other| other == lane)?;
        let loads = stage.pool.ready(lane);
        ensure!(
            loads.len() == SIZE,
            "only {} containers are ready",
            loads.len()
        );
        journal.say(&format!("round {round} of {rounds}"));
        let launch = |load| Flight::launch(site, TRIAL, load);
        for mut flight in loads.iter().map(launch).collect::<Result<Vec<_>>>()? {
            flight.land(site)?;
            stage.record(journal, flight)?;
        }
    }
    Ok(())
}
