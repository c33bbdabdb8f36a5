//! Offers the plan's scenarios to libtest-mimic, which parses the command line and reports.
//!
//! Each scenario is one test. The first test of a wave runs all of that wave's chosen scenarios
//! side by side, and the others only fetch their verdicts.

mod history;
mod session;
mod wave;

use std::process::ExitCode;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};

use self::session::Session;
use crate::kit::background::catch_signals;
use crate::kit::lab::Lifetime;
use crate::plan::{self, Wave};

/// The error says why the scenario failed.
type Verdict = Result<(), String>;

pub fn run(mut args: Arguments, lifetime: Lifetime) -> Result<ExitCode> {
    // There is one lab, so waves follow one another.
    args.test_threads = Some(1);
    let waves = choose(plan::waves(), &args)?;
    catch_signals()?;
    let session = Arc::new(Mutex::new(Session::new(lifetime)));
    let trials = waves.into_iter().flat_map(|wave| trials(wave, &session));
    Ok(libtest_mimic::run(&args, trials.collect()).exit_code())
}

/// Narrows each wave to the scenarios that the command line asks for.
fn choose(mut waves: Vec<Wave>, args: &Arguments) -> Result<Vec<Wave>> {
    for wave in &mut waves {
        let whole = wave.clone();
        wave.scenarios
            .retain(|it| !args.is_filtered_out(&Trial::test(whole.path_of(it), || Ok(()))));
    }
    waves.retain(|wave| !wave.scenarios.is_empty());
    ensure!(!waves.is_empty(), "no scenario matches; --list names them");
    Ok(waves)
}

fn trials(wave: Wave, session: &Arc<Mutex<Session>>) -> Vec<Trial> {
    let (wave, verdicts) = (Arc::new(wave), Arc::new(OnceLock::new()));
    let trial = |index: usize| {
        let (wave, verdicts, session) = (wave.clone(), verdicts.clone(), session.clone());
        Trial::test(wave.path_of(&wave.scenarios[index]), move || {
            let mut session = session.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(verdicts.get_or_init(|| session.run(&wave))[index].clone()?)
        })
    };
    (0..wave.scenarios.len()).map(trial).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size of each wave that `filter` leaves.
    fn sizes(filter: &str) -> Result<Vec<usize>> {
        let waves = choose(plan::waves(), &Arguments::from_iter(["e2e", filter]))?;
        Ok(waves.iter().map(|wave| wave.scenarios.len()).collect())
    }

    #[test]
    fn a_scenario_that_is_chosen_alone_runs_without_its_wave() {
        assert!(sizes("quick::raising::").unwrap()[0] > 1);
        assert_eq!(sizes("quick::raising::page_cache").unwrap(), [1]);
    }

    #[test]
    fn a_typo_is_an_error_and_not_an_empty_pass() {
        assert!(sizes("quik::").is_err());
    }
}
