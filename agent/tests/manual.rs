//! The manual against the code, the chart and the tests that it cites.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use memlift_api::{BASELINE_KEY, Settings};

fn at(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(at(path)).unwrap()
}

/// What stands between backticks.
fn code_spans(page: &str) -> BTreeSet<String> {
    read(page)
        .split('`')
        .skip(1)
        .step_by(2)
        .map(String::from)
        .collect()
}

fn row(name: &str) -> Vec<String> {
    let page = read("docs/configuration.md");
    let line = page
        .lines()
        .find(|line| line.starts_with(&format!("| `{name}`")));
    let cells = line
        .unwrap_or_else(|| panic!("no row for {name}"))
        .trim_matches('|')
        .split('|');
    cells
        .map(|cell| cell.trim().trim_matches('`').to_owned())
        .collect()
}

/// Each key of values.yaml down to the second level, with its value.
fn chart_values() -> Vec<(String, String)> {
    let (mut parent, mut values) = (String::new(), Vec::new());
    for line in read("deploy/helm/memlift/values.yaml").lines() {
        let Some((key, value)) = line
            .split_once(':')
            .filter(|_| !line.trim_start().starts_with(['#', '-']))
        else {
            continue;
        };
        match key.len() - key.trim_start().len() {
            0 => {
                parent = key.to_owned();
                values.push((parent.clone(), value.trim().to_owned()));
            }
            2 => values.push((format!("{parent}.{}", key.trim()), value.trim().to_owned())),
            _ => {}
        }
    }
    values
}

#[test]
fn the_documented_flags_are_the_agents() {
    let help = Command::new(env!("CARGO_BIN_EXE_memlift"))
        .args(["agent", "--help"])
        .output()
        .unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    let flags = help.lines().filter_map(|line| {
        line.split_whitespace()
            .next()
            .filter(|word| word.starts_with("--"))
    });
    let documented = code_spans("docs/configuration.md")
        .into_iter()
        .filter(|span| span.starts_with("--"));
    assert_eq!(
        flags.map(String::from).collect::<BTreeSet<_>>(),
        documented.collect()
    );
}

#[test]
fn every_chart_value_is_documented() {
    let spans = code_spans("docs/configuration.md");
    for (key, _) in chart_values() {
        let parent = key.split('.').next().unwrap();
        let is_heading = spans
            .iter()
            .any(|span| span.starts_with(&format!("{key}.")));
        assert!(
            spans.contains(&key) || spans.contains(parent) || is_heading,
            "{key}"
        );
    }
}

#[test]
fn manual_chart_and_code_agree_on_the_defaults() {
    let default = |value: &str, annotation: &str| {
        let (_, in_chart) = chart_values()
            .into_iter()
            .find(|(key, _)| key == value)
            .unwrap();
        assert_eq!(row(value).last(), Some(&in_chart));
        assert_eq!(row(annotation).last(), Some(&in_chart));
        in_chart
    };
    let documented = Settings {
        max: default("defaults.max", "memlift.io/max").parse().unwrap(),
        brake: default("defaults.brake", "memlift.io/brake")
            .parse()
            .unwrap(),
        hold: default("defaults.hold", "memlift.io/hold").parse().unwrap(),
        lower_after: default("defaults.lowerAfter", "memlift.io/lower-after")
            .parse()
            .unwrap(),
    };
    assert_eq!(documented, Settings::default());
    assert_eq!(row(BASELINE_KEY)[0], BASELINE_KEY);
}

#[test]
fn every_event_reason_is_documented() {
    let source = read("agent/api/src/codes/reason.rs");
    let (_, rest) = source.split_once("pub enum Reason {").unwrap();
    let reasons: Vec<&str> = rest
        .split('}')
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.trim().strip_suffix(','))
        .collect();
    assert!(reasons.contains(&"MemoryRaised"));
    let spans = code_spans("docs/configuration.md");
    for reason in reasons {
        assert!(spans.contains(reason), "{reason}");
    }
}

fn sources_under(dir: &Path) -> String {
    let read = |path: PathBuf| {
        if path.is_dir() {
            sources_under(&path)
        } else {
            fs::read_to_string(path).unwrap()
        }
    };
    fs::read_dir(dir)
        .unwrap()
        .map(|entry| read(entry.unwrap().path()))
        .collect()
}

#[test]
fn every_test_that_the_safety_page_cites_exists() {
    let sources = ["tests/e2e/src/scenarios", "tests/sim/tests"]
        .map(|dir| sources_under(&at(dir)))
        .concat();
    let is_test = |span: &String| span.matches('_').count() >= 3 && !span.contains([' ', '.', '/']);
    let cited: Vec<String> = code_spans("docs/safety.md")
        .into_iter()
        .filter(is_test)
        .collect();
    assert!(!cited.is_empty());
    for name in cited {
        assert!(sources.contains(&format!("fn {name}(")), "{name}");
    }
}
