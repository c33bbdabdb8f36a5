//! The pod's own cgroup, which bounds all of its containers.

use memlift_api::Bytes;

use crate::container::ledger::{Facts, Ledger};
use crate::container::line::Load;
use crate::container::run::Run;
use crate::io::{Limits, PodLevelUsage, PodSample, Write};

#[derive(Debug, Default)]
pub(super) struct PodCgroup {
    /// As they were read; `None` without a limit.
    limits: Option<Limits>,
    ledger: Option<Ledger>,
    pod_level: PodLevelUsage,
    /// The tmpfs files of runs that have ended.
    files: Bytes,
    /// As much of that as came while memlift was lending, and so stays lent.
    lent_to_files: Bytes,
    /// Since the last sample, to any of the pod's cgroups.
    written: Vec<Write>,
}

impl PodCgroup {
    pub(super) fn limits(&self) -> Option<Limits> {
        self.limits
    }

    pub(super) fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref()
    }

    pub(super) fn pod_level(&self) -> PodLevelUsage {
        self.pod_level
    }

    /// `None` if there is no such cgroup.
    pub(super) fn observe_sample(&mut self, sample: Option<&PodSample>) {
        self.limits = sample.and_then(|sample| sample.limits);
        self.pod_level = sample.map(|sample| sample.pod_level).unwrap_or_default();
        self.written.clear();
    }

    /// `in_ended_runs` is the shared memory of cgroups that linger. A debug container writes files
    /// too, so only the end of a run, which `may_have_ended` since the last sample, leaves any.
    pub(super) fn observe_files(&mut self, in_ended_runs: Bytes, may_have_ended: bool) {
        let before = std::mem::replace(&mut self.files, self.pod_level.shmem + in_ended_runs);
        if may_have_ended {
            self.lent_to_files += self.files - before;
        }
        let lent = self.limits.map(|it| it.max - it.by_kubelet);
        let most = self.files.min(lent.unwrap_or_default());
        self.lent_to_files = self.lent_to_files.min(most).nearest_mib();
    }

    /// Without a status to go by, nothing is awaited of the kubelet.
    pub(super) fn observe(&mut self, facts: Facts) {
        match &mut self.ledger {
            Some(ledger) if facts.reported.is_some() => ledger.observe(facts),
            ledger => *ledger = facts.kernel.map(|_| Ledger::new(facts)),
        }
    }

    /// The kubelet's limit, and room for files that a container would have died before writing.
    pub(super) fn least_limit(&self) -> Option<Bytes> {
        Some(self.ledger()?.by_kubelet() + self.lent_to_files)
    }

    /// Whether its limit is under `needed` by more than rounding.
    pub(super) fn is_under(&self, needed: Bytes) -> bool {
        self.ledger().is_some_and(|it| it.limit().is_under(needed))
    }

    /// Whether `write` changes anything in a cgroup that was last `read` as this.
    pub(super) fn is_changed_by(&self, write: &Write, read: Limits) -> bool {
        let last = self.written.iter().rfind(|it| it.cgroup == write.cgroup);
        write.to != last.map_or(read, |it| it.to)
    }

    pub(super) fn note_written(&mut self, writes: &[Write]) {
        self.written.extend_from_slice(writes);
    }

    /// How much of `own`'s limit is not there for it, because the rest of the pod has taken it.
    /// `all` are the pod's runs, each with the most that it may use, and `limit` the same for the pod.
    /// What a sibling has beyond that is in a margin of its own, or is cache on its way out.
    pub(super) fn taken_from(&self, own: &Run, all: &[(&Run, Bytes)], limit: Bytes) -> Load {
        let taken = |pod_level: Bytes, used: fn(&Run) -> Bytes| {
            let part = |&(run, most): &(&Run, Bytes)| {
                let is_own = run.sample.id == own.sample.id;
                if is_own { most } else { used(run).min(most) }
            };
            (pod_level + all.iter().map(part).sum()) - limit
        };
        Load {
            pinned: taken(self.pod_level.pinned, |run| run.sample.pinned),
            usage: taken(self.pod_level.usage, |run| run.sample.usage),
        }
    }
}
