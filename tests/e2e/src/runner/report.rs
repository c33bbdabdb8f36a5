//! What the runner prints, and the files that it leaves in `target/e2e`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::plan::Boot;
use crate::kit::clock::{Time, now};
use crate::kit::cluster::Cluster;
use crate::kit::context::Context;
use crate::kit::lab::repository;
use crate::kit::pod::Pod;
use crate::scenario::Scenario;

/// The error is why the scenario failed.
type Outcome = Result<(), String>;

pub struct Tally {
    dir: PathBuf,
    outcomes: Mutex<BTreeMap<String, Outcome>>,
}

impl Tally {
    pub fn new() -> Result<Self> {
        let dir = repository().join("target/e2e");
        std::fs::create_dir_all(&dir)?;
        Ok(Self {
            dir,
            outcomes: Mutex::default(),
        })
    }

    fn outcomes(&self) -> MutexGuard<'_, BTreeMap<String, Outcome>> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Prints the scenario's line. Its pods' stories go to a file, and are printed if it failed.
    pub fn add(
        &self,
        scenario: &Scenario,
        cx: &Context,
        began: Time,
        result: Result<()>,
    ) -> Result<()> {
        let mut story: String = cx.pods().iter().map(Pod::describe).collect();
        let record = cx.cluster.record.lock();
        let general = record
            .log
            .iter()
            .filter(|line| line.at >= began && line.fields["pod"].is_null());
        story.extend(general.map(|line| format!("{:10.2} {line}\n", line.at)));
        drop(record);

        let line = format!("{} ({:.0} s) {}", scenario.name, now() - began, cx.facts());
        let verdict = match &result {
            Ok(()) => format!("ok     {}", line.trim_end()),
            Err(error) => format!("FAILED {}\n       {error:#}", line.trim_end()),
        };
        let details: String = story
            .lines()
            .filter(|_| result.is_err())
            .map(|line| format!("\n       {line}"))
            .collect();
        println!("{verdict}{details}");
        let outcome = result.map_err(|error| format!("{error:#}"));
        self.outcomes().insert(scenario.name.clone(), outcome);
        Ok(std::fs::write(
            self.dir.join(format!("{}.txt", scenario.name)),
            format!("{verdict}\n{story}"),
        )?)
    }

    pub fn fail_unless_run(&self, scenario: &Scenario) {
        self.outcomes()
            .entry(scenario.name.clone())
            .or_insert_with(|| {
                println!("FAILED {} (not run)", scenario.name);
                Err("not run".to_owned())
            });
    }

    pub fn save_log(&self, cluster: &Cluster) -> Result<()> {
        let log: String = cluster
            .record
            .lock()
            .log
            .iter()
            .map(|line| format!("{:8.2} {line}\n", line.at))
            .collect();
        Ok(std::fs::write(
            self.dir
                .join(format!("agent@{}.log", cluster.lab.variant.name)),
            log,
        )?)
    }

    /// Prints the closing lines, and returns whether all passed. They repeat each failure's
    /// reason, because a CI log may keep only its end.
    pub fn close(self) -> bool {
        let all = self.outcomes();
        let failed: Vec<_> = all
            .iter()
            .filter_map(|(name, outcome)| Some((name, outcome.as_ref().err()?)))
            .collect();
        println!(
            "\ntook {:.0} s; each scenario's history is in {}",
            now(),
            self.dir.display()
        );
        for (name, why) in &failed {
            println!("failed: {name}: {why}");
        }
        println!(
            "{} passed, {} failed",
            all.len() - failed.len(),
            failed.len()
        );
        failed.is_empty()
    }
}

pub fn list(boots: &[Boot]) {
    for boot in boots {
        for (number, wave) in (1..).zip(&boot.waves) {
            println!(
                "{}",
                format!(
                    "lab {}, wave {number} {}",
                    boot.variant.name,
                    wave.values.join(" ")
                )
                .trim_end()
            );
            wave.scenarios
                .iter()
                .for_each(|scenario| println!("  {}", scenario.name));
        }
    }
}
