//! Reduces a `Pod` to the policy's small view of it.

use k8s_openapi::api::core::v1::{self as core, Container, Pod, PodCondition, PodSpec, PodStatus};
use kube::ResourceExt;
use memlift_api::{Bytes, LONGEST_BASELINE, Resources, is_memlift_key};
use memlift_policy::{
    ContainerKind, ContainerStatus, ContainerTrait, ContainerView, Exit, ExitKind, KubeletProgress,
    MemorySpec, Owner, Pending, Phase, PodRef, PodTrait, PodUid, PodView, QosClass, Role, RunId,
    RunState,
};

use crate::memory::{has_limit, memory_bytes, memory_spec, memory_volumes};
use crate::request::{
    counted, is_sidecar, overhead, pod_level_request, pod_request, request_in, request_of,
};
use crate::{owners, restart, vpa, workload};

/// `system-cluster-critical` and above.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
/// Kueue sets the first on the pods of a job that it admits, and the second on pods that it queues singly.
const KUEUE_LABELS: [&str; 2] = ["kueue.x-k8s.io/podset", "kueue.x-k8s.io/managed"];
const SIGKILL_EXIT: i32 = 137;

pub fn pod_uid(pod: &Pod) -> PodUid {
    PodUid(pod.metadata.uid.as_deref().unwrap_or_default().into())
}

/// `home_namespace` is where memlift is installed: only a pod there can be the reserve.
pub fn pod_view(pod: &Pod, home_namespace: &str) -> PodView {
    let (no_spec, no_status) = (PodSpec::default(), PodStatus::default());
    let is_reserve = pod.metadata.namespace.as_deref() == Some(home_namespace)
        && pod
            .labels()
            .get("app.kubernetes.io/name")
            .is_some_and(|name| name == "memlift-reserve");
    let spec = pod.spec.as_ref().unwrap_or(&no_spec);
    let has_sidecar = spec
        .init_containers
        .iter()
        .flatten()
        .any(is_memlift_sidecar);
    let parts = PodParts {
        pod,
        spec,
        status: pod.status.as_ref().unwrap_or(&no_status),
        role: if is_reserve {
            Role::Reserve
        } else if has_sidecar {
            Role::SelfProtected
        } else {
            Role::Workload
        },
    };
    parts.view()
}

pub fn is_memlift_sidecar(container: &Container) -> bool {
    let words = || container.command.iter().chain(&container.args).flatten();
    is_sidecar(container)
        && ["agent", "--pod"]
            .iter()
            .all(|wanted| words().any(|word| word == wanted))
}

struct PodParts<'a> {
    pod: &'a Pod,
    spec: &'a PodSpec,
    status: &'a PodStatus,
    role: Role,
}

