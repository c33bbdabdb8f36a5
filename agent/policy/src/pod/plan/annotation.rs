//! When the baseline annotation is written, and when it is removed.

use super::change::Change;
use super::situation::Situation;
use crate::container::Container;
use crate::container::ledger::Ledger;
use crate::io::{Owner, Phase};
use crate::pod::eligibility::Intent;

pub(super) fn change(situation: &Situation) -> Option<Change> {
    let (pod, baselines) = (situation.pod, &situation.pod.baselines);
    let may_write = situation.node.can_resize()
        && !situation.node.is_observing()
        && pod.view.phase == Phase::Live
        && baselines.unreadable.is_none();
    if !may_write || !baselines.call.is_ready(situation.now) {
        return None;
    }
    let is_outdated = if !baselines.exists() {
        pod.containers.iter().any(Container::is_enrolled)
    } else if pod.eligibility.intent == Intent::Out
        && !pod.containers.iter().any(Container::is_raised)
        && !pod.is_busy()
        && pod.cgroup.limits().is_none_or(|it| it.max == it.by_kubelet)
    {
        // Only a sample shows whether a lowering has landed. A restart can still have the old limit,
        // and the kubelet can still write a raise that was rolled back.
        let may_change =
            |it: &Container| it.awaits_start() || it.ledger().and_then(Ledger::pending).is_some();
        let has_landed = pod.sampler.is_current() && !pod.containers.iter().any(may_change);
        // An annotation that memlift did not write is not its to remove.
        let is_ours = pod.view.baseline_owner != Owner::Other;
        return (is_ours && has_landed).then_some(Change::Store(None));
    } else {
        !baselines.is_up_to_date(&pod.containers)
    };
    is_outdated.then(|| Change::Store(Some(baselines.render(&pod.containers))))
}
