//! The kubelet's side of a resize, its status reports, probes and evictions.
//!
//! ```text
//! spec changes ─▶ Admit ─▶ Prepare ─▶ Apply ─▶ Publish
//!                   └ Deferred, Infeasible   └ a lowering is held back
//! ```

use std::time::Duration;

use memlift_policy::{Bytes, Input, NodeView, Pending, Readiness, Version};
use rand::Rng;

use crate::agenda::{Chore, Event};
use crate::kernel::EVICTION_THRESHOLD;
use crate::pod::{Container, Pod, Slot};
use crate::record::Death;
use crate::scenario::Enrolment;
use crate::units::{millis, secs, whole_pages};
use crate::world::World;

const DEFERRED_RETRY: Duration = secs(180);
const HELD_BACK_RETRY: Duration = secs(10);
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
            | Chore::Publish(pod)
            | Chore::Start(Slot { pod, .. })
                if !self.pods[pod].is_present() => {}
            Chore::Admit(pod) => self.admit(pod),
            Chore::Prepare(pod) => self.prepare(pod),
            Chore::Apply(pod) => self.apply(pod),
            Chore::Publish(pod) => self.publish(pod),
            Chore::Start(slot) => self.create_cgroup(slot),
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
        if self.pods[index].actuating {
            return self.after(millis(100), Event::Kubelet(Chore::Admit(index)));
        }
        let pending = self.objection(index);
        let pod = &mut self.pods[index];

        let before = pod.total(|container| container.allocated.request);
        pod.status.observed_generation = pod.object.generation;
        pod.status.pending.clone_from(&pending);
        if pending.is_none() {
            pod.containers
                .iter_mut()
                .for_each(|container| container.allocated = container.spec);
        }

        let freed = pod.total(|container| container.allocated.request) < before;
        pod.actuating = pod.containers.iter().any(|it| it.allocated != it.actuated);
        if pod.actuating {
            self.after(
                self.half_delay(index),
                Event::Kubelet(Chore::Prepare(index)),
            );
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

    fn prepare(&mut self, index: usize) {
        let now = self.now;
        let checks = !self
            .dice("stale", index)
            .random_bool(self.cluster.stale_usage_chance);
        let forgets = self
            .dice("small", index)
            .random_bool(self.cluster.small_pod_chance);
        let pod = &mut self.pods[index];
        let mut overfull = |container: &mut Container| {
            let limit = whole_pages(container.allocated.limit);
            container
                .advance(now)
                .is_some_and(|it| limit < it.max && it.usage() >= limit)
        };
        if checks && pod.containers.iter_mut().any(&mut overfull) {
            pod.actuating = false;
            pod.status.error =
                Some("cannot decrease memory limits: usage is above the new limit".into());
            self.note(Some(index), || "lowering held back".into());
            self.publish_soon(index);
            return self.after(HELD_BACK_RETRY, Event::Kubelet(Chore::Admit(index)));
        }
        let mut changed = pod
            .containers
            .iter()
            .filter(|it| it.allocated != it.actuated);
        if forgets && changed.all(|container| container.running().is_none()) {
            self.note(Some(index), || "the pod's cgroup is forgotten".into());
        } else {
            pod.max = pod.max.max(whole_pages(
                pod.total(|container| container.allocated.limit),
            ));
            self.notify(index);
        }
        self.after(RUNTIME_CALL, Event::Kubelet(Chore::Apply(index)));
    }

    fn apply(&mut self, index: usize) {
        for slot in self.slots_of(index) {
            let container = self.container(slot);
            let allocated = container.allocated;
            if std::mem::replace(&mut container.actuated, allocated) != allocated {
                self.write_max(slot, allocated.limit);
                self.reset_high(slot);
            }
        }
        let pod = &mut self.pods[index];
        pod.max = pod.max.min(whole_pages(
            pod.total(|container| container.allocated.limit),
        ));
        pod.actuating = false;
        pod.status.error = None;
        self.notify(index);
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
        }
        if pod.object.status != pod.status {
            let before = pod.published_request();
            pod.object.status = pod.status.clone();
            let freed = pod.published_request() < before;
            self.commit(index);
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
        }
    }

    pub(crate) fn announce_node(&mut self) {
        self.kubelet.not_ready = self.now < self.kubelet.stopped_until;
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
            let death = Death::Evicted {
                raises_backed: self.observer.raises_backed(),
            };
            for slot in self.slots_of(victim) {
                let container = self.container(slot);
                if container.plan.kind.is_resizable() || container.running().is_some() {
                    self.witness_death(slot, death);
                }
            }
            self.delete_pod(victim);
            self.relieve_node();
        }
    }
}
