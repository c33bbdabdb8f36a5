//! The commands for people. They only read, and what they say of a pod is the policy's verdict.
//!
//! ```text
//! api ─▶ install, pods, agents, books ─▶ witness ─▶ standing ─▶ status, explain, doctor ─▶ page
//! ```

mod agents;
mod api;
mod books;
mod doctor;
mod explain;
mod failure;
mod install;
mod options;
mod page;
mod pods;
mod standing;
mod status;
mod witness;

use std::io::Write;
use std::path::PathBuf;

use clap_complete::Shell;

use failure::{Exit, Failure};
pub use options::{Command, command_first};

/// Returns the exit code. `grammar` is the whole command line, for completion.
pub fn run(command: Command, grammar: clap::Command) -> i32 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Failure::Other(format!("cannot start: {error}")));
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command, grammar));
        // A name lookup that outlived its deadline must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let exit = outcome.unwrap_or_else(|failure| {
        // With stderr closed, the exit code is all that is left to say.
        let _ = writeln!(
            std::io::stderr(),
            "error: {}",
            page::safe(&failure.to_string())
        );
        failure.exit()
    });
    exit as i32
}

async fn dispatch(command: Command, grammar: clap::Command) -> Result<Exit, Failure> {
    match command {
        Command::Status(options) => status::run(&options).await,
        Command::Explain(options) => explain::run(&options).await,
        Command::Doctor(options) => doctor::run(&options).await,
        Command::Completion { shell } => completion(shell, grammar),
    }
}

fn completion(shell: Shell, mut grammar: clap::Command) -> Result<Exit, Failure> {
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = called
        .file_name()
        .unwrap_or("memlift".as_ref())
        .to_string_lossy();
    // The generator panics when its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, name.as_ref(), &mut script);
    let mut script = String::from_utf8_lossy(&script).into_owned();
    if shell == Shell::Bash {
        // It spells a hyphen in the name in two ways, and then no subcommand's case matches.
        script = script.replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
    }
    page::emit(&script)?;
    Ok(Exit::Success)
}
