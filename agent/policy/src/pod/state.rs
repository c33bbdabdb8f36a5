//! All that is known of a pod, and the questions that several decisions ask of it.

use memlift_api::{Bytes, Fault};

use super::baseline_store::BaselineStore;
use super::cgroup::PodCgroup;
use super::edits::Edits;
use super::eligibility::Eligibility;
use super::matching::Unmatched;
use super::oom_counters::OomCounters;
use super::refetch::Refetch;
use super::repair::record::Repair;
use super::resize::Resize;
use super::sampler::Sampler;
use super::volumes::Volumes;
use super::{backing, pod_level};
use crate::container::Container;
use crate::container::ledger::{Author, Drift};
use crate::container::run::{Match, Run};
use crate::context::{NodeContext, Turn};
use crate::io::{Pending, Phase, PodView, Readiness};
use crate::reporter::Reporter;
use crate::time::Moment;

#[derive(Debug)]
pub(super) struct PodState {
    pub(super) view: PodView,
    pub(super) containers: Vec<Container>,
    pub(super) unmatched: Vec<Unmatched>,
    pub(super) cgroup: PodCgroup,
    pub(super) oom_counters: OomCounters,
    pub(super) repair: Repair,
    pub(super) volumes: Volumes,
    pub(super) eligibility: Eligibility,
    pub(super) baselines: BaselineStore,
    pub(super) edits: Edits,
    pub(super) resize: Resize,
    /// A condition that the kernel has overtaken, while the status still shows it.
    pub(super) stale_pending: Option<Pending>,
    pub(super) refetch: Refetch,
    pub(super) sampler: Sampler,
    pub(super) reporter: Reporter,
}

impl PodState {
    pub(super) fn new(now: Moment, view: PodView) -> Self {
        Self {
            containers: view
                .containers
                .iter()
                .map(|container| Container::new(now, &view.id, container))
                .collect(),
            unmatched: Vec::new(),
            cgroup: PodCgroup::default(),
            oom_counters: OomCounters::default(),
            repair: Repair::default(),
            volumes: Volumes::default(),
            eligibility: Eligibility::default(),
            baselines: BaselineStore::default(),
            edits: Edits::default(),
            resize: Resize::default(),
            stale_pending: None,
            refetch: Refetch::default(),
            sampler: Sampler::default(),
            reporter: Reporter::new(&view.id, None),
            view,
        }
    }

    pub(super) fn container_mut(&mut self, name: &str) -> Option<&mut Container> {
        self.containers.iter_mut().find(|it| *it.name == *name)
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        let matched = self.containers.iter().flat_map(|container| &container.runs);
        matched.chain(self.unmatched.iter().map(|unmatched| &unmatched.run))
    }

