//! Whether each of a pod's brakes may be on, and where.

use std::time::Duration;

use crate::brake::{self, Position, State};
use crate::cause::Cause;
use crate::config::{CgroupAccess, Mode};
use crate::demand::Sensing;
use crate::happening::Happening;
use crate::message::Topic;
use crate::outbox::Outbox;
use crate::outlook::{Outlook, Room};
use crate::resize::{Drift, Purpose};
use crate::run::Run;
use crate::sample::BrakeReading;
use crate::standby;
use crate::units::{Bytes, Moment};
use crate::values::Switch;
use crate::view::{ContainerTrait, Phase};

use super::Pod;

const SLOW_SAMPLING: Duration = Duration::from_secs(1);
/// With nothing to catch a burst, and during a squeeze.
const FAST_SAMPLING: Duration = Duration::from_millis(100);
const STIR_PAUSE_WHILE_HELD: Duration = Duration::from_millis(30);
const LONGEST_STIR_PAUSE: Duration = Duration::from_millis(100);
const ARM_AGAIN_AFTER: Duration = Duration::from_secs(60);

impl Pod {
    /// How long this container's brake may hold it, if it can have a brake at all.
    fn allowance(
        &self,
        now: Moment,
        index: usize,
        run: Option<&Run>,
        outlook: &Outlook,
    ) -> Result<Duration, Cause> {
        let settings = self.settings(index).ok_or(Cause::NotProtected)?;
        let observing = outlook.config.mode == Mode::Observe;
        if outlook.config.cgroups != CgroupAccess::ReadWrite && !observing {
            return Err(Cause::NoBrake);
        }
        if settings.brake == Switch::Off {
            return Err(Cause::BrakeOff);
        }
        if run.is_some_and(|run| run.sample.brake == BrakeReading::Foreign) {
            return Err(Cause::ForeignBrake);
        }
        if run
            .and_then(|run| run.arm_failed_at)
            .is_some_and(|at| now.since(at) < ARM_AGAIN_AFTER)
        {
            return Err(Cause::CannotArm);
        }
        let allowance =
            brake::allowance(settings.hold, self.view.containers[index].probe_tolerance)?;
        if observing {
            Err(Cause::Observing)
        } else {
            Ok(allowance)
        }
    }

    pub(super) fn sensing(&self, now: Moment, index: usize, outlook: &Outlook) -> Sensing {
        match self.allowance(now, index, self.live_run(index), outlook) {
            Ok(_) | Err(Cause::Observing) => Sensing::Brake,
            Err(_) => Sensing::SamplesOnly,
        }
    }

    /// Why the container could not get more memory now.
    pub(super) fn hindrance(&self, now: Moment, index: usize, outlook: &Outlook) -> Option<Cause> {
        let Some(settings) = self.ceiling(index).and(self.settings(index)) else {
            return Some(Cause::NotProtected);
        };
        let patience = self
            .allowance(now, index, None, outlook)
            .unwrap_or(settings.hold.0);
        let sent = self.resize.in_flight().is_some_and(|patch| {
            patch.purpose == Purpose::Raise
                && patch
                    .steps
                    .iter()
                    .any(|step| step.container == self.name(index))
        });
        let awaited = self.drift_of(index) == Drift::SpecAbove || self.shortfall() > Bytes::ZERO;
        let on_its_way = sent || (awaited && self.resize.is_open());
        let starting = self.view.containers[index]
            .traits
            .contains(&ContainerTrait::StartingSidecar);
        let at_ceiling =
            self.headroom(index) == Bytes::ZERO && self.repair(index, outlook).is_none();
        (self.view.phase != Phase::Live)
            .then_some(Cause::Ending)
            .or((at_ceiling && !on_its_way).then_some(Cause::AtCeiling))
            .or(starting.then_some(Cause::StartingSidecar))
            .or(outlook.outage)
            .or(self.store.trouble().filter(|_| !self.is_baseline_stored()))
            .or(self.resize.hindrance(now, patience))
            .or(self.has_foreign_resize().then_some(Cause::ForeignResize))
            .or((outlook.room == Room::Full && !on_its_way).then_some(Cause::NodeFull))
    }

    pub(super) fn permit(
        &self,
        now: Moment,
        index: usize,
        run: Option<&Run>,
        outlook: &Outlook,
    ) -> Result<Duration, Cause> {
        let hindrance = match self.containers[index].guard {
            // The memory that this brake waits for is the container's own, so it needs no room.
            Some(_) if self.view.phase == Phase::Live => outlook.outage,
            _ => self.hindrance(now, index, outlook),
        };
        hindrance.map_or_else(|| self.allowance(now, index, run, outlook), Err)
    }

    /// A cgroup that could be any of several containers gets the strictest of their terms.
    fn permit_for(&self, now: Moment, run: &Run, outlook: &Outlook) -> Result<Duration, Cause> {
        if run.life.has_ended() {
            return Err(Cause::Ending);
        }
        let permits = run
            .identity
            .candidates()
            .iter()
            .map(|index| self.permit(now, *index, Some(run), outlook));
        permits
            .reduce(|strictest, permit| Ok(strictest?.min(permit?)))
            .unwrap_or(Err(Cause::NotProtected))
    }

