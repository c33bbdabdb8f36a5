//! Completes the samples from the logs. That waits for a part's end, so as to disturb no trial.

use std::fs;

use anyhow::{Result, ensure};

use super::flight::Flight;
use super::log::Log;
use super::{catches, picture};
use crate::journal::Journal;
use crate::results::{Fate, Part};
use crate::site::{MIB, Site};

const SIGKILL_EXIT: i64 = 137;

/// Each flight comes with the index of its sample.
pub fn collect(site: &Site, journal: &mut Journal, flights: &[(usize, Flight)]) -> Result<()> {
    for (index, flight) in flights {
        let raises = flight.raises(site).into_iter().map(|limit| limit / MIB);
        journal.results.samples[*index].raises_mib = raises.collect();
    }
    let (dir, run) = (journal.dir.clone(), journal.run);
    fs::write(
        dir.join(format!("{run}-node.log")),
        site.conductor.transcript(),
    )?;
    let text = site.agent_log()?;
    fs::write(dir.join(format!("{run}-agent.log")), &text)?;
    let log = Log::parse(&text, &site.namespace);
    let any_rescue = flights.iter().any(|(_, flight)| flight.trial.is_rescue());
    ensure!(
        !(any_rescue && log.is_empty()),
        "the agent logged no burst in JSON: install it with log.format=json"
    );
    for (index, flight) in flights {
        if let Some((span, limit)) = flight.span().zip(flight.raises(site).first()) {
            let kernel = site.conductor.lines(&flight.load.name(), flight.began);
            let entries = log.of(&flight.load, &span);
            journal.results.samples[*index].catch =
                catches::of(&entries, &kernel, *limit, site.conductor.page);
        }
        if flight.trial.part == Part::Picture {
            journal.results.picture = journal.tolerate(picture::of(site, flight, &log))?;
        }
    }
    journal.save()?;
    for (_, flight) in flights
        .iter()
        .filter(|(_, flight)| flight.fate == Fate::Killed)
    {
        journal.tolerate(confirm_kill(site, flight))?;
    }
    Ok(())
}

fn confirm_kill(site: &Site, flight: &Flight) -> Result<()> {
    let code = site.exit_code(&flight.load)?;
    ensure!(
        code == SIGKILL_EXIT,
        "{} counts as killed, but exited with {code}",
        flight.load.name()
    );
    Ok(())
}
