//! Finds the nodes on which no raise fits, and sizes both cures from the pods that run there.

use memlift_api::{Bytes, Quantity};
use memlift_policy::Config;

use super::findings::{Check, Findings, Verdict};
use super::linux_node::LinuxNode;
use super::raises::Need;
use super::survey::Survey;
use crate::failure::Failure;
use crate::room::is_full;

/// The most to propose, as one part in so many of a node. A reserve is paid for on every node.
const RESERVE_PARTS: u64 = 10;
const OVERCOMMIT_PARTS: u64 = 4;
const ROUND_SIZE: Bytes = Bytes::mib(64);

#[derive(Clone, Copy, PartialEq)]
enum Room {
    Left,
    OnlyOvercommit,
    Full,
}

pub fn check(nodes: &[LinuxNode], survey: &Survey, findings: &mut Findings) {
    let raises = survey.cluster_pods.as_ref().ok().map(|pods| &pods.raises);
    let need = |node: &LinuxNode| raises.and_then(|raises| raises.on(node));
    let mut short = Vec::new();
    for node in nodes {
        let verdict = match room(node, survey) {
            Err(failure) => Verdict::failed(failure),
            Ok(Room::Left) => Verdict::ok("there is room for raises"),
            Ok(Room::OnlyOvercommit) if !need(node).is_some_and(|need| need.needs_reserve) => {
                Verdict::ok("the node's memory is all requested, but raises can be overcommitted")
            }
            Ok(room) => {
                short.push((node, room));
                continue;
            }
        };
        findings.add_for(&node.name, Check::Room, verdict);
    }
    let needs: Vec<(Need, Bytes)> = (short.iter())
        .filter_map(|(node, _)| Some((need(node)?, node.view.allocatable)))
        .collect();
    let config = &survey.install.settings.config;
    let (reserve, overcommit) = (reserve(&needs, config), overcommit(&needs, config));
    for (node, room) in short {
        let verdict = match room {
            Room::OnlyOvercommit => Verdict::warning(
                "the node has no room to raise its pods that are Guaranteed or have pod-level \
                 resources, which cannot be overcommitted",
                &reserve,
            ),
            _ => Verdict::warning(
                "the node has no room for a raise",
                format!("{reserve} {overcommit}"),
            ),
        };
        findings.add_for(&node.name, Check::Room, verdict);
    }
}

fn room<'a>(node: &LinuxNode, survey: &'a Survey) -> Result<Room, &'a Failure> {
    // An agent also knows how much memory is really free.
    let state = survey.state(&node.name);
    let (room, to_overcommit) = match state.filter(|it| it.unsupported.is_none()) {
        Some(state) => (state.room, state.overcommit.room),
        None => (
            survey
                .cluster_pods
                .as_ref()?
                .requests
                .room(&node.name, node.view),
            survey
                .install
                .settings
                .config
                .overcommit
                .of(node.view.allocatable),
        ),
    };
    Ok(match (is_full(room), is_full(to_overcommit)) {
        (false, _) => Room::Left,
        (true, false) => Room::OnlyOvercommit,
        (true, true) => Room::Full,
    })
}

/// `needs` come with their nodes' allocatable memory.
fn reserve(needs: &[(Need, Bytes)], config: &Config) -> String {
    let wanted = needs.iter().map(|(need, _)| need.largest);
    let (size, covers) = match proposal(wanted, needs, RESERVE_PARTS) {
        None => return "Set the chart's reserve, which keeps memory free on every node.".into(),
        Some((size, _)) if size <= config.reserve => {
            return format!(
                "The chart's reserve of {} is used up here, or its pod is waiting for room.",
                config.reserve
            );
        }
        Some((size, Covers::All)) => (
            size,
            "enough for any one container here to reach its ceiling",
        ),
        Some((size, Covers::Part)) => (size, "a tenth of the smallest of these nodes"),
    };
    let size = Quantity::from(size);
    format!("Set the chart's reserve={size} ({covers}), which keeps that much free on every node.")
}

fn overcommit(needs: &[(Need, Bytes)], config: &Config) -> String {
    let wanted = needs.iter().map(|(need, _)| need.burstable);
    let is_set = |size| {
        needs
            .iter()
            .all(|(_, node)| config.overcommit.of(*node) >= size)
    };
    let (size, covers) = match proposal(wanted, needs, OVERCOMMIT_PARTS) {
        None if needs.is_empty() => {
            return "For Burstable pods, you can set its overcommit instead.".into();
        }
        None => {
            return "The chart's overcommit would not help, because the pods here are Guaranteed or have \
                    pod-level resources."
                .into();
        }
        Some((size, _)) if is_set(size) => {
            return "The chart's overcommit is used up here, or too little memory is really free."
                .into();
        }
        Some((size, Covers::All)) => (
            size,
            "enough for all Burstable pods here to reach their ceilings",
        ),
        Some((size, Covers::Part)) => (size, "a quarter of the smallest of these nodes"),
    };
    let size = Quantity::from(size);
    format!(
        "Or set overcommit={size} ({covers}), which lends idle memory at no cost, but can get the \
         borrower evicted."
    )
}

enum Covers {
    All,
    Part,
}

/// A round size that covers the most that is `wanted`, but no more than one in `parts` of any node.
fn proposal(
    wanted: impl Iterator<Item = Bytes>,
    needs: &[(Need, Bytes)],
    parts: u64,
) -> Option<(Bytes, Covers)> {
    let wanted = wanted.max().filter(|size| *size > Bytes::ZERO)?;
    let wanted = (wanted + ROUND_SIZE - Bytes(1)).floor_to(ROUND_SIZE);
    let smallest_node = needs.iter().map(|(_, allocatable)| *allocatable).min()?;
    let most = smallest_node
        .scaled(1, parts)
        .floor_to(ROUND_SIZE)
        .max(ROUND_SIZE);
    Some(if wanted <= most {
        (wanted, Covers::All)
    } else {
        (most, Covers::Part)
    })
}
