//! The kubelet's side of a resize, its status reports, probes and evictions.
//!
//! ```text
//! spec changes ─▶ Admit ─▶ Prepare ─▶ Apply ─▶ Finish ─▶ Publish
//!                   └ Deferred, Infeasible   └ a lowering is held back
//! ```

use std::time::Duration;

use memlift_api::Bytes;
use memlift_policy::{
    ContainerKind, Features, Input, NodeView, Pending, PodCgroupUpdate, Readiness, Resizable,
    RunState, Version,
};
use rand::Rng;

use crate::agenda::{Chore, Event};
use crate::cgroup::Cgroup;
use crate::kernel::EVICTION_THRESHOLD;
use crate::pod::{Actuation, Container, Pod, Slot, Stage, Target};
use crate::record::Death;
use crate::scenario::Enrolment;
use crate::units::{millis, secs, whole_pages};
use crate::world::World;

const DEFERRED_RETRY: Duration = secs(180);
/// A sidecar is not resized before its startup probe has passed.
const STARTUP_RETRY: Duration = secs(1);
const HELD_BACK_RETRY: Duration = secs(10);
/// How soon a chore that found its pod's worker busy is tried again.
const WORKER_RETRY: Duration = millis(100);
const EVICTION_PERIOD: Duration = secs(10);
/// From the pod's cgroup to the containers'.
const RUNTIME_CALL: Duration = millis(20);

#[derive(Debug, Default)]
pub(crate) struct Kubelet {
    pub(crate) stopped_until: Duration,
    pub(crate) defers_until: Duration,
    /// How many containers it has started.
    pub(crate) runs: u64,
    not_ready: bool,
    eviction_due: bool,
}

