//! What a generated history must pass: the invariants, and four checks on the run as a whole.

use std::fmt;
use std::time::Duration;

use memlift_api::LowerAfter;
use memlift_invariants::{Invariant, Protection};
use memlift_policy::CallKind;

use crate::generate::Climate;
use crate::judge::Verdict;
use crate::record::{Death, Move, Resize};
use crate::units::{MIB, millis};
use crate::workload::Files;

/// On a healthy node, also when a container of the pod has to start first.
const KUBELET_WRITES_WITHIN: Duration = millis(3000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Invariant(Invariant),
    /// Over a whole history, no pod averages a write in 4 s, a read a second, or an Event in 6 s.
    Storm,
    /// Each write brings a sample, so a brake that cannot settle keeps the engine spinning.
    Flapping,
    /// A healthy node saves every burst within its ceiling.
    Saved,
    /// A healthy node takes an idle raise back in full.
    GivenBack,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invariant(invariant) => write!(f, "{invariant:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub check: Check,
    pub pod: usize,
    pub at: Duration,
    pub complaint: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{} {}", self.pod, self.complaint)
    }
}

impl Verdict<'_> {
    /// The earliest failure of each check, in a history from [`generate`](crate::generate).
    pub fn failures(&self) -> Vec<Failure> {
        let mut failures: Vec<Failure> = self.violations().collect();
        for pod in 0..self.with.pods.len() {
            failures.extend(self.storm(pod));
            failures.extend(self.flapping(pod));
        }
        if Climate::of(self.scenario.seed) == Climate::Healthy {
            for (pod, plan) in self.scenario.pods.iter().enumerate() {
                let containers = 0..plan.containers.len();
                failures.extend(containers.filter_map(|index| self.poor_service(pod, index)));
            }
        }
        failures.sort_by_key(|failure| (failure.check, failure.at));
        failures.dedup_by_key(|failure| failure.check);
        failures
    }

    pub fn storm(&self, pod: usize) -> Option<Failure> {
        let (record, length) = (&self.with.pods[pod], self.scenario.length);
        let seconds = length.as_secs() as usize;
        let calls = record.calls.iter();
        let reads = calls.filter(|(_, kind)| *kind == CallKind::Fetch).count();
        let (writes, events) = (record.calls.len() - reads, record.events.len());
        (writes > seconds / 4 || reads > seconds || events > seconds / 6).then(|| Failure {
            check: Check::Storm,
            pod,
            at: length,
            complaint: format!("storm: {writes} writes, {reads} reads, {events} Events"),
        })
    }

    fn flapping(&self, pod: usize) -> Option<Failure> {
        let containers = self.with.pods[pod].containers.iter();
        let times = containers
            .flat_map(|container| container.releases.windows(8))
            .find(|times| times[7] - times[0] < millis(100))?;
        Some(Failure {
            check: Check::Flapping,
            pod,
            at: times[7],
            complaint: format!("a brake flaps at {:.3?}", times[7]),
        })
    }

    /// The bursts that meet the kubelet's write with no room for a line to stop them in.
    /// `docs/safety.md` names each. They die as they would without memlift.
    fn could_not_be_held(&self, pod: usize, index: usize, at: Duration, death: Death) -> bool {
        let (phases, control) = (
            &self.scenario.pods[pod].containers[index].workload.phases,
            self.without.pods[pod].containers[index].deaths.first(),
        );
        let leaves_no_room = |owner: usize, resize: &Resize| {
            let just_under = resize.to.limit / 20 * 19..=resize.to.limit;
            let is_first_burst = control.is_some_and(|(died, _)| resize.at < *died);
            let is_just_above_peak = phases.iter().any(|it| just_under.contains(&it.target));
            // The write of a sibling's resize takes the margin off the pod, however full that is.
            if owner != index {
                is_first_burst && resize.kind == Move::Lowering
                    || at < resize.at + KUBELET_WRITES_WITHIN
            } else {
                is_first_burst || is_just_above_peak
            }
        };
        let mut containers = self.with.pods[pod].containers.iter().enumerate();
        matches!(death, Death::LateLowering | Death::LeftFiles)
            && containers.any(|(owner, record)| {
                let is_due =
                    |it: &&Resize| it.at < at && (owner != index || it.kind == Move::Lowering);
                (record.resizes.iter().rfind(is_due)).is_some_and(|it| leaves_no_room(owner, it))
            })
    }

    fn poor_service(&self, pod: usize, index: usize) -> Option<Failure> {
        let (cluster, pod_plan) = (&self.scenario.cluster, &self.scenario.pods[pod]);
        let (plan, record) = (
            &pod_plan.containers[index],
            &self.with.pods[pod].containers[index],
        );
        let (terms, workload) = (pod_plan.terms(index, cluster), &plan.workload);
        // Files that the others leave in a tmpfs take their room under the pod's limit.
        let tmpfs: u64 = pod_plan.containers.iter().map(|it| it.workload.tmpfs).sum();
        let left = tmpfs - workload.tmpfs;
        let within = workload.peak() + left + 2 * MIB < terms.highest_limit(plan.spec.limit);
        if terms.protection != Protection::Full || !within {
            return None;
        }
        if let Some(&(at, death)) = record.deaths.first() {
            if self.could_not_be_held(pod, index, at, death) {
                return None;
            }
            return Some(Failure {
                check: Check::Saved,
                pod,
                at,
                complaint: format!("c{index}: not saved at {at:.3?}: {death}"),
            });
        }
        let idle = workload.last_level() + left + 2 * MIB < plan.spec.limit
            && !matches!(workload.files, Files::WorkingSet(_));
        // Memory that is needed again after it went back doubles the quiet time.
        let is_flap = |pair: &&[Resize]| {
            pair[0].kind == Move::Lowering && pair[1].to.limit > pair[0].to.limit
        };
        let flaps = record.resizes.windows(2).filter(is_flap).count() as u32;
        let last_resize = record.resizes.last().map_or(Duration::ZERO, |it| it.at);
        let quiet_from = (workload.phases.iter().map(|it| it.at)).fold(last_resize, Duration::max);
        let lowers = match pod_plan.lower_after {
            // Peaks are kept in parts of the quiet time, and leave it a part late.
            LowerAfter::Quiet(quiet) => {
                flaps == 0 || quiet_from + quiet * 2u32.pow(flaps) * 9 / 8 < self.scenario.length
            }
            LowerAfter::Never => false,
        };
        let in_time = workload.peak() < 20 * MIB * 60 && cluster.version >= 34;
        (idle && in_time && lowers && record.spec != plan.spec).then(|| Failure {
            check: Check::GivenBack,
            pod,
            at: self.scenario.length,
            complaint: format!("c{index}: not given back: {:?}", record.spec),
        })
    }
}
