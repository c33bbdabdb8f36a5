//! Puts the parts in an order that lets them share a boot, an agent and the soak's half hour.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_e2e::kit::lab::{Lab, Lifetime, Variant, repository};

use crate::footprint::calls::Counter;
use crate::footprint::{Soak, scale};
use crate::journal::Journal;
use crate::options::{Part, Run, Tune};
use crate::results::{FILE, Results};
use crate::site::{Site, lab};
use crate::survival::plan;
use crate::{latency, report, slack, survival};

const CGROUPFS: (&str, &str) = ("LAB_CGROUP_DRIVER", "cgroupfs");
const VARIANTS: &[Variant] = &[
    Variant {
        name: "raise, spaced, on 1.33",
        ..Variant::V1_33
    },
    Variant {
        name: "raise, spaced, with cgroupfs",
        settings: &[CGROUPFS],
        ..Variant::SMALL
    },
];
/// One boot that tries both.
const SMOKE_VARIANTS: &[Variant] = &[Variant {
    name: "raise, spaced, on 1.33 with cgroupfs",
    settings: &[Variant::V1_33.settings[0], CGROUPFS],
    ..Variant::SMALL
}];
/// Seconds kept for the last batch to end and the lab to go down.
const WINDING_UP: f64 = 75.0;

pub fn run(options: &Run) -> Result<()> {
    let default = if options.smoke {
        "target/bench-smoke"
    } else {
        "target/bench"
    };
    let dir = options.out.clone().unwrap_or(PathBuf::from(default));
    let earlier = if dir.join(FILE).exists() {
        Results::read(&dir)?
    } else {
        Results::default()
    };
    let mut journal = Journal::new(&dir, earlier)?;
    let mut parts = options.parts.clone();
    if parts.is_empty() {
        parts.extend(
            Part::value_variants()
                .iter()
                .filter(|part| !(options.reuse_lab && **part == Part::Variants)),
        );
    }
    if options.elsewhere.is_some() {
        for part in parts.extract_if(.., |part| {
            matches!(part, Part::Variants | Part::Footprint | Part::Scale)
        }) {
            journal.note(
                &name(part),
                &format!(
                    "{} cannot run on another cluster: it needs the lab",
                    name(part)
                ),
            );
        }
    }
    let mut runner = Runner {
        options,
        parts,
        journal,
        broken: Vec::new(),
        cleared: Vec::new(),
    };
    let outcome = runner.all();
    let Runner {
        journal, broken, ..
    } = runner;
    journal.save()?;
    report::write(&journal.results, &dir)?;
    let (table, failures) = (
        report::targets_table(&journal.results),
        journal.results.failures.len(),
    );
    drop(journal);
    println!(
        "{table}\nThe report is {}.",
        dir.join(report::FILE).display()
    );
    if failures > 0 {
        println!("It lists {failures} failures.");
    }
    outcome?;
    ensure!(
        broken.is_empty(),
        "these parts did not finish: {}",
        broken.join(", ")
    );
    Ok(())
}

pub fn tune(options: &Tune) -> Result<()> {
    ensure_image()?;
    let mut journal = Journal::new(&options.out, Results::default())?;
    let site = boot(
        &journal,
        Variant::STANDARD,
        Lifetime {
            reuse: true,
            keep: true,
        },
        false,
    )?;
    journal.say("installing memlift");
    lab::install(&site)?;
    journal.begin("survival");
    let trials = plan::chosen(&options.cells, &options.arms, options.runs);
    let outcome = survival::run(&site, &mut journal, trials, f64::INFINITY);
    let tables = report::survival_tables(&journal.results);
    drop(journal);
    println!("{tables}");
    outcome
}

fn name(part: Part) -> String {
    format!("{part:?}").to_lowercase()
}

fn ensure_image() -> Result<()> {
    ensure!(
        repository().join(lab::ARCHIVE).is_file(),
        "{} is missing: run `make image`",
        lab::ARCHIVE
    );
    Ok(())
}

fn boot(journal: &Journal, variant: Variant, lifetime: Lifetime, smoke: bool) -> Result<Site> {
    journal.say(&format!("starting the lab ({})", variant.name));
    let site = Site::on_lab(Lab::start(variant, lifetime, &|line| journal.show(line))?)?;
    journal.say("warming the guest's memory");
    lab::warm(site.lab()?, if smoke { 512 } else { variant.memory_mib })?;
    Ok(site)
}

struct Runner<'a> {
    options: &'a Run,
    parts: Vec<Part>,
    journal: Journal,
    broken: Vec<String>,
    cleared: Vec<Part>,
}