    pub(super) fn runs_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        let matched = self.containers.iter_mut().flat_map(|it| &mut it.runs);
        matched.chain(self.unmatched.iter_mut().map(|it| &mut it.run))
    }

    /// What the kubelet makes the pod's limit, if its containers have these.
    pub(super) fn kubelets_total(&self, limit_of: impl Fn(&Container) -> Option<Bytes>) -> Bytes {
        let own = pod_level::limit(&self.view, &self.containers, &limit_of);
        own.unwrap_or_else(|| pod_level::sum(&self.containers, limit_of)) + self.view.overhead
    }

    /// The same for only the containers that may still need room.
    pub(super) fn total(&self, limit_of: impl Fn(&Container) -> Option<Bytes>) -> Bytes {
        self.kubelets_total(|it| limit_of(it).filter(|_| !it.view.has_completed()))
    }

    /// The same for only the containers that run.
    pub(super) fn running_total(&self, limit_of: impl Fn(&Container) -> Option<Bytes>) -> Bytes {
        self.total(|container| container.run().and(limit_of(container)))
    }

    /// The pod's `limit` once `lowerings` have landed.
    pub(super) fn after<'a>(
        &self,
        limit: Bytes,
        lowerings: impl IntoIterator<Item = (Option<&'a Container>, Bytes)>,
    ) -> Bytes {
        let lowest =
            (limit - pod_level::combined(lowerings.into_iter())).max(self.init_limit().min(limit));
        // The kubelet writes the pod's after its containers'.
        let follows = self
            .is_guarded()
            .then(|| self.kubelets_total(Container::limit));
        lowest.min(follows.unwrap_or(lowest))
    }

    /// The most that an init container has had, which the pod keeps.
    pub(super) fn init_limit(&self) -> Bytes {
        let counts = |it: &&Container| it.view.has_completed() && !it.shares_pod_limit();
        let completed = self.containers.iter().filter(counts);
        let limits = completed.filter_map(|it| Some(it.spec()?.limit));
        limits.max().unwrap_or_default()
    }

    /// The limit that is to be in force for the pod, if its containers have these. `None` if it has none.
    pub(super) fn limit_for(
        &self,
        limit_of: impl Fn(&Container) -> Option<Bytes>,
        turn: &Turn,
    ) -> Option<Bytes> {
        let (now, least) = (self.cgroup.ledger()?.limit(), self.cgroup.least_limit()?);
        // The status of a container that is down can still show a limit from before a lowering.
        let most = |it: &Container| {
            it.run()
                .map_or(Some(it.spec()?.limit), |_| Some(Bytes::MAX))
        };
        let needed = self.total(|it| limit_of(it).min(most(it)));
        // Beside an early raise, one that starts needs its room even if the agent has gone by then.
        let is_certain = self.is_settled()
            || (self.containers.iter()).any(|it| limit_of(it) > it.applied_limit())
            || !self.unmatched.is_empty()
            || least.is_under(self.running_total(&limit_of));
        let limit = match is_certain && least.is_under(needed) {
            true if self.may_be_written(turn) => needed,
            true => needed.min(now),
            false => least,
        };
        let is_raised = |it: &Unmatched| it.run.sample.limits.is_early();
        let may_fall = self.pinned() < limit && !self.unmatched.iter().any(is_raised);
        Some(if may_fall { limit } else { limit.max(now) })
    }

    /// Until then, what a container that is not running will start with is only a guess.
    pub(super) fn is_settled(&self) -> bool {
        self.view.is_applied() && self.containers.iter().all(|it| it.view.is_reported())
    }

    /// Whether memlift may write the pod's limit.
    pub(super) fn may_be_written(&self, turn: &Turn) -> bool {
        self.containers.iter().any(|it| it.may_be_written(turn))
    }

    /// The most urgent drift among the containers whose limit `author` set.
    pub(super) fn drift_by(&self, author: Author) -> Drift {
        let drifts = self.containers.iter().map(|it| it.drift_by(author));
        drifts.max().unwrap_or(Drift::None)
    }

    /// What is open of memlift's resize. A request that is catching up counts as a raise.
    pub(super) fn own_drift(&self) -> Drift {
        match self.drift_by(Author::Memlift) {
            Drift::None if self.containers.iter().any(Container::is_catching_up) => {
                Drift::SpecAbove
            }
            drift => drift,
        }
    }

    /// A pod that has finished keeps its spec, but no memory.
    pub(super) fn overcommitted(&self, container: &Container) -> Bytes {
        match self.view.phase {
            Phase::Finished => Bytes::ZERO,
            Phase::Live | Phase::Terminating => container.overcommitted(),
        }
    }

    /// What the pod has booked for an init container that no longer needs it.
    pub(super) fn prepaid(&self) -> Bytes {
        let is_initializing = |it: &Container| it.is_enrolled() && !it.view.kind.is_long_running();
        match self.containers.iter().any(is_initializing) {
            true => Bytes::ZERO,
            false => self.view.init_surplus,
        }
    }

    /// Whether the node could grant it a raise.
    pub(super) fn has_room(&self, node: &NodeContext) -> bool {
        (node.room).allows(backing::of(&self.view, &node.config), self.prepaid())
    }

    /// The kubelet admits a pod's changes as a whole, so memlift's resize waits for someone else's
    /// of memory. Behind one that waits for CPU, a raise is in force without the kubelet.
    pub(super) fn has_foreign_resize(&self) -> bool {
        self.drift_by(Author::Other) != Drift::None || self.has_stray_objection()
    }

    /// Whether the kubelet objects to a resize that is not memlift's, or to a forgotten catch-up.
    pub(super) fn has_stray_objection(&self) -> bool {
        self.view.objection().is_some()
            && self.view.pending != self.stale_pending
            && !self.resize.is_open()
            && (self.containers.iter()).all(|it| it.has_gap() || it.unadmitted() == Bytes::ZERO)
    }

    /// Whether the kubelet can be expected to apply a resize.
    pub(super) fn expects_kubelet(&self, node: &NodeContext) -> bool {
        self.view.phase == Phase::Live && node.readiness == Readiness::Ready
    }

    /// Whether something that memlift began has yet to end.
    pub(super) fn is_busy(&self) -> bool {
        self.resize.is_open()
            || self.baselines.call.in_flight().is_some()
            || self.is_guarded()
            || self.containers.iter().any(Container::is_early)
    }

    pub(super) fn pinned(&self) -> Bytes {
        self.runs().map(|run| run.sample.pinned).sum::<Bytes>() + self.cgroup.pod_level().pinned
    }

    /// Whether a line stands against a write by the kubelet that brings no more memory.
    pub(super) fn is_guarded(&self) -> bool {
        self.containers.iter().any(|it| it.guard().is_some())
    }

    /// What rules out the pod, or some of its containers.
    pub(super) fn faults(&self) -> impl Iterator<Item = Fault> {
        let found_running = |container: &Container| {
            // A cgroup goes through other settings while the runtime sets it up.
            let is_set_up = container
                .run()
                .is_none_or(|run| run.matched == Match::ByStatus);
            let fault = container
                .fault()
                .filter(|_| container.is_enrolled() && is_set_up)?;
            Some(Fault::Container(container.name.to_string(), fault))
        };
        self.eligibility
            .faults
            .iter()
            .cloned()
            .chain(self.containers.iter().filter_map(found_running))
    }

    /// Starts again as if the cgroups had never been read.
    pub(super) fn forget_cgroups(&mut self, now: Moment) {
        (self.unmatched, self.cgroup, self.resize, self.sampler) = Default::default();
        (self.oom_counters, self.repair) = Default::default();
        (self.containers.iter_mut()).for_each(|it| it.forget_cgroups(now));
    }
}
