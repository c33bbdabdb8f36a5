//! `explain`: a pod's status and Events, told in order, and what to change.

mod advice;
mod death;
mod events;
mod timeline;

use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;

use crate::api::Server;
use crate::failure::{Exit, Failure};
use crate::install::Install;
use crate::live::LiveState;
use crate::options::{ExplainFormat, ExplainOptions};
use crate::page::{self, Cell, Page, Tone, cell, plain, quantity};
use crate::pods::CheckedPod;
use crate::summary::{self, ContainerSummary};
use death::{Cause, Death};
use events::{Events, Source};
use timeline::Entry;

#[derive(Serialize)]
struct Report {
    namespace: String,
    pod: String,
    node: Option<String>,
    containers: Vec<ContainerSummary>,
    timeline: Vec<Entry>,
    deaths: Vec<Death>,
    advice: Vec<String>,
    notes: Vec<String>,
    unread: Vec<Source>,
}

pub async fn run(options: &ExplainOptions) -> Result<Exit, Failure> {
    let server = Server::connect(&options.connection).await?;
    let namespace = options
        .namespace
        .as_deref()
        .unwrap_or(server.client.default_namespace());
    let (name, pods) = (&options.pod, server.within::<Pod>(namespace));
    let action = format!("get pods in namespace {namespace}");
    let pod = server.get(&action, pods, name).await?.ok_or_else(|| {
        Failure::NoSuchPod(format!("no such pod: {name} in namespace {namespace}"))
    })?;
    let install = Install::find(&server).await?;
    let checked = CheckedPod::new(&pod, &install);
    let (events, live) = tokio::join!(
        Events::read(&server, &pod),
        LiveState::gather(&server, &install, std::slice::from_ref(&checked)),
    );
    let containers = summary::of(&checked, &live);
    let deaths = deaths(&pod, &events);
    let (unread, why_unread): (Vec<_>, Vec<_>) = events.unread.iter().cloned().unzip();
    let report = Report {
        namespace: namespace.to_owned(),
        pod: name.clone(),
        node: checked.node,
        timeline: timeline::of(&pod, &events, &deaths),
        advice: what_to_change(&containers, &deaths, &events),
        containers,
        deaths,
        notes: [live.notes, why_unread].concat(),
        unread,
    };
    if options.output == ExplainFormat::Json {
        page::print_json(&report)?;
    } else {
        page::print_notes(&report.notes);
        text_page(&report).print()?;
    }
    Ok(Exit::Success)
}

fn deaths(pod: &Pod, events: &Events) -> Vec<Death> {
    let mut deaths = death::all(pod, events);
    for death in &mut deaths {
        if let (Cause::Sigkill, Some(name)) = (death.cause, &death.container)
            && !events.unread.is_empty()
        {
            death.message = format!(
                "Container {name} was killed with SIGKILL (exit code 137). \
                 The Events that could say by whom could not be read."
            );
        }
    }
    deaths
}

fn what_to_change(
    containers: &[ContainerSummary],
    deaths: &[Death],
    events: &Events,
) -> Vec<String> {
    let gaps = events.unread.iter().map(|(_, why)| {
        format!("{why} Memory trouble may be missing above, so ask again once they can be read.")
    });
    let more: Vec<String> = gaps.collect();
    let mut lines = advice::of(containers, deaths, events);
    // The all-clear, which is the advice on nothing, holds only if there is no more to say.
    if !more.is_empty() && lines == advice::of(&[], &[], events) {
        lines.clear();
    }
    [lines, more].concat()
}

fn text_page(report: &Report) -> Page {
    let mut page = Page::default();
    let node = report.node.as_ref().map(|node| format!(" on node {node}"));
    let title = format!(
        "Pod {}/{}{}",
        report.namespace,
        report.pod,
        node.unwrap_or_default()
    );
    page.line(&title, Tone::Heading);
    page.table(
        "  ",
        &report
            .containers
            .iter()
            .map(summary_row)
            .collect::<Vec<_>>(),
    );
    page.section("What happened (UTC)");
    let entry = |entry: &Entry| {
        let time = entry.time.0.strftime("%Y-%m-%d %H:%M:%S").to_string();
        let again = match entry.count {
            ..=1 => String::new(),
            count => format!(" (the last of {count} times)"),
        };
        vec![
            plain(&time),
            cell(&format!("{}{again}", entry.message), entry.tone),
        ]
    };
    page.table("  ", &report.timeline.iter().map(entry).collect::<Vec<_>>());
    page.section("What to change");
    for advice in &report.advice {
        page.line(&format!("  {advice}"), Tone::Plain);
    }
    page
}

fn summary_row(container: &ContainerSummary) -> Vec<Cell> {
    let sizes = [
        ("limit", container.limit),
        (
            "baseline",
            container
                .baseline
                .filter(|_| container.baseline != container.limit),
        ),
        ("ceiling", container.ceiling),
        ("pinned", container.pinned),
        ("peak", container.peak),
    ];
    let mut sizes: Vec<String> = sizes
        .into_iter()
        .filter_map(|(name, size)| Some(format!("{name} {}", quantity(size?))))
        .collect();
    if container.limit.is_none() {
        sizes.push("no memory limit".into());
    }
    let (state, tone) = container.state.label();
    let why = container
        .why
        .as_ref()
        .map(|why| format!(": {why}"))
        .unwrap_or_default();
    vec![
        plain(&container.container),
        plain(&sizes.join(", ")),
        cell(&format!("{state}{why}"), tone),
    ]
}
