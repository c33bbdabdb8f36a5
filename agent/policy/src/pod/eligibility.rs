//! Which containers memlift protects, and what rules out the others that opted in.

use memlift_api::{
    Annotations, BASELINE_KEY, Bytes, ContainerFault, Fault, MOST_CONTAINERS, Mode, Settings,
    Switch,
};

use super::baseline_store::BaselineStore;
use super::edits::Edits;
use crate::config::{Config, Scope};
use crate::container::{Container, Enrolment};
use crate::context::NodeContext;
use crate::io::{
    ContainerKind, ContainerTrait, ContainerView, Owner, PodTrait, PodView, Preemption, Resizable,
    Role,
};
use crate::tuning;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Intent {
    /// Opted in, or evidently trying to.
    In,
    #[default]
    Out,
}

#[derive(Debug, Default)]
pub(super) struct Eligibility {
    pub(super) intent: Intent,
    pub(super) faults: Vec<Fault>,
}

/// Whether memlift has anything to do with `pod`, beyond counting its request.
pub fn concerns(pod: &PodView, config: &Config) -> bool {
    let is_relevant = |key: &String| key != BASELINE_KEY || pod.baseline_owner != Owner::Other;
    !config.excluded_namespaces.contains(&pod.id.namespace)
        && (pod.role == Role::Workload || config.scope == Scope::Pod)
        && (config.mode == Mode::Observe
            || config.enabled_namespaces.contains(&pod.id.namespace)
            || pod.annotations.keys().any(is_relevant)
            || !pod.labels.is_empty())
}

/// Sets each container's enrolment.
pub(super) fn enrol(
    pod: &PodView,
    containers: &mut [Container],
    baselines: &BaselineStore,
    edits: &Edits,
    node: &NodeContext,
) -> Eligibility {
    let config = &node.config;
    let names: Vec<&str> = pod
        .containers
        .iter()
        .map(|container| &*container.name)
        .collect();
    let annotations = Annotations::read(&pod.annotations, &pod.labels, &names);
    let by_namespace = config.enabled_namespaces.contains(&pod.id.namespace);
    let for_pod = annotations
        .enabled(None)
        .or(by_namespace.then_some(Switch::On));
    let asks = |container: &ContainerView| {
        annotations.enabled(Some(&container.name)).or(for_pod) == Some(Switch::On)
    };
    let is_in = |container: &ContainerView| node.is_observing() || asks(container);
    let is_mistyped = for_pod.is_none() && !annotations.faults.is_empty();

    let mut faults = Vec::new();
    if is_mistyped || pod.containers.iter().any(is_in) {
        faults.extend(
            node.fault()
                .cloned()
                .or(baselines.unreadable.map(Fault::Baseline)),
        );
        faults.extend(annotations.faults.iter().cloned().map(Fault::Annotation));
        faults.extend(pod.traits.iter().filter_map(|it| fault_of(it, node)));
        faults.extend(pod.containers.iter().filter_map(restarts_with_the_pod));
        faults.extend(preempts_blindly(pod, node).then_some(Fault::CouldPreempt));
        faults.extend((pod.containers.len() > MOST_CONTAINERS).then_some(Fault::TooManyContainers));
        faults.extend((baselines.reverts > tuning::REVERTS_TOLERATED).then_some(Fault::Reverted));
    }
    let is_ruled_out = !faults.is_empty();
    // Unlike a pod that is ruled out, this one has to give back what it was lent.
    let is_withdrawn = edits.fault().is_some();
    faults.extend(edits.fault());
    let is_limited = |container: &ContainerView| {
        container.kind.is_long_running() && container.memory.is_some() && is_in(container)
    };
    let any_is_limited = pod.containers.iter().any(is_limited);
    for container in containers {
        let view = &container.view;
        let settings = annotations.settings(&view.name, config.defaults);
        // Containers that the pod-wide opt-in does not cover are only worth a word when named.
        let is_named = annotations.names(&view.name);
        let is_covered = view.memory.is_some() || (view.kind.is_long_running() && !any_is_limited);
        let is_unresizable =
            view.kind == ContainerKind::Init && node.features.plain_init == Resizable::No;
        let is_in = is_in(view) && !view.has_completed();
        container.enrolment = if (!is_in || is_withdrawn) && !is_ruled_out {
            Enrolment::Leaving(settings)
        } else if !is_in || !(is_covered || is_named) {
            Enrolment::Unprotected
        } else if is_unresizable {
            let fault = Fault::Container(view.name.clone(), ContainerFault::PlainInit);
            faults.extend(is_named.then_some(fault));
            if is_ruled_out {
                Enrolment::Unprotected
            } else {
                Enrolment::Unresizable
            }
        } else {
            match ceiling(container, settings, config) {
                Ok(ceiling) if !is_ruled_out => Enrolment::Enrolled(settings, ceiling),
                Ok(_) => Enrolment::Unprotected,
                Err(fault) => {
                    let fault = Fault::Container(view.name.clone(), fault);
                    if !faults.contains(&fault) {
                        faults.push(fault);
                    }
                    Enrolment::Unprotected
                }
            }
        };
    }
    let intent = if is_mistyped || pod.containers.iter().any(asks) {
        Intent::In
    } else {
        Intent::Out
    };
    Eligibility { intent, faults }
}

