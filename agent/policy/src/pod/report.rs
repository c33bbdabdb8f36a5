//! A pod's Events and counts.

use std::collections::BTreeSet;

use crate::eligibility::{Fault, Intent};
use crate::happening::Happening;
use crate::message::{Action, Reason, Topic};
use crate::outbox::Outbox;
use crate::resize::{News, Setback};
use crate::run::Identity;
use crate::units::{Bytes, Moment};
use crate::view::Phase;

use super::Pod;

impl Pod {
    /// Returns whether this was news.
    pub(super) fn tell(
        &mut self,
        now: Moment,
        index: Option<usize>,
        reason: Reason,
        message: &str,
        out: &mut Outbox,
    ) -> bool {
        let news = self.throttle.admits(now, reason, index);
        if news {
            out.event(
                &self.view.id,
                index.map(|index| self.name(index)),
                reason,
                message,
            );
        }
        news
    }

    pub(super) fn count(&self, index: Option<usize>, happening: Happening, out: &mut Outbox) {
        let container = index.map(|index| self.name(index).into());
        out.push(Action::Count(self.view.id.clone(), container, happening));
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
        let trigger = self.containers[index].trigger;
        let why = trigger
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
        // On a full node, each scrap of room that turns up is granted and runs out again.
        self.throttle
            .forget(Some(index), |reason| reason != Reason::MemoryNodeFull);
        self.throttle.forget(None, |_| true);
        self.tell(now, Some(index), reason, &message, out);
        if to > from {
            // A raise that an earlier agent sent has no known trigger.
            let trigger = trigger.map_or("adopted", |trigger| trigger.label());
            self.count(Some(index), Happening::Raised { trigger }, out);
            self.tell_ceiling(now, index, out);
        } else {
            self.count(Some(index), Happening::Lowered, out);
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
        let happening = match &news {
            News::RolledBack(setback) => Happening::RolledBack {
                reason: setback.label(),
            },
            News::Refused(_) => Happening::Refused { reason: "denied" },
            News::Stranded(_) => Happening::Refused { reason: "stranded" },
        };
        self.count(None, happening, out);
        if let News::RolledBack(setback @ Setback::Infeasible(_)) = &news {
            self.count(
                None,
                Happening::Refused {
                    reason: setback.label(),
                },
                out,
            );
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

    pub(super) fn faults(&self) -> impl Iterator<Item = String> {
        // A cgroup goes through other settings while the runtime sets it up.
        let settled = |index: usize| {
            self.live_run(index)
                .is_none_or(|run| matches!(run.identity, Identity::Named(_)))
        };
        let found = self
            .indices()
            .filter(move |index| self.is_enrolled(*index) && settled(*index))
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
        if !untold.is_empty() && self.verdict.intent == Intent::In && self.view.phase == Phase::Live
        {
            let message = format!("Not protected: {}.", untold.join(". Also: "));
            out.event(&self.view.id, None, Reason::NotProtected, &message);
        }
        self.told_faults = faults;
    }
}
