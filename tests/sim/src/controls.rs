//! What a write of `memory.max` or `memory.high` does, and what systemd adds to the kubelet's.

use memlift_api::Bytes;

use crate::cgroup::Controls;
use crate::pod::{Slot, Target};
use crate::record::Death;
use crate::scenario::Driver;
use crate::units::whole_pages;
use crate::world::World;

impl World<'_> {
    /// A cgroup's controls, pinned memory and usage, if it exists.
    pub(crate) fn look(&mut self, target: Target) -> Option<(Controls, u64, u64)> {
        let pod = &mut self.pods[target.pod()];
        pod.advance(self.now);
        match target {
            Target::Pod(_) => pod
                .is_present()
                .then(|| (pod.controls, pod.pinned(), pod.usage())),
            Target::Container(slot) => {
                let cgroup = pod.containers[slot.container].cgroup.as_ref()?;
                Some((cgroup.controls, cgroup.pinned, cgroup.usage()))
            }
        }
    }

    /// All are of one pod, and change at once. A `memory.max` below pinned memory kills, with the
    /// death beside it. The writer announces the writes.
    pub(crate) fn set_controls(&mut self, changes: &[(Target, Controls, Death)], writer: &str) {
        let Some(index) = changes.first().map(|(target, ..)| target.pod()) else {
            return;
        };
        let mut falls = Vec::new();
        for &(target, to, death) in changes {
            let before = self.replace_controls(target, to, writer);
            falls.extend(before.filter(|it| to.max < it.max).map(|_| (target, death)));
        }
        self.observe_pod(index);
        for (target, death) in falls {
            match target {
                _ if (self.look(target)).is_none_or(|(it, pinned, _)| pinned <= it.max) => {}
                Target::Pod(_) => _ = self.kill_largest(index, death),
                Target::Container(slot) => self.oom_kill(slot, death),
            }
        }
        self.slots_of(index).for_each(|slot| self.step(slot));
    }

    fn replace_controls(&mut self, target: Target, to: Controls, writer: &str) -> Option<Controls> {
        let (before, pinned, _) = self.look(target)?;
        let (now, index) = (self.now, target.pod());
        let (pod, record) = (&mut self.pods[index], &mut self.record.pods[index]);
        let (controls, container) = match target {
            Target::Pod(_) => (&mut pod.controls, 0),
            Target::Container(Slot { container, .. }) => (
                &mut pod.containers[container].cgroup.as_mut()?.controls,
                container,
            ),
        };
        *controls = to;
        let is_braked = |it: Controls| it.own_line().is_some() || it.max > it.limit;
        let is_released = is_braked(before) && !is_braked(to) && writer != "systemd";
        let releases = &mut record.containers[container].releases;
        releases.extend(is_released.then_some(now));
        pod.reclaim_at_limit();
        self.note(Some(index), || {
            let name = match target {
                Target::Pod(_) => "pod".into(),
                Target::Container(slot) => format!("c{}", slot.container),
            };
            let [max, limit, pinned] = [to.max, to.limit, pinned].map(Bytes);
            let high = to.high.map(Bytes);
            let mark = to.mark.map_or("", |_| ", marked");
            format!(
                "{name} max {max:?}, limit {limit:?}, high {high:?}{mark} by {writer}; pinned {pinned:?}"
            )
        });
        Some(before)
    }

    /// A write by anyone but memlift. No mark claims its value, so it is the plain limit.
    pub(crate) fn write_max(&mut self, target: Target, max: u64, death: Death) {
        if let Some((before, ..)) = self.look(target) {
            let max = whole_pages(max);
            let kubelets_high = match target {
                Target::Pod(_) => None,
                Target::Container(slot) => self.container(slot).plan.kubelets_high(max),
            };
            let to = Controls {
                max,
                limit: max,
                by_kubelet: max,
                high: kubelets_high.or(before.high),
                kubelets_high,
                ..before
            };
            self.set_controls(&[(target, to, death)], "the node");
            self.announce_write(target);
        }
    }

    /// The kubelet's write, through systemd if that is the driver.
    pub(crate) fn actuate(&mut self, target: Target, limit: u64) {
        let before = match target {
            Target::Pod(pod) => {
                self.pods[pod].was_refused = false;
                std::mem::replace(&mut self.pods[pod].actuated, limit)
            }
            Target::Container(slot) => {
                let container = self.container(slot);
                std::mem::replace(&mut container.actuated, container.allocated).limit
            }
        };
        // A change of the request alone writes the old limit again.
        let death = match target {
            _ if limit == before => Death::WrittenBack,
            // It has gone further into its margin than the raise reaches.
            Target::Container(_) if limit > before => Death::OwnLimit,
            _ => Death::LateLowering,
        };
        self.write_max(target, limit, death);
        self.reset_high(target);
    }

    /// Writes again the limits that the kubelet last set.
    pub(crate) fn write_back(&mut self, pod: usize) {
        for target in self.targets_of(pod) {
            let limit = match target {
                Target::Pod(_) if self.cluster.driver == Driver::Cgroupfs => continue,
                Target::Pod(_) => self.pods[pod].actuated,
                Target::Container(slot) => self.container(slot).actuated.limit,
            };
            self.write_max(target, limit, Death::WrittenBack);
            self.reset_high(target);
        }
    }

    pub(crate) fn reset_high(&mut self, target: Target) {
        if let Some((before, ..)) = self.look(target)
            && before.mark.is_some()
            && self.cluster.driver == Driver::Systemd
        {
            let high = before.kubelets_high;
            let to = Controls { high, ..before };
            self.set_controls(&[(target, to, Death::WrittenBack)], "systemd");
            self.announce_write(target);
        }
    }
}
