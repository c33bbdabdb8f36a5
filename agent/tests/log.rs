//! The daemon's log, seen from outside the process. With no cluster in its environment the agent
//! logs its start and fails, before it looks at any cgroup.

use std::io::{self, Write};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use serde_json::Value;

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

fn agent() -> Command {
    let mut agent = Command::new(env!("CARGO_BIN_EXE_memlift"));
    agent.env_clear().args([
        "agent",
        "--node-name=node",
        "--namespace=memlift",
        "--heartbeat=unused",
        "--log-format=json",
    ]);
    agent
}

#[test]
fn the_last_lines_and_the_fatal_error_are_written_before_the_exit() {
    let output = agent().output().unwrap();
    let log = String::from_utf8(output.stdout).unwrap();
    let level = |line: &str| serde_json::from_str::<Value>(line).unwrap()["level"].clone();
    assert_eq!(Vec::from_iter(log.lines().map(level)), ["INFO", "ERROR"]);
    assert!(log.contains("Helm chart"), "{log}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_full_pipe_holds_up_neither_the_main_thread_nor_the_exit() {
    let (_unread, mut pipe) = io::pipe().unwrap();
    let capacity = fcntl(&pipe, FcntlArg::F_GETPIPE_SZ).unwrap();
    pipe.write_all(&vec![b'\n'; capacity as usize]).unwrap();
    let mut agent = agent()
        .stdout(pipe.try_clone().unwrap())
        .stderr(pipe)
        .spawn()
        .unwrap();

    let deadline = Instant::now() + TIMEOUT;
    while agent.try_wait().unwrap().is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(20));
    }
    agent.kill().unwrap();
    assert_eq!(agent.wait().unwrap().code(), Some(1), "it hung on its log");
}
