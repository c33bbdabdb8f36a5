//! Turns results into Markdown and SVG. It measures nothing, so it can be run again at any time.

mod chart;
mod figures;
mod format;
mod plots;
mod tables;
mod targets;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::results::Results;
pub use tables::survival_tables;
pub use targets::targets_table;

pub const FILE: &str = "report.md";

pub fn write(results: &Results, dir: &Path) -> Result<()> {
    let mut drawn = Vec::new();
    for (name, chart) in plots::all(results) {
        if let Some(svg) = chart.svg()? {
            fs::write(dir.join(format!("{name}.svg")), svg)?;
            drawn.push((name, chart.title));
        }
    }
    let pictures = |part: &str| -> String {
        let own = drawn.iter().filter(|(name, _)| name.starts_with(part));
        own.map(|(name, title)| format!("\n![{title}]({name}.svg)\n"))
            .collect()
    };
    let notes = results
        .notes
        .iter()
        .map(|(topic, note)| format!("- {topic}: {note}\n"));
    let failures = results.failures.iter().map(|failure| {
        format!(
            "- **failed** in {}: {}\n",
            failure.part,
            failure.error.replace('\n', " ")
        )
    });
    let sections = [
        ("Targets", targets_table(results)),
        (
            "Apply latency",
            tables::latency(results) + &pictures("latency"),
        ),
        ("Survival", survival_tables(results) + &pictures("survival")),
        (
            "Footprint while idle",
            tables::idle(results) + &pictures("soak"),
        ),
        ("Footprint at scale", tables::scale(results)),
        (
            "API load, worked out for 5,000 nodes",
            tables::api_load(results),
        ),
        (
            "Slack, simulated on synthetic workloads",
            tables::slack(results) + &pictures("slack"),
        ),
        ("Runs", notes.chain(failures).collect()),
    ];
    let mut page = "# Benchmarks\n\nBrackets hold 95% confidence intervals. A `?` is a bound that so few samples cannot give.\n".to_owned();
    for (title, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        page += &format!("\n## {title}\n\n{body}");
    }
    Ok(fs::write(dir.join(FILE), page)?)
}
