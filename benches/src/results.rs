//! The raw samples, as `results.json` holds them. Times are in seconds.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub const FILE: &str = "results.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    /// Where and when each part ran, or why it did not.
    pub notes: BTreeMap<String, String>,
    pub failures: Vec<Failure>,
    pub latency: Vec<Patch>,
    pub variants: Vec<Patch>,
    pub bursts: Vec<Burst>,
    /// Bare patches between the bursts, to `memory.max`.
    pub bare: Vec<f64>,
    pub idle: Vec<Idle>,
    pub soak: Vec<Usage>,
    pub soak_calls: Option<Calls>,
    pub scale: Vec<Scale>,
    pub slack: Vec<Slack>,
}

impl Results {
    pub fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let read = || -> Result<Self> { Ok(serde_json::from_slice(&fs::read(&path)?)?) };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub part: String,
    pub error: String,
}

/// One resize, timed from just before it was sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Patch {
    pub case: String,
    pub reply: f64,
    pub kernel: f64,
    pub status: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Arm {
    None,
    Large,
    Poller,
    Memlift,
}

impl Arm {
    pub const ALL: [Self; 4] = [Self::None, Self::Large, Self::Poller, Self::Memlift];

    pub fn label(self) -> &'static str {
        match self {
            Self::None => "no agent",
            Self::Large => "large limit",
            Self::Poller => "100 ms poller",
            Self::Memlift => "memlift",
        }
    }
}

/// One kind of burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub limit_mib: u64,
    /// MiB a second, or unthrottled.
    pub rate: Option<u64>,
    pub threads: u64,
}

impl Cell {
    /// Eightfold would take minutes at a slow rate, and more than a node from a large limit.
    pub fn is_eightfold(self) -> bool {
        self.rate.is_none() && self.limit_mib <= 512
    }

    pub fn peak_mib(self) -> u64 {
        if self.is_eightfold() {
            self.limit_mib * 8
        } else {
            self.limit_mib * 3 / 2
        }
    }

    pub fn ceiling_mib(self) -> u64 {
        self.limit_mib * if self.is_eightfold() { 10 } else { 2 }
    }

    pub fn takes_ten_seconds_to_the_limit(self) -> bool {
        self.rate.is_some_and(|rate| self.limit_mib >= 10 * rate)
    }

    pub fn rate_label(self) -> String {
        self.rate
            .map_or("unthrottled".into(), |rate| format!("{rate} MiB/s"))
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}Mi → {}Mi, {}",
            self.limit_mib,
            self.peak_mib(),
            self.rate_label()
        )?;
        if self.threads > 1 {
            write!(f, ", {} threads", self.threads)?;
        }
        Ok(())
    }
}

impl FromStr for Cell {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let [limit, rate, threads] = text.split(':').collect::<Vec<_>>()[..] else {
            bail!("expected LIMIT_MIB:MIB_PER_S:THREADS, such as 256:max:16");
        };
        let cell = Self {
            limit_mib: limit.parse()?,
            rate: (rate != "max").then(|| rate.parse()).transpose()?,
            threads: threads.parse()?,
        };
        ensure!(
            (16..=4096).contains(&cell.limit_mib),
            "the limit must be 16 to 4096 MiB"
        );
        ensure!(
            (1..=256).contains(&cell.threads),
            "there must be 1 to 256 threads"
        );
        ensure!(cell.rate != Some(0), "write `max` for no throttle");
        Ok(cell)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// `over_high` is the kernel's count of times above the brake line.
    Survived {
        took: f64,
        longest_stall: f64,
        over_high: Option<u64>,
    },
    Killed,
    Hung,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Burst {
    pub cell: Cell,
    pub arm: Arm,
    pub fate: Fate,
    /// Each higher `memory.max` that the kernel was given.
    pub limits_mib: Vec<u64>,
    /// Each of memlift's patches, in order: `None` for one that followed no catch.
    pub patches: Vec<Option<Catch>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catch {
    pub to_patch: f64,
    pub to_limit: Option<f64>,
}

/// One look at a process.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub at: f64,
    pub cpu: f64,
    pub resident_mib: f64,
    pub peak_mib: f64,
    pub anonymous_mib: f64,
}

/// A process over a window: its share of one CPU, and its memory at the end.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    pub cpu_share: f64,
    pub resident_mib: f64,
    pub anonymous_mib: f64,
}

/// The agent's requests in a window, as the API server counted them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Calls {
    pub seconds: f64,
    pub watches: f64,
    pub reads: f64,
    pub writes: f64,
    /// The bursts that memlift was sent in the window.
    pub bursts: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Idle {
    pub pods: usize,
    pub agent: Cost,
    pub keeper: Cost,
    pub kubelet: Cost,
    pub calls: Option<Calls>,
}

#[derive(Serialize, Deserialize)]
pub struct Scale {
    pub containers: usize,
    pub armed: usize,
    pub seconds: u32,
    pub agent: Cost,
}

/// One simulated day.
#[derive(Serialize, Deserialize)]
pub struct Slack {
    pub workload: String,
    pub arm: String,
    pub unused: f64,
    pub kills: usize,
    pub resizes: usize,
}