    pub(super) fn advance_brakes(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        for at in 0..self.runs.len() {
            let permit = self.permit_for(now, &self.runs[at], outlook);
            let index = self
                .indices()
                .find(|index| self.containers[*index].run == Some(at));
            let container = index.map(|index| &self.containers[index]);
            let run = &mut self.runs[at];
            let (pinned, usage) = (run.sample.pinned, run.sample.usage);
            let usable = container
                .and_then(|container| container.size)
                .map(|size| size.usable);
            let limit = usable.unwrap_or(Bytes::MAX).min(run.sample.limit);
            run.standby.update(now, &run.sample, &run.trend, limit);
            let (mut position, permit) = match container.and_then(|container| container.guard) {
                Some(guard) => {
                    // A squeeze is the one time that cache may keep a container waiting.
                    let load = if brake::overrun(guard.line, usage) {
                        usage
                    } else {
                        pinned
                    };
                    (
                        Position {
                            limit: guard.limit.min(limit),
                            line: guard.line.min(brake::line(limit)),
                            load,
                        },
                        permit,
                    )
                }
                None => {
                    let permit =
                        permit.and_then(|allowance| run.standby.cause().map_or(Ok(allowance), Err));
                    (
                        Position {
                            limit,
                            line: brake::line(limit),
                            load: pinned,
                        },
                        permit,
                    )
                }
            };
            position.line = position.line.floor_to(outlook.config.page_size);

            let before = run.brake.state();
            run.brake.update(now, position, permit);
            if let Some(write) = run.poll_write(&self.view.id.uid) {
                out.push(write);
            }
            let after = run.brake.state();
            if let Some(index) = index {
                self.containers[index].last_seen = Some((run.sample.id.clone(), run.brake.cause()));
            }
            if let (State::Holding { since, .. }, State::Armed { .. } | State::Released(_)) =
                (before, after)
            {
                self.count(index, Happening::Held(now.since(since)), out);
            }
            if let Some((topic, message)) = change(before, after, pinned) {
                out.log(
                    &self.view.id,
                    index.map(|index| self.name(index)),
                    topic,
                    message,
                );
            }
        }
    }

    pub(super) fn sample_period(&self, now: Moment, outlook: &Outlook) -> Duration {
        let period = |run: &Run| {
            let index = run.identity.container();
            let guarded = index.is_some_and(|index| self.containers[index].guard.is_some());
            let peaking = index.is_some_and(|index| self.awaits_peak(now, index));
            let could_grow = index.is_some_and(|index| self.headroom(index) > Bytes::ZERO);
            match run.brake.cause() {
                _ if guarded || peaking || run.demand.awaits_proof() => FAST_SAMPLING.min(
                    run.standby
                        .period(brake::line(run.sample.limit) - run.sample.pinned),
                ),
                None | Some(Cause::Far | Cause::CacheInUse) => run
                    .standby
                    .period(brake::line(run.sample.limit) - run.sample.pinned),
                Some(
                    Cause::BrakeOff
                    | Cause::NoBrake
                    | Cause::StrictProbe
                    | Cause::ForeignBrake
                    | Cause::CannotArm,
                ) if could_grow && outlook.room == Room::Left => FAST_SAMPLING,
                Some(_) => SLOW_SAMPLING,
            }
        };
        self.runs.iter().map(period).min().unwrap_or(SLOW_SAMPLING)
    }

    /// How long after a sample the kernel's notifications can bring no news that matters.
    pub(super) fn stir_pause(&self) -> Duration {
        let pause = |run: &Run| match run.brake.holding_since() {
            Some(_) => STIR_PAUSE_WHILE_HELD,
            None => standby::time_to_cross(brake::line(run.sample.limit) - run.sample.pinned),
        };
        self.runs
            .iter()
            .map(pause)
            .fold(LONGEST_STIR_PAUSE, Duration::min)
    }

    pub(crate) fn shortest_hold(&self, now: Moment) -> Option<Duration> {
        self.runs
            .iter()
            .filter_map(|run| run.brake.time_left(now))
            .min()
    }
}

/// What the log says when a hold begins or ends.
fn change(before: State, after: State, pinned: Bytes) -> Option<(Topic, String)> {
    match (before, after) {
        (State::Holding { .. }, State::Armed { line }) => Some((
            Topic::Released,
            format!("running freely, with the brake at {line}"),
        )),
        (State::Holding { .. }, State::Released(cause)) => {
            Some((Topic::Released, format!("brake off: {cause}")))
        }
        (State::Holding { line: earlier, .. }, State::Holding { line, .. }) if line <= earlier => {
            None
        }
        (_, State::Holding { line, .. }) if brake::catches(line, pinned) => {
            Some((Topic::Caught, format!("held at the brake line of {line}")))
        }
        _ => None,
    }
}
