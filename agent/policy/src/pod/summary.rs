//! A pod's part of the snapshot.

use crate::brake::State;
use crate::cause::Cause;
use crate::config::Config;
use crate::eligibility::{self, Intent};
use crate::giveback;
use crate::outlook::{Outlook, Room, Support};
use crate::resize::Lowering;
use crate::snapshot::{BrakeSnapshot, ContainerSnapshot, PodSnapshot};
use crate::units::Moment;
use crate::view::{Pending, PodView};

use super::Pod;

/// What an agent with this `config` makes of a pod, as far as the pod alone shows: nothing that
/// takes its cgroups or its node. `None` if the pod does not concern memlift.
pub fn appraise(view: PodView, config: Config) -> Option<PodSnapshot> {
    if !eligibility::concerns(&view, &config) {
        return None;
    }
    let outlook = Outlook {
        config,
        support: Support::Resizes(Lowering::Allowed),
        outage: None,
        room: Room::Left,
        freed_at: None,
    };
    let pending = view.pending.as_ref().map(|pending| match pending {
        Pending::Deferred(_) => Cause::Deferred,
        Pending::Infeasible(_) => Cause::Refused,
    });
    let now = Moment::default();
    let mut snapshot = Pod::new(now, view, &outlook).snapshot(now, &outlook);
    for container in snapshot
        .containers
        .iter_mut()
        .filter(|container| container.ceiling.is_some())
    {
        container.cannot_grow = pending.map(Into::into).or(container.cannot_grow.take());
    }
    Some(snapshot)
}

impl Pod {
    pub(crate) fn snapshot(&self, now: Moment, outlook: &Outlook) -> PodSnapshot {
        let id = &self.view.id;
        PodSnapshot {
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            uid: id.uid.0.to_string(),
            workload: id.workload.clone(),
            opted_in: self.verdict.intent == Intent::In,
            resize: self.resize.name().into(),
            not_protected: self
                .faults()
                .reduce(|all, fault| format!("{all}. Also: {fault}")),
            containers: self
                .indices()
                .filter_map(|index| self.container_snapshot(now, index, outlook))
                .collect(),
        }
    }

    fn container_snapshot(
        &self,
        now: Moment,
        index: usize,
        outlook: &Outlook,
    ) -> Option<ContainerSnapshot> {
        let (run, peak) = (self.live_run(index), self.containers[index].peak);
        let baseline = self.baseline(index)?.limit;
        let hindrance = self.hindrance(now, index, outlook);
        Some(ContainerSnapshot {
            name: self.name(index).into(),
            baseline,
            limit: self.spec(index)?.limit,
            ceiling: self.ceiling(index),
            pinned: run.map(|run| run.sample.pinned),
            peak,
            suggested_limit: peak.map(|peak| giveback::suggested_limit(peak, baseline)),
            pressure: run.and_then(|run| run.trend.pressure()),
            brake: run.map(|run| match run.brake.state() {
                State::Released(cause) => BrakeSnapshot::Released {
                    because: cause.into(),
                },
                State::Armed { line } => BrakeSnapshot::Armed { line },
                State::Holding { line, .. } => BrakeSnapshot::Holding { line },
            }),
            cannot_grow: hindrance
                .filter(|cause| !matches!(cause, Cause::NotProtected | Cause::Ending))
                .map(Into::into),
        })
    }
}
