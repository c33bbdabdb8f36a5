//! What holds for every pod on the node, and the turn in which they all act.

use std::collections::{BTreeSet, VecDeque};

use memlift_api::{Blocker, Bytes, Fault, Mode};

use crate::config::{CgroupAccess, Config};
use crate::io::{
    Action, ApiCall, ApiServer, Features, LogLine, NodeView, PodCgroupUpdate, PodRef, Preemption,
    QosClass, Readiness, Resizable, Version,
};
use crate::time::Moment;
use crate::tuning::SMALLEST_STEP;

/// The handling of one input: its time, its node, and the actions that the caller has yet to take.
#[derive(Debug)]
pub(crate) struct Turn {
    pub(crate) now: Moment,
    pub(crate) node: NodeContext,
    pub(crate) actions: VecDeque<Action>,
}

impl Turn {
    pub(crate) fn new(config: Config, support: Support) -> Self {
        let node = NodeContext {
            config,
            support,
            features: Features::BEST,
            outage: None,
            readiness: Readiness::Ready,
            room: Room::Left,
            real_room: Bytes::ZERO,
            is_room_stale: false,
            margin_share: Bytes::ZERO,
            infeasible: BTreeSet::new(),
            freed_at: None,
        };
        let (now, actions) = Default::default();
        Self { now, node, actions }
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub(crate) fn call(&mut self, pod: &PodRef, call: ApiCall) {
        self.act(Action::Call(pod.clone(), call));
    }

    /// For a line about the node as a whole.
    pub(crate) fn log(&mut self, line: LogLine) {
        self.act(Action::Log(None, line));
    }
}

#[derive(Debug)]
pub(crate) struct NodeContext {
    pub(crate) config: Config,
    pub(crate) support: Support,
    pub(crate) features: Features,
    /// Why no resize can be sent for any pod of the node.
    pub(crate) outage: Option<Blocker>,
    pub(crate) readiness: Readiness,
    pub(crate) room: Room,
    /// What the node really had to spare at the last round, whatever its books say.
    pub(crate) real_room: Bytes,
    /// Whether a margin has grown or come into use since. Its container may have outgrown that room.
    pub(crate) is_room_stale: bool,
    /// Each margin's equal share of the real room, with one share over for the next.
    pub(crate) margin_share: Bytes,
    /// The kinds of pod whose last raise the kubelet found infeasible. They wait for its verdict.
    pub(crate) infeasible: BTreeSet<QosClass>,
    /// When the reserve or an idle raise last made room.
    pub(crate) freed_at: Option<Moment>,
}

impl NodeContext {
    pub(crate) fn can_resize(&self) -> bool {
        matches!(self.support, Support::RaiseOnly | Support::RaiseAndLower)
    }

    pub(crate) fn can_lower(&self) -> bool {
        self.support == Support::RaiseAndLower && !self.is_observing()
    }

    pub(crate) fn writes_cgroups(&self) -> bool {
        self.config.cgroups == CgroupAccess::ReadWrite && !self.is_observing()
    }

    pub(crate) fn is_observing(&self) -> bool {
        self.config.mode == Mode::Observe
    }

    pub(crate) fn fault(&self) -> Option<&Fault> {
        match &self.support {
            Support::Lacking(fault) => Some(fault),
            _ => None,
        }
    }
}

/// Which resizes the cluster and the node allow.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Support {
    /// The API server's version, the node or the first list of pods is still to come.
    Unknown,
    Lacking(Fault),
    RaiseOnly,
    RaiseAndLower,
}

impl Support {
    pub(crate) fn of(cgroups: &CgroupAccess, api: ApiServer, node: NodeView) -> Self {
        match (cgroups, api) {
            (CgroupAccess::Unusable(fault), _) => Self::Lacking(fault.clone()),
            (_, ApiServer::CannotResize(Version(minor))) => {
                Self::Lacking(Fault::ApiServerCannotResize(minor))
            }
            _ if node.kubelet < Version::FIRST_WITH_RESIZE => {
                Self::Lacking(Fault::KubeletCannotResize(node.kubelet.0))
            }
            (_, ApiServer::Resizes(server))
                if server.min(node.kubelet) < Version::FIRST_WITH_LOWERING =>
            {
                Self::RaiseOnly
            }
            _ => Self::RaiseAndLower,
        }
    }
}

impl Features {
    /// What is assumed until the cluster is known.
    const BEST: Self = Self {
        preemption: Preemption::Off,
        plain_init: Resizable::Yes,
        pod_level: Resizable::Yes,
        memory_volume: Resizable::Yes,
        pod_cgroup: PodCgroupUpdate::Always,
    };

    /// Those on which the API server and the node agree.
    pub(crate) fn of(api: ApiServer, node: NodeView) -> Self {
        let (ApiServer::Resizes(server) | ApiServer::CannotResize(server)) = api;
        Self {
            preemption: if server < Version::FIRST_WITH_PREEMPTION {
                Preemption::Off
            } else {
                node.features.preemption
            },
            ..node.features
        }
    }
}

/// Whether a raise could be granted, if need be out of memory that other containers give back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Room {
    Left,
    /// The books are full, but a limit can still rise without its request.
    OnlyOvercommit,
    /// Nor can that, but a pod can still use what it has booked already.
    OnlyPrepaid,
    Full,
    /// The node's memory cannot be read.
    Unknown,
}

impl Room {
    pub(crate) fn allows(self, backing: Backing, prepaid: Bytes) -> bool {
        match self {
            Self::Left => true,
            Self::OnlyOvercommit if backing != Backing::Required => true,
            Self::OnlyOvercommit | Self::OnlyPrepaid => prepaid >= SMALLEST_STEP,
            Self::Full | Self::Unknown => false,
        }
    }

    /// For a pod that it does not allow a raise.
    pub(crate) fn blocker(self) -> Blocker {
        match self {
            Self::Unknown => Blocker::CgroupUnreadable,
            _ => Blocker::NodeFull,
        }
    }
}

/// Whether a raise takes the request along, and so needs room in the node's books.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Backing {
    Required,
    /// It does while there is such room.
    Preferred,
    /// There was none, so it is overcommitted.
    Waived,
}
