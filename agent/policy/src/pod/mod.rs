//! A pod that concerns memlift. Each `handle_*` takes in a fact, and [`Pod::step`] then works out
//! all that follows:
//!
//! ```text
//! observe ─▶ plan ─▶ apply
//!             ▲────────┘  until no move is due
//! ```

mod apply;
mod backing;
mod baseline_store;
mod cgroup;
mod edits;
mod eligibility;
mod kills;
mod matching;
mod observe;
mod oom_counters;
mod overcommit;
mod plan;
mod pod_level;
mod refetch;
mod repair;
mod resize;
mod sampler;
mod snapshot;
mod state;
mod volumes;

use std::time::Duration;

use memlift_api::{Blocker, Bytes, PodSnapshot};

use crate::config::Config;
use crate::container::Container;
use crate::context::{NodeContext, Support, Turn};
use crate::io::{
    CallKind, Event, LogLine, Motive, Outcome, Owner, Pending, Phase, PodView, Reading, Refusal,
    RollbackReason,
};
use crate::time::Moment;
use crate::tuning;
pub use backing::overcommit_obstacle;
pub use eligibility::concerns;
use plan::Plan;
use plan::change::Change;
pub(crate) use plan::claims::{Account, Amount, Claim};
use plan::situation::Situation;
use state::PodState;

/// What an agent with this `config` makes of a pod, as far as the pod alone shows: nothing that
/// takes its cgroups or its node. `None` if the pod does not concern memlift.
pub fn appraise(view: PodView, config: Config) -> Option<PodSnapshot> {
    if !concerns(&view, &config) {
        return None;
    }
    let pending = view.objection().map(|pending| match pending {
        Pending::Deferred(_) => Blocker::Deferred,
        Pending::Infeasible(_) => Blocker::Refused,
    });
    let mut turn = Turn::new(config, Support::RaiseAndLower);
    // An agent stores a baseline only where its node can resize the pod.
    turn.node.features.pod_level = (view.baseline_owner == Owner::Memlift).into();
    let mut snapshot = Pod::new(view, &turn).snapshot(&turn);
    for container in &mut snapshot.containers {
        if let Some(pending) = container.ceiling.and(pending) {
            container.cannot_grow = Some(pending.into());
        }
    }
    Some(snapshot)
}

#[derive(Debug)]
pub(crate) struct Pod {
    state: PodState,
    /// When its next step is due.
    pub(crate) wake_at: Option<Moment>,
}

impl Pod {
    pub(crate) fn new(view: PodView, turn: &Turn) -> Self {
        let (mut state, wake_at) = (PodState::new(turn.now, view), None);
        observe::view(&mut state, None, &turn.node);
        Self { state, wake_at }
    }

    /// Returns whether the pod has a claim for the node to meet.
    pub(crate) fn step(&mut self, turn: &mut Turn) -> bool {
        if turn.node.support == Support::Unknown {
            return false;
        }
        let pod = &mut self.state;
        let event = pod.resize.handle_view(turn.now, &pod.view);
        tell(pod, event, turn);
        observe::present(pod, turn);
        let wait = loop {
            match Plan::new(&Situation::new(pod, turn)) {
                Plan::Change(change) => apply::change(pod, change, turn),
                Plan::Wait(wait) => break wait,
            }
        };
        apply::wait(pod, &wait, turn);

        let holds = pod.runs().map(|run| run.brake.deadline());
        let retries = [pod.resize.retry_at(), pod.baselines.call.retry_at()];
        let reads = [pod.refetch.due_at(), pod.sampler.due_at()];
        let deadlines = holds.chain(retries).chain(reads).flatten();
        self.wake_at = deadlines.filter(|at| *at > turn.now).min();
        wait.has_claims
    }

    pub(crate) fn handle_view(&mut self, view: PodView, turn: &Turn) {
        let before = std::mem::replace(&mut self.state.view, view);
        observe::view(&mut self.state, Some(&before), &turn.node);
        self.state.sampler.note_view(turn.now);
    }

    pub(crate) fn handle_support_changed(&mut self, node: &NodeContext) {
        observe::enrolment(&mut self.state, node);
    }

    pub(crate) fn handle_reading(&mut self, reading: Reading, turn: &mut Turn) {
        let pod = &mut self.state;
        if !pod.sampler.is_tracking() {
            return;
        }
        let has_finished = pod.view.phase == Phase::Finished;
        let reading = match reading {
            // No other sample will come, and the status may still tell of a kill.
            Reading::Unreadable if has_finished => Reading::NoCgroup,
            reading => reading,
        };
        pod.sampler.observe(turn.now, &reading);
        match reading {
            Reading::Sample(sample) => observe::sample(pod, Some(sample), turn),
            Reading::NoCgroup => observe::sample(pod, None, turn),
            Reading::Unreadable => {}
        }
        if has_finished {
            apply::untrack(pod, turn);
        }
    }

    /// Returns whether that brings the next sample forward.
    pub(crate) fn handle_memory_events(&mut self, now: Moment) -> bool {
        let pause = plan::sampling::pause_after_sample(&self.state);
        self.state.sampler.follow_up(now, pause)
    }

