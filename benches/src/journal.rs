//! Shows progress, and keeps the results on disk as they arrive.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_e2e::kit::clock::now;

use crate::results::{FILE, Results, Run};

/// After this many failures with no sample between them, something is broken for good.
const PATIENCE: u32 = 4;

pub struct Journal {
    pub results: Results,
    pub dir: PathBuf,
    /// The key of this run in the results.
    pub run: u64,
    part: String,
    failures_in_a_row: u32,
    bar: ProgressBar,
}

impl Journal {
    pub fn new(dir: &Path, results: Results) -> Result<Self> {
        fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {wide_msg}")?;
        let bar = ProgressBar::new_spinner().with_style(style);
        bar.enable_steady_tick(Duration::from_millis(500));
        Ok(Self {
            results,
            dir: dir.into(),
            run: SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
            part: "setup".into(),
            failures_in_a_row: 0,
            bar,
        })
    }

    pub fn begin(&mut self, part: &str) {
        (self.part, self.failures_in_a_row) = (part.into(), 0);
    }

    /// A line that stays, and that a log file gets too.
    pub fn say(&self, text: &str) {
        let seconds = now() as u64;
        self.bar.suspend(|| {
            eprintln!(
                "{:02}:{:02} {}: {text}",
                seconds / 60,
                seconds % 60,
                self.part
            )
        });
        self.show(text);
    }

    pub fn show(&self, text: &str) {
        self.bar.set_message(format!("{}: {text}", self.part));
    }

    pub fn this_run(&mut self) -> &mut Run {
        self.results.runs.entry(self.run).or_default()
    }

    pub fn record(&mut self, change: impl FnOnce(&mut Results)) -> Result<()> {
        change(&mut self.results);
        self.failures_in_a_row = 0;
        self.save()
    }

    /// Records a failure and goes on, unless the run is interrupted or nothing works any more.
    pub fn tolerate<T>(&mut self, attempt: Result<T>) -> Result<Option<T>> {
        let error = match attempt {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        ensure_not_interrupted()?;
        self.failures_in_a_row += 1;
        if self.failures_in_a_row > PATIENCE {
            return Err(error.context("too many failures in a row"));
        }
        self.fail(&error).map(|()| None)
    }

    pub fn fail(&mut self, error: &anyhow::Error) -> Result<()> {
        self.say(&format!("FAILED: {error:#}"));
        let failure = format!("{}: {error:#}", self.part);
        self.this_run().failures.push(failure);
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        let draft = self.dir.join("results.json.new");
        fs::write(&draft, serde_json::to_vec(&self.results)?)?;
        Ok(fs::rename(draft, self.dir.join(FILE))?)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
