//! Which containers memlift protects, and what rules out the others that opted in.

use crate::baseline::{BASELINE_KEY, Ledger, LedgerError, MOST_CONTAINERS};
use crate::config::{Config, Mode, Scope};
use crate::settings::{AnnotationFault, Annotations, Settings};
use crate::text::quoted;
use crate::units::Bytes;
use crate::values::Switch;
use crate::view::{ContainerKind, ContainerTrait, ContainerView, Owner, PodTrait, PodView, Role};

const REVERTS_TOLERATED: u32 = 1;
const SANDBOXES: [&str; 4] = ["gvisor", "runsc", "kata", "firecracker"];

/// A cause and its cure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Node(String),
    #[error(transparent)]
    Annotation(AnnotationFault),
    #[error("a static pod cannot be resized; raise the limit in its manifest on the node")]
    Static,
    #[error(
        "resizing a pod of critical priority can evict its neighbours; use a lower priority class"
    )]
    CriticalPriority,
    #[error("the pod has pod-level resources; set memory on its containers alone")]
    PodLevelResources,
    #[error("the runtime class {} is a sandboxed runtime, whose memory the node cannot see; use the default runtime", quoted(.0))]
    Sandboxed(String),
    #[error("the pod has more than {MOST_CONTAINERS} containers; split it")]
    TooManyContainers,
    #[error(
        "someone else has reverted memlift's raise twice, so it stands down; stop the other resizer, then remove the annotation {BASELINE_KEY}"
    )]
    Reverted,
    #[error(
        "the annotation {BASELINE_KEY} {0}; remove it to take the present memory as the baseline"
    )]
    Baseline(LedgerError),
    #[error("container {0} {1}")]
    Container(String, ContainerFault),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ContainerFault {
    #[error("has no memory limit; set resources.limits.memory")]
    NoLimit,
    #[error("is a plain init container, which cannot be resized; give it a larger limit instead")]
    PlainInit,
    #[error(
        "has the resizePolicy RestartContainer for memory, so a raise would restart it; use NotRequired"
    )]
    RestartsOnResize,
    #[error(
        "is managed by a VerticalPodAutoscaler, which would evict it or undo a raise; set the VPA's mode for it to Off"
    )]
    ManagedByVpa,
    #[error(
        "has a ceiling of {ceiling}, below its limit of {limit}; set memlift.io/max above the limit, or to a multiple such as 2x"
    )]
    CeilingBelowLimit { ceiling: Bytes, limit: Bytes },
    #[error(
        "has a limit of {limit}, above the install's cap of {cap}; ask the operator for a higher cap"
    )]
    CapBelowLimit { cap: Bytes, limit: Bytes },
    #[error(
        "can use swap, and the kubelet does not resize such containers; set its memory request equal to its limit, or use a node without swap"
    )]
    Swap,
    #[error(
        "has no cgroup of its own under its pod's, as in a sandboxed runtime or with mismatched cgroup drivers; use the default runtime, with the kubelet's driver"
    )]
    NoCgroup,
    #[error(
        "is hidden from the memlift sidecar; set shareProcessNamespace on the pod, and run both as the same user and group, with no capabilities"
    )]
    Hidden,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Enrolment {
    Protected {
        settings: Settings,
        ceiling: Bytes,
    },
    /// Not opted in. Whatever memlift lent it earlier goes back.
    Leaving(Settings),
    /// Opted in but ruled out. It keeps what it has.
    #[default]
    Unprotected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Intent {
    /// Opted in, or evidently trying to.
    In,
    #[default]
    Out,
}

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) intent: Intent,
    /// One for each of the pod's containers.
    pub(crate) enrolments: Vec<Enrolment>,
    pub(crate) faults: Vec<Fault>,
}

/// Whether memlift has anything to do with `pod`, beyond counting its request.
pub(crate) fn concerns(pod: &PodView, config: &Config) -> bool {
    let relevant = |key: &String| key != BASELINE_KEY || pod.baseline_owner != Owner::Other;
    !config.excluded_namespaces.contains(&pod.id.namespace)
        && (pod.role == Role::Workload || config.scope == Scope::Pod)
        && (config.mode == Mode::Observe
            || config.enabled_namespaces.contains(&pod.id.namespace)
            || pod.annotations.keys().any(relevant)
            || !pod.labels.is_empty())
}

