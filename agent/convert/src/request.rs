//! A pod's memory request, added up as the scheduler and the kubelet do.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use memlift_api::Bytes;

use crate::memory::memory_bytes;

pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

pub fn request_of(container: &Container) -> Bytes {
    let requests = container
        .resources
        .as_ref()
        .and_then(|resources| resources.requests.as_ref());
    memory_bytes(requests).unwrap_or_default()
}

/// The whole request, and the part of it that only an init container needs.
pub fn pod_request(spec: &PodSpec, request: impl Fn(&Container) -> Bytes) -> (Bytes, Bytes) {
    let (mut sidecars, mut during_init) = (Bytes::ZERO, Bytes::ZERO);
    for container in spec.init_containers.iter().flatten() {
        during_init = during_init.max(sidecars + request(container));
        if is_sidecar(container) {
            sidecars += request(container);
        }
    }
    let running = sidecars + spec.containers.iter().map(request).sum();
    let pod_level = memory_bytes(
        spec.resources
            .as_ref()
            .and_then(|resources| resources.requests.as_ref()),
    );
    let overhead = memory_bytes(spec.overhead.as_ref()).unwrap_or_default();
    (
        pod_level.unwrap_or(running.max(during_init)) + overhead,
        during_init - running,
    )
}
