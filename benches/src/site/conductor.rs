//! The line to `guest/conductor.c`, which runs on the node.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_e2e::kit::clock::{Time, now};
use memlift_e2e::kit::command::Process;

#[derive(Clone, Debug)]
pub struct Line {
    /// When it arrived, on the harness's clock.
    pub at: Time,
    /// When it was written, on the node's wall clock.
    pub node_time: f64,
    pub kind: String,
    pub name: String,
    pub values: Vec<f64>,
}

impl Line {
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        Some(Self {
            at: now(),
            kind: words.next()?.into(),
            name: words.next()?.into(),
            node_time: words.next()?.parse().ok()?,
            values: words.filter_map(|word| word.parse().ok()).collect(),
        })
    }
}

#[derive(Default)]
struct Heard {
    lines: Mutex<Vec<Line>>,
    ended: AtomicBool,
}

impl Heard {
    fn lock(&self) -> MutexGuard<'_, Vec<Line>> {
        self.lines.lock().expect("no holder panics")
    }
}

pub struct Conductor {
    process: Process,
    heard: Arc<Heard>,
}

impl Conductor {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let output = process.0.stdout.take().context("no pipe")?;
        let heard = Arc::new(Heard::default());
        let ear = heard.clone();
        thread::spawn(move || {
            for text in BufReader::new(output).lines().map_while(Result::ok) {
                let line = Line::parse(&text);
                ear.lock().extend(line);
            }
            ear.ended.store(true, Ordering::Relaxed);
        });
        let conductor = Self { process, heard };
        conductor.round_trip()?;
        Ok(conductor)
    }

    pub fn order(&self, verb: &str, name: &str, rest: &str) -> Result<()> {
        let mut input = self.process.0.stdin.as_ref().context("no pipe")?;
        input
            .write_all(format!("{verb} {name} {rest}\n").as_bytes())
            .context("the conductor has ended")
    }

    /// Sends an order and waits for its answer, a line of the kind `answer`.
    pub fn ask(&self, verb: &str, name: &str, rest: &str, answer: &str) -> Result<Line> {
        let sent = now();
        self.order(verb, name, rest)?;
        let line = self.wait(name, sent, 30.0, |line| {
            [answer, "missing"].contains(&&*line.kind)
        })?;
        let line = line.with_context(|| format!("the conductor did not answer `{verb} {name}`"))?;
        ensure!(
            line.kind == answer,
            "the conductor cannot find {name} or its cgroup"
        );
        Ok(line)
    }

    pub fn round_trip(&self) -> Result<f64> {
        let sent = now();
        Ok(self.ask("ping", "-", "", "pong")?.at - sent)
    }

    /// What has been heard about `name` since a time, oldest first.
    pub fn lines(&self, name: &str, since: Time) -> Vec<Line> {
        let lines = self.heard.lock();
        let recent = &lines[lines.partition_point(|line| line.at < since)..];
        recent
            .iter()
            .filter(|line| line.name == name)
            .cloned()
            .collect()
    }

    /// The first wanted line since a time, or `None` once `seconds` have passed since then.
    pub fn wait(
        &self,
        name: &str,
        since: Time,
        seconds: f64,
        wanted: impl Fn(&Line) -> bool,
    ) -> Result<Option<Line>> {
        loop {
            let found = self.lines(name, since).into_iter().find(&wanted);
            if found.is_some() || now() > since + seconds {
                return Ok(found);
            }
            ensure_not_interrupted()?;
            ensure!(
                !self.heard.ended.load(Ordering::Relaxed),
                "the conductor has ended"
            );
            // Short, because the poller's patch waits on this.
            thread::sleep(Duration::from_millis(2));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::site::lab::compile;

    #[test]
    fn the_conductor_runs_a_burst_and_follows_a_mock_cgroup() -> Result<()> {
        let (programs, tree) = (compile()?, tempfile::tempdir()?);
        let cgroup = tree.path().join("kubepods.slice/pod1/cri-abc.scope");
        fs::create_dir_all(&cgroup)?;
        fs::write(cgroup.join("memory.max"), "1\n")?;
        fs::write(cgroup.join("memory.current"), "90\n")?;
        let program = |name: &str| Command::new(programs.path().join("bin").join(name));
        let socket = format!("memlift-bench-test-{}", std::process::id());
        let conductor = Conductor::start(program("conductor").arg(&socket).arg(tree.path()))?;
        let began = now();
        let load = Process::spawn(program("load").args([&socket, "p/c"]))?;
        let hear = |wanted: &dyn Fn(&Line) -> bool| {
            conductor
                .wait("p/c", began, 60.0, wanted)?
                .context("silence")
        };

        hear(&|line| line.kind == "hello")?;
        assert!(conductor.ask("watch", "p/c", "xyz", "watching").is_err());
        conductor.ask("watch", "p/c", "abc", "watching")?;
        fs::write(cgroup.join("memory.max"), "4096\n")?;
        hear(&|line| line.kind == "max" && line.values == [4096.0])?;
        conductor.ask("poll", "p/c", "80", "over")?;
        let done = conductor.ask("tell", "p/c", "burst 8 40 2", "done")?;
        assert!(done.values.len() == 3 && done.values[0] >= 0.19, "{done:?}");
        let usage = conductor.ask("usage", "load", &load.0.id().to_string(), "usage")?;
        assert_eq!(usage.values.len(), 4);
        drop(load);
        hear(&|line| line.kind == "gone").map(drop)
    }
}
