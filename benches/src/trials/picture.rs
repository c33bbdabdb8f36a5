//! Puts the conductor's trace of one burst and the agent's log on one time line.

use anyhow::{Context, Result};

use super::catches::raised_at;
use super::flight::Flight;
use super::log::Log;
use crate::results::Picture;
use crate::site::conductor::Limits;
use crate::site::{MIB, Site};

/// Seconds traced before the burst, and after the kubelet has applied its raise.
pub const BORDER: f64 = 0.15;

pub fn of(site: &Site, flight: &Flight, log: &Log) -> Result<Picture> {
    let span = flight.span().context("the traced burst hung")?;
    let lines = site.conductor.lines(&flight.load.name(), 0.0);
    let mib = |bytes: f64| bytes / MIB as f64;
    let usage: Vec<(f64, f64)> = lines
        .iter()
        .filter(|line| line.kind == "current")
        .filter_map(|line| Some((line.node_time - span.start, mib(*line.values.first()?))))
        .collect();
    let (&(first, _), &(last, _)) = usage
        .first()
        .zip(usage.last())
        .context("the burst left no trace")?;

    let mut limits: Vec<(f64, Limits)> = lines
        .iter()
        .filter_map(|line| Some((line.node_time - span.start, Limits::of(line)?)))
        .filter(|(at, _)| *at <= last)
        .collect();
    limits.drain(
        ..limits
            .partition_point(|(at, _)| *at <= first)
            .saturating_sub(1),
    );
    let entries = log.of(&flight.load, &(span.start..span.start + last));
    let patches = entries.iter().filter(|entry| entry.step == "patched");
    let raises = patches
        .zip(flight.raises(site))
        .filter_map(|(patched, limit)| {
            let at = raised_at(&lines, patched.at, limit, site.conductor.page)?;
            Some((at - span.start, mib(limit as f64)))
        });
    let cell = flight.trial.cell;
    let series = |file: fn(Limits) -> f64| {
        limits
            .iter()
            .map(move |(at, now)| (at.max(first), mib(file(*now))))
    };
    Ok(Picture {
        cell,
        usage,
        high: series(Limits::lowest_high)
            .map(|(at, mib)| (at, mib.is_finite().then_some(mib)))
            .collect(),
        max: series(Limits::lowest_max).collect(),
        limit: [(first, cell.limit_mib as f64)]
            .into_iter()
            .chain(raises)
            .collect(),
        steps: entries
            .iter()
            .map(|entry| (entry.at - span.start, entry.step.clone()))
            .collect(),
    })
}