/// A sidecar sees neither the node's books nor the other pods, so any of its raises may be deferred.
fn preempts_blindly(pod: &PodView, node: &NodeContext) -> bool {
    const DEFAULT_PRIORITY: i32 = 0;
    node.config.scope == Scope::Pod
        && node.features.preemption == Preemption::Possible
        && pod.preempts_below() > Some(DEFAULT_PRIORITY)
}

/// Any raise moves the limit that it shares.
fn restarts_with_the_pod(container: &ContainerView) -> Option<Fault> {
    (container.has(ContainerTrait::SharesPodLimit)
        && container.has(ContainerTrait::RestartsOnResize))
    .then(|| Fault::Container(container.name.clone(), ContainerFault::RestartsOnResize))
}

fn fault_of(pod_trait: &PodTrait, node: &NodeContext) -> Option<Fault> {
    match pod_trait {
        PodTrait::Static => Some(Fault::Static),
        PodTrait::CriticalPriority => Some(Fault::CriticalPriority),
        PodTrait::PodLevelResources => {
            (node.features.pod_level == Resizable::No).then_some(Fault::PodLevelResources)
        }
        PodTrait::RuntimeClass(class) => tuning::SANDBOXES
            .iter()
            .any(|sandbox| class.contains(sandbox))
            .then(|| Fault::Sandboxed(class.clone())),
        PodTrait::CpuDeferred | PodTrait::NeverPreempts | PodTrait::ResizeInProgress => None,
    }
}

fn ceiling(
    container: &Container,
    settings: Settings,
    config: &Config,
) -> Result<Bytes, ContainerFault> {
    let limit = container
        .baseline
        .as_ref()
        .ok_or(ContainerFault::NoLimit)?
        .limit;
    let (ceiling, cap) = (settings.max.of(limit), config.cap.unwrap_or(Bytes::MAX));
    if container.view.has(ContainerTrait::RestartsOnResize) {
        Err(ContainerFault::RestartsOnResize)
    } else if container.view.has(ContainerTrait::ManagedByVpa) {
        Err(ContainerFault::ManagedByVpa)
    } else if container.view.has(ContainerTrait::AwaitsVpa) {
        Err(ContainerFault::AwaitsVpa)
    } else if ceiling < limit {
        Err(ContainerFault::CeilingBelowLimit { ceiling, limit })
    } else if cap < limit {
        Err(ContainerFault::CapBelowLimit { cap, limit })
    } else {
        Ok(ceiling.min(cap))
    }
}
