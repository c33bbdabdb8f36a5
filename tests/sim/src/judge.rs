//! Runs a scenario with memlift and without, and compares.

use std::time::Duration;

use memlift_invariants::{Fate, Invariant, Violation, check_survival};

use crate::engine::Saboteur;
use crate::record::{ContainerRecord, Death, Record};
use crate::scenario::Scenario;
use crate::world::{Install, Tracing, run};

const HISTORY_LINES: usize = 30;

#[derive(Debug)]
pub struct Verdict<'a> {
    pub with: Record,
    pub without: Record,
    scenario: &'a Scenario,
    saboteur: Saboteur,
}

pub fn judge(scenario: &Scenario) -> Verdict<'_> {
    judge_sabotaged(scenario, Saboteur::default())
}

pub fn judge_sabotaged(scenario: &Scenario, saboteur: Saboteur) -> Verdict<'_> {
    let mut with = run(scenario, Install::With(saboteur), Tracing::Off);
    let without = run(scenario, Install::Without, Tracing::Off);
    for (pod, control) in with
        .pods
        .iter_mut()
        .zip(&without.pods)
        .filter(|(_, it)| it.scheduled)
    {
        for (container, control) in pod.containers.iter_mut().zip(&control.containers) {
            let breach = compare_fates(control, container).err();
            container.violations.extend(breach);
        }
    }
    Verdict {
        with,
        without,
        scenario,
        saboteur,
    }
}

/// Whatever lives without memlift lives with it.
///
/// This covers every container on the node, opted in or not, that is never killed in the run
/// without memlift, and every way to die: at its own limit or its pod's, by its liveness probe, by
/// the node's OOM killer, by eviction. A SIGKILL from the scenario counts in neither run.
///
/// One death is not laid at memlift's door. A workload that memlift saved goes on using memory
/// that its death would have freed, just as if it had requested that much from the start. If the
/// node had that memory to give (see [`Death`]), then it can run out only because something else
/// grew afterwards, and past what was booked for it: pods above their requests, or processes
/// outside all pods. No raise can rule that out unless it sets aside every neighbour's whole limit.
/// If memlift raised nothing, or lent memory that was not there, the death counts.
///
/// A raise also takes room in the scheduler's books. A pod that then goes to another node has not
/// died. Nor is a probe failure counted while agent and keeper are both dead, when nothing can
/// release a brake; [`Invariant::NoDisruption`] catches every other one.
fn compare_fates(without: &ContainerRecord, with: &ContainerRecord) -> Result<(), Violation> {
    let fate = |record: &ContainerRecord, counts: &dyn Fn(Death) -> bool| {
        let first = record.deaths.iter().find(|(_, death)| counts(*death));
        first.map_or(Fate::Lived, |(at, _)| Fate::Killed(*at))
    };
    let blamed = |death: Death| match death {
        Death::Sigkill => false,
        Death::Node { raises_backed } | Death::Evicted { raises_backed } => !raises_backed,
        Death::Probe => with
            .violations
            .iter()
            .any(|it| it.invariant == Invariant::NoDisruption),
        Death::OwnLimit | Death::PodLimit => true,
    };
    check_survival(
        fate(without, &|death| death != Death::Sigkill),
        fate(with, &blamed),
    )
}

impl Verdict<'_> {
    pub fn broken(&self) -> Vec<Invariant> {
        self.with
            .containers()
            .flat_map(|it| &it.violations)
            .map(|it| it.invariant)
            .collect()
    }

    /// The earliest violation and what led up to it.
    pub fn check(&self) -> Result<(), String> {
        let violations = self.with.pods.iter().enumerate().flat_map(|(pod, record)| {
            let containers = record.containers.iter().enumerate();
            containers
                .flat_map(move |(index, it)| it.violations.iter().map(move |it| (pod, index, it)))
        });
        match violations.min_by_key(|(_, _, violation)| violation.at) {
            Some((pod, index, violation)) => {
                Err(self.explain(pod, violation.at, &format!("c{index}: {violation}")))
            }
            None => Ok(()),
        }
    }

    /// A complaint about a pod, with the seed and the pod's history up to `at`.
    pub fn explain(&self, pod: usize, at: Duration, complaint: &str) -> String {
        let history = self.replay().history(Some(pod), at, HISTORY_LINES);
        format!("seed {}: p{pod} {complaint}\n{history}", self.scenario.seed)
    }

    /// Everything that happened with memlift.
    pub fn trace(&self) -> String {
        self.replay().history(None, Duration::MAX, usize::MAX)
    }

    /// Runs are deterministic, so only those that need a trace pay for one.
    fn replay(&self) -> Record {
        run(self.scenario, Install::With(self.saboteur), Tracing::On)
    }
}
