//! What `memlift-convert` would make of a stored pod.

use std::collections::BTreeMap;

use memlift_api::{Bytes, LowerAfter, Quantity, Switch};
use memlift_invariants::{Ceiling, Resources};
use memlift_policy::{
    ContainerKind, ContainerTrait, ContainerView, KubeletProgress, MemorySpec, Owner, Phase,
    PodRef, PodTrait, PodUid, PodView, QosClass, Spelling,
};

use crate::pod::{Pod, Presence};
use crate::scenario::{Enrolment, PodPlan, Restarts};

pub(crate) const ENABLED_KEY: &str = "memlift.io/enabled";
pub(crate) const EXCLUDED_NAMESPACE: &str = "kube-system";

pub(crate) fn pod_ref(index: usize, plan: &PodPlan) -> PodRef {
    let namespace = match plan.enrolment {
        Enrolment::ExcludedNamespace => EXCLUDED_NAMESPACE,
        _ => "default",
    };
    PodRef {
        uid: PodUid(index.to_string().into()),
        namespace: namespace.into(),
        name: format!("p{}", plan.succeeds.unwrap_or(index)),
        ..PodRef::default()
    }
}

pub(crate) fn pod_index(uid: &PodUid) -> usize {
    uid.0
        .parse()
        .expect("the policy only names pods that it was shown")
}

pub(crate) fn annotations(plan: &PodPlan) -> BTreeMap<String, String> {
    if plan.enrolment == Enrolment::NotOptedIn {
        return BTreeMap::new();
    }
    let max = match plan.ceiling {
        Ceiling::Times(factor) => format!("{factor}x"),
        Ceiling::Bytes(bytes) => spell(bytes),
    };
    let lower_after = match plan.lower_after {
        LowerAfter::Quiet(quiet) => format!("{}s", quiet.as_secs()),
        LowerAfter::Never => "never".into(),
    };
    BTreeMap::from([
        (ENABLED_KEY.into(), "true".into()),
        ("memlift.io/max".into(), max),
        (
            "memlift.io/brake".into(),
            (plan.brake == Switch::On).to_string(),
        ),
        (
            "memlift.io/hold".into(),
            format!("{}ms", plan.hold.as_millis()),
        ),
        ("memlift.io/lower-after".into(), lower_after),
    ])
}

pub(crate) fn spell(bytes: u64) -> String {
    Quantity::from(Bytes(bytes)).to_string()
}

pub(crate) fn plain(resources: memlift_api::Resources) -> Resources {
    Resources {
        request: resources.request.0,
        limit: resources.limit.0,
    }
}

fn memory_spec(spec: Resources, request_owner: Owner, limit_owner: Owner) -> MemorySpec {
    MemorySpec {
        resources: memlift_api::Resources {
            request: Bytes(spec.request),
            limit: Bytes(spec.limit),
        },
        spelling: Spelling {
            request: spell(spec.request),
            limit: spell(spec.limit),
        },
        request_owner,
        limit_owner,
    }
}

/// `managedFields` name no author of a resize of `spec.resources`.
fn pod_memory_spec(spec: Resources) -> MemorySpec {
    memory_spec(spec, Owner::Nobody, Owner::Nobody)
}

impl Pod<'_> {
    pub(crate) fn view(&self, version: u32) -> Box<PodView> {
        let (object, status) = (&self.object, &self.object.status);
        let current = self.conditions_are_current(version);
        let kubelet = match version {
            ..34 => KubeletProgress::Unreported,
            _ if !current => KubeletProgress::Behind,
            _ => KubeletProgress::CaughtUp,
        };

        let long_running = self
            .containers
            .iter()
            .filter(|it| it.plan.kind.is_long_running());
        let running = long_running.map(|it| it.spec.request);
        let critical = self.plan.enrolment == Enrolment::CriticalPriority;
        let traits = [
            critical.then_some(PodTrait::CriticalPriority),
            self.plan.pod_level.map(|_| PodTrait::PodLevelResources),
            status.is_resizing.then_some(PodTrait::ResizeInProgress),
        ];
        let memory = self.plan.pod_level.map(|_| pod_memory_spec(self.spec()));
        let surplus = || self.total(|it| it.spec.request) - running.sum::<u64>();
        Box::new(PodView {
            workload_kind: "Pod".into(),
            id: self.id.clone(),
            revision: object.revision,
            phase: match self.presence {
                Presence::Terminating => Phase::Terminating,
                _ => Phase::Live,
            },
            role: self.plan.role,
            annotations: object.annotations.clone(),
            labels: Vec::new(),
            memory_volumes: Vec::new(),
            baseline_owner: object.baseline_owner,
            traits: traits.into_iter().flatten().collect(),
            booked: Bytes(self.booked(version)),
            releasing: Bytes(self.scheduled() - self.booked(version)),
            priority: self.plan.priority,
            init_surplus: Bytes(if memory.is_some() { 0 } else { surplus() }),
            memory,
            overhead: Bytes::ZERO,
            qos: if self.plan.is_guaranteed() {
                QosClass::Guaranteed
            } else {
                QosClass::Burstable
            },
            pending: status.pending.clone().filter(|_| current),
            resize_error: status.error.clone().filter(|_| current),
            kubelet,
            containers: (0..self.containers.len())
                .map(|index| self.container_view(index))
                .collect(),
        })
    }

    fn container_view(&self, index: usize) -> ContainerView {
        let container = &self.containers[index];
        let is_app = |kind: ContainerKind| kind == ContainerKind::App;
        let earlier = self.plan.containers[..index].iter();
        let restarts = self.plan.enrolment == Enrolment::RestartsOnResize;
        let traits = [
            (self.plan.restarts == Restarts::Never).then_some(ContainerTrait::NeverRestarted),
            restarts.then_some(ContainerTrait::RestartsOnResize),
            self.plan
                .shares_pod_limit(index)
                .then_some(ContainerTrait::SharesPodLimit),
        ];
        let mut status = self.object.status.containers[index].clone();
        if self.plan.shares_pod_limit(index) {
            let Resources { request, limit } = container.spec;
            status.limit = status
                .allocated
                .map(|it| Bytes(limit) + it - Bytes(request));
        }
        ContainerView {
            name: container.name.clone(),
            kind: container.plan.kind,
            index: earlier
                .filter(|other| is_app(other.kind) == is_app(container.plan.kind))
                .count(),
            memory: Some(if self.plan.shares_pod_limit(index) {
                pod_memory_spec(container.spec)
            } else {
                memory_spec(
                    container.spec,
                    container.request_owner,
                    container.limit_owner,
                )
            }),
            traits: traits.into_iter().flatten().collect(),
            status,
        }
    }
}
