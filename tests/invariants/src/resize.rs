//! The checks on each change of the spec and of the baseline annotation.

use std::time::Duration;

use crate::brake::Bounds;
use crate::stopwatch::Stopwatch;
use crate::violation::require;
use crate::{
    Demand, Fit, Kubelet, Observation, Protection, Resources, Terms, Tolerances, Violation, Writer,
};

/// The size of the resize that repairs a pod's cgroup.
const NUDGE: u64 = 1 << 20;

fn gap(spec: Resources) -> u64 {
    spec.limit.saturating_sub(spec.request)
}

#[derive(Clone, Debug)]
pub(crate) struct ResizeCheck {
    baseline: Resources,
    /// The least that anyone but memlift has left between request and limit.
    least_gap: u64,
    /// Someone overwrote the only record of the baseline, so memlift's next one has to stand.
    record_lost: bool,
    /// By memlift's latest resize, which nobody has written over.
    is_overcommitted: bool,
    start: Option<Start>,
    giving_back: Option<GivingBack>,
    /// When the pod's cgroup was last too small.
    cramped_at: Option<Duration>,
    thrashing: Stopwatch,
    withdrawn: Stopwatch,
}

#[derive(Clone, Copy, Debug)]
struct Start {
    run: u64,
    at: Duration,
    limit: u64,
}

#[derive(Clone, Copy, Debug)]
struct GivingBack {
    from: u64,
    to: u64,
    landed: Option<Duration>,
}

impl ResizeCheck {
    pub(crate) fn new(first: &Observation) -> Self {
        Self {
            baseline: first.spec,
            least_gap: gap(first.spec),
            record_lost: false,
            is_overcommitted: false,
            start: None,
            giving_back: None,
            cramped_at: None,
            thrashing: Stopwatch::default(),
            withdrawn: Stopwatch::default(),
        }
    }

    pub(crate) fn bounds(&self, terms: &Terms) -> Bounds {
        Bounds {
            ceiling: terms.highest_limit(self.baseline.limit),
            lowering: self.giving_back.map(|it| it.to),
        }
    }

    pub(crate) fn step(
        &mut self,
        before: &Observation,
        now: &Observation,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let span = now.at.saturating_sub(before.at);
        let thrashed = self.thrashing.run(before.demand == Demand::Thrashing, span);
        let told =
            before.terms.protection == Protection::Withdrawn && before.faults.agent_is_informed();
        let withdrawn = self.withdrawn.run(told, span);
        if before
            .cgroup
            .is_some_and(|cgroup| cgroup.pod.is_some_and(|pod| pod.fit != Fit::HasRoom))
        {
            self.cramped_at = Some(now.at);
        }
        self.follow_lowering(now, tolerances);
        self.follow_run(now);
        let record = self.check_record(before, now);
        let resize = match now.resized_by {
            _ if now.spec == before.spec => Ok(()),
            Writer::Other => {
                self.adopt(before.spec, now.spec);
                Ok(())
            }
            Writer::Memlift => self.check_resize(before, now).and_then(|()| {
                if now.spec.limit > before.spec.limit {
                    self.check_raise(before, now, withdrawn, tolerances)
                } else {
                    self.check_lowering(before, now, thrashed, tolerances)
                }
            }),
        };
        if gap(now.spec) != gap(before.spec) || now.resized_by == Writer::Other {
            self.is_overcommitted =
                now.resized_by == Writer::Memlift && gap(now.spec) > self.least_gap;
        }
        resize.and(record)
    }

    fn follow_run(&mut self, now: &Observation) {
        let Some(cgroup) = now.cgroup else {
            return;
        };
        if self.start.is_none_or(|start| start.run != cgroup.run) {
            self.start = Some(Start {
                run: cgroup.run,
                at: now.at,
                limit: cgroup.own.limit,
            });
            self.giving_back = None;
        }
        // A lowering that was sent before this run started can land after it has.
        if let Some(start) = &mut self.start {
            start.limit = start.limit.min(cgroup.own.limit);
        }
        // A rollback that the kernel has overtaken is a lowering too.
        if now.resized_by == Writer::Memlift && now.spec.limit < cgroup.own.limit {
            let giving_back = self.giving_back.get_or_insert(GivingBack {
                from: cgroup.own.limit,
                to: now.spec.limit,
                landed: None,
            });
            giving_back.to = giving_back.to.max(now.spec.limit);
        }
    }

    fn adopt(&mut self, old: Resources, new: Resources) {
        self.least_gap = self.least_gap.min(gap(new));
        if new.request != old.request {
            self.baseline.request = new.request;
        }
        if new.limit != old.limit {
            self.baseline.limit = new.limit;
            if new.limit < old.limit {
                self.giving_back = None;
            }
            // Whoever lowers a limit by hand has vouched that the container fits in it.
            if let Some(start) = &mut self.start {
                start.limit = start.limit.min(new.limit);
            }
        }
    }

