//! The line to `guest/conductor.c`, which runs on the node.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use memlift_e2e::kit::background::ensure_not_interrupted;
use memlift_e2e::kit::clock::{Time, now};
use memlift_e2e::kit::command::Process;

use crate::pace::sleep_until;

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

/// The files of a container and of its pod, in bytes. `max` is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max: f64,
    pub high: f64,
    pub pod_max: f64,
    pub pod_high: f64,
}

impl Limits {
    pub fn of(line: &Line) -> Option<Self> {
        match (&*line.kind, &line.values[..]) {
            ("limits", &[max, high, pod_max, pod_high]) => Some(Self {
                max,
                high,
                pod_max,
                pod_high,
            }),
            _ => None,
        }
    }

    /// Where the container is killed.
    pub fn lowest_max(self) -> f64 {
        self.max.min(self.pod_max)
    }

    /// Where the container is slowed.
    pub fn lowest_high(self) -> f64 {
        self.high.min(self.pod_high)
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
    /// The node's page size.
    pub page: u64,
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
        let mut conductor = Self {
            process,
            heard,
            page: 0,
        };
        let pong = conductor.ask("ping", "-", "", "pong")?;
        conductor.page = *pong.values.first().context("no page size")? as u64;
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

    /// Waits for a moment in which the node's CPUs are mostly idle, or for `seconds` at most.
    pub fn wait_for_calm(&self, seconds: f64) -> Result<()> {
        const MOMENT: f64 = 0.2;
        const MOSTLY: f64 = 0.75;
        let (end, read) = (now() + seconds, || self.ask("idle", "-", "", "idle"));
        let mut before = read()?;
        while now() < end {
            sleep_until(before.at + MOMENT)?;
            let after = read()?;
            if after.values[0] - before.values[0] >= MOSTLY * (after.node_time - before.node_time) {
                break;
            }
            before = after;
        }
        Ok(())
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

    pub fn limits(&self, name: &str) -> Option<Limits> {
        let lines = self.heard.lock();
        lines
            .iter()
            .rev()
            .filter(|line| line.name == name)
            .find_map(Limits::of)
    }

    /// Everything heard so far, as text.
    pub fn transcript(&self) -> String {
        let text = |line: &Line| {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs_f64(line.node_time);
            let time = humantime::format_rfc3339_micros(time);
            format!("{time} {} {} {:?}\n", line.name, line.kind, line.values)
        };
        self.heard.lock().iter().map(text).collect()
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
    fn the_conductor_runs_each_workload_and_follows_a_mock_cgroup() -> Result<()> {
        let (programs, tree) = (compile()?, tempfile::tempdir()?);
        let cgroup = tree.path().join("kubepods.slice/pod1/cri-abc.scope");
        fs::create_dir_all(&cgroup)?;
        for file in [
            "memory.max",
            "memory.high",
            "../memory.max",
            "../memory.high",
        ] {
            fs::write(cgroup.join(file), "max\n")?;
        }
        fs::write(cgroup.join("memory.current"), "90\n")?;
        let program = |name: &str| Command::new(programs.path().join("bin").join(name));
        let socket = format!("memlift-bench-test-{}", std::process::id());
        let conductor = Conductor::start(program("conductor").arg(&socket).arg(tree.path()))?;
        let began = now();
        let load = Process::spawn(program("load").args([&socket, "p/c"]).current_dir(&tree))?;
        let hear = |wanted: &dyn Fn(&Line) -> bool| {
            conductor
                .wait("p/c", began, 60.0, wanted)?
                .context("silence")
        };

        hear(&|line| line.kind == "hello")?;
        assert!(conductor.ask("watch", "p/c", "xyz", "watching").is_err());
        conductor.ask("watch", "p/c", "abc", "watching")?;
        fs::write(cgroup.join("../memory.max"), "4096\n")?;
        let lowered = hear(&|line| Limits::of(line).is_some_and(|now| now.lowest_max() == 4096.0))?;
        assert_eq!(Limits::of(&lowered).unwrap().lowest_high(), f64::INFINITY);
        conductor.ask("poll", "p/c", "80", "over")?;
        let port = conductor.ask("tell", "p/c", "serve", "serving")?.values[0];
        conductor.ask("tell", "p/c", &format!("fetch {port}"), "ok")?;
        conductor.order("trace", "p/c", "1")?;
        let done = conductor.ask("tell", "p/c", "burst 8 40 2", "done")?;
        assert!(done.values.len() == 2 && done.values[0] >= 0.19, "{done:?}");
        hear(&|line| line.kind == "current" && line.values == [90.0])?;
        assert!(conductor.ask("tell", "p/c", "worst", "worst")?.values[0] > 0.0);
        assert!(conductor.ask("tell", "p/c", "files 1 2", "done")?.values[0] > 0.0);
        let usage = conductor.ask("usage", "load", &load.0.id().to_string(), "usage")?;
        assert_eq!(usage.values.len(), 4);
        conductor.wait_for_calm(0.1)?;
        assert!(
            conductor
                .lines("-", began)
                .iter()
                .any(|line| line.kind == "idle")
        );
        drop(load);
        hear(&|line| line.kind == "gone").map(drop)
    }
}
