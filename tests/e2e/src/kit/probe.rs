//! The stream from `tests/lab/probe.c`: cgroups, workloads' reports and memlift's logs come in,
//! and gates go out. It does not pass through the API server or the kubelet, so it outlives both.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Stdio};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use memlift_invariants::Limits;
use serde_json::{Value, json};

use super::clock::{Time, now, wait_until};
use super::command::Process;
use super::lab::Lab;
use super::pod_state::text;
use super::record::{Cgroup, LogLine, Record, Report, SharedRecord};
use super::sample::{Level, Sample};

pub struct Probe {
    gates: ChildStdin,
    record: SharedRecord,
    _ssh: Process,
}

impl Probe {
    pub fn start(lab: &Lab, record: &SharedRecord) -> Result<Self> {
        let mut ssh = Process::spawn(
            lab.command(&["probe"])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped()),
        )?;
        let gates = ssh.0.stdin.take().context("the probe has no stdin")?;
        let stream = BufReader::new(ssh.0.stdout.take().context("the probe has no stdout")?);
        let shared = record.clone();
        std::thread::spawn(move || {
            let mut reader = Reader::new();
            for line in stream.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                if reader.read(&line, now(), &mut shared.lock()).is_none() {
                    eprintln!("the probe sent a line that makes no sense: {line}");
                }
            }
        });
        let probe = Self {
            gates,
            record: record.clone(),
            _ssh: ssh,
        };
        probe.catch_up()?;
        Ok(probe)
    }

    pub fn open_gate(&self, name: &str) -> Result<()> {
        (&self.gates)
            .write_all(format!("{name}\n").as_bytes())
            .context("the probe has ended")
    }

    /// Waits until the record holds all that has happened so far.
    pub fn catch_up(&self) -> Result<()> {
        let asked = now();
        wait_until("the probe to report", 30, || {
            self.record.lock().probed_until >= asked
        })
    }
}

/// Moves the node's timestamps onto the run's clock.
struct Reader {
    /// The least delay seen is the best guess of the clocks' difference.
    offset: f64,
    latest: Time,
}

impl Reader {
    /// Lets the guess rise again, in case the node's clock runs slow.
    const DRIFT_PER_TICK: f64 = 0.001;

    fn new() -> Self {
        Self {
            offset: f64::INFINITY,
            latest: 0.0,
        }
    }

    fn read(&mut self, line: &str, received: Time, record: &mut Record) -> Option<()> {
        let (stamp, rest) = line.split_once(' ')?;
        let stamp: f64 = stamp.parse().ok()?;
        self.offset = self.offset.min(received - stamp);
        self.latest = self.latest.max(stamp + self.offset);
        let at = self.latest;
        if rest == "tick" {
            record.probed_until = at;
            self.offset += Self::DRIFT_PER_TICK;
            return Some(());
        }
        let (kind, rest) = rest.split_once(' ')?;
        let (subject, rest) = rest.split_once(' ')?;
        match kind {
            "cgroup" => {
                let (id, numbers) = rest.split_once(' ')?;
                let sample = sample(at, numbers)?;
                let new = || Cgroup {
                    id: id.to_owned(),
                    pod_uid: subject.to_owned(),
                    samples: Vec::new(),
                    gone: None,
                };
                record
                    .cgroups
                    .entry(id.to_owned())
                    .or_insert_with(new)
                    .samples
                    .push(sample);
            }
            // A cgroup can go before its first sample.
            "gone" => record
                .cgroups
                .get_mut(rest)
                .into_iter()
                .for_each(|cgroup| cgroup.gone = Some(at)),
            "say" => record.reports.push(Report {
                at,
                from: subject.to_owned(),
                text: rest.to_owned(),
            }),
            "log" => record.log.push(self.log_line(subject, rest)?),
            _ => return None,
        }
        Some(())
    }

    /// The runtime puts a time, a stream and a flag before each line.
    fn log_line(&self, container: &str, line: &str) -> Option<LogLine> {
        let mut parts = line.splitn(4, ' ');
        let (written, body) = (parts.next()?, parts.nth(2)?);
        let entry = serde_json::from_str::<Value>(body)
            .ok()
            .filter(|entry| entry["fields"].is_object());
        let entry =
            entry.unwrap_or_else(|| json!({"timestamp": written, "fields": {"message": body}}));
        let stamp: Timestamp = entry["timestamp"].as_str()?.parse().ok()?;
        Some(LogLine {
            at: stamp.as_duration().as_secs_f64() + self.offset,
            container: container.to_owned(),
            level: text(&entry["level"]).to_owned(),
            fields: entry["fields"].clone(),
        })
    }
}

fn sample(at: Time, fields: &str) -> Option<Sample> {
    let fields: Vec<_> = fields.split(' ').collect();
    let (own, rest) = fields.split_first_chunk()?;
    let (pod, [oom_kills]) = rest.split_first_chunk()? else {
        return None;
    };
    Some(Sample {
        at,
        own: level(own)?,
        pod: level(pod)?,
        oom_kills: oom_kills.parse().ok()?,
    })
}

fn level([max, high, current, mark]: &[&str; 4]) -> Option<Level> {
    let size = |field: &str| Some(u64::try_from(field.parse::<i64>().ok()?).ok());
    let (max, mark) = (size(max)?, (*mark != "-").then(|| mark.replace(',', " ")));
    let by_mark = max.map(|max| Limits::new(max, None, mark.as_deref(), 0));
    Some(Level {
        max,
        limit: by_mark.map(|it| it.limit),
        by_kubelet: by_mark.map(|it| it.by_kubelet),
        high: size(high)?,
        current: size(current)??,
        marked: mark.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_arrives_late_keeps_the_time_at_which_it_was_sampled() {
        let (mut reader, mut record) = (Reader::new(), Record::default());
        reader
            .read("1000.000 say uid/app started", 5.0, &mut record)
            .unwrap();
        reader
            .read(
                "1002.000 cgroup uid id 4096 -1 1024 - 8192 6144 2048 3,6144,0,8192,0,6144,4096 0",
                9.5,
                &mut record,
            )
            .unwrap();
        let expected = Sample {
            at: 7.0,
            own: Level {
                max: Some(4096),
                limit: Some(4096),
                by_kubelet: Some(4096),
                high: None,
                current: 1024,
                marked: false,
            },
            pod: Level {
                max: Some(8192),
                limit: Some(6144),
                by_kubelet: Some(4096),
                high: Some(6144),
                current: 2048,
                marked: true,
            },
            oom_kills: 0,
        };
        assert_eq!(record.cgroups["id"].samples, [expected]);
    }

    #[test]
    fn a_log_line_is_dated_by_its_writer_and_a_panic_is_kept() {
        let (mut reader, mut record) = (Reader::new(), Record::default());
        let json =
            r#"{"timestamp":"1970-01-01T00:00:08Z","level":"INFO","fields":{"step":"caught"}}"#;
        for body in [json, "thread 'engine' panicked"] {
            let line = format!("10.000 log agent 1970-01-01T00:00:09Z stdout F {body}");
            reader.read(&line, 110.0, &mut record).unwrap();
        }
        assert_eq!(
            (record.log[0].at, text(&record.log[0].fields["step"])),
            (108.0, "caught")
        );
        assert_eq!(record.log[1].fields["message"], "thread 'engine' panicked");
    }
}
