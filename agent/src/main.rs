//! memlift keeps containers from being OOM-killed by raising their memory in place.
//! `ARCHITECTURE.md` has the map.

mod daemon;
mod heartbeat;
mod host;
mod k8s;
mod keeper;
mod mailbox;
mod node_lock;
mod report;
mod signals;
mod standby;

use clap::{CommandFactory, Parser, Subcommand};
use memlift_options::{AgentOptions, KeeperOptions};

use report::log::run_logged;

/// Keeps Kubernetes containers from being OOM-killed by raising their memory in place.
#[derive(Debug, Parser)]
#[command(name = "memlift", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Inspect(memlift_cli::Command),
    /// Protect this node's opted-in containers
    Agent(Box<AgentOptions>),
    /// Let held containers go if the agent stops responding
    Keeper(KeeperOptions),
    /// Do nothing, as the process of the reserve pod
    #[command(hide = true)]
    Reserve,
}

fn main() -> anyhow::Result<()> {
    match Cli::parse_from(memlift_cli::command_first(std::env::args_os().collect())).command {
        Command::Agent(options) => {
            std::process::exit(run_logged(&options.log, || daemon::run(&options))?)
        }
        Command::Keeper(options) => std::process::exit(run_logged(&options.log, || {
            keeper::run(&options.heartbeat)
        })?),
        Command::Inspect(command) => std::process::exit(memlift_cli::run(command, Cli::command())),
        Command::Reserve => Ok(signals::Termination::catch()?.wait()?),
    }
}