/// `known` is a fault that the caller has found: the node's, or the baseline's.
pub(crate) fn assess(
    pod: &PodView,
    ledger: &Ledger,
    config: &Config,
    known: Option<Fault>,
) -> Verdict {
    let annotations = Annotations::read(pod);
    let by_namespace = config.enabled_namespaces.contains(&pod.id.namespace);
    let for_pod = annotations
        .enabled(None)
        .or(by_namespace.then_some(Switch::On));
    let asked_for = |container: &ContainerView| {
        annotations.enabled(Some(&container.name)).or(for_pod) == Some(Switch::On)
    };
    let mistyped = for_pod.is_none() && !annotations.faults.is_empty();
    let opted_in = |container: &ContainerView| config.mode == Mode::Observe || asked_for(container);
    let mut verdict = Verdict::default();
    if mistyped || pod.containers.iter().any(asked_for) {
        verdict.intent = Intent::In;
    }
    if mistyped || pod.containers.iter().any(opted_in) {
        verdict.faults.extend(known);
        verdict
            .faults
            .extend(annotations.faults.iter().cloned().map(Fault::Annotation));
        verdict.faults.extend(pod_faults(pod, ledger));
    }
    let ruled_out = !verdict.faults.is_empty();
    let limited = |c: &ContainerView| c.kind.is_resizable() && c.memory.is_some() && opted_in(c);
    let any_limited = pod.containers.iter().any(limited);
    for container in &pod.containers {
        let settings = annotations.settings(&container.name, config.defaults);
        // Containers that the pod-wide opt-in does not cover are only worth a word when named.
        let covered = container.kind.is_resizable() && (container.memory.is_some() || !any_limited);
        let enrolment = if !opted_in(container) && !ruled_out {
            Enrolment::Leaving(settings)
        } else if !opted_in(container) || !(covered || annotations.names(&container.name)) {
            Enrolment::Unprotected
        } else {
            match ceiling(container, ledger, settings, config) {
                Ok(ceiling) if !ruled_out => Enrolment::Protected { settings, ceiling },
                Ok(_) => Enrolment::Unprotected,
                Err(fault) => {
                    verdict
                        .faults
                        .push(Fault::Container(container.name.clone(), fault));
                    Enrolment::Unprotected
                }
            }
        };
        verdict.enrolments.push(enrolment);
    }
    verdict
}

fn pod_faults(pod: &PodView, ledger: &Ledger) -> impl Iterator<Item = Fault> {
    let by_trait = pod.traits.iter().filter_map(|pod_trait| match pod_trait {
        PodTrait::Static => Some(Fault::Static),
        PodTrait::CriticalPriority => Some(Fault::CriticalPriority),
        PodTrait::PodLevelResources => Some(Fault::PodLevelResources),
        PodTrait::RuntimeClass(class) => SANDBOXES
            .iter()
            .any(|sandbox| class.contains(sandbox))
            .then(|| Fault::Sandboxed(class.clone())),
    });
    by_trait
        .chain((pod.containers.len() > MOST_CONTAINERS).then_some(Fault::TooManyContainers))
        .chain((ledger.reverts > REVERTS_TOLERATED).then_some(Fault::Reverted))
}

fn ceiling(
    container: &ContainerView,
    ledger: &Ledger,
    settings: Settings,
    config: &Config,
) -> Result<Bytes, ContainerFault> {
    if container.kind == ContainerKind::Init {
        return Err(ContainerFault::PlainInit);
    }
    let limit = ledger
        .baseline(&container.name)
        .ok_or(ContainerFault::NoLimit)?
        .limit;
    if container.traits.contains(&ContainerTrait::RestartsOnResize) {
        return Err(ContainerFault::RestartsOnResize);
    }
    if container.traits.contains(&ContainerTrait::ManagedByVpa) {
        return Err(ContainerFault::ManagedByVpa);
    }
    let (ceiling, cap) = (settings.max.of(limit), config.cap.unwrap_or(Bytes::MAX));
    if ceiling < limit {
        return Err(ContainerFault::CeilingBelowLimit { ceiling, limit });
    }
    if cap < limit {
        return Err(ContainerFault::CapBelowLimit { cap, limit });
    }
    Ok(ceiling.min(cap))
}
