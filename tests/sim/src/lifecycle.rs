//! Pods arriving and leaving, and containers starting, ending and backing off.

use std::time::Duration;

use memlift_policy::{
    Bytes, ContainerKind, Exit, ExitKind, Input, Occupancy, Role, RunId, RunState,
};

use crate::agenda::{Chore, Event};
use crate::cgroup::{Cgroup, Motion};
use crate::pod::{Pod, Presence, Slot};
use crate::record::Death;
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
        pod.max = whole_pages(pod.total(|container| container.spec.limit));
        let (role, first) = (pod.plan.role, pod.plan.containers[0].kind);
        self.record.pods[index].scheduled = true;
        self.commit(index);
        self.publish_soon(index);
        match (role, first) {
            (Role::Reserve, _) => {}
            (_, ContainerKind::Init) => self.start_soon(
                Slot {
                    pod: index,
                    container: 0,
                },
                Duration::ZERO,
            ),
            _ => self.start_main_containers(index),
        }
    }

    fn start_main_containers(&mut self, pod: usize) {
        for slot in self.slots_of(pod) {
            if self.container(slot).plan.kind != ContainerKind::Init {
                self.start_soon(slot, millis(150) * slot.container as u32);
            }
        }
    }

    fn start_soon(&mut self, slot: Slot, wait: Duration) {
        let delay = self.delay("start", slot.pod, millis(400)..=millis(1200));
        self.after(wait + delay, Event::Kubelet(Chore::Start(slot)));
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
            max,
            high: container.plan.foreign_high,
            updated: now,
            created: now,
            ..Cgroup::default()
        });
        self.note(Some(slot.pod), || {
            format!("c{} starts with {}", slot.container, Bytes(max))
        });
        self.notify(slot.pod);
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
        let running = RunState::Running(cgroup.id.clone());
        let status = &mut self.pods[slot.pod].status.containers[slot.container];
        if let RunState::Exited(exit) = std::mem::replace(&mut status.state, running) {
            status.last_exit = Some(exit);
        }
        self.publish_soon(slot.pod);
        self.step(slot);
    }

    /// `None` is a clean exit.
    pub(crate) fn end_run(&mut self, slot: Slot, death: Option<Death>) {
        let now = self.now;
        let container = self.container(slot);
        let Some(cgroup) = container
            .cgroup
            .as_mut()
            .filter(|cgroup| cgroup.is_populated())
        else {
            return;
        };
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
            Some(Death::OwnLimit | Death::PodLimit | Death::Node { .. }) => ExitKind::OomKilled,
            Some(Death::Probe | Death::Sigkill | Death::Evicted { .. }) => ExitKind::Sigkill,
        };
        self.pods[slot.pod].status.containers[slot.container].state =
            RunState::Exited(Exit { run, kind });
        self.notify(slot.pod);
        self.publish_soon(slot.pod);
        let linger = self.delay("linger", slot.pod, Duration::ZERO..=millis(30));
        self.after(linger, Event::RemoveCgroup(slot, serial));
        let Some(death) = death else {
            self.observe(slot);
            return self.start_main_containers(slot.pod);
        };
        self.witness_death(slot, death);
        self.start_soon(slot, wait);
        if wait > Duration::ZERO {
            self.after(secs(2), Event::Kubelet(Chore::BackOff(slot)));
        }
    }

    pub(crate) fn report_back_off(&mut self, slot: Slot) {
        let status = &mut self.pods[slot.pod].status.containers[slot.container];
        if let RunState::Exited(exit) = &status.state {
            status.last_exit = Some(exit.clone());
            status.state = RunState::Waiting;
            self.publish_soon(slot.pod);
        }
    }

    pub(crate) fn remove_cgroup(&mut self, slot: Slot, serial: u64) {
        if self
            .container(slot)
            .cgroup
            .take_if(|cgroup| cgroup.serial == serial)
            .is_some()
        {
            self.notify(slot.pod);
        }
    }

    pub(crate) fn delete_pod(&mut self, index: usize) {
        let was_present = self.pods[index].is_present();
        for slot in self.slots_of(index) {
            self.container(slot).cgroup = None;
            self.observe(slot);
        }
        self.pods[index].presence = Presence::Deleted;
        if was_present {
            self.notify(index);
            self.broadcast(Input::PodDeleted(self.pods[index].id.uid.clone()));
            self.retry_deferred();
            self.review_books();
        }
    }
}
