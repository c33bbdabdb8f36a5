//! memlift keeps containers from being OOM-killed by raising their memory in place.
//! `ARCHITECTURE.md` has the map.

mod cli;
mod config;
mod daemon;
mod engine;
mod heartbeat;
mod k8s;
mod keeper;
mod mailbox;
mod report;
mod signals;

use clap::Parser;

use config::{Cli, Command};

fn main() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Agent(options) => {
            report::log::init(&options.log);
            daemon::run(*options)
        }
        Command::Keeper(options) => {
            report::log::init(&options.log);
            keeper::run(&options.heartbeat)
        }
        Command::Inspect(command) => std::process::exit(cli::run(command)),
        Command::Reserve => Ok(signals::Termination::catch()?.wait()?),
    }
}