impl World<'_> {
    pub(crate) fn do_chore(&mut self, chore: Chore) {
        let blocked_until = match chore {
            Chore::Admit(_) | Chore::Publish(_) => {
                self.kubelet.stopped_until.max(self.api.out_until())
            }
            _ => self.kubelet.stopped_until,
        };
        if blocked_until > self.now {
            return self.after(blocked_until - self.now, Event::Kubelet(chore));
        }
        match chore {
            Chore::Admit(pod)
            | Chore::Prepare(pod)
            | Chore::Apply(pod)
            | Chore::Finish(pod)
            | Chore::Publish(pod)
            | Chore::Launch(Slot { pod, .. }, _)
            | Chore::Start(Slot { pod, .. })
                if !self.pods[pod].is_present() => {}
            Chore::Admit(pod) | Chore::Prepare(pod) if self.pods[pod].is_worker_busy() => {
                self.record.resizes_kept_waiting += 1;
                self.after(WORKER_RETRY, Event::Kubelet(chore));
            }
            Chore::Start(Slot { pod, .. }) if self.pods[pod].is_worker_waiting() => {
                self.after(WORKER_RETRY, Event::Kubelet(chore));
            }
            Chore::Admit(pod) => self.admit(pod),
            Chore::Prepare(pod) => {
                if matches!(self.pods[pod].actuation, Actuation::Due(at) if at <= self.now) {
                    self.prepare(pod);
                }
            }
            Chore::Apply(pod) => self.apply(pod),
            Chore::Finish(pod) => self.finish(pod),
            Chore::Publish(pod) => self.publish(pod),
            Chore::Launch(slot, takes) => {
                // One pass of the worker resizes first, and then starts containers.
                let pod = &self.pods[slot.pod];
                if matches!(pod.actuation, Actuation::Due(_)) && !pod.is_worker_busy() {
                    self.prepare(slot.pod);
                }
                self.container(slot).stage = Stage::Starting;
                self.after(takes, Event::Kubelet(Chore::Start(slot)));
            }
            Chore::Start(slot) => self.create_cgroup(slot),
            Chore::EndHook(slot, serial) => self.report_running(slot, serial),
            Chore::PassStartupProbe(slot, serial) => self.report_started(slot, serial),
            Chore::BackOff(slot) => self.report_back_off(slot),
            Chore::Probe(slot, since) => {
                if self
                    .container(slot)
                    .running()
                    .is_some_and(|it| it.unresponsive_since == Some(since))
                {
                    self.end_run(slot, Some(Death::Probe));
                }
            }
            Chore::Evict => self.evict(),
        }
    }

    /// Half of the delay comes before the kubelet reads the spec and half after, so a later patch
    /// may overtake an earlier one, or come too late to stop it.
    fn half_delay(&self, pod: usize) -> Duration {
        self.delay("kubelet", pod, self.cluster.kubelet_delay.clone()) / 2
    }

    pub(crate) fn sync_soon(&mut self, pod: usize) {
        self.after(self.half_delay(pod), Event::Kubelet(Chore::Admit(pod)));
    }

    fn admit(&mut self, index: usize) {
        if self.pods[index].actuation != Actuation::Idle {
            return self.after(WORKER_RETRY, Event::Kubelet(Chore::Admit(index)));
        }
        let pending = self.objection(index);
        let pod = &mut self.pods[index];

        let before = pod.total(|container| container.allocated.request);
        pod.status.observed_generation = pod.object.generation;
        pod.status.pending.clone_from(&pending);
        pod.was_refused |= pending.is_some();
        if pending.is_none() {
            pod.containers
                .iter_mut()
                .for_each(|container| container.allocated = container.spec);
        }

        // The kubelet does not look at an init container again, so the pod's cgroup stays as it is.
        for container in pod
            .containers
            .iter_mut()
            .filter(|it| it.stage == Stage::Completed)
        {
            container.actuated = container.allocated;
        }

        let freed = pod.total(|container| container.allocated.request) < before;
        if pod.cpu_resized || pod.containers.iter().any(|it| it.allocated != it.actuated) {
            let delay = self.half_delay(index);
            self.pods[index].actuation = Actuation::Due(self.now + delay);
            self.after(delay, Event::Kubelet(Chore::Prepare(index)));
        } else {
            pod.status.error = None;
        }
        if let Some(pending) = pending {
            self.note(Some(index), || format!("{pending:?}"));
            if let Pending::Deferred(_) = pending {
                self.record.deferrals += 1;
                let retry = if self.cluster.version < 34 {
                    secs(60)
                } else {
                    DEFERRED_RETRY
                };
                self.after(retry, Event::Kubelet(Chore::Admit(index)));
            }
        }
        if freed {
            self.retry_deferred();
        }
        self.publish_soon(index);
    }

    fn objection(&self, index: usize) -> Option<Pending> {
        let pod = &self.pods[index];
        if pod
            .containers
            .iter()
            .all(|container| container.spec == container.allocated)
        {
            return None;
        }
        // Another pod's lowering frees nothing until its status has been through the API server.
        let counted = |pod: &Pod| {
            pod.total(|container| container.allocated.request)
                .max(pod.published_request())
        };
        let others = self.pods.iter().map(counted).sum::<u64>() - counted(pod);
        let request = pod.total(|container| container.spec.request);
        if pod.plan.enrolment == Enrolment::Infeasible || request > self.cluster.allocatable {
            Some(Pending::Infeasible(
                "the node cannot resize this pod".into(),
            ))
        } else if self.now < self.kubelet.defers_until {
            Some(Pending::Deferred("the node has disk pressure".into()))
        } else if others + request > self.cluster.allocatable {
            Some(Pending::Deferred(
                "Node didn't have enough resource: memory".into(),
            ))
        } else {
            None
        }
    }

    pub(crate) fn retry_deferred(&mut self) {
        for pod in 0..self.pods.len() {
            if let Some(Pending::Deferred(_)) = self.pods[pod].status.pending {
                self.sync_soon(pod);
            }
        }
    }

    pub(crate) fn measure_usage(&mut self, index: usize) {
        let pod = &mut self.pods[index];
        if !pod.is_present() {
            return;
        }
        pod.advance(self.now);
        pod.measured = pod.usage();
        for cgroup in pod.containers.iter_mut().flat_map(|it| &mut it.cgroup) {
            cgroup.measured = cgroup.usage();
        }
        let period = self.delay("usage", index, self.cluster.usage_period.clone());
        self.after(period, Event::Measure(index));
    }

    fn prepare(&mut self, index: usize) {
        let forgets = self
            .dice("small", index)
            .random_bool(self.cluster.small_pod_chance);
        let pod = &mut self.pods[index];
        let unready = |it: &Container| it.stage == Stage::Probing && it.allocated != it.actuated;
        if pod.containers.iter().any(unready) {
            pod.actuation = Actuation::Idle;
            return self.after(STARTUP_RETRY, Event::Kubelet(Chore::Admit(index)));
        }
        if lowers_under(pod, pod.measured, |cgroup| cgroup.measured) {
            pod.advance(self.now);
            self.record.stale_refusals += u64::from(!lowers_under(pod, pod.usage(), Cgroup::usage));
            pod.actuation = Actuation::Idle;
            pod.status.error =
                Some("cannot decrease memory limits: usage is above the new limit".into());
            self.note(Some(index), || "lowering held back".into());
            self.publish_soon(index);
            return self.after(HELD_BACK_RETRY, Event::Kubelet(Chore::Admit(index)));
        }
        // The kubelet goes by what the pod's cgroup holds, and skips a write that changes nothing.
        let (limit, held) = (allocated_limit(pod), pod.controls.max);
        let is_resized = pod.containers.iter().any(|it| it.allocated != it.actuated);
        pod.actuation = Actuation::Applying {
            pod_follows: is_resized && limit < held,
        };
        let mut changed = pod
            .containers
            .iter()
            .filter(|it| it.allocated != it.actuated);
        let grows = is_resized && limit > held;
        if forgets && grows && changed.all(|container| container.running().is_none()) {
            self.note(Some(index), || "the pod's cgroup is forgotten".into());
        } else if grows {
            self.actuate(Target::Pod(index), limit);
        }
        self.after(RUNTIME_CALL, Event::Kubelet(Chore::Apply(index)));
    }

    fn apply(&mut self, index: usize) {
        for slot in self.slots_of(index) {
            let container = self.container(slot);
            let allocated = container.allocated;
            if container.actuated != allocated {
                self.actuate(Target::Container(slot), allocated.limit);
            }
        }
        let takes = self.delay("runtime", index, millis(1)..=millis(300));
        self.after(takes, Event::Kubelet(Chore::Finish(index)));
    }

    fn finish(&mut self, index: usize) {
        let pod = &mut self.pods[index];
        let actuation = std::mem::replace(&mut pod.actuation, Actuation::Idle);
        let (limit, cpu_resized) = (allocated_limit(pod), std::mem::take(&mut pod.cpu_resized));
        pod.status.error = None;
        if actuation == (Actuation::Applying { pod_follows: true }) {
            self.actuate(Target::Pod(index), limit);
        }
        if cpu_resized {
            self.write_back(index);
        }
        self.publish_soon(index);
        self.observe_pod(index);
        self.review_books();
    }

    pub(crate) fn publish_soon(&mut self, pod: usize) {
        let lag = self.delay("status", pod, millis(200)..=millis(1500));
        self.after(lag, Event::Kubelet(Chore::Publish(pod)));
    }

    fn publish(&mut self, index: usize) {
        let pod = &mut self.pods[index];
        for (status, container) in pod.status.containers.iter_mut().zip(&pod.containers) {
            status.allocated = Some(Bytes(container.allocated.request));
            // Only for a running container does the kubelet ask the runtime.
            status.limit = Some(Bytes(match status.state {
                RunState::Running(_) => container.actuated.limit,
                _ => container.allocated.limit,
            }));
        }
        pod.status.is_resizing = pod.actuation != Actuation::Idle
            || pod.containers.iter().any(|it| it.allocated != it.actuated);
        if pod.object.status != pod.status {
            let before = pod.published_request();
            pod.object.status = pod.status.clone();
            let freed = pod.published_request() < before;
            self.commit(index);
            self.preempt_for(index);
            if freed {
                self.retry_deferred();
            }
        }
    }

    pub(crate) fn node_view(&self) -> NodeView {
        NodeView {
            allocatable: Bytes(self.cluster.allocatable),
            huge_pages: Bytes::ZERO,
            kubelet: Version(self.cluster.version),
            readiness: if self.kubelet.not_ready {
                Readiness::NotReady
            } else {
                Readiness::Ready
            },
            features: Features {
                plain_init: Resizable::from(self.cluster.resizes(ContainerKind::Init)),
                pod_level: Resizable::from(self.cluster.resizes_pods()),
                pod_cgroup: if self.cluster.version >= 37 {
                    PodCgroupUpdate::Always
                } else {
                    PodCgroupUpdate::OnlyWhileRunning
                },
                ..Features::default()
            },
        }
    }

    pub(crate) fn announce_node(&mut self) {
        self.kubelet.not_ready = self.now < self.kubelet.stopped_until;
        if self.kubelet.not_ready {
            self.after(self.kubelet.stopped_until - self.now, Event::NodeStatus);
        }
        self.broadcast(Input::Node(self.node_view()));
    }

    pub(crate) fn suspect_pressure(&mut self) {
        if !std::mem::replace(&mut self.kubelet.eviction_due, true) {
            self.record.pressure_spells += 1;
            let wait = EVICTION_PERIOD - secs(self.now.as_secs() % EVICTION_PERIOD.as_secs());
            self.after(wait, Event::Kubelet(Chore::Evict));
        }
    }

    fn evict(&mut self) {
        self.kubelet.eviction_due = false;
        if self.node_used() + EVICTION_THRESHOLD <= self.node_total() {
            return;
        }
        let excess = |index: &usize| {
            let pod = &self.pods[*index];
            i128::from(pod.pinned())
                - i128::from(pod.total(|container| container.allocated.request))
        };
        let running = (0..self.pods.len()).filter(|pod| self.pods[*pod].pinned() > 0);
        if let Some(victim) = running.max_by_key(excess) {
            self.witness_shortage(victim, excess(&victim));
            let death = Death::Evicted {
                raises_backed: self.raises_backed(),
            };
            self.evict_pod(victim, death);
            self.relieve_node();
        }
    }
}

fn allocated_limit(pod: &Pod) -> u64 {
    whole_pages(pod.limit(|container| container.allocated.limit))
}

/// Whether the admitted resize takes the pod's limit, or a container's, down to its usage.
fn lowers_under(pod: &Pod, pod_usage: u64, usage: fn(&Cgroup) -> u64) -> bool {
    let overfull = |container: &Container| {
        let limit = whole_pages(container.allocated.limit);
        let cgroup = container.cgroup.as_ref();
        cgroup.is_some_and(|it| {
            container.allocated.limit < container.actuated.limit && usage(it) >= limit
        })
    };
    let limit = allocated_limit(pod);
    (limit < pod.controls.max && pod_usage >= limit) || pod.containers.iter().any(overfull)
}
