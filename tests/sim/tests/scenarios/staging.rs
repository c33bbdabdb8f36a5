//! Parts for scenarios in which several things have to coincide.

use std::ops::Range;
use std::time::Duration;

use memlift_invariants::Ceiling;
use memlift_policy::CallKind;
use memlift_sim::*;

use crate::{IDLE, LIMIT};

/// One pod, whose containers each have [`LIMIT`].
pub fn siblings<const N: usize>(seconds: u64, workloads: [Workload; N]) -> Scenario {
    let containers = workloads.map(|it| ContainerPlan::new(LIMIT, it));
    Scenario::new(secs(seconds), vec![PodPlan::new(containers.into())])
}

/// The first raise of the first pod takes it to its ceiling, however steps are sized.
pub fn up_to_double(mut scenario: Scenario) -> Scenario {
    scenario.pods[0].ceiling = Ceiling::Times(2.0);
    scenario
}

/// The kubelet reads a spec after half of `delay`, and writes the cgroups after all of it.
pub fn kubelet_taking(delay: Duration, mut scenario: Scenario) -> Scenario {
    scenario.cluster.kubelet_delay = delay..=delay;
    scenario
}

/// Adds a pod of the first one's QoS class whose raise is `Infeasible` by 9 s. From then on, the
/// first pod's raise is left to the kubelet.
pub fn without_an_early_raise(mut scenario: Scenario) -> Scenario {
    let mut pod = PodPlan::running(Workload::steady(IDLE).then(secs(4), 300 * MIB, GIB));
    (pod.enrolment, pod.ceiling) = (Enrolment::Infeasible, Ceiling::Times(2.0));
    let first = scenario.pods[0].containers[0].spec;
    if first.request < first.limit {
        pod.containers[0].spec.request = LIMIT / 2;
    }
    scenario.pods.push(pod);
    scenario
}

/// Someone else sets the request and the limit of a container of the first pod.
pub fn resize(container: usize, size: u64) -> Incident {
    Incident::Resize {
        pod: 0,
        container,
        request: Some(size),
        limit: Some(size),
    }
}

pub fn sigkill(container: usize) -> Incident {
    Incident::Sigkill { pod: 0, container }
}

pub fn moves(container: &ContainerRecord) -> Vec<Move> {
    container.resizes.iter().map(|it| it.kind).collect()
}

pub fn deaths(container: &ContainerRecord) -> Vec<Death> {
    container.deaths.iter().map(|(_, death)| *death).collect()
}

/// When each call of that kind was sent, whether or not it arrived.
pub fn calls(pod: &PodRecord, kind: CallKind) -> Vec<Duration> {
    let of_kind = pod.calls.iter().filter(|(_, it)| *it == kind);
    of_kind.map(|(at, _)| *at).collect()
}

/// The limit in the kernel at the end.
pub fn limit_in_force(container: &ContainerRecord) -> Option<u64> {
    container.cgroup.map(|cgroup| cgroup.own.limit)
}

#[track_caller]
pub fn assert_within(at: Duration, seconds: Range<u64>) {
    let window = secs(seconds.start)..secs(seconds.end);
    assert!(window.contains(&at), "{at:?} is not in {window:?}");
}
