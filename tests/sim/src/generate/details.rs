//! Adds to a drawn scenario what keeps the kubelet busy, what runs leave behind, and failing writes.

use std::time::Duration;

use memlift_policy::ContainerKind;
use rand::Rng;

use super::Draw;
use crate::incident::Incident;
use crate::scenario::{PodPlan, Scenario};
use crate::units::{MIB, millis, secs};
use crate::workload::Files;

/// Where a history does not pay for the kernel's own rate.
const SPARSE_RECLAIM_SIGNALS: Duration = secs(2);

impl Draw {
    pub(super) fn add_details(&mut self, scenario: &mut Scenario) {
        if !self.chance(0.25) || scenario.pods.len() > 5 {
            scenario.cluster.reclaim_signal_pause = SPARSE_RECLAIM_SIGNALS;
        }
        for pod in &mut scenario.pods {
            self.add_hooks_and_probes(pod);
            self.add_leftovers(pod);
        }
        for (at, incident) in &mut scenario.incidents {
            self.add_grace_period(at, incident);
        }
        let faults = [
            (0.1, Incident::WritesFail as fn(Duration) -> Incident),
            (0.05, Incident::ReadsFail),
            (0.05, Incident::NodeReadsFail),
        ];
        for (chance, fault) in faults {
            if self.mishap(chance) {
                let pod = self.rng.random_range(0..scenario.pods.len());
                let at = self.moment_for(&scenario.pods[pod], 0);
                let span = self.up_to_one_of(&[2, 15, 90]);
                scenario.incidents.push((at, fault(span)));
            }
        }
    }

    fn up_to_one_of(&mut self, seconds: &[u64]) -> Duration {
        let longest = secs(self.pick(seconds));
        self.span(millis(100), longest)
    }

    fn add_hooks_and_probes(&mut self, pod: &mut PodPlan) {
        for container in &mut pod.containers {
            if container.kind != ContainerKind::Init && self.mishap(0.1) {
                container.post_start = Some(self.up_to_one_of(&[2, 10, 30]));
            }
            if container.kind == ContainerKind::Sidecar && self.mishap(0.3) {
                container.startup_probe = Some(self.up_to_one_of(&[2, 10, 30]));
            }
        }
    }

    fn add_leftovers(&mut self, pod: &mut PodPlan) {
        let limits = pod.containers.iter().map(|it| it.spec.limit);
        let smallest = limits.min().unwrap_or_default();
        for container in &mut pod.containers {
            let (init, workload) = (
                container.kind == ContainerKind::Init,
                &mut container.workload,
            );
            if self.chance(if init { 0.2 } else { 0.05 }) {
                let size = self.percent_of(smallest, 5, 25);
                workload.tmpfs = size.min(workload.phases[0].target);
            }
            if init && self.chance(0.2) {
                workload.files = Files::Stream(self.pick(&[5 * MIB, 200 * MIB]));
            }
        }
    }

    /// The end stays where it was drawn.
    fn add_grace_period(&mut self, at: &mut Duration, incident: &mut Incident) {
        let takes = self.up_to_one_of(&[2, 10, 30]).min(*at);
        *incident = match *incident {
            Incident::Sigkill { pod, container } if self.chance(0.4) => Incident::Stop {
                pod,
                container,
                takes,
            },
            Incident::Delete { pod } if self.chance(0.5) => Incident::Terminate { pod, takes },
            _ => return,
        };
        *at -= takes;
    }
}