    /// One cgroup's margin is of no use without the other's, so the whole pod does without.
    pub(crate) fn handle_write_failure(&mut self, error: String, turn: &mut Turn) {
        let is_recent = |at: Moment| turn.now.since(at) < tuning::WRITE_AGAIN_AFTER;
        let mut is_news = false;
        let runs = self.state.runs_mut();
        for run in runs.filter(|run| !run.write_failed_at.is_some_and(is_recent)) {
            (run.write_failed_at, is_news) = (Some(turn.now), true);
        }
        if is_news {
            self.state.reporter.log(LogLine::WriteFailed(error), turn);
        }
    }

    /// The view in a successful outcome has been handled already.
    pub(crate) fn handle_outcome(&mut self, call: CallKind, outcome: &Outcome, turn: &mut Turn) {
        let (pod, now) = (&mut self.state, turn.now);
        pod.reporter.log_failure(call, outcome, turn);
        let event = match call {
            CallKind::Resize => pod.resize.handle_outcome(now, outcome),
            CallKind::Store => {
                let event = pod.baselines.handle_outcome(now, outcome);
                // The annotation is an edit like any other, and that refusal has been told.
                event.filter(|_| pod.edits.fault().is_none())
            }
            CallKind::TryEdit => {
                pod.edits.handle_outcome(now, outcome);
                observe::enrolment(pod, &turn.node);
                None
            }
            CallKind::Fetch => {
                let asked_at = pod.refetch.handle_outcome(now, outcome);
                asked_at.and_then(|asked_at| pod.resize.handle_read(now, asked_at, &pod.view))
            }
        };
        tell(pod, event, turn);
    }

    pub(crate) fn handle_outage_ended(&mut self) {
        self.state.refetch.end_pause();
    }

    pub(crate) fn handle_room_freed(&mut self) {
        self.state.resize.handle_room_freed();
    }

    pub(crate) fn handle_grants(&mut self, claims: &[Claim], turn: &mut Turn) {
        apply::grants(&mut self.state, claims, turn);
    }

    pub(crate) fn handle_denial(&mut self, claim: &Claim, turn: &mut Turn) {
        let event = Event::NodeFull(backing::why_not(&self.state.view, &turn.node.config));
        if let Some(container) = self.state.container_mut(&claim.container) {
            container.reporter.event(event, turn);
        }
    }

    /// The books have `room` for requests to catch up with their limits. Returns what it takes.
    pub(crate) fn handle_unbooked(&mut self, room: Bytes, turn: &mut Turn) -> Bytes {
        let (change, taken) = plan::catch_up::within(&Situation::new(&self.state, turn), room);
        if let Some(change) = change {
            apply::change(&mut self.state, change, turn);
        }
        taken
    }

    /// Another container needs the memory that this pod's are not using.
    pub(crate) fn handle_recall(&mut self, turn: &mut Turn) {
        let idle = plan::lower::lowerings(&Situation::new(&self.state, turn), Motive::Recall);
        apply::change(&mut self.state, Change::Reclaim(idle, Motive::Recall), turn);
    }

    pub(crate) fn fetch(&mut self, turn: &mut Turn) {
        self.state.refetch.send(&self.state.view.id, turn);
    }

    /// Asks for a sample if one is due, and returns whether it did.
    pub(crate) fn sample_if_due(&mut self, turn: &mut Turn) -> bool {
        self.state.sampler.ask_if_due(&self.state.view.id, turn)
    }

    pub(crate) fn close(mut self, turn: &mut Turn) {
        apply::untrack(&mut self.state, turn);
    }

    /// Whether it still concerns memlift, or something that memlift began has yet to end.
    pub(crate) fn matters(&self, config: &Config) -> bool {
        self.state.is_busy() || concerns(&self.state.view, config)
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.state.sampler.is_tracking()
    }

    /// Leaves out those whose last sample is stale.
    pub(crate) fn sampled_containers(&self) -> impl Iterator<Item = &Container> {
        let containers = self.state.containers.iter();
        containers.filter(|it| it.run().is_none() || self.state.sampler.is_current())
    }

    /// Adds its own to the node's `claims`.
    pub(crate) fn take_stock(&self, turn: &Turn, claims: &mut Vec<Claim>) -> Account {
        let situation = Situation::new(&self.state, turn);
        claims.extend(plan::claims::claims(&situation));
        plan::claims::account(&situation)
    }

    /// For each brake that is on, how long it may still hold its container. The pod's margin outlasts them.
    pub(crate) fn holds_left(&self, now: Moment) -> impl Iterator<Item = Duration> {
        let margin = self.state.cgroup.limits().filter(|it| it.max > it.limit);
        let holds = (self.state.runs()).filter_map(move |run| run.brake.time_left(now));
        holds.chain(margin.map(|_| tuning::LONGEST_LEASE))
    }

    pub(crate) fn snapshot(&self, turn: &Turn) -> PodSnapshot {
        snapshot::snapshot(&Situation::new(&self.state, turn))
    }
}

/// Reports what has come of a call.
fn tell(pod: &mut PodState, event: Option<Event>, turn: &mut Turn) {
    if let Some(Event::RolledBack(RollbackReason::Infeasible(why))) = &event {
        let refusal = Refusal::Infeasible(why.clone());
        pod.reporter.event(Event::Refused(refusal), turn);
    }
    if let Some(event) = event {
        pod.reporter.event(event, turn);
    }
}
