//! All that was seen of one lab, with its history. The watches and the probe write it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::clock::{Time, now};
use super::pod_state::{PodState, text};
use super::sample::Sample;

#[derive(Default)]
pub struct Record {
    /// By UID.
    pub pods: BTreeMap<String, PodHistory>,
    /// By the runtime's container id.
    pub cgroups: BTreeMap<String, Cgroup>,
    pub events: Vec<Event>,
    pub node: Vec<(Time, Value)>,
    pub reports: Vec<Report>,
    pub log: Vec<LogLine>,
    /// The probe has reported everything up to this time.
    pub probed_until: Time,
}

pub struct PodHistory {
    /// Never empty.
    pub versions: Vec<(Time, PodState)>,
    pub deleted: Option<Time>,
}

/// One run of one container.
#[derive(Clone, Debug)]
pub struct Cgroup {
    pub id: String,
    pub pod_uid: String,
    /// Never empty. Each sample holds until the next.
    pub samples: Vec<Sample>,
    pub gone: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Time,
    pub uid: String,
    pub pod_uid: String,
    pub reason: String,
    /// memlift's code for the cause; empty if there is none.
    pub code: String,
    pub message: String,
    pub count: u64,
}

/// A line from a workload, such as `started` or `done`.
#[derive(Clone, Debug)]
pub struct Report {
    pub at: Time,
    /// `<pod uid>/<container>`
    pub from: String,
    pub text: String,
}

/// A line from the agent or the keeper.
#[derive(Clone, Debug)]
pub struct LogLine {
    pub at: Time,
    pub container: String,
    pub level: String,
    /// A line that is not JSON becomes the field `message`.
    pub fields: Value,
}

#[derive(Clone, Default)]
pub struct SharedRecord(Arc<Mutex<Record>>);

impl SharedRecord {
    pub fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Record {
    pub fn add_pod(&mut self, pod: Value) {
        let state = PodState(Arc::new(pod));
        let history = self.pods.entry(state.uid().to_owned());
        history
            .or_insert(PodHistory {
                versions: Vec::new(),
                deleted: None,
            })
            .versions
            .push((now(), state));
    }

    pub fn add_event(&mut self, event: &Value) {
        let (uid, count) = (
            text(&event["metadata"]["uid"]),
            event["count"].as_u64().unwrap_or(1),
        );
        match self.events.iter_mut().find(|known| known.uid == uid) {
            Some(known) => known.count = count,
            None => self.events.push(Event {
                at: now(),
                uid: uid.to_owned(),
                pod_uid: text(&event["involvedObject"]["uid"]).to_owned(),
                reason: text(&event["reason"]).to_owned(),
                code: text(&event["metadata"]["annotations"]["memlift.io/code"]).to_owned(),
                message: text(&event["message"]).to_owned(),
                count,
            }),
        }
    }

    /// The latest version of each pod that still exists.
    pub fn live_pods(&self) -> impl Iterator<Item = &PodState> {
        self.pods
            .values()
            .filter(|pod| pod.deleted.is_none())
            .map(PodHistory::latest)
    }
}

impl PodHistory {
    pub fn latest(&self) -> &PodState {
        &self.versions[self.versions.len() - 1].1
    }
}

impl Report {
    /// A number that `hog` gives with a step, such as `took` or `longest_stall`.
    pub fn number(&self, key: &str) -> Option<f64> {
        let mut fields = self.text.split(' ').filter_map(|it| it.split_once('='));
        fields.find(|(name, _)| *name == key)?.1.parse().ok()
    }
}

impl Cgroup {
    pub fn latest(&self) -> Sample {
        self.samples[self.samples.len() - 1]
    }

    /// The most time spent held under any one limit, up to `until`.
    pub fn longest_hold(&self, until: Time) -> f64 {
        let ends = self
            .samples
            .iter()
            .skip(1)
            .map(|next| next.at)
            .chain([self.gone.unwrap_or(until)]);
        let (mut longest, mut held, mut limit) = (0.0f64, 0.0, None);
        for (sample, end) in self.samples.iter().zip(ends) {
            if sample.own.limit != limit {
                (held, limit) = (0.0, sample.own.limit);
            }
            if sample.is_held() {
                held += end - sample.at;
                longest = longest.max(held);
            }
        }
        longest
    }
}

impl std::fmt::Display for LogLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.container, self.level, self.fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kit::sample::Level;

    fn cgroup(samples: &[(Time, u64, Option<u64>, u64)]) -> Cgroup {
        let sample = |&(at, max, high, current)| Sample {
            at,
            own: Level {
                max: Some(max),
                limit: Some(max),
                by_kubelet: Some(max),
                high,
                current,
                marked: true,
            },
            pod: Level::default(),
            oom_kills: 0,
        };
        Cgroup {
            id: String::new(),
            pod_uid: String::new(),
            samples: samples.iter().map(sample).collect(),
            gone: None,
        }
    }

    #[test]
    fn held_time_adds_up_across_a_release_under_one_limit() {
        let twice = cgroup(&[
            (0.0, 100, Some(90), 95),
            (3.0, 100, None, 95),
            (5.0, 100, Some(90), 95),
        ]);
        assert_eq!(twice.longest_hold(9.0), 7.0);
    }

    #[test]
    fn held_time_starts_again_when_memory_arrives() {
        let raised = cgroup(&[(0.0, 100, Some(90), 95), (3.0, 200, Some(180), 190)]);
        assert_eq!(raised.longest_hold(5.0), 3.0);
    }
}
