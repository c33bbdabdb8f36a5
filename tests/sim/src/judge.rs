//! Runs a scenario with memlift and without, and compares.

use std::time::Duration;

use memlift_invariants::{Fate, Invariant, check_survival};

use crate::checks::{Check, Failure};
use crate::engine::Saboteur;
use crate::record::{ContainerRecord, Death, Record};
use crate::scenario::Scenario;
use crate::units::whole_pages;
use crate::world::{Install, Tracing, run};

const HISTORY_LINES: usize = 30;

#[derive(Debug)]
pub struct Verdict<'a> {
    pub with: Record,
    pub without: Record,
    pub losses: Vec<Loss>,
    pub(crate) scenario: &'a Scenario,
    saboteur: Saboteur,
}

/// A container that dies with memlift and lives without it, whether or not memlift is to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub pod: usize,
    pub container: usize,
    pub at: Duration,
    pub death: Death,
}

pub fn judge(scenario: &Scenario) -> Verdict<'_> {
    judge_sabotaged(scenario, Saboteur::default())
}

pub fn judge_sabotaged(scenario: &Scenario, saboteur: Saboteur) -> Verdict<'_> {
    let mut with = run(scenario, Install::With(saboteur), Tracing::Off);
    let without = run(scenario, Install::Without, Tracing::Off);
    let mut losses = Vec::new();
    let short_anyway = without.pressure_spells > 0
        || without
            .containers()
            .flat_map(|it| &it.deaths)
            .any(|(_, it)| matches!(it, Death::Node { .. }));
    let first_resize = with
        .containers()
        .flat_map(|it| &it.resizes)
        .map(|it| it.at)
        .min();
    let by_chance = |at: Duration| short_anyway && first_resize.is_none_or(|first| at < first);
    for (pod, (record, control)) in with.pods.iter_mut().zip(&without.pods).enumerate() {
        let pairs = record.containers.iter_mut().zip(&control.containers);
        for (container, (record, control)) in pairs.enumerate() {
            // One that starts late, or crawls at the kubelet's line, may not have got that far yet.
            let needs = scenario
                .pods
                .get(pod)
                .map(|it| it.containers[container].workload.peak());
            let limit = control.spec.limit;
            if !lives(control) || (needs > Some(limit) && record.peak >= whole_pages(limit)) {
                continue;
            }
            let first = record.deaths.iter().find(|(_, it)| *it != Death::Sigkill);
            losses.extend(first.map(|&(at, death)| Loss {
                pod,
                container,
                at,
                death,
            }));
            let breach = check_survival(Fate::Lived, blamed_fate(record, by_chance)).err();
            record.violations.extend(breach);
        }
    }
    Verdict {
        with,
        without,
        losses,
        scenario,
        saboteur,
    }
}

/// One that never ran, because its pod found no room or its sidecar never started, has not lived.
fn lives(record: &ContainerRecord) -> bool {
    record.peak > 0 && record.deaths.iter().all(|(_, it)| *it == Death::Sigkill)
}

/// Whatever lives without memlift lives with it. What is excused here is still a [`Loss`].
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
/// If memlift lent memory that was not there, the death counts. Before its first resize that is so only
/// if the node does not run short without it too: who pays then is a matter of milliseconds.
///
/// A raise also takes room in the scheduler's books. A pod that then goes to another node has not
/// died, but someone else's raise may have to wait ([`Death::Deferred`]). Nor is a probe failure counted if the tripwire held the container while the agent was
/// down; [`Invariant::NoDisruption`] catches every other one.
///
/// [`Death::LeftFiles`] needs no agent, and whether two peaks meet there is a matter of timing.
/// [`Death::SmallPod`] is the kubelet's or the kernel's doing, and [`Invariant::NoDrift`] times the repair.
fn blamed_fate(with: &ContainerRecord, by_chance: impl Fn(Duration) -> bool) -> Fate {
    let blamed = |at: Duration, death: Death| match death {
        Death::Sigkill | Death::SmallPod | Death::LeftFiles | Death::Deferred => false,
        Death::Node { raises_backed } | Death::Evicted { raises_backed } => {
            !raises_backed && !by_chance(at)
        }
        Death::Probe => with
            .violations
            .iter()
            .any(|it| it.invariant == Invariant::NoDisruption),
        Death::OwnLimit
        | Death::PodLimit
        | Death::PodWrite
        | Death::LateLowering
        | Death::WrittenBack => true,
    };
    // What follows a death that is excused, such as the files that it leaves, is excused with it.
    let first = with
        .deaths
        .iter()
        .find(|(_, death)| *death != Death::Sigkill);
    let first = first.filter(|(at, death)| blamed(*at, *death));
    first.map_or(Fate::Lived, |(at, _)| Fate::Killed(*at))
}

impl Verdict<'_> {
    pub fn broken(&self) -> Vec<Invariant> {
        self.with
            .containers()
            .flat_map(|it| &it.violations)
            .map(|it| it.invariant)
            .collect()
    }

    pub(crate) fn violations(&self) -> impl Iterator<Item = Failure> {
        self.with.pods.iter().enumerate().flat_map(|(pod, record)| {
            let containers = record.containers.iter().enumerate();
            containers.flat_map(move |(index, container)| {
                container.violations.iter().map(move |violation| Failure {
                    check: Check::Invariant(violation.invariant),
                    pod,
                    at: violation.at,
                    complaint: format!("c{index}: {violation}"),
                })
            })
        })
    }

    /// The earliest violation and what led up to it.
    pub fn check(&self) -> Result<(), String> {
        let earliest = self.violations().min_by_key(|failure| failure.at);
        earliest.map_or(Ok(()), |failure| Err(self.explain(&failure)))
    }

    /// The failure, with the seed and the pod's history up to then.
    pub fn explain(&self, failure: &Failure) -> String {
        let history = self
            .replay()
            .history(Some(failure.pod), failure.at, HISTORY_LINES);
        format!("seed {}: {failure}\n{history}", self.scenario.seed)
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
