//! A pod's Events, and its part of the snapshot.

use std::collections::BTreeSet;

use crate::brake::State;
use crate::cause::Cause;
use crate::eligibility::Fault;
use crate::message::{Reason, Topic};
use crate::outbox::Outbox;
use crate::outlook::Outlook;
use crate::resize::{News, Setback};
use crate::snapshot::{BrakeSnapshot, ContainerSnapshot, PodSnapshot};
use crate::units::{Bytes, Moment};
use crate::view::Phase;

use super::Pod;

impl Pod {
    pub(super) fn tell(
        &mut self,
        now: Moment,
        index: Option<usize>,
        reason: Reason,
        message: &str,
        out: &mut Outbox,
    ) {
        if self.throttle.admits(now, reason, index) {
            out.event(
                &self.view.id,
                index.map(|index| self.name(index)),
                reason,
                message,
            );
        }
    }

    pub(super) fn tell_landing(
        &mut self,
        now: Moment,
        index: usize,
        from: Bytes,
        to: Bytes,
        out: &mut Outbox,
    ) {
        let name = self.name(index);
        out.log(
            &self.view.id,
            Some(name),
            Topic::Applied,
            format!("the kubelet has applied the limit of {to}"),
        );
        let why = self.containers[index]
            .trigger
            .map(|trigger| format!(": {trigger}"))
            .unwrap_or_default();
        let (reason, verb) = if to > from {
            (Reason::MemoryRaised, "Raised")
        } else {
            (Reason::MemoryLowered, "Lowered")
        };
        let message = format!(
            "{verb} the memory limit of container {name} from {from} to {to}, and its request by as much{why}."
        );
        self.throttle.forget(Some(index), |_| true);
        self.throttle.forget(None, |_| true);
        self.tell(now, Some(index), reason, &message, out);
        if to > from {
            self.tell_ceiling(now, index, out);
        }
    }

    /// Says so, once, if the container has no headroom left.
    pub(super) fn tell_ceiling(&mut self, now: Moment, index: usize, out: &mut Outbox) {
        if let Some(ceiling) = self
            .ceiling(index)
            .filter(|_| self.headroom(index) == Bytes::ZERO)
        {
            let message = format!(
                "Container {} is at its ceiling of {ceiling}: memlift raises it no further, and its brake is off. \
                 If it needs more, raise memlift.io/max (or the install's cap).",
                self.name(index)
            );
            self.tell(now, Some(index), Reason::MemoryAtCeiling, &message, out);
        }
    }

    pub(super) fn tell_news(&mut self, now: Moment, news: Option<News>, out: &mut Outbox) {
        let Some(news) = news else {
            return;
        };
        if let News::RolledBack(setback @ Setback::Infeasible(_)) = &news {
            self.tell(
                now,
                None,
                Reason::ResizeRefused,
                &format!("The resize was refused: {setback}"),
                out,
            );
        }
        let (reason, message) = match news {
            News::RolledBack(Setback::Needed) => return,
            News::RolledBack(setback) => (
                Reason::ResizeRolledBack,
                format!(
                    "Took a resize back, so that the spec shows what the kernel holds, because {setback}"
                ),
            ),
            News::Refused(refusal) => (
                Reason::ResizeRefused,
                format!(
                    "The API server refused the resize, and memlift will try again later: {refusal}"
                ),
            ),
            News::Stranded(setback) => (
                Reason::ResizeRefused,
                format!(
                    "A raise is stranded, because Kubernetes 1.33 cannot take it back: the spec shows more \
                     than the kernel holds until the raise lands or the pod is recreated. So far, {setback}"
                ),
            ),
        };
        self.tell(now, None, reason, &message, out);
    }

    fn faults(&self) -> impl Iterator<Item = String> {
        let found = self
            .indices()
            .filter(|index| self.is_enrolled(*index))
            .filter_map(|index| {
                self.containers[index]
                    .fault
                    .map(|fault| Fault::Container(self.name(index).into(), fault))
            });
        self.verdict
            .faults
            .iter()
            .cloned()
            .chain(found)
            .map(|fault| fault.to_string())
    }

    pub(super) fn tell_faults(&mut self, out: &mut Outbox) {
        let faults: BTreeSet<String> = self.faults().collect();
        let untold: Vec<&str> = faults
            .difference(&self.told_faults)
            .map(String::as_str)
            .collect();
        if !untold.is_empty() && self.view.phase == Phase::Live {
            let message = format!("Not protected: {}.", untold.join(". Also: "));
            out.event(&self.view.id, None, Reason::NotProtected, &message);
        }
        self.told_faults = faults;
    }

    pub(crate) fn snapshot(&self, now: Moment, outlook: &Outlook) -> PodSnapshot {
        let container = |index: usize| {
            let run = self.live_run(index);
            let hindrance = self.hindrance(now, index, outlook);
            Some(ContainerSnapshot {
                name: self.name(index).into(),
                baseline: self.baseline(index)?.limit,
                limit: self.spec(index)?.limit,
                ceiling: self.ceiling(index),
                pinned: run.map(|run| run.sample.pinned),
                brake: run.map(|run| match run.brake.state() {
                    State::Released(cause) => BrakeSnapshot::Released {
                        because: cause.to_string(),
                    },
                    State::Armed { line } => BrakeSnapshot::Armed { line },
                    State::Holding { line, .. } => BrakeSnapshot::Holding { line },
                }),
                cannot_grow: hindrance
                    .filter(|cause| !matches!(cause, Cause::NotProtected | Cause::Ending))
                    .map(|cause| cause.to_string()),
            })
        };
        PodSnapshot {
            namespace: self.view.id.namespace.clone(),
            name: self.view.id.name.clone(),
            resize: self.resize.name(),
            not_protected: self
                .faults()
                .reduce(|all, fault| format!("{all}. Also: {fault}")),
            containers: self.indices().filter_map(container).collect(),
        }
    }
}