impl Runner<'_> {
    fn wants(&self, parts: &[Part]) -> bool {
        parts.iter().any(|part| self.parts.contains(part))
    }

    fn all(&mut self) -> Result<()> {
        let (options, smoke) = (self.options, self.options.smoke);
        if options.elsewhere.is_none()
            && self.wants(&[Part::Survival, Part::Footprint, Part::Scale])
        {
            ensure_image()?;
        }
        self.part(Part::Slack, None, |journal| slack::run(journal, smoke))?;
        for &variant in if smoke { SMOKE_VARIANTS } else { VARIANTS } {
            self.part(Part::Variants, None, |journal| {
                let site = boot(journal, variant, Lifetime::default(), smoke)?;
                journal.note(&format!("variants, {}", variant.name), &site.describe()?);
                latency::run_variant(&site, journal, variant.name, smoke)
            })?;
        }
        if !self.wants(&[Part::Latency, Part::Survival, Part::Footprint, Part::Scale]) {
            return Ok(());
        }
        self.journal.begin("setup");
        let lifetime = Lifetime {
            reuse: options.reuse_lab,
            keep: options.reuse_lab || options.keep_lab,
        };
        let site = match &options.elsewhere {
            Some(elsewhere) => Site::elsewhere(elsewhere)?,
            None => boot(&self.journal, Variant::STANDARD, lifetime, smoke)?,
        };
        self.on(&site)
    }

    fn on(&mut self, site: &Site) -> Result<()> {
        let smoke = self.options.smoke;
        self.part(Part::Scale, Some(site), |journal| {
            scale::run(site, journal, smoke)
        })?;
        // Before the soak, which counts the bursts that are added during it.
        self.clear(Part::Survival);
        let mut counter = None;
        self.part(Part::Footprint, Some(site), |_| {
            lab::uninstall(site)?;
            counter = Some(Counter::start(site)?);
            Ok(())
        })?;
        if site.lab().is_ok() && self.wants(&[Part::Survival, Part::Footprint]) {
            self.journal.begin("setup");
            self.journal.say("installing memlift");
            lab::install(site)?;
        }
        let mut soak = None;
        if let Some(counter) = counter {
            self.part(Part::Footprint, None, |journal| {
                soak.insert(Soak::begin(site, journal, counter)?)
                    .measure_idle(site, journal, smoke)
            })?;
        }
        let outcome = self.during(site, soak.as_ref());
        soak.map_or(Ok(()), |soak| soak.record(site, &mut self.journal))
            .and(outcome)
    }

    fn during(&mut self, site: &Site, soak: Option<&Soak>) -> Result<()> {
        let smoke = self.options.smoke;
        let deadline = f64::from(self.options.minutes) * 60.0 - WINDING_UP;
        self.part(Part::Latency, Some(site), |journal| {
            latency::run(site, journal, smoke)
        })?;
        self.part(Part::Survival, Some(site), |journal| {
            survival::run(site, journal, plan::standard(smoke), deadline)
        })?;
        soak.map_or(Ok(()), |soak| {
            self.part(Part::Footprint, None, |journal| {
                soak.fill(site, journal, smoke)
            })
        })
    }

    /// Runs `work` if its part was asked for. Only an interruption stops the parts after it.
    fn part(
        &mut self,
        part: Part,
        site: Option<&Site>,
        work: impl FnOnce(&mut Journal) -> Result<()>,
    ) -> Result<()> {
        if !self.wants(&[part]) {
            return Ok(());
        }
        self.clear(part);
        self.journal.begin(&name(part));
        if let Some(site) = site {
            let kind = if self.options.smoke {
                "a smoke test, "
            } else {
                ""
            };
            self.journal
                .note(&name(part), &format!("{kind}{}", site.describe()?));
        }
        if let Err(error) = work(&mut self.journal) {
            ensure_not_interrupted()?;
            self.broken.push(name(part));
            self.journal.fail(&error)?;
        }
        Ok(())
    }

    /// Drops a part's earlier results, once, as it is about to replace them.
    fn clear(&mut self, part: Part) {
        if !self.wants(&[part]) || self.cleared.contains(&part) {
            return;
        }
        self.cleared.push(part);
        let results = &mut self.journal.results;
        match part {
            Part::Latency | Part::Variants | Part::Survival if self.options.append => return,
            Part::Latency => results.latency.clear(),
            Part::Variants => results.variants.clear(),
            Part::Survival => (results.bursts, results.bare) = Default::default(),
            Part::Footprint => {
                (results.idle, results.soak, results.soak_calls) = Default::default()
            }
            Part::Scale => results.scale.clear(),
            Part::Slack => results.slack.clear(),
        }
        results
            .failures
            .retain(|failure| failure.part != name(part));
        results
            .notes
            .retain(|topic, _| !topic.starts_with(&name(part)));
    }
}
