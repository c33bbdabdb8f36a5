//! The same histories on Kubernetes 1.36, with memory in each pod's `spec.resources`.

use memlift_invariants::Resources;
use memlift_policy::ContainerKind;
use memlift_sim::*;

fn with_pod_level(seed: u64) -> Scenario {
    let mut scenario = generate(seed);
    scenario.cluster.version = 36;
    // The simulator keeps no pod-level values of its own for someone else to change.
    let is_foreign = |it: &Incident| matches!(it, Incident::Resize { .. } | Incident::Forge { .. });
    scenario.incidents.retain(|(_, it)| !is_foreign(it));
    for (index, pod) in scenario.pods.iter_mut().enumerate() {
        if pod.containers[0].kind == ContainerKind::Init {
            continue;
        }
        let sum = |side: fn(Resources) -> u64| pod.containers.iter().map(|it| side(it.spec)).sum();
        let (request, limit): (u64, u64) = (sum(|it| it.request), sum(|it| it.limit));
        pod.pod_level = Some(if (seed as usize + index).is_multiple_of(2) {
            PodLevel::Limit(limit + 64 * MIB)
        } else {
            for container in &mut pod.containers {
                (container.spec, container.foreign_high) = (Resources { request, limit }, None);
            }
            PodLevel::SharedFrom(0)
        });
    }
    scenario
}

#[test]
fn histories_with_pod_level_resources_keep_the_invariants() {
    for seed in 0..90 {
        assert_eq!(judge(&with_pod_level(seed)).check(), Ok(()));
    }
}
