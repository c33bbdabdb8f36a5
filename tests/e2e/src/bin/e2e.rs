//! Runs the end-to-end scenarios on the lab. It takes the options of `cargo test`.

use std::process::ExitCode;

use libtest_mimic::Arguments;
use memlift_e2e::kit::lab::Lifetime;

fn main() -> anyhow::Result<ExitCode> {
    let keep = std::env::var_os("KEEP_LAB").is_some_and(|value| value == "1");
    memlift_e2e::runner::run(Arguments::from_args(), Lifetime { reuse: keep, keep })
}
