//! What every decision of a plan starts from. It is worked out once, so none depends on another.

use memlift_api::{Blocker, Bytes};

use super::{blocker, grant, want};
use crate::container::Container;
use crate::container::demand::{Sensing, Want};
use crate::context::{NodeContext, Turn};
use crate::io::Phase;
use crate::pod::repair::{self, Way};
use crate::pod::state::PodState;
use crate::time::Moment;

/// How one container stands.
#[derive(Debug)]
pub(in crate::pod) struct Standing<'a> {
    pub(in crate::pod) container: &'a Container,
    /// The limit that memlift keeps in the kernel, ahead of the kubelet.
    pub(super) granted: Option<Bytes>,
    pub(in crate::pod) blocker: Option<Blocker>,
    pub(super) sensing: Sensing,
    /// What it would take if it had no ceiling.
    pub(in crate::pod) uncapped: Option<Want>,
    pub(super) want: Option<Want>,
}

impl Standing<'_> {
    /// The limit that is to be in force.
    pub(super) fn limit(&self) -> Option<Bytes> {
        self.granted.or(self.container.applied_limit())
    }
}

#[derive(Debug)]
pub(in crate::pod) struct Situation<'a> {
    pub(in crate::pod) now: Moment,
    pub(in crate::pod) pod: &'a PodState,
    pub(in crate::pod) node: &'a NodeContext,
    pub(in crate::pod) standings: Vec<Standing<'a>>,
    /// The limit that is to be in force for the pod.
    pub(super) pod_limit: Option<Bytes>,
    pub(super) repair: Option<(&'a Container, Way)>,
}

impl<'a> Situation<'a> {
    pub(in crate::pod) fn new(pod: &'a PodState, turn: &'a Turn) -> Self {
        let (now, node) = (turn.now, &turn.node);
        let repair = repair::choose(pod, turn);
        let standing = |container: &'a Container| {
            let way = repair.filter(|(who, _)| who.name == container.name);
            let uncapped = want::uncapped_want(container, now);
            let asked = way.and_then(|(_, way)| way.want()).or(uncapped);
            let granted = grant::granted(container, pod, turn);
            Standing {
                container,
                granted,
                blocker: blocker::blocker(container, granted, pod, turn),
                sensing: container.sensing(turn),
                uncapped,
                want: asked.and_then(|it| want::want(container, it, pod, turn)),
            }
        };
        let standings: Vec<Standing> = pod.containers.iter().map(standing).collect();
        let limit_of = |container: &Container| {
            let mut standings = standings.iter();
            standings
                .find(|it| it.container.name == container.name)?
                .limit()
        };
        let pod_limit = pod.limit_for(limit_of, turn);
        Self {
            now,
            pod,
            node,
            standings,
            pod_limit,
            repair,
        }
    }

    /// Whether a raise is in force ahead of the kubelet.
    pub(super) fn is_granted(&self) -> bool {
        self.standings.iter().any(|it| it.granted.is_some())
    }

    pub(super) fn wants_memory(&self) -> bool {
        self.standings.iter().any(|it| it.want.is_some())
    }

    /// Whether a lowering may be sent now.
    pub(super) fn may_lower(&self) -> bool {
        let pod = self.pod;
        self.may_raise() && pod.expects_kubelet(self.node) && pod.view.pending == pod.stale_pending
    }

    pub(super) fn may_raise(&self) -> bool {
        let pod = self.pod;
        pod.view.phase != Phase::Finished
            && pod.resize.is_ready(self.now)
            && !pod.sampler.is_overdue(self.now)
            && blocker::of_any_resize(pod, self.node).is_none()
            && (pod.baselines.has_baselines_of(&pod.containers) || self.node.is_observing())
            && !pod.has_foreign_resize()
    }
}
