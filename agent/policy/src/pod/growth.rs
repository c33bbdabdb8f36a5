//! What a pod asks of the arbiter, and the raise that comes of a grant.

use std::time::Duration;

use crate::arbiter::{Account, Claim};
use crate::cause::Cause;
use crate::config::{Mode, Scope};
use crate::demand::{self, Trigger, Want};
use crate::giveback::{Guard, Overshoot};
use crate::happening::Happening;
use crate::message::{Reason, Topic};
use crate::outbox::Outbox;
use crate::outlook::{Outlook, Room, Support};
use crate::resize::{Lowering, Purpose};
use crate::units::{Bytes, Moment};
use crate::view::Phase;

use super::Pod;
use super::container::Rehearsal;
use super::measure::Shortfall;

/// A resize of a container that is not running leaves the pod's cgroup too small, and it takes
/// another resize to repair that. Such a raise stops this far short of the ceiling.
const KEPT_FOR_REPAIRS: Bytes = Bytes::mib(4);
const DEBT_LAPSES: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Repair {
    Up,
    Down,
}

impl Pod {
    pub(super) fn headroom(&self, index: usize) -> Bytes {
        let limits = self.ceiling(index).zip(self.spec(index));
        limits.map_or(Bytes::ZERO, |(ceiling, spec)| {
            demand::headroom(spec.limit, ceiling)
        })
    }

    /// The kubelet sets the pod's cgroup anew whenever it resizes a running container.
    pub(super) fn repair(&self, index: usize, outlook: &Outlook) -> Option<Repair> {
        let run = self.settings(index).and(self.live_run(index))?;
        // A container that is not running may have a raise that the kubelet has yet to act on.
        let running = self
            .indices()
            .filter(|index| self.live_run(*index).is_some());
        if (self.shortfall_of(running) == Bytes::ZERO && self.shortfall_state != Shortfall::Lasting)
            || self.containers[index].repaired.as_ref() == Some(&run.sample.id)
        {
            return None;
        }
        let fits_lower = run.sample.usage + Bytes::mib(2) < run.sample.limit;
        let up = (self.headroom(index) > Bytes::ZERO).then_some(Repair::Up);
        let down = (self.is_raised(index) && fits_lower && outlook.lowering() == Lowering::Allowed)
            .then_some(Repair::Down);
        // A partial grant ends exactly at the node's or the quota's bound.
        if outlook.room == Room::Full || self.resize.was_refused() {
            down.or(up)
        } else {
            up.or(down)
        }
    }

    /// What a kill has earned the container, over `limit`.
    pub(super) fn owed(&self, now: Moment, index: usize, limit: Bytes) -> Option<Bytes> {
        let debt = self.containers[index]
            .debt
            .filter(|debt| now.since(debt.since) < DEBT_LAPSES)?;
        let step = (debt.limit.min(self.ceiling(index)? - KEPT_FOR_REPAIRS) - limit).floor_mib();
        (step > Bytes::ZERO).then_some(step)
    }

    /// What the container asks for, before its ceiling is considered.
    pub(super) fn uncapped_want(&self, now: Moment, index: usize) -> Option<Want> {
        let limit = self
            .ceiling(index)
            .and(self.containers[index].size)?
            .spec
            .limit;
        let owed = self.owed(now, index, limit).map(|step| Want {
            step,
            trigger: Trigger::Killed,
        });
        let demand = self.live_run(index).and_then(|run| run.demand.want());
        owed.into_iter().chain(demand).max_by_key(|want| want.step)
    }

    pub(super) fn want(&self, now: Moment, index: usize, outlook: &Outlook) -> Option<Want> {
        // A raise of a container that is not running leaves the pod's cgroup small. That has to wait
        // for its next start if siblings could die of it, or if memlift could not see it.
        let risky =
            outlook.config.scope == Scope::Pod || (self.pod_limit.is_some() && self.has_siblings());
        if (risky && self.live_run(index).is_none())
            || self.containers[index].rehearsal != Rehearsal::None
        {
            return None;
        }
        if self.repair(index, outlook) == Some(Repair::Up) {
            return Some(Want {
                step: Bytes::MIB,
                trigger: Trigger::Repair,
            });
        }
        let wish = self.uncapped_want(now, index)?;
        let step = wish.step.min(self.headroom(index));
        (step > Bytes::ZERO).then_some(Want { step, ..wish })
    }

    /// What the container takes if the pod is resized anyway.
    fn want_if_resizing(&self, now: Moment, index: usize, outlook: &Outlook) -> Option<Want> {
        self.want(now, index, outlook).or_else(|| {
            let hunch = self.live_run(index)?.demand.hunch()?;
            let step = hunch.step.min(self.headroom(index));
            (step > Bytes::ZERO).then_some(Want { step, ..hunch })
        })
    }

    /// More than `step` only if what goes unused can be returned, and nobody has objected to less.
    fn leap(&self, index: usize, step: Bytes, outlook: &Outlook) -> Bytes {
        let returnable = outlook.support == Support::Resizes(Lowering::Allowed)
            && self.quiet_time(index).is_some();
        match self.live_run(index) {
            _ if self.resize.was_refused() || self.resize.largest_raise() < Bytes::MAX => {
                Bytes::ZERO
            }
            Some(run) if returnable && self.repair(index, outlook).is_none() => {
                run.demand.leap().min(self.headroom(index)).max(step)
            }
            _ => step,
        }
    }

