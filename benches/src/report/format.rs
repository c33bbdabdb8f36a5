//! Markdown tables, and estimates as text.

use crate::stats::Estimate;

/// Empty without rows.
pub fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows
        .into_iter()
        .map(|row| format!("| {} |\n", row.join(" | ")))
        .collect();
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "| {} |\n|{}\n{rows}",
        head.join(" | "),
        "---|".repeat(head.len())
    )
}

fn interval(estimate: Option<Estimate>, show: impl Fn(f64) -> String) -> String {
    let Some(Estimate {
        value, low, high, ..
    }) = estimate
    else {
        return "–".into();
    };
    let bound = |bound: Option<f64>| bound.map_or("?".into(), &show);
    format!("{} [{}, {}]", show(value), bound(low), bound(high))
}

pub fn milliseconds(estimate: Option<Estimate>) -> String {
    interval(estimate, |value| {
        format!("{:.*}", usize::from(value < 0.1), value * 1e3)
    })
}

pub fn ratio(estimate: Option<Estimate>) -> String {
    interval(estimate, |value| format!("{value:.2}"))
}

pub fn percent(estimate: Option<Estimate>) -> String {
    interval(estimate, |value| format!("{:.1}%", value * 100.0))
}
