//! A container across its runs: its spec, its baseline, its cgroups and what it has to give back.
//! Each of its parts decides one thing. This file answers questions about them, and `observe` hands
//! them their facts.

mod allowance;
pub(crate) mod arming_gate;
pub(crate) mod baseline;
pub(crate) mod brake;
pub(crate) mod demand;
pub(crate) mod give_back;
mod held_time;
pub(crate) mod kills;
mod landing;
pub(crate) mod ledger;
pub(crate) mod line;
pub(crate) mod lower_target;
pub(crate) mod observe;
pub(crate) mod overcommit;
mod peaks;
pub(crate) mod quiet;
pub(crate) mod run;
mod runtime_check;
mod trend;

use std::sync::Arc;
use std::time::Duration;

use memlift_api::{
    Baseline, Bound, BrakeOff, Bytes, ContainerFault, LowerAfter, Resources, Settings, Start,
};

use crate::config::Config;
use crate::context::Turn;
use crate::io::{ContainerTrait, ContainerView, Event, PodLevelUsage, PodRef, RunId, Trigger};
use crate::reporter::Reporter;
use crate::time::Moment;
use crate::tuning;
use demand::{Sensing, Want};
use give_back::GiveBack;
use kills::Kills;
use landing::LandingWatch;
use ledger::{Author, Drift, Ledger};
use line::PendingLimit;
use overcommit::Split;
use quiet::Use;
use run::{Life, Run};
use runtime_check::RuntimeCheck;

/// A container's name, which is how plans and claims refer to it.
pub(crate) type Name = Arc<str>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Enrolment {
    /// With its ceiling.
    Enrolled(Settings, Bytes),
    /// Not opted in, in a pod that a raise has made uneditable, or an init container that has
    /// completed. Whatever memlift lent it goes back.
    Leaving(Settings),
    /// Opted in, but a plain init container that the node cannot resize. Its kills are reported.
    Unresizable,
    /// Opted in but ruled out. It keeps what it has.
    #[default]
    Unprotected,
}

#[derive(Debug)]
pub(crate) struct Container {
    pub(crate) name: Name,
    pub(crate) view: ContainerView,
    pub(crate) enrolment: Enrolment,
    /// What the annotation should say; `None` without a limit.
    pub(crate) baseline: Option<Baseline>,
    /// The part of a shared pod-level limit that is there for its siblings' raises.
    pub(crate) carried: Bytes,
    /// Its cgroups. One that has ended can linger beside the next.
    pub(crate) runs: Vec<Run>,
    /// `None` without a limit, and until the first sample.
    ledger: Option<Ledger>,
    /// Who is presumed to have made the latest change to its spec.
    resized_by: Author,
    landing: LandingWatch,
    pub(crate) split: Split,
    pub(crate) give_back: GiveBack,
    pub(crate) kills: Kills,
    runtime_check: RuntimeCheck,
    /// The most pinned memory in any run.
    pub(crate) peak: Option<Bytes>,
    /// In observe mode: when a need that has been reported was last seen.
    pub(crate) dry_run: Option<Moment>,
    pub(crate) reporter: Reporter,
}

impl Container {
    pub(crate) fn new(now: Moment, pod: &PodRef, view: &ContainerView) -> Self {
        Self {
            name: view.name.as_str().into(),
            view: view.clone(),
            enrolment: Enrolment::default(),
            baseline: None,
            carried: Bytes::ZERO,
            runs: Vec::with_capacity(1),
            ledger: None,
            resized_by: Author::Other,
            landing: LandingWatch::default(),
            split: Split::default(),
            give_back: GiveBack::new(now),
            kills: Kills::default(),
            runtime_check: RuntimeCheck::default(),
            peak: None,
            dry_run: None,
            reporter: Reporter::new(pod, Some(&view.name)),
        }
    }

