//! Puts a pod's starts, Events and deaths in order.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;

use super::death::{Death, ended_runs, statuses};
use super::events::{EventSeries, Events};
use crate::page::Tone;

/// Events that the status, or memlift's own Events, tell better.
const ROUTINE: [&str; 8] = [
    "Scheduled",
    "Pulling",
    "Pulled",
    "Created",
    "Started",
    "Evicted",
    "ResizeStarted",
    "ResizeCompleted",
];

#[derive(Serialize)]
pub struct Entry {
    pub time: Time,
    /// An Event's reason, or `Created`, `Started`, `Completed` or `Died`.
    reason: String,
    pub message: String,
    pub count: i32,
    #[serde(skip)]
    pub tone: Tone,
}

impl Entry {
    fn once(time: &Time, reason: &str, message: String, tone: Tone) -> Self {
        Self {
            time: time.clone(),
            reason: reason.into(),
            message,
            count: 1,
            tone,
        }
    }

    fn of_event(event: &EventSeries, lead: &str) -> Self {
        Self {
            time: Time(event.last),
            reason: event.reason.clone(),
            message: format!("{lead}{}", event.message.trim()),
            count: event.count,
            tone: if event.is_warning {
                Tone::Warning
            } else {
                Tone::Plain
            },
        }
    }
}

pub fn of(pod: &Pod, events: &Events, deaths: &[Death]) -> Vec<Entry> {
    let created = pod.metadata.creation_timestamp.as_ref();
    let mut entries: Vec<Entry> = created
        .map(|time| Entry::once(time, "Created", "The pod was created.".into(), Tone::Plain))
        .into_iter()
        .collect();
    for status in statuses(pod) {
        let running = status
            .state
            .as_ref()
            .and_then(|state| state.running.as_ref());
        let starts = ended_runs(status)
            .map(|end| &end.started_at)
            .chain(running.map(|run| &run.started_at));
        entries.extend(starts.flatten().map(|time| {
            let message = format!("Container {} started.", status.name);
            Entry::once(time, "Started", message, Tone::Plain)
        }));
    }
    let notable = events.of_pod.iter().filter(|event| {
        let told = |death: &Death| death.oom_message.as_ref() == Some(&event.message);
        !ROUTINE.contains(&event.reason.as_str()) && !deaths.iter().any(told)
    });
    entries.extend(notable.map(|event| Entry::of_event(event, "")));
    let node_ooms = events.node_ooms.iter().flatten();
    entries.extend(
        node_ooms
            .filter(|event| created.is_none_or(|created| event.last >= created.0))
            .map(|event| Entry::of_event(event, "The node ran out of memory: ")),
    );
    entries.extend(deaths.iter().map(|death| {
        let message = death.oom_message.as_ref().unwrap_or(&death.message);
        Entry::once(&death.time, "Died", message.clone(), Tone::Bad)
    }));
    for status in statuses(pod) {
        let completions = ended_runs(status)
            .filter(|end| end.exit_code == 0)
            .filter_map(|end| end.finished_at.as_ref())
            .filter(|time| deaths.iter().all(|death| death.time != **time));
        entries.extend(completions.map(|time| {
            let message = format!("Container {} exited with code 0.", status.name);
            Entry::once(time, "Completed", message, Tone::Plain)
        }));
    }
    // Times are whole seconds, and a restart often shares one with the death before it.
    let restarts: Vec<&Time> = statuses(pod)
        .filter(|status| status.restart_count > 0)
        .filter_map(|status| status.state.as_ref()?.running.as_ref()?.started_at.as_ref())
        .collect();
    entries.sort_by_key(|entry| {
        (
            entry.time.0,
            entry.reason == "Started" && restarts.contains(&&entry.time),
        )
    });
    entries
}
