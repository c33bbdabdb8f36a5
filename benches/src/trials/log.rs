//! The agent's log, in JSON.

use std::ops::Range;
use std::time::SystemTime;

use serde_json::Value;

use crate::site::pods::Load;
use crate::site::text;

/// A line about one container. Times are on the node's wall clock.
#[derive(Clone, Debug)]
pub struct Entry {
    pub at: f64,
    pub step: String,
    /// On a `patched` line that follows a catch.
    pub caught_at: Option<f64>,
}

/// Each entry with its container's name, as the conductor has it.
pub struct Log(Vec<(String, Entry)>);

impl Log {
    pub fn parse(lines: &str, namespace: &str) -> Self {
        let entry = |line: &str| {
            let line: Value = serde_json::from_str(line).ok()?;
            let fields = &line["fields"];
            let pod = text(&fields["pod"])
                .strip_prefix(namespace)?
                .strip_prefix('/')?;
            let logged = humantime::parse_rfc3339(text(&line["timestamp"])).ok()?;
            let at = logged
                .duration_since(SystemTime::UNIX_EPOCH)
                .ok()?
                .as_secs_f64();
            let entry = Entry {
                at,
                step: text(&fields["step"]).into(),
                caught_at: fields["since_caught_us"]
                    .as_f64()
                    .map(|micros| at - micros / 1e6),
            };
            Some((format!("{pod}/{}", text(&fields["container"])), entry))
        };
        Self(lines.lines().filter_map(entry).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, load: &Load, span: &Range<f64>) -> Vec<Entry> {
        let name = load.name();
        let own = self
            .0
            .iter()
            .filter(|(of, entry)| *of == name && span.contains(&entry.at));
        own.map(|(_, entry)| entry.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_burst_gets_only_its_own_lines() {
        let line = |second: u32, pod: &str, container: &str| {
            let fields = json!({"step": "patched", "pod": pod, "container": container, "since_caught_us": 250_000});
            json!({"timestamp": format!("1970-01-01T00:00:{second}.500000Z"), "fields": fields})
                .to_string()
        };
        let lines = [
            line(10, "n/p", "c0"),
            "text".into(),
            line(20, "n/p", "c1"),
            line(20, "n2/p", "c0"),
            line(21, "n/p", "c0"),
        ];
        let own = Log::parse(&lines.join("\n"), "n").of(&Load::new("p", 0), &(15.0..25.0));
        assert_eq!(
            own.iter()
                .map(|entry| (entry.at, entry.caught_at))
                .collect::<Vec<_>>(),
            [(21.5, Some(21.25))]
        );
    }
}