    fn check_record(&mut self, before: &Observation, now: &Observation) -> Result<(), Violation> {
        if now.baseline == before.baseline && now.baseline_by == before.baseline_by {
            return Ok(());
        }
        if now.baseline_by == Writer::Other {
            self.record_lost |= now.spec != self.baseline;
            return Ok(());
        }
        match now.baseline {
            Some(stored) if self.record_lost => {
                self.baseline = stored;
                self.record_lost = false;
            }
            Some(_) => {}
            None => {
                let raised = now.spec.limit > self.baseline.limit
                    && (now.spec.request > self.baseline.request || self.is_overcommitted);
                require!(
                    !raised || self.record_lost || now.faults.cannot_lower,
                    BaselineStored,
                    now.at,
                    "the baseline {:?} was removed while the spec is {:?}",
                    self.baseline,
                    now.spec
                );
                self.baseline = now.spec;
            }
        }
        Ok(())
    }

    fn check_resize(&self, before: &Observation, now: &Observation) -> Result<(), Violation> {
        let (old, new, protection) = (before.spec, now.spec, now.terms.protection);
        require!(
            protection != Protection::ResizeDisrupts,
            NoDisruption,
            now.at,
            "resized to {new:?}, which restarts or evicts"
        );
        require!(
            protection != Protection::None,
            HandsOff,
            now.at,
            "resized to {new:?} without being protected"
        );
        let moves_together = new.request + old.limit == new.limit + old.request;
        let is_overcommit = now.terms.overcommit > 0 && new.limit >= new.request + self.least_gap;
        require!(
            moves_together || is_overcommit,
            MoveTogether,
            now.at,
            "resized from {old:?} to {new:?}"
        );
        require!(
            now.baseline == Some(self.baseline) || now.baseline_by == Writer::Other,
            BaselineStored,
            now.at,
            "resized to {new:?} with {:?} stored; the baseline is {:?}",
            now.baseline,
            self.baseline
        );
        Ok(())
    }

    fn check_raise(
        &mut self,
        before: &Observation,
        now: &Observation,
        withdrawn: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let limit = now.spec.limit;
        let undoes_lowering = self
            .giving_back
            .is_some_and(|it| limit <= it.from + tolerances.page);
        // Matching the spec to what the kernel already holds grants nothing.
        if now
            .cgroup
            .is_some_and(|cgroup| limit < cgroup.own.limit + tolerances.page)
        {
            return Ok(());
        }
        require!(
            !before
                .cgroup
                .is_some_and(|it| tolerances.is_short(it.own.limit, before.spec.limit)),
            OneRaiseAhead,
            now.at,
            "raised to {limit} before the kubelet had applied {}",
            before.spec.limit
        );
        let ceiling = now.terms.highest_limit(self.baseline.limit);
        require!(
            limit <= ceiling,
            Ceiling,
            now.at,
            "raised to {limit} with a ceiling of {ceiling}"
        );
        if self.is_repair(before, now, tolerances) || undoes_lowering {
            return Ok(());
        }
        require!(
            withdrawn <= tolerances.in_flight,
            HandsOff,
            now.at,
            "raised to {limit}, {withdrawn:?} after opting out"
        );
        require!(
            now.demand != Demand::Calm,
            NoNeedlessRaise,
            now.at,
            "raised to {limit} while calm: {:?}",
            now.cgroup
        );
        Ok(())
    }

    fn check_lowering(
        &mut self,
        before: &Observation,
        now: &Observation,
        thrashed: Duration,
        tolerances: &Tolerances,
    ) -> Result<(), Violation> {
        let (new, baseline) = (now.spec, self.baseline);
        require!(
            new.limit >= baseline.limit && new.request >= baseline.request,
            Baseline,
            now.at,
            "lowered to {new:?}, below the baseline {baseline:?}"
        );
        let (Some(cgroup), Some(start)) = (before.cgroup, self.start) else {
            return Ok(());
        };
        // A rollback takes nothing that the container has.
        if new.limit >= cgroup.own.limit || self.is_repair(before, now, tolerances) {
            return Ok(());
        }
        self.giving_back = Some(GivingBack {
            from: cgroup.own.limit,
            to: new.limit,
            landed: None,
        });
        require!(
            new.limit >= start.limit || now.at <= start.at + tolerances.in_flight,
            StartingLimit,
            now.at,
            "lowered to {}, but the container started with {}",
            new.limit,
            start.limit
        );
        require!(
            thrashed <= tolerances.in_flight + tolerances.reaction,
            NoLoweringUnderPressure,
            now.at,
            "lowered to {} after thrashing for {thrashed:?}",
            new.limit
        );
        Ok(())
    }

    /// A patch that undoes the lowering may still be on its way when that lands.
    fn follow_lowering(&mut self, now: &Observation, tolerances: &Tolerances) {
        if let Some((giving_back, cgroup)) = self.giving_back.as_mut().zip(now.cgroup)
            && cgroup.own.limit < giving_back.from
            && now.kubelet != Kubelet::Halfway
        {
            giving_back.landed.get_or_insert(now.at);
        }
        self.giving_back.take_if(|it| {
            it.landed
                .is_some_and(|at| now.at > at + tolerances.in_flight)
        });
    }

    fn is_repair(&self, before: &Observation, now: &Observation, tolerances: &Tolerances) -> bool {
        self.cramped_at
            .is_some_and(|at| now.at <= at + tolerances.in_flight)
            && now.spec.limit.abs_diff(before.spec.limit) <= NUDGE
    }
}
