//! Child processes with a deadline.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::clock::wait_for;

/// A child that is killed, with its own children, when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.process_group(0).spawn();
        Ok(Self(child.with_context(|| {
            format!("cannot run {}", describe(command))
        })?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let group = format!("kill -KILL -{}", self.0.id());
            let _ = Command::new("sh").args(["-c", &group]).status();
            let _ = self.0.wait();
        }
    }
}

/// Runs `command` on `input` and returns its output. `progress` sees its last line of stderr.
pub fn run(
    command: &mut Command,
    input: &str,
    seconds: u32,
    progress: &dyn Fn(&str),
) -> Result<String> {
    // Files, not pipes: a daemon that inherits a pipe would keep it open for ever.
    let (mut stdin, mut stdout) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let stderr = tempfile::NamedTempFile::new()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    command
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(Stdio::from(stderr.reopen()?));
    let mut process = Process::spawn(command)?;
    let what = describe(command);
    let status = wait_for(&what, seconds, || {
        read(&mut stderr.reopen()?)?.lines().last().map(progress);
        Ok(process.0.try_wait()?)
    })?;
    ensure!(
        status.success(),
        "{what}: {status}: {}",
        read(&mut stderr.reopen()?)?.trim()
    );
    read(&mut stdout)
}

fn read(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    format!(
        "`{}`",
        words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, seconds: u32) -> Result<String> {
        run(
            Command::new("sh").args(["-c", script]),
            "input",
            seconds,
            &|_| (),
        )
    }

    #[test]
    fn input_reaches_the_command_and_output_comes_back() {
        assert_eq!(shell("cat", 30).unwrap(), "input");
    }

    #[test]
    fn a_failure_carries_stderr() {
        let error = shell("printf 'no %s' luck >&2; exit 3", 30).unwrap_err();
        assert!(error.to_string().contains("no luck"), "{error}");
    }

    #[test]
    fn a_hung_command_ends_at_its_deadline() {
        let error = shell("sleep 600", 0).unwrap_err();
        assert!(error.to_string().contains("in vain"), "{error}");
    }
}
