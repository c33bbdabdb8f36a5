//! Pods arriving and leaving, and containers starting, ending and backing off.

use std::time::Duration;

use memlift_api::{Bytes, Switch};
use memlift_engine::Notification;
use memlift_policy::{
    ContainerKind, Exit, ExitKind, Input, Occupancy, Pending, Role, RunId, RunState,
};

use crate::agenda::{Chore, Event};
use crate::cgroup::{Cgroup, Controls, Motion};
use crate::pod::{Leftovers, Pod, Presence, Slot, Stage};
use crate::record::Death;
use crate::scenario::Restarts;
use crate::units::{millis, secs, whole_pages};
use crate::world::World;

const FIRST_BACK_OFF: Duration = secs(10);
const LONGEST_BACK_OFF: Duration = secs(300);
/// A run this long resets the back-off.
const STABLE: Duration = secs(600);

impl World<'_> {
    pub(crate) fn schedule_pod(&mut self, index: usize) {
        let booked: u64 = self.pods.iter().map(Pod::scheduled).sum();
        let pod = &mut self.pods[index];
        let request = pod
            .plan
            .total(|index| pod.plan.containers[index].spec.request);
        if pod.presence == Presence::Deleted || booked + request > self.cluster.allocatable {
            return;
        }
        pod.presence = Presence::Present;
        pod.actuated = whole_pages(pod.spec().limit);
        pod.controls = Controls::new(pod.actuated, None);
        let role = pod.plan.role;
        self.record.pods[index].scheduled = true;
        self.commit(index);
        self.publish_soon(index);
        if role != Role::Reserve {
            self.measure_usage(index);
            self.start_queued(index);
        }
    }

    /// Starts the next init container or sidecar, or after the last of them all the rest.
    fn start_queued(&mut self, pod: usize) {
        for slot in self.slots_of(pod) {
            let container = self.container(slot);
            if container.stage != Stage::Queued {
                continue;
            }
            container.stage = Stage::Down;
            if container.plan.kind != ContainerKind::App {
                return self.start_soon(slot, Duration::ZERO);
            }
            self.start_soon(slot, millis(150) * slot.container as u32);
        }
    }

    fn start_soon(&mut self, slot: Slot, wait: Duration) {
        let takes = self.delay("start", slot.pod, millis(400)..=millis(1200));
        self.after(wait, Event::Kubelet(Chore::Launch(slot, takes)));
    }

    pub(crate) fn create_cgroup(&mut self, slot: Slot) {
        self.kubelet.runs += 1;
        let (now, serial) = (self.now, self.kubelet.runs);
        let container = self.container(slot);
        container.actuated = container.allocated;
        container.reached = None;
        let phases = &container.plan.workload.phases;
        let interrupted = container.phase.max(container.resume_at);
        container.resume_at = interrupted;
        container.phase = if phases[0].target < phases[interrupted].target {
            0
        } else {
            interrupted
        };
        let max = whole_pages(container.allocated.limit);
        container.cgroup = Some(Cgroup {
            id: RunId(format!("run{serial}").into()),
            serial,
            occupancy: Occupancy::Empty,
            controls: Controls::new(max, container.plan.kubelets_high(max)),
            updated: now,
            created: now,
            ..Cgroup::default()
        });
        self.note(Some(slot.pod), || {
            format!("c{} starts with {}", slot.container, Bytes(max))
        });
        self.announce(slot.pod, Notification::Subdirectories);
        self.observe_pod(slot.pod);
        let delay = self.delay("populate", slot.pod, self.cluster.start_delay.clone());
        self.after(delay, Event::Populate(slot, serial));
    }

    pub(crate) fn populate(&mut self, slot: Slot, serial: u64) {
        let now = self.now;
        let Some(cgroup) = self
            .container(slot)
            .advance(now)
            .filter(|it| it.serial == serial)
        else {
            return;
        };
        cgroup.occupancy = Occupancy::Populated;
        let container = self.container(slot);
        match container.plan.post_start {
            Some(hook) => {
                container.stage = Stage::PostStart;
                self.after(hook, Event::Kubelet(Chore::EndHook(slot, serial)));
            }
            None => self.report_running(slot, serial),
        }
        self.step(slot);
    }

    fn live_run(&mut self, slot: Slot, serial: u64) -> Option<RunId> {
        let cgroup = self.container(slot).running()?;
        (cgroup.serial == serial).then(|| cgroup.id.clone())
    }

    fn set_state(&mut self, slot: Slot, state: RunState) {
        let status = &mut self.pods[slot.pod].status.containers[slot.container];
        if let RunState::Exited(exit) = std::mem::replace(&mut status.state, state) {
            status.last_exit = Some(exit);
        }
        self.publish_soon(slot.pod);
    }

    pub(crate) fn report_running(&mut self, slot: Slot, serial: u64) {
        let Some(run) = self.live_run(slot, serial) else {
            return;
        };
        self.set_state(slot, RunState::Running(run));
        let container = self.container(slot);
        container.stage = Stage::Probing;
        match container.plan.startup_probe {
            Some(wait) => self.after(wait, Event::Kubelet(Chore::PassStartupProbe(slot, serial))),
            None => self.report_started(slot, serial),
        }
    }

    pub(crate) fn report_started(&mut self, slot: Slot, serial: u64) {
        if self.live_run(slot, serial).is_none() {
            return;
        }
        let container = self.container(slot);
        container.stage = Stage::Up;
        if container.plan.kind == ContainerKind::Sidecar {
            self.start_queued(slot.pod);
        }
    }

    pub(crate) fn stop(&mut self, slot: Slot, takes: Duration) {
        let container = self.container(slot);
        if let Some(serial) = container.running().map(|cgroup| cgroup.serial) {
            if container.stage == Stage::Up {
                container.stage = Stage::Stopping;
            }
            self.after(takes, Event::Kill(slot, serial));
        }
    }

    pub(crate) fn finish_stop(&mut self, slot: Slot, serial: u64) {
        if self.live_run(slot, serial).is_some() {
            self.end_run(slot, Some(Death::Sigkill));
        }
    }

    /// `None` is a clean exit.
    pub(crate) fn end_run(&mut self, slot: Slot, death: Option<Death>) {
        let now = self.now;
        let pod = &mut self.pods[slot.pod];
        pod.advance(now);
        let container = &mut pod.containers[slot.container];
        let Some(cgroup) = container
            .cgroup
            .as_mut()
            .filter(|cgroup| cgroup.is_populated())
        else {
            return;
        };
        let tmpfs = container.plan.workload.tmpfs - container.left_tmpfs;
        let tmpfs = tmpfs.min(cgroup.pinned);
        container.left_tmpfs += tmpfs;
        pod.left.tmpfs += tmpfs;
        pod.left.cache += cgroup.cache;
        container.stage = Stage::Down;
        (cgroup.occupancy, cgroup.motion) = (Occupancy::Empty, Motion::Still);
        (cgroup.pinned, cgroup.cache, cgroup.unresponsive_since) = (0, 0, None);
        let (run, serial) = (cgroup.id.clone(), cgroup.serial);
        let wait = if now - cgroup.created > STABLE {
            Duration::ZERO
        } else {
            container.back_off
        };
        container.back_off = (wait * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
        let kind = match death {
            None => ExitKind::Success,
            Some(Death::Probe | Death::Sigkill | Death::Evicted { .. }) => ExitKind::Sigkill,
            Some(_) => ExitKind::OomKilled,
        };
        self.set_state(slot, RunState::Exited(Exit { run, kind }));
        let linger = self.delay("linger", slot.pod, Duration::ZERO..=millis(30));
        self.after(linger, Event::RemoveCgroup(slot, serial));
        let Some(death) = death else {
            self.container(slot).stage = Stage::Completed;
            self.observe(slot);
            return self.start_queued(slot.pod);
        };
        self.witness_death(slot, death);
        if self.pods[slot.pod].plan.restarts == Restarts::Never {
            return;
        }
        self.start_soon(slot, wait);
        if wait > Duration::ZERO {
            self.after(secs(2), Event::Kubelet(Chore::BackOff(slot)));
        }
    }

    pub(crate) fn report_back_off(&mut self, slot: Slot) {
        let status = &self.pods[slot.pod].status.containers[slot.container];
        if let RunState::Exited(_) = status.state {
            self.set_state(slot, RunState::Waiting);
        }
    }

    pub(crate) fn remove_cgroup(&mut self, slot: Slot, serial: u64) {
        let pod = &mut self.pods[slot.pod];
        let cgroup = &mut pod.containers[slot.container].cgroup;
        if let Some(cgroup) = cgroup.take_if(|cgroup| cgroup.serial == serial) {
            pod.past_events += cgroup.events;
            self.announce(slot.pod, Notification::Subdirectories);
        }
    }

    pub(crate) fn terminate(&mut self, index: usize, takes: Duration) {
        if self.pods[index].is_present() {
            self.pods[index].presence = Presence::Terminating;
            self.commit(index);
        }
        self.after(takes, Event::Delete(index));
    }

    /// The scheduler's answer to a pod's new status.
    pub(crate) fn preempt_for(&mut self, index: usize) {
        let pod = &self.pods[index];
        let is_deferred = matches!(pod.object.status.pending, Some(Pending::Deferred(_)));
        let fits = self.pods.iter().map(Pod::scheduled).sum::<u64>() <= self.cluster.allocatable;
        let is_outranked = |it: &Pod| it.is_present() && it.plan.priority < pod.plan.priority;
        if self.cluster.resize_preemption == Switch::On
            && is_deferred
            && !fits
            && let Some(victim) = self.pods.iter().position(is_outranked)
        {
            let raises_backed = false;
            self.evict_pod(victim, Death::Evicted { raises_backed });
        }
    }

    pub(crate) fn evict_pod(&mut self, index: usize, death: Death) {
        for slot in self.slots_of(index) {
            let container = self.container(slot);
            if container.plan.kind.is_long_running() || container.running().is_some() {
                self.witness_death(slot, death);
            }
        }
        self.delete_pod(index);
    }

    pub(crate) fn delete_pod(&mut self, index: usize) {
        let was_present = self.pods[index].is_present();
        for slot in self.slots_of(index) {
            self.container(slot).cgroup = None;
            self.observe(slot);
        }
        self.pods[index].presence = Presence::Deleted;
        self.pods[index].left = Leftovers::default();
        if was_present {
            self.announce(index, Notification::Subdirectories);
            self.broadcast(Input::PodDeleted(self.pods[index].id.uid.clone()));
            self.retry_deferred();
            self.review_books();
        }
    }
}
