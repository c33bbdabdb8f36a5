//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::results::{Arm, Cell};

/// Measures the kubelet's apply latency, and memlift against it.
#[derive(Parser)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Measure, and write JSON, Markdown and plots
    Run(Run),
    /// Reinstall target/memlift.tar on the running lab, and run a few bursts
    Tune(Tune),
    /// Render the report again from results.json
    Report {
        #[arg(long, value_name = "DIR", default_value = "target/bench")]
        out: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Part {
    /// Apply latency
    Latency,
    /// Apply latency on 1.33 and with cgroupfs, which reboots the lab
    Variants,
    Survival,
    /// Idle cost and the soak
    Footprint,
    /// The agent over thousands of plain cgroups
    Scale,
    /// A simulated day, which needs no cluster
    Slack,
}

#[derive(Args)]
pub struct Run {
    /// The parts to run; they replace their own earlier results and no others [default: all]
    pub parts: Vec<Part>,
    /// [default: target/bench, or target/bench-smoke]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Take only a few samples of everything, to check the harness
    #[arg(long)]
    pub smoke: bool,
    /// Add to the earlier samples of latency, variants and survival
    #[arg(long)]
    pub append: bool,
    /// Stop sending bursts in time for the whole run to end within this
    #[arg(long, default_value_t = 90)]
    pub minutes: u32,
    /// Take over a running lab that has the right settings, and leave it up
    #[arg(long, conflicts_with = "kubeconfig")]
    pub reuse_lab: bool,
    /// Leave the lab up
    #[arg(long, conflicts_with = "kubeconfig")]
    pub keep_lab: bool,
    #[command(flatten)]
    pub elsewhere: Option<Elsewhere>,
}

/// All three or none: no cluster but the lab is ever used by default.
#[derive(Args)]
#[group(requires_all = ["kubeconfig", "node", "image"])]
pub struct Elsewhere {
    /// Use this file's current context instead of the lab
    #[arg(long, value_name = "FILE", required = false)]
    pub kubeconfig: PathBuf,
    /// The node to load there
    #[arg(long, required = false)]
    pub node: String,
    /// Your build of benches/guest/Dockerfile
    #[arg(long, required = false)]
    pub image: String,
}

#[derive(Args)]
pub struct Tune {
    /// LIMIT_MIB:MIB_PER_S:THREADS, with `max` for unthrottled
    #[arg(default_values = ["64:max:1", "64:max:16"])]
    pub cells: Vec<Cell>,
    #[arg(long, value_delimiter = ',', default_value = "memlift")]
    pub arms: Vec<Arm>,
    /// Bursts for each cell and arm
    #[arg(long, default_value_t = 6)]
    pub runs: usize,
    #[arg(long, value_name = "DIR", default_value = "target/bench-tune")]
    pub out: PathBuf,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elsewhere(line: &str) -> Result<bool, clap::Error> {
        let cli = Cli::try_parse_from(line.split(' '))?;
        Ok(matches!(cli.command, Command::Run(run) if run.elsewhere.is_some()))
    }

    #[test]
    fn another_cluster_must_be_named_in_full() {
        assert!(!elsewhere("bench run slack").unwrap());
        assert!(!elsewhere("bench tune").unwrap());
        assert!(elsewhere("bench run --kubeconfig k --node n --image i").unwrap());
        assert!(elsewhere("bench run --kubeconfig k").is_err());
        assert!(elsewhere("bench run --image i").is_err());
    }
}
