//! A pod that concerns memlift. Each `handle_*` takes in a fact; [`Pod::advance`] then works out
//! all that follows, in the order of the modules' jobs:
//!
//! ```text
//! identify ─▶ measure ─▶ recover ─▶ resizing (growth, shrink) ─▶ ledger ─▶ brakes ─▶ report
//! ```

mod brakes;
mod container;
mod growth;
mod identify;
mod ledger;
mod measure;
mod observing;
mod recover;
mod report;
mod resizing;
mod shrink;
mod summary;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::baseline::{Ledger, LedgerError};
use crate::eligibility::{self, Fault, Verdict};
use crate::kills::Evidence;
use crate::message::{Action, Call, CallKind, Outcome, Topic};
use crate::outbox::Outbox;
use crate::outlook::{Outlook, Support};
use crate::poll::Poll;
use crate::resize::Resize;
use crate::run::{Origin, Run};
use crate::sample::{PodSample, Stray};
use crate::store::Store;
use crate::text::relayed;
use crate::throttle::Throttle;
use crate::units::{Bytes, Moment, RunId};
use crate::view::{Pending, Phase, PodView, RunState};
use container::Container;
pub use summary::appraise;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sampling {
    Untracked,
    Due(Moment),
    Asked,
    /// The pod has finished, and its last sample is in.
    Done,
}

/// How much is known of the pod's cgroups.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Samples {
    None,
    /// Whatever the first sample shows happened before memlift was watching.
    First,
    Steady,
}

#[derive(Debug)]
pub(crate) struct Pod {
    view: PodView,
    /// What the annotation should say. It wins over the annotation once the pod is known.
    ledger: Ledger,
    stored: Option<Result<Ledger, LedgerError>>,
    unreadable: Option<LedgerError>,
    verdict: Verdict,
    /// One for each of `view.containers`.
    containers: Vec<Container>,
    runs: Vec<Run>,
    pod_limit: Option<Bytes>,
    stray: Stray,
    shortfall_state: measure::Shortfall,
    /// A condition that the kernel has overtaken, while the status still shows it.
    outdated: Option<Pending>,
    evidence: Evidence,
    resize: Resize,
    store: Store,
    poll: Poll,
    sampling: Sampling,
    sampled_at: Moment,
    samples: Samples,
    throttle: Throttle,
    told_faults: BTreeSet<String>,
}

impl Pod {
    pub(crate) fn new(now: Moment, view: PodView, outlook: &Outlook) -> Self {
        let mut pod = Self {
            view: PodView::default(),
            ledger: Ledger::default(),
            stored: None,
            unreadable: None,
            verdict: Verdict::default(),
            containers: Vec::new(),
            runs: Vec::new(),
            pod_limit: None,
            stray: Stray::default(),
            shortfall_state: measure::Shortfall::None,
            outdated: None,
            evidence: Evidence::default(),
            resize: Resize::default(),
            store: Store::default(),
            poll: Poll::default(),
            sampling: Sampling::Untracked,
            sampled_at: now,
            samples: Samples::None,
            throttle: Throttle::default(),
            told_faults: BTreeSet::new(),
        };
        pod.handle_view(now, view, outlook);
        pod
    }

    pub(crate) fn handle_view(&mut self, now: Moment, view: PodView, outlook: &Outlook) {
        let before = std::mem::replace(&mut self.view, view);
        self.containers
            .resize_with(self.view.containers.len(), || Container::new(now));
        self.outdated
            .take_if(|outdated| self.view.pending.as_ref() != Some(outdated));
        self.update_ledger(&before);
        self.assess(outlook);
        self.identify();
        // An exit is judged by counters that were read after it.
        if let Sampling::Due(at) = &mut self.sampling {
            *at = now;
        }
    }

    pub(crate) fn assess(&mut self, outlook: &Outlook) {
        let known = match &outlook.support {
            Support::Lacking(why) => Some(Fault::Node(why.clone())),
            _ => self.unreadable.map(Fault::Baseline),
        };
        self.verdict = eligibility::assess(&self.view, &self.ledger, &outlook.config, known);
    }

    pub(crate) fn handle_sample(
        &mut self,
        now: Moment,
        sample: Option<PodSample>,
        outlook: &Outlook,
        out: &mut Outbox,
    ) {
        if matches!(self.sampling, Sampling::Untracked | Sampling::Done) {
            return;
        }
        self.samples = if self.samples == Samples::None {
            Samples::First
        } else {
            Samples::Steady
        };
        if let Some(sample) = &sample {
            self.evidence.record(now, sample);
        }
        let PodSample {
            limit, stray, runs, ..
        } = sample.unwrap_or_default();
        (self.pod_limit, self.stray, self.sampled_at) = (limit, stray, now);
        self.runs
            .retain(|run| runs.iter().any(|sample| sample.id == run.sample.id));
        for sample in runs {
            match self.runs.iter_mut().find(|run| run.sample.id == sample.id) {
                Some(run) => run.record(now, sample),
                None => self
                    .runs
                    .push(Run::new(now, sample.clone(), self.origin_of(&sample.id))),
            }
        }
        self.identify();
        self.recover(now, outlook, out);
        self.sampling = match self.view.phase {
            Phase::Finished => Sampling::Done,
            _ => Sampling::Due(Moment(Duration::MAX)),
        };
        if self.sampling == Sampling::Done {
            self.untrack(out);
        }
    }

    /// Returns whether that brings the next sample forward.
    pub(crate) fn handle_stir(&mut self) -> bool {
        let soonest = self.sampled_at + self.stir_pause();
        let sooner = matches!(self.sampling, Sampling::Due(at) if soonest < at);
        if sooner {
            self.sampling = Sampling::Due(soonest);
        }
        sooner
    }