    pub(super) fn may_resize(&self, outlook: &Outlook) -> bool {
        self.view.phase == Phase::Live
            && outlook.outage.is_none()
            && (self.is_baseline_stored() || outlook.config.mode == Mode::Observe)
            && !self.has_foreign_resize()
    }

    /// Each container that could take a raise now, by index.
    pub(crate) fn claims(&self, now: Moment, outlook: &Outlook) -> Vec<(usize, Claim)> {
        let wanted = self
            .indices()
            .any(|index| self.want(now, index, outlook).is_some());
        if !wanted || !self.resize.is_idle() || !self.may_resize(outlook) {
            return Vec::new();
        }
        let claim = |index: usize| {
            let step = self.want_if_resizing(now, index, outlook)?.step;
            Some((
                index,
                Claim {
                    step,
                    leap: self.leap(index, step, outlook),
                    limit: self.spec(index)?.limit,
                    headroom: self.headroom(index),
                    prepaid: Bytes::ZERO,
                },
            ))
        };
        let mut claims: Vec<(usize, Claim)> = self.indices().filter_map(claim).collect();
        let total: Bytes = claims.iter().map(|(_, claim)| claim.step).sum();
        let allowed = total.min(self.resize.largest_raise());
        let prepaid = self.view.init_surplus.scaled(1, claims.len() as u64);
        for (_, claim) in &mut claims {
            claim.prepaid = prepaid;
            claim.step = claim
                .step
                .scaled(allowed.0, total.0)
                .floor_mib()
                .max(Bytes::MIB);
        }
        claims
    }

    pub(crate) fn raise(
        &mut self,
        now: Moment,
        grants: &[(usize, Bytes)],
        outlook: &Outlook,
        out: &mut Outbox,
    ) {
        if outlook.config.mode == Mode::Observe {
            return self.rehearse(now, grants, outlook, out);
        }
        let mut targets = Vec::new();
        for &(index, grant) in grants {
            let want = self.want_if_resizing(now, index, outlook);
            if let Some(Want { step, .. }) = want.filter(|want| want.step > grant) {
                let message = format!(
                    "gets {grant} of the {step} that it wants, as its share of the room or after a refusal"
                );
                out.log(
                    &self.view.id,
                    Some(self.name(index)),
                    Topic::Rationed,
                    message,
                );
            }
            let trigger = want.map(|want| want.trigger);
            self.begin_raise(now, index, trigger);
            if let Some(spec) = self.spec(index) {
                self.containers[index].overshoot = Overshoot::new(spec.limit + grant, spec.limit);
                targets.push((index, spec.moved_to(spec.limit + grant)));
            }
        }
        if let Some(freed_at) = outlook.freed_at {
            self.resize.expect_freed_room(freed_at);
        }
        self.send(now, Purpose::Raise, &targets, out);
    }

    /// Where not even a MiB more can be had, a repair takes one off.
    pub(super) fn repair_downwards(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        let repairer = self
            .indices()
            .find(|index| self.repair(*index, outlook) == Some(Repair::Down));
        if let Some(index) = repairer.filter(|_| self.resize.is_idle() && self.may_resize(outlook))
            && let Some(spec) = self.spec(index)
        {
            self.begin_raise(now, index, Some(Trigger::Repair));
            // Cache must stay under the new limit until the kubelet has looked.
            self.containers[index].guard =
                Some(Guard::new(now, spec.limit - Bytes::MIB, spec.limit));
            self.send(
                now,
                Purpose::Raise,
                &[(index, spec.moved_to(spec.limit - Bytes::MIB))],
                out,
            );
        }
    }

    fn begin_raise(&mut self, now: Moment, index: usize, trigger: Option<Trigger>) {
        self.containers[index].trigger = trigger;
        if trigger != Some(Trigger::Repair) {
            self.note_need(now, index);
        }
    }

    pub(crate) fn tell_node_full(&mut self, now: Moment, index: usize, out: &mut Outbox) {
        let message = format!(
            "Container {} needs more memory, but the node has none to lend, so memlift does not hold it. \
             Set the chart's reserve, or leave more room on the node.",
            self.name(index)
        );
        if self.tell(now, Some(index), Reason::MemoryNodeFull, &message, out) {
            self.count(
                Some(index),
                Happening::Refused {
                    reason: Cause::NodeFull.label(),
                },
                out,
            );
        }
    }

    pub(crate) fn account(&self, now: Moment, outlook: &Outlook) -> Account {
        let mut account = Account {
            booked: self.view.booked,
            ..Account::default()
        };
        for index in self.indices() {
            let container = &self.containers[index];
            let (Some(size), Some(baseline)) = (container.size, self.baseline(index)) else {
                continue;
            };
            let steps = self
                .resize
                .in_flight()
                .into_iter()
                .flat_map(|patch| &patch.steps);
            let sent = steps
                .filter(|step| step.container == self.name(index))
                .map(|step| step.to.limit);
            // A lowering frees nothing until it has landed: it may yet be undone.
            let top = sent.fold(size.spec.limit.max(size.held.limit), Bytes::max);
            let pinned = self
                .live_run(index)
                .map_or(Bytes::ZERO, |run| run.sample.pinned);
            account.booked += top - size.spec.limit;
            account.unused += top - baseline.limit.max(pinned);
            account.growable += u64::from(self.headroom(index) > Bytes::ZERO);
            account.headroom += self.headroom(index);
        }
        account.returning = self.returning();
        account.idle = self
            .idle_raises(now, outlook)
            .iter()
            .map(|lowering| lowering.freed)
            .sum();
        account
    }
}
