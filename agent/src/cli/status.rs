//! `status`: one row for each container that concerns memlift.

use k8s_openapi::api::core::v1::Pod;
use memlift_policy::Bytes;
use serde::Serialize;

use super::api::{Server, labelled};
use super::failure::{Exit, Failure};
use super::install::Install;
use super::options::{Format, StatusOptions};
use super::page::{self, Cell, Page, Tone, cell, plain, quantity};
use super::pods::{Appraised, UNFINISHED};
use super::standing::{self, Standing};
use super::witness::Witnesses;

const NONE: &str = "-";

#[derive(Serialize)]
struct Report {
    containers: Vec<Standing>,
    notes: Vec<String>,
}

pub async fn run(options: &StatusOptions) -> Result<Exit, Failure> {
    let server = Server::connect(&options.connection).await?;
    let install = Install::find(&server).await?;
    let namespace = options
        .namespace
        .as_deref()
        .unwrap_or(server.client.default_namespace());
    let (api, place) = if options.all_namespaces {
        (server.all(), "all namespaces".to_owned())
    } else {
        (server.within(namespace), format!("namespace {namespace}"))
    };
    let filter = labelled(options.selector.as_deref()).fields(UNFINISHED);
    let appraise =
        |pod: Pod| Some(Appraised::new(&pod, &install)).filter(Appraised::is_of_interest);
    let pods = server
        .list(&format!("list pods in {place}"), api, filter, appraise)
        .await?;
    let witnesses = Witnesses::gather(&server, &install, &pods).await;
    let mut report = Report {
        containers: pods
            .iter()
            .flat_map(|pod| standing::of(pod, &witnesses))
            .collect(),
        notes: witnesses.notes,
    };
    if report.containers.is_empty() {
        let matching = if options.selector.is_some() {
            "matching "
        } else {
            ""
        };
        report.notes.push(format!(
            "Found no {matching}pod that is opted in, looking in {place}. \
             To opt in, annotate a pod's template with memlift.io/enabled: \"true\"."
        ));
    }
    if options.output == Format::Json {
        page::print_json(&report)?;
    } else {
        table(&report.containers, options).print()?;
        page::print_notes(&report.notes);
    }
    Ok(Exit::Success)
}

fn table(containers: &[Standing], options: &StatusOptions) -> Page {
    let mut headings = vec![
        "NAMESPACE",
        "POD",
        "CONTAINER",
        "BASELINE",
        "LIMIT",
        "CEILING",
    ];
    if options.output == Format::Wide {
        headings.extend(["PINNED", "PEAK", "PRESSURE", "SUGGESTED", "NODE"]);
    }
    headings.extend(["STATE", "WHY"]);
    let headings = headings
        .iter()
        .map(|heading| cell(heading, Tone::Heading))
        .collect();
    let rows: Vec<Vec<Cell>> = std::iter::once(headings)
        .chain(
            containers
                .iter()
                .map(|container| row(container, options.output)),
        )
        .map(|mut row: Vec<Cell>| row.split_off(usize::from(!options.all_namespaces)))
        .collect();
    let mut page = Page::default();
    if !containers.is_empty() {
        page.table("", &rows);
    }
    page
}

fn row(container: &Standing, format: Format) -> Vec<Cell> {
    let text = |text: Option<String>| plain(text.as_deref().unwrap_or(NONE));
    let size = |size: Option<Bytes>| text(size.map(quantity));
    let mut row = vec![
        plain(&container.namespace),
        plain(&container.pod),
        plain(&container.container),
        size(container.baseline),
        size(container.limit),
        size(container.ceiling),
    ];
    if format == Format::Wide {
        row.extend([
            size(container.pinned),
            size(container.peak),
            text(
                container
                    .pressure
                    .map(|share| format!("{:.0}%", share * 100.0)),
            ),
            size(container.suggested_limit),
            text(container.node.clone()),
        ]);
    }
    let (state, tone) = container.state.label();
    row.extend([
        cell(state, tone),
        plain(container.why.as_deref().unwrap_or_default()),
    ]);
    row
}