    fn origin_of(&self, id: &RunId) -> Origin {
        let running =
            |state: &RunState| matches!(state, RunState::Running(running) if running == id);
        let named = self
            .view
            .containers
            .iter()
            .any(|container| running(&container.status.state));
        if named && self.samples == Samples::First {
            Origin::Found
        } else {
            Origin::Started
        }
    }

    pub(crate) fn handle_arm_failure(
        &mut self,
        now: Moment,
        id: &RunId,
        error: &str,
        out: &mut Outbox,
    ) {
        if let Some(run) = self.runs.iter_mut().find(|run| run.sample.id == *id) {
            run.arm_failed_at = Some(now);
            out.log(
                &self.view.id,
                None,
                Topic::Failed,
                format!("cannot arm the brake: {error}"),
            );
        }
    }

    /// The view in a successful outcome has been handled already.
    pub(crate) fn handle_outcome(
        &mut self,
        now: Moment,
        call: CallKind,
        outcome: &Outcome,
        out: &mut Outbox,
    ) {
        if let Outcome::Failed(why)
        | Outcome::Invalid(why)
        | Outcome::Forbidden { message: why, .. } = outcome
        {
            out.log(
                &self.view.id,
                None,
                Topic::Failed,
                format!("{call:?} failed: {}", relayed(why)),
            );
        }
        let news = match call {
            CallKind::Resize => self.resize.handle_outcome(now, outcome),
            CallKind::Store => return self.handle_stored(now, outcome, out),
            CallKind::Fetch => match (self.poll.handle_outcome(now, outcome), outcome) {
                (Some(asked), Outcome::Done(_)) => {
                    self.resize.handle_reread(now, asked, &self.view)
                }
                _ => None,
            },
        };
        self.tell_news(now, news, out);
    }

    pub(crate) fn handle_room_freed(&mut self) {
        self.resize.handle_room_freed();
    }

    pub(crate) fn fetch(&mut self, now: Moment, out: &mut Outbox) {
        if self.poll.ask(now) {
            out.call(&self.view.id, Call::Fetch);
        }
    }

    /// Returns when the pod next needs attention.
    pub(crate) fn advance(
        &mut self,
        now: Moment,
        outlook: &Outlook,
        out: &mut Outbox,
    ) -> Option<Moment> {
        if outlook.support == Support::Unknown {
            return None;
        }
        if self.samples != Samples::None {
            self.measure(now, outlook, out);
            self.end_rehearsals(now);
            self.advance_resize(now, outlook, out);
            self.advance_brakes(now, outlook, out);
        }
        self.advance_store(now, outlook, out);
        self.tell_faults(out);
        self.poll.update(now, self.doubt());
        if self.poll.deadline().is_some_and(|due| now >= due) {
            self.fetch(now, out);
        }
        self.advance_sampling(now, outlook, out);

        let sample = match self.sampling {
            Sampling::Due(at) => Some(at),
            _ => None,
        };
        let holds = self.runs.iter().map(|run| run.brake.deadline());
        let calls = [
            self.resize.deadline(),
            self.store.deadline(),
            self.poll.deadline(),
        ];
        holds
            .chain(calls)
            .chain([sample])
            .flatten()
            .filter(|at| *at > now)
            .min()
    }

    fn advance_sampling(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        let involved = |index: usize| self.is_enrolled(index) || self.is_raised(index);
        let wanted = matches!(outlook.support, Support::Resizes(_))
            && (self.is_busy()
                || self.unreadable.is_some()
                || self.has_baseline_to_remove(outlook)
                || self.indices().any(involved));
        match self.sampling {
            Sampling::Done => {}
            Sampling::Untracked if !wanted || self.view.phase == Phase::Finished => {}
            _ if !wanted => {
                self.sampling = Sampling::Untracked;
                self.untrack(out);
            }
            Sampling::Asked => {}
            Sampling::Due(at) if now < at => {
                self.sampling =
                    Sampling::Due(at.min(now.next_tick(self.sample_period(now, outlook))));
            }
            Sampling::Untracked | Sampling::Due(_) => self.ask_for_sample(out),
        }
    }

    /// Returns whether it was.
    pub(crate) fn sample_if_due(&mut self, now: Moment, out: &mut Outbox) -> bool {
        let due = matches!(self.sampling, Sampling::Due(at) if at <= now);
        if due {
            self.ask_for_sample(out);
        }
        due
    }

    fn ask_for_sample(&mut self, out: &mut Outbox) {
        self.sampling = Sampling::Asked;
        out.push(Action::SamplePod(self.view.id.uid.clone()));
    }

    fn untrack(&mut self, out: &mut Outbox) {
        self.samples = Samples::None;
        self.runs.clear();
        self.resize = Resize::default();
        for container in &mut self.containers {
            container.forget_cgroup();
        }
        out.push(Action::Untrack(self.view.id.uid.clone()));
    }

    /// Lets go of a pod that is gone, or no longer concerns memlift.
    pub(crate) fn close(mut self, out: &mut Outbox) {
        if self.is_tracked() {
            self.untrack(out);
        }
    }

    pub(crate) fn is_tracked(&self) -> bool {
        matches!(self.sampling, Sampling::Due(_) | Sampling::Asked)
    }

    /// Whether something that memlift began has yet to end.
    pub(crate) fn is_busy(&self) -> bool {
        self.resize.is_open()
            || self.store.is_sending()
            || self.containers.iter().any(|c| c.guard.is_some())
    }

    pub(crate) fn view(&self) -> &PodView {
        &self.view
    }

    fn indices(&self) -> std::ops::Range<usize> {
        0..self.containers.len()
    }

    fn name(&self, index: usize) -> &str {
        &self.view.containers[index].name
    }
}
