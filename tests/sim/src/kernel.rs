//! Allocation, the brake, and the OOM killer.

use std::time::Duration;

use memlift_policy::{ContainerKind, KillScope};

use crate::agenda::{Chore, Event};
use crate::cgroup::{LONGEST_SLEEP, Motion};
use crate::pod::{Pod, Slot};
use crate::record::Death;
use crate::units::{MIB, PAGE, amount, millis, secs, time_for};
use crate::workload::{AfterKill, Phase};
use crate::world::World;

/// What the node's own daemons use.
pub(crate) const SYSTEM: u64 = 512 * MIB;
pub(crate) const EVICTION_THRESHOLD: u64 = 100 * MIB;
/// What a thread charges between two sleeps.
const BATCH: u64 = 64 * PAGE;
/// Shorter sleeps are taken several at once.
const SHORTEST_SLEEP: Duration = millis(40);
/// The most growth between two looks at the node's memory.
const STRIDE: u64 = 32 * MIB;
/// More than the strides that are under way at one time can add up to.
const NEARLY_OUT: u64 = 8 * STRIDE;
/// A workload stays at each target for at least this long.
const DWELL: Duration = millis(500);
const CHILD_RESPAWN: Duration = secs(5);

impl World<'_> {
    /// Plans a workload's next move. Anything that changes its limits calls this again.
    pub(crate) fn step(&mut self, slot: Slot) {
        let now = self.now;
        self.container(slot).advance(now);
        self.pods[slot.pod].reclaim_at_limit();
        let cgroup = self.container(slot).cgroup.as_mut();
        let Some(cgroup) = cgroup.filter(|cgroup| cgroup.is_populated()) else {
            return self.observe(slot);
        };
        let most = (cgroup.controls.max).min(cgroup.pod.max.saturating_sub(cgroup.beside));
        let owed = match cgroup.motion {
            Motion::Growing { to, batches, .. } if cgroup.pinned == to => {
                // The line may have fallen since these short sleeps were merged.
                (cgroup.penalty() * batches).min(LONGEST_SLEEP)
            }
            _ => Duration::ZERO,
        };
        match cgroup.motion {
            Motion::Asleep { until, .. } if until > now => {}
            // A write in between spares no thread its sleep.
            Motion::Growing {
                to, batches: 1.., ..
            } if (cgroup.pinned + 1..=most).contains(&to) => {}
            _ if owed > Duration::ZERO => {
                cgroup.motion = Motion::Asleep {
                    until: now + owed,
                    line: cgroup.controls.own_line(),
                    limit: cgroup.controls.limit,
                };
                cgroup.stalled += owed;
                self.step_after(slot, owed);
            }
            _ => {
                cgroup.motion = Motion::Still;
                self.pursue(slot);
            }
        }
        self.watch_stall(slot);
        self.observe(slot);
        self.signal_counts(slot.pod);
    }

    fn step_after(&mut self, slot: Slot, delay: Duration) {
        let container = self.container(slot);
        container.ticket += 1;
        let ticket = container.ticket;
        self.after(delay, Event::Step(slot, ticket));
    }

    fn pursue(&mut self, slot: Slot) {
        let now = self.now;
        let container = self.container(slot);
        let phases = &container.plan.workload.phases;
        let phase = phases[container.phase];
        let Some(cgroup) = &mut container.cgroup else {
            return;
        };
        if cgroup.pinned < phase.target {
            return self.allocate(slot, phase);
        }
        // Files in a tmpfs are not freed with the rest.
        let files = container.plan.workload.tmpfs - container.left_tmpfs;
        cgroup.pinned = phase.target.max(files.min(cgroup.pinned));
        let reached = *container.reached.get_or_insert(now);
        let following = container.resume_at.max(container.phase + 1);
        match phases
            .get(following)
            .map(|next| next.at.max(reached + DWELL))
        {
            Some(start) if start > now => self.step_after(slot, start - now),
            Some(_) => {
                container.phase = following;
                container.reached = None;
                self.pursue(slot);
            }
            None if container.plan.kind == ContainerKind::Init => self.end_run(slot, None),
            None => {}
        }
    }

    fn allocate(&mut self, slot: Slot, Phase { target, rate, .. }: Phase) {
        let now = self.now;
        let pod = &mut self.pods[slot.pod];
        let pod_room = pod.controls.max.saturating_sub(pod.pinned());
        let container = &mut pod.containers[slot.container];
        let threads = container.plan.workload.threads;
        let Some(cgroup) = &mut container.cgroup else {
            return;
        };
        let from = cgroup.pinned;
        if from >= cgroup.controls.max {
            return self.oom_kill(slot, Death::OwnLimit);
        }
        if pod_room == 0 {
            return self.exhaust_pod(slot);
        }
        let penalty = cgroup.penalty();
        let line = cgroup.reclaim_line();
        // Batches are merged only while they hardly change the overage, and so the sleep.
        let mergeable = from.saturating_sub(line) / 16 / (threads * BATCH);
        let batches = SHORTEST_SLEEP.as_nanos().checked_div(penalty.as_nanos());
        let batches = batches.map_or(0, |count| (count as u64).min(mergeable).max(1));
        let stride = if batches > 0 {
            threads * BATCH * batches
        } else if from > line {
            // To just past the 1.25% in which nobody sleeps.
            cgroup.sleepless_room().max(PAGE)
        } else if cgroup.usage() >= line {
            // Each reclaim is reported, at most once in 10 ms.
            amount(rate, millis(10))
                .max(2 * MIB)
                .min(line + PAGE - from)
        } else {
            STRIDE.min(line + PAGE - cgroup.usage())
        };
        let wanted = (from + stride).min(target);
        let to = wanted.min(from + pod_room).min(cgroup.controls.max);
        // A thread that meets the limit before its sleep is killed without one.
        let batches = if to < wanted { 0 } else { batches };
        cgroup.motion = Motion::Growing {
            since: now,
            from,
            to,
            rate,
            batches: batches as u32,
        };
        self.step_after(slot, time_for(to - from, rate));
    }

    /// Answering a probe allocates too, so any overage that sleeps counts as no answer.
    fn watch_stall(&mut self, slot: Slot) {
        let now = self.now;
        let container = self.container(slot);
        let (Some(tolerance), Some(cgroup)) =
            (container.plan.probe_tolerance, &mut container.cgroup)
        else {
            return;
        };
        if cgroup.penalty().is_zero() && !matches!(cgroup.motion, Motion::Asleep { .. }) {
            cgroup.unresponsive_since = None;
        } else if cgroup.unresponsive_since.is_none() {
            cgroup.unresponsive_since = Some(now);
            self.after(tolerance, Event::Kubelet(Chore::Probe(slot, now)));
        }
    }

    fn exhaust_pod(&mut self, asking: Slot) {
        if self.kill_largest(asking.pod, Death::PodLimit) != Some(asking) {
            self.step_after(asking, millis(1));
        }
    }

    /// The pod's largest container pays, whichever one asked.
    pub(crate) fn kill_largest(&mut self, pod: usize, death: Death) -> Option<Slot> {
        let containers = &self.pods[pod].containers;
        let victim = self
            .slots_of(pod)
            .filter(|slot| containers[slot.container].running().is_some())
            .max_by_key(|slot| containers[slot.container].pinned())?;
        self.oom_kill(victim, death);
        Some(victim)
    }

    pub(crate) fn oom_kill(&mut self, slot: Slot, death: Death) {
        let (now, scope) = (self.now, self.cluster.kill_scope);
        let pinned = self.container(slot).pinned();
        let record = &mut self.record.pods[slot.pod].containers[slot.container];
        record.peak = record.peak.max(pinned);
        // The pod is at its fullest, which the checks of its other containers have to see.
        self.observe_pod(slot.pod);
        let pod = &mut self.pods[slot.pod];
        pod.oom += u64::from(!matches!(death, Death::Node { .. }));
        pod.oom_kill += 1;
        let container = &mut pod.containers[slot.container];
        let workload = &container.plan.workload;
        let parent = workload.phases[0].target;
        let in_child = container.phase > 0 && container.pinned() > 2 * parent;
        if workload.after_kill == AfterKill::MoveOn && container.phase + 1 < workload.phases.len() {
            container.phase += 1;
        }
        container.reached = None;
        let Some(cgroup) = container.advance(now) else {
            return;
        };
        cgroup.oom +=
            u64::from(death.is_at_limit() && ![Death::PodLimit, Death::PodWrite].contains(&death));
        cgroup.oom_kill += 1;
        if scope == KillScope::Container || !in_child {
            self.end_run(slot, Some(death));
        } else {
            cgroup.pinned = parent;
            cgroup.motion = Motion::Still;
            cgroup.unresponsive_since = None;
            self.step_after(slot, CHILD_RESPAWN);
            self.witness_death(slot, death);
        }
        self.signal_counts(slot.pod);
    }

    pub(crate) fn node_total(&self) -> u64 {
        self.cluster.allocatable + self.cluster.slack + SYSTEM + EVICTION_THRESHOLD
    }

    /// Page cache is left out: the kernel drops it before it kills.
    pub(crate) fn node_used(&self) -> u64 {
        SYSTEM + self.hogged + self.pods.iter().map(Pod::pinned).sum::<u64>()
    }

    /// Kills while the node, or the cgroup above all pods, is out of memory. The kubelet's
    /// `oom_score_adj` makes the victim whoever is furthest above its request.
    pub(crate) fn relieve_node(&mut self) {
        // Growth counts only once someone has looked, and who looks must not decide who dies.
        if self.sample_node().available.0 < NEARLY_OUT {
            let now = self.now;
            self.pods.iter_mut().for_each(|pod| pod.advance(now));
        }
        loop {
            let (used, total) = (self.node_used(), self.node_total());
            let in_pods = used - SYSTEM - self.hogged;
            if used + EVICTION_THRESHOLD > total {
                self.suspect_pressure();
            }
            if used <= total && in_pods <= self.cluster.allocatable + EVICTION_THRESHOLD {
                return;
            }
            let excess = |slot: &Slot| {
                let container = &self.pods[slot.pod].containers[slot.container];
                let pinned = container.pinned();
                (pinned > 0).then(|| {
                    (
                        i128::from(pinned) - i128::from(container.actuated.request),
                        *slot,
                    )
                })
            };
            let Some((excess, victim)) =
                self.slots().iter().filter_map(excess).max_by_key(|it| it.0)
            else {
                return;
            };
            self.witness_shortage(victim.pod, excess);
            self.oom_kill(
                victim,
                Death::Node {
                    raises_backed: self.raises_backed(),
                },
            );
        }
    }
}
