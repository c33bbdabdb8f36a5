//! Runs the end-to-end scenarios on the lab.

use std::process::ExitCode;

use memlift_e2e::runner::{self, Options, USAGE};

fn main() -> anyhow::Result<ExitCode> {
    match Options::parse(std::env::args().skip(1)) {
        Ok(options) if runner::run(&options)? => Ok(ExitCode::SUCCESS),
        Ok(_) => Ok(ExitCode::FAILURE),
        Err(error) => {
            eprintln!("{error}\n\n{USAGE}");
            Ok(ExitCode::from(2))
        }
    }
}