    /// The run that is alive.
    pub(crate) fn run(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.life == Life::Alive)
    }

    /// Whether it has a limit, and does not run but will.
    pub(crate) fn awaits_start(&self) -> bool {
        self.spec().is_some() && self.run().is_none() && !self.view.has_finished()
    }

    /// The raise that its growth calls for.
    pub(crate) fn demand(&self) -> Option<Want> {
        self.run()?.demand.want()
    }

    /// Zero unless it runs.
    pub(crate) fn pinned(&self) -> Bytes {
        self.run().map_or(Bytes::ZERO, |run| run.sample.pinned)
    }

    pub(crate) fn spec(&self) -> Option<Resources> {
        self.view.resources()
    }

    pub(crate) fn shares_pod_limit(&self) -> bool {
        self.view.has(ContainerTrait::SharesPodLimit)
    }

    pub(crate) fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref()
    }

    /// The limit in force.
    pub(crate) fn limit(&self) -> Option<Bytes> {
        self.ledger().map(Ledger::limit)
    }

    /// The limit that the kubelet has applied.
    pub(crate) fn applied_limit(&self) -> Option<Bytes> {
        self.ledger().map(Ledger::by_kubelet)
    }

    /// The same, straight from the latest sample or status.
    pub(crate) fn last_applied(&self) -> Option<Bytes> {
        let in_kernel = self.run().map(|run| run.sample.limits.by_kubelet);
        self.spec()
            .map(|spec| in_kernel.or(self.view.status.limit).unwrap_or(spec.limit))
    }

    /// What memlift has added to its request, and the kubelet has yet to admit.
    pub(crate) fn unadmitted(&self) -> Bytes {
        let both = self.spec().zip(self.view.status.allocated);
        both.map_or(Bytes::ZERO, |(it, had)| (it.request - had).min(self.lent()))
    }

    /// The limit on which spec and kubelet last agreed.
    pub(crate) fn settled_limit(&self) -> Option<Bytes> {
        self.landing.settled()
    }

    /// What memlift's latest resize was for.
    pub(crate) fn trigger(&self) -> Option<Trigger> {
        self.landing.trigger
    }

    /// What it may use without being slowed, whatever the kubelet is about to write.
    pub(crate) fn entitled(&self) -> Bytes {
        let both = self.run().zip(self.baseline.as_ref());
        both.map_or(Bytes::ZERO, |(run, baseline)| run.entitled(baseline.limit))
    }

    /// `limit`, with a line under it that stays clear of `fits`.
    pub(crate) fn pending_limit(&self, limit: Bytes, fits: Bytes) -> PendingLimit {
        PendingLimit::new(limit, fits, self.entitled())
    }

    /// The lowest limit that the kubelet may write for memlift, if that brings no more memory.
    pub(crate) fn guard(&self) -> Option<PendingLimit> {
        let ledger = self.ledger()?;
        let own = ledger.pending().filter(|(_, by)| *by == Author::Memlift);
        let own = own.filter(|(it, _)| !ledger.by_kubelet().is_under(it.limit));
        let both = [own.map(|(it, _)| it), self.give_back.target()];
        both.into_iter().flatten().min_by_key(|it| it.limit)
    }

    /// What rules it out, of that which only shows once it runs.
    pub(crate) fn fault(&self) -> Option<ContainerFault> {
        self.runtime_check.fault()
    }

    fn has_foreign_limit(&self) -> bool {
        self.fault() == Some(ContainerFault::ForeignLimit)
    }

    pub(crate) fn is_enrolled(&self) -> bool {
        matches!(self.enrolment, Enrolment::Enrolled(..))
    }

    /// Enrolled, and nothing that only shows once it runs rules it out.
    pub(crate) fn is_protected(&self) -> bool {
        self.ceiling().is_some()
    }

    /// `None` unless it is protected.
    pub(crate) fn ceiling(&self) -> Option<Bytes> {
        match (self.enrolment, self.fault()) {
            (Enrolment::Enrolled(_, ceiling), None) => Some(ceiling),
            _ => None,
        }
    }

    /// The setting that its ceiling comes from.
    pub(crate) fn bound(&self, config: &Config) -> Bound {
        match config.cap {
            Some(cap) if self.ceiling() == Some(cap) => Bound::Cap,
            _ => Bound::Max,
        }
    }

    pub(crate) fn settings(&self) -> Option<Settings> {
        match self.enrolment {
            Enrolment::Enrolled(settings, _) | Enrolment::Leaving(settings) => Some(settings),
            Enrolment::Unresizable | Enrolment::Unprotected => None,
        }
    }

    /// By how much its limit may still grow.
    pub(crate) fn headroom(&self) -> Bytes {
        let limits = self.spec().zip(self.ceiling());
        limits.map_or(Bytes::ZERO, |(spec, ceiling)| {
            spec.limit.headroom_under(ceiling)
        })
    }

    pub(crate) fn has_headroom(&self) -> bool {
        self.headroom() > Bytes::ZERO
    }

    /// By how much its limit is over the baseline.
    pub(crate) fn lent(&self) -> Bytes {
        let limits = self.spec().zip(self.baseline.as_ref());
        limits.map_or(Bytes::ZERO, |(spec, baseline)| {
            spec.limit - baseline.limit - self.carried
        })
    }

    /// The part of that which its request has not followed.
    pub(crate) fn overcommitted(&self) -> Bytes {
        let both = self.baseline.as_ref().zip(self.spec());
        both.map_or(Bytes::ZERO, |(baseline, spec)| baseline.overcommitted(spec))
    }

    /// Whether it may be overcommitted, or once could be.
    pub(crate) fn has_gap(&self) -> bool {
        self.baseline.as_ref().is_some_and(|it| it.gap.is_some())
    }

    /// Whether the kubelet has yet to apply a request that moved alone.
    pub(crate) fn is_catching_up(&self) -> bool {
        self.spec().is_some_and(|it| self.split.is_catching_up(it))
    }

    /// The spec that goes with a limit which the kernel holds.
    pub(crate) fn spec_at(&self, limit: Bytes) -> Option<Resources> {
        let (baseline, spec) = (self.baseline.as_ref()?, self.spec()?);
        let known = self.split.spec_at(spec, limit);
        Some(known.unwrap_or_else(|| overcommit::moved_to(baseline, spec, limit)))
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.lent() > Bytes::ZERO
    }

    pub(crate) fn drift(&self) -> Drift {
        self.ledger().map_or(Drift::None, Ledger::drift)
    }

    /// Its drift, if that comes of a resize by `author`.
    pub(crate) fn drift_by(&self, author: Author) -> Drift {
        let is_resize = |it: &&Ledger| it.author() == author && !self.has_foreign_limit();
        (self.ledger().filter(is_resize)).map_or(Drift::None, Ledger::drift)
    }

    /// Whether the kernel holds a raise that the kubelet has not applied.
    pub(crate) fn is_early(&self) -> bool {
        self.ledger().is_some_and(Ledger::is_early)
    }

    /// Whether it runs, and is not growing.
    pub(crate) fn is_at_rest(&self) -> bool {
        let both = self.run().zip(self.applied_limit());
        both.is_some_and(|(run, limit)| run.trend.recent_rate() < tuning::RESTING_RATE.of(limit))
    }

    pub(crate) fn is_at_tripwire(&self) -> bool {
        self.run().is_some_and(|run| run.distance() == Bytes::ZERO)
    }

    /// `None` if its memory never goes back.
    pub(crate) fn quiet_time(&self) -> Option<Duration> {
        let span = match (self.enrolment, self.settings()?.lower_after) {
            (Enrolment::Leaving(_), _) => tuning::BRIEF_QUIET,
            (_, LowerAfter::Quiet(span)) => span,
            (_, LowerAfter::Never) => return None,
        };
        Some(quiet::doubled(span, self.baseline.as_ref()?))
    }

    /// The kubelet lowers no limit under cache, and only a brake can reclaim that first.
    pub(crate) fn used(&self, sensing: Sensing, pod_level: PodLevelUsage) -> Option<Use> {
        let run = self.run()?;
        let usage = run.sample.usage + pod_level.usage;
        let load = match sensing {
            Sensing::Brake => run.load().pinned,
            Sensing::SamplesOnly => usage,
        };
        Some(Use { load, usage })
    }

    pub(crate) fn has_start_of(&self, run: &RunId) -> bool {
        let mut starts = self.baseline.iter().flat_map(|baseline| &baseline.started);
        starts.any(|start| *start.id == *run.0)
    }

    pub(crate) fn note_start(&mut self, run: &RunId, limit: Bytes) {
        if !self.has_start_of(run)
            && let Some(baseline) = &mut self.baseline
        {
            let id = run.0.to_string();
            baseline.started = Some(Start { id, limit });
        }
    }

    /// Says so, once, if it has no headroom left.
    pub(crate) fn tell_ceiling(&mut self, turn: &mut Turn) {
        if let Some(ceiling) = self.ceiling().filter(|_| !self.has_headroom()) {
            let event = Event::AtCeiling(ceiling, self.bound(&turn.node.config));
            self.reporter.event(event, turn);
        }
    }

    /// For when its cgroups are no longer watched.
    pub(crate) fn forget_cgroups(&mut self, now: Moment) {
        (self.runs, self.ledger, self.landing) = Default::default();
        self.kills.unseen_run = Some(BrakeOff::NotWatching);
        self.give_back.call_off(now);
    }
}