impl PodParts<'_> {
    fn view(&self) -> PodView {
        let meta = &self.pod.metadata;
        let pending = self.pending();
        // A lowering counts at once: the kubelet defers a raise that overtakes it, but not for long.
        let request = |container: &Container| {
            let held = self.allocated(container).filter(|_| pending.is_some());
            counted(request_of(container), held, pending.as_ref())
        };
        let pod_level = pod_level_request(self.spec, self.status, pending.as_ref());
        let (booked, init_surplus) = pod_request(self.spec, pod_level, request);
        let (scheduled, _) = pod_request(self.spec, pod_level, |container| {
            let status = self.status_of(container);
            let applied = status.and_then(|status| request_in(status.resources.as_ref()));
            let held = self.allocated(container).max(applied);
            counted(request_of(container), held, pending.as_ref())
        });
        // One byte past the limit is enough for a value to be refused.
        let cut = |value: &str| value[..value.ceil_char_boundary(LONGEST_BASELINE + 1)].to_owned();
        let annotations = self
            .pod
            .annotations()
            .iter()
            .filter(|(key, _)| is_memlift_key(key));
        let failed = self
            .condition("PodResizeInProgress")
            .filter(|condition| condition.reason.as_deref() == Some("Error"));
        let workload = workload::of(self.pod);
        PodView {
            workload_kind: workload.kind,
            id: PodRef {
                uid: pod_uid(self.pod),
                namespace: workload.namespace,
                name: self.pod.name_any(),
                workload: workload.name,
            },
            revision: meta
                .resource_version
                .as_deref()
                .and_then(|version| version.parse().ok())
                .unwrap_or(0),
            phase: match self.status.phase.as_deref() {
                Some("Succeeded" | "Failed") => Phase::Finished,
                _ if meta.deletion_timestamp.is_some() => Phase::Terminating,
                _ => Phase::Live,
            },
            role: self.role,
            annotations: annotations
                .map(|(key, value)| (key.clone(), cut(value)))
                .collect(),
            labels: self
                .pod
                .labels()
                .keys()
                .filter(|key| is_memlift_key(key))
                .cloned()
                .collect(),
            baseline_owner: owners::of_baseline(meta),
            traits: self.traits(pending.as_ref()),
            booked,
            releasing: scheduled - booked,
            priority: self.spec.priority.unwrap_or_default(),
            init_surplus,
            memory: self.pod_memory(),
            overhead: overhead(self.spec),
            qos: match self.status.qos_class.as_deref() {
                Some("Guaranteed") => QosClass::Guaranteed,
                _ => QosClass::Burstable,
            },
            resize_error: failed.map(|condition| condition.message.clone().unwrap_or_default()),
            pending,
            kubelet: match self.status.observed_generation {
                None | Some(0) => KubeletProgress::Unreported,
                observed if observed >= meta.generation => KubeletProgress::CaughtUp,
                Some(_) => KubeletProgress::Behind,
            },
            containers: self.containers(),
            memory_volumes: memory_volumes(self.spec),
        }
    }

    /// A condition that holds, unless it says that it is about an earlier spec.
    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().flatten().find(|condition| {
            let observed = condition
                .observed_generation
                .filter(|generation| *generation > 0);
            condition.type_ == kind
                && condition.status == "True"
                && (observed.is_none() || observed >= self.pod.metadata.generation)
        })
    }

    fn pending(&self) -> Option<Pending> {
        let condition = self.condition("PodResizePending")?;
        let message = condition.message.clone().unwrap_or_default();
        Some(match condition.reason.as_deref() {
            Some("Infeasible") => Pending::Infeasible(message),
            _ => Pending::Deferred(message),
        })
    }

    fn traits(&self, pending: Option<&Pending>) -> Vec<PodTrait> {
        let is_deferred = matches!(pending, Some(Pending::Deferred(_)));
        // Whichever spec it is about.
        let mut conditions = self.status.conditions.iter().flatten();
        let is_in_progress =
            conditions.any(|it| it.type_ == "PodResizeInProgress" && it.status == "True");
        let pod_level = self
            .spec
            .resources
            .iter()
            .flat_map(|resources| [&resources.requests, &resources.limits]);
        let traits = [
            self.pod
                .annotations()
                .contains_key("kubernetes.io/config.mirror")
                .then_some(PodTrait::Static),
            (self.spec.priority >= Some(CRITICAL_PRIORITY)).then_some(PodTrait::CriticalPriority),
            pod_level
                .flatten()
                .any(|list| !list.is_empty())
                .then_some(PodTrait::PodLevelResources),
            self.spec
                .runtime_class_name
                .clone()
                .map(PodTrait::RuntimeClass),
            (is_deferred && self.is_resizing_cpu()).then_some(PodTrait::CpuDeferred),
            (self.spec.preemption_policy.as_deref() == Some("Never"))
                .then_some(PodTrait::NeverPreempts),
            is_in_progress.then_some(PodTrait::ResizeInProgress),
        ];
        traits.into_iter().flatten().collect()
    }

    /// The API server spells equal quantities alike, and the kubelet copies the spec's.
    fn is_resizing_cpu(&self) -> bool {
        let differs = |container: &Container| {
            let allocated = self.status_of(container)?.allocated_resources.as_ref()?;
            let requests = container.resources.as_ref()?.requests.as_ref()?;
            Some(requests.get("cpu") != allocated.get("cpu"))
        };
        let mut all = self
            .spec
            .init_containers
            .iter()
            .flatten()
            .chain(&self.spec.containers);
        all.any(|container| differs(container) == Some(true))
    }

    fn containers(&self) -> Vec<ContainerView> {
        let init =
            self.spec
                .init_containers
                .iter()
                .flatten()
                .enumerate()
                .map(|(index, container)| {
                    let kind = if is_sidecar(container) {
                        ContainerKind::Sidecar
                    } else {
                        ContainerKind::Init
                    };
                    self.container(container, kind, index)
                });
        let app = self.spec.containers.iter().enumerate();
        init.chain(
            app.map(|(index, container)| self.container(container, ContainerKind::App, index)),
        )
        .collect()
    }

    fn container(&self, container: &Container, kind: ContainerKind, index: usize) -> ContainerView {
        let status = self.status_of(container);
        let mut view = ContainerView {
            name: container.name.clone(),
            kind,
            index,
            memory: self.memory(container, kind),
            traits: self.container_traits(container, kind, index),
            status: ContainerStatus {
                state: status.map(run_state).unwrap_or_default(),
                last_exit: status.and_then(|status| exit(status.last_state.as_ref()?)),
                allocated: self.allocated(container),
                limit: status.and_then(|it| memory_bytes(it.resources.as_ref()?.limits.as_ref())),
            },
        };
        if view.memory.is_none()
            && !view.has_completed()
            && !is_memlift_sidecar(container)
            && let Some(shared) = self.pod_memory().filter(has_limit)
        {
            let Resources { request, limit } = shared.resources;
            view.memory = Some(shared);
            view.traits.push(ContainerTrait::SharesPodLimit);
            view.status.allocated = memory_bytes(self.status.allocated_resources.as_ref())
                .map(|allocated| allocated - overhead(self.spec));
            // The pod's status reads its limit from the cgroup, margin and all.
            view.status.limit = view.status.allocated.map(|it| limit + it - request);
        }
        view
    }

    fn memory(&self, container: &Container, kind: ContainerKind) -> Option<MemorySpec> {
        let owner = |side: &str| owners::of_memory(&self.pod.metadata, kind, &container.name, side);
        // The sidecar does not protect itself.
        memory_spec(container.resources.as_ref()?, owner)
            .filter(|memory| has_limit(memory) || self.role == Role::Reserve)
            .filter(|_| !is_memlift_sidecar(container))
    }

    fn pod_memory(&self) -> Option<MemorySpec> {
        // `managedFields` name the pod's creator, whoever has resized it since.
        memory_spec(self.spec.resources.as_ref()?, |_| Owner::Nobody)
    }

    fn container_traits(
        &self,
        container: &Container,
        kind: ContainerKind,
        index: usize,
    ) -> Vec<ContainerTrait> {
        let mut policies = container.resize_policy.iter().flatten();
        let restarts = policies.any(|policy| {
            policy.resource_name == "memory" && policy.restart_policy == "RestartContainer"
        });
        let exit_code = self
            .status_of(container)
            .and_then(|status| status.state.as_ref()?.terminated.as_ref())
            .map_or(SIGKILL_EXIT, |end| end.exit_code);
        let traits = [
            restarts.then_some(ContainerTrait::RestartsOnResize),
            vpa::trait_of(self.pod, &container.name, kind, index),
            (!restart::restarts(container, self.spec, exit_code))
                .then_some(ContainerTrait::NeverRestarted),
            (KUEUE_LABELS
                .iter()
                .any(|key| self.pod.labels().contains_key(*key)))
            .then_some(ContainerTrait::AdmittedByKueue),
        ];
        traits.into_iter().flatten().collect()
    }

    fn status_of(&self, container: &Container) -> Option<&core::ContainerStatus> {
        let lists = [
            &self.status.init_container_statuses,
            &self.status.container_statuses,
        ];
        lists
            .into_iter()
            .flatten()
            .flatten()
            .find(|status| status.name == container.name)
    }

    fn allocated(&self, container: &Container) -> Option<Bytes> {
        memory_bytes(self.status_of(container)?.allocated_resources.as_ref())
    }
}

fn run_id(container_id: Option<&String>) -> Option<RunId> {
    Some(RunId(container_id?.split_once("://")?.1.into()))
}

fn run_state(status: &core::ContainerStatus) -> RunState {
    let state = status.state.as_ref();
    match (state.and_then(exit), run_id(status.container_id.as_ref())) {
        (Some(exit), _) => RunState::Exited(exit),
        (None, Some(id)) if state.is_some_and(|state| state.running.is_some()) => {
            RunState::Running(id)
        }
        _ => RunState::Waiting,
    }
}

fn exit(state: &core::ContainerState) -> Option<Exit> {
    let end = state.terminated.as_ref()?;
    let kind = match (end.reason.as_deref(), end.exit_code) {
        (_, 0) => ExitKind::Success,
        (Some("OOMKilled"), _) => ExitKind::OomKilled,
        (_, SIGKILL_EXIT) => ExitKind::Sigkill,
        _ => ExitKind::Failure,
    };
    Some(Exit {
        run: run_id(end.container_id.as_ref())?,
        kind,
    })
}
