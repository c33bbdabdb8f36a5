//! Runs the binary with an empty environment, a kubeconfig of its own and a timeout.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use memlift_mock_api::{Cluster, MockApi};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_memlift");
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// The context `other` differs only in its namespace.
pub fn command(url: &str, words: &str, directory: &Path) -> Command {
    let context = |name: &str, namespace: &str| json!({"name": name, "context": {"cluster": "mock", "user": "me", "namespace": namespace}});
    let kubeconfig = json!({
        "current-context": "mock",
        "clusters": [{"name": "mock", "cluster": {"server": url}}],
        "users": [{"name": "me", "user": {}}],
        "contexts": [context("mock", "shop"), context("other", "elsewhere")],
    });
    let path = directory.join("kubeconfig");
    fs::write(&path, kubeconfig.to_string()).unwrap();
    let mut command = Command::new(BINARY);
    command
        .env_clear()
        .args(words.split(' '))
        .arg("--kubeconfig")
        .arg(path);
    command
}

pub fn finish(command: &mut Command, stdout: Option<Stdio>) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let [out, err] = ["out", "err"].map(|name| directory.path().join(name));
    command.stdout(stdout.unwrap_or_else(|| File::create(&out).unwrap().into()));
    let mut child = command.stderr(File::create(&err).unwrap()).spawn().unwrap();
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > TIMEOUT {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Outcome {
        code: child
            .wait()
            .unwrap()
            .code()
            .expect("it hung, or a signal ended it"),
        stdout: fs::read_to_string(out).unwrap_or_default(),
        stderr: fs::read_to_string(err).unwrap(),
    }
}

pub fn at(url: &str, words: &str, environment: &[(&str, &str)]) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    finish(
        command(url, words, directory.path()).envs(environment.iter().copied()),
        None,
    )
}

pub trait Run {
    /// Runs one command against a server of its own.
    fn run(self, words: &str) -> Outcome;
}

impl Run for Cluster {
    fn run(self, words: &str) -> Outcome {
        at(&MockApi::start(self).url, words, &[])
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
pub fn fails(outcome: &Outcome, code: i32, cause: &str) {
    assert_eq!(outcome.code, code, "{outcome:?}");
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.lines().count()),
        ("", 1),
        "{outcome:?}"
    );
    assert_has(&outcome.stderr, cause);
}
