//! What an observer knows about one container at one moment.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    /// Time since any fixed start. It must not go backwards.
    pub at: Duration,
    pub terms: Terms,
    /// The memory request and limit in the pod's spec.
    pub spec: Resources,
    /// Who made the latest change to `spec`. It is read only when `spec` has changed.
    pub resized_by: Writer,
    /// This container's entry in `memlift.io/baseline`, from the same read as `spec`.
    pub baseline: Option<Resources>,
    /// Who last wrote or removed that annotation.
    pub baseline_by: Writer,
    /// `None` while the container is not running.
    pub cgroup: Option<Cgroup>,
    /// A kill since the previous observation. Report each one once.
    pub kill: Option<Kill>,
    pub demand: Demand,
    pub growth: Growth,
    pub kubelet: Kubelet,
    pub rollback: Rollback,
    pub faults: Faults,
}

impl Observation {
    /// A container that is not running, at time zero, on a healthy node.
    pub fn new(terms: Terms, spec: Resources) -> Self {
        Self {
            at: Duration::ZERO,
            terms,
            spec,
            resized_by: Writer::Other,
            baseline: None,
            baseline_by: Writer::Memlift,
            cgroup: None,
            kill: None,
            demand: Demand::Unknown,
            growth: Growth::Unknown,
            kubelet: Kubelet::CaughtUp,
            rollback: Rollback::Possible,
            faults: Faults::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub request: u64,
    pub limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Memlift,
    Other,
}

/// What the annotations and the chart promise this container. The default is a pod with
/// `memlift.io/enabled: "true"` and nothing else.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub protection: Protection,
    pub ceiling: Ceiling,
    /// The chart's `cap`.
    pub cap: Option<u64>,
    /// `memlift.io/hold`.
    pub hold: Duration,
    /// The chart's `overcommit`; 0 for a pod that can have none of it.
    pub overcommit: u64,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            protection: Protection::Full,
            ceiling: Ceiling::Times(2.0),
            cap: None,
            hold: Duration::from_secs(10),
            overcommit: 0,
        }
    }
}

impl Terms {
    /// The highest limit that memlift may set, given the baseline's limit.
    pub fn highest_limit(&self, baseline: u64) -> u64 {
        let ceiling = match self.ceiling {
            Ceiling::Times(factor) => (baseline as f64 * factor).ceil() as u64,
            Ceiling::Bytes(bytes) => bytes,
        };
        ceiling.min(self.cap.unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Full,
    /// Raised, but its cgroups are never written.
    WithoutBrake,
    /// Opted in once and out since: it may only return to its baseline.
    Withdrawn,
    /// Never opted in, in an excluded namespace, or of a kind that memlift leaves alone.
    None,
    /// A resize would restart it or evict a neighbour: `RestartContainer`, critical priority.
    ResizeDisrupts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ceiling {
    /// A multiple of the baseline's limit.
    Times(f64),
    Bytes(u64),
}

/// The cgroups of the running container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cgroup {
    /// Any number that changes with each restart, such as the directory's inode. The first limit
    /// seen for a run counts as the one that it started with.
    pub run: u64,
    pub own: Limits,
    /// `None` if it has no limit, or was not looked at.
    pub pod: Option<PodCgroup>,
    /// Whether its threads sleep, at any line. Few observers can tell.
    pub asleep: bool,
}

impl Cgroup {
    pub fn is_held(&self) -> bool {
        self.own.is_held() || self.pod.is_some_and(|pod| pod.limits.is_held())
    }

    pub fn is_marked(&self) -> bool {
        self.own.marked || self.pod.is_some_and(|pod| pod.limits.marked)
    }

    /// Held, or still asleep from that.
    pub(crate) fn is_stalled(&self) -> bool {
        self.is_held() || self.asleep
    }

    /// Whether there is a line or a margin that a keeper, beside an agent in this state, has to take off.
    pub fn awaits_keeper(&self, agent: Agent) -> bool {
        let in_pod = |pod: PodCgroup| {
            let has_margin = pod.limits.max > pod.limits.limit && !pod.needs_its_margin();
            pod.limits.line().is_some() || (agent == Agent::Down && has_margin)
        };
        let own = self.own;
        agent != Agent::Running
            && (own.line().is_some() || own.max > own.limit || self.pod.is_some_and(in_pod))
    }

    /// Whether there is a mark that names nothing, and that only the keeper is there to remove.
    pub fn has_spare_mark(&self, agent: Agent) -> bool {
        let is_spare = |it: Limits| it.marked && it.max == it.by_kubelet;
        agent == Agent::Down
            && (is_spare(self.own) || self.pod.is_some_and(|pod| is_spare(pod.limits)))
    }
}

/// One cgroup's limits, and what counts against them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// `memory.max`.
    pub max: u64,
    /// The same without memlift's margin: what the keeper would leave, by the mark.
    pub limit: u64,
    /// What the kubelet last wrote.
    pub by_kubelet: u64,
    /// `memory.high`; `None` for `max`.
    pub high: Option<u64>,
    /// The `memory.high` that the kubelet or the test has set, for as long as it should stand.
    pub foreign_high: Option<u64>,
    /// Whether the directory carries memlift's mark.
    pub marked: bool,
    /// `memory.current` less page cache and reclaimable slab. An observer that cannot tell gives 0,
    /// which turns the checks on held time off.
    pub pinned: u64,
    /// The line at which threads were put to sleep, while they still are. Few observers can tell.
    pub asleep_past: Option<u64>,
}

impl Limits {
    /// From `memory.max`, `memory.high` and the text of the mark.
    pub fn new(max: u64, high: Option<u64>, mark: Option<&str>, pinned: u64) -> Self {
        let fields = mark.unwrap_or_default().split(' ');
        let fields: Vec<u64> = fields.filter_map(|field| field.parse().ok()).collect();
        let (limit, by_kubelet) = match fields[..] {
            [2, _, _, ours, earlier, limit] if [ours, earlier].contains(&max) => (limit, limit),
            [3, _, _, ours, earlier, limit, by_kubelet]
                if [ours, earlier, limit].contains(&max) =>
            {
                (limit, by_kubelet)
            }
            _ => (max, max),
        };
        Self {
            max,
            limit: limit.min(max),
            by_kubelet: by_kubelet.min(max),
            high,
            foreign_high: None,
            marked: mark.is_some(),
            pinned,
            asleep_past: None,
        }
    }

    /// memlift's `memory.high`.
    pub fn line(&self) -> Option<u64> {
        self.high
            .filter(|_| self.marked && self.high != self.foreign_high)
    }

    /// Whether memlift slows the cgroup: reclaim cannot bring it under the line.
    pub fn is_held(&self) -> bool {
        self.line().is_some_and(|line| self.pinned > line)
    }

    /// Up to 1.25% over a line, the kernel lets threads run on.
    pub(crate) fn puts_to_sleep(&self) -> bool {
        self.line()
            .is_some_and(|line| self.pinned > line + line / 80)
    }

    pub fn is_past_limit(&self) -> bool {
        self.pinned > self.limit
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCgroup {
    pub limits: Limits,
    /// The most that the kubelet has given it, or would give it for the spec.
    pub accepted: u64,
    pub fit: Fit,
    /// None of the pod's containers may have a brake.
    pub hands_off: bool,
    /// The tmpfs files that ended containers have left, or an upper bound.
    pub left_files: u64,
    /// It holds more than its baseline, not counting what containers hold beyond theirs. So it would
    /// be full without memlift too. Files that fill a raised pod count as well.
    pub is_outgrown: bool,
}

impl PodCgroup {
    /// Whether taking its margin off could kill a container that is within its limit.
    pub(crate) fn needs_its_margin(&self) -> bool {
        self.limits.is_past_limit() || self.left_files > 0 || self.fit == Fit::TooSmall
    }
}

/// The limit that the kubelet has given the pod, against the sum of those that it has given the containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fit {
    #[default]
    HasRoom,
    /// It is too small, but what runs has room: memlift has written a larger one, which systemd may
    /// still undo, or a container is not running.
    Makeshift,
    TooSmall,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kubelet {
    #[default]
    CaughtUp,
    /// With a resize of this pod that memlift has sent or applied early, as far as the agent can know.
    Behind,
    /// It has yet to lower the pod's limit, which it does after the containers'.
    Halfway,
}

/// What the observer knows of the pod as a whole. The checker finds out by itself whether this
/// container's usage fits under its old limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollback {
    #[default]
    Possible,
    /// The pod is ending, or a container is using its raise or growing towards it.
    Harmful,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kill {
    /// Out of memory at its own limit or its pod's.
    AtLimit,
    /// By memlift's own write of the pod's `memory.max`.
    ByPodWrite,
    /// Restarted for failing its liveness probe, which it passes when nothing slows it.
    ByProbe,
    /// By the node's exhaustion, or by anything else.
    Other,
}

/// What the observer knows of the workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Demand {
    #[default]
    Unknown,
    /// It only streams files, or its pinned memory has long been steady under its limit.
    Calm,
    /// Its pinned memory has squeezed its cache so hard that it thrashes.
    Thrashing,
}

/// What the observer knows of the chance of a raise. The checker finds the ceiling by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Growth {
    #[default]
    Unknown,
    /// The node is full, and the agent is in a position to know.
    Impossible,
}

/// What is broken at this moment. A stopped kubelet excuses nothing but a repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    pub agent: Agent,
    /// The API server is out of reach, fails calls, or denies even a rollback.
    pub api_unusable: bool,
    /// Only a resize repairs a pod's cgroup, and the next may be minutes off: the last was refused
    /// or deferred, someone else's is pending, the kubelet is stopped, or the pod has left memlift.
    pub repair_blocked: bool,
    /// The node's requests leave no room even for the MiB that repairs a pod's cgroup.
    pub fully_booked: bool,
    /// A write to the pod's cgroups has failed in the last minute.
    pub writes_fail: bool,
    /// At this moment, every read of them or every write would.
    pub cgroups_unusable: bool,
    /// Kubernetes 1.33, where no limit can be lowered.
    pub cannot_lower: bool,
}

impl Faults {
    pub fn rules_out_repair(&self) -> bool {
        self.repair_blocked || self.fully_booked
    }

    /// Whether the agent could take a raise out of the kernel.
    pub(crate) fn agent_can_write(&self) -> bool {
        self.agent == Agent::Running && !self.cgroups_unusable
    }

    pub(crate) fn agent_is_informed(&self) -> bool {
        self.agent == Agent::Running && !self.api_unusable
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Agent {
    #[default]
    Running,
    /// Its process is there, and may go on at any moment.
    Stopped,
    /// Killed or uninstalled, while the keeper lives or has ended in good order.
    Down,
    /// Agent and keeper are both dead, so nothing can release a brake. No clock runs meanwhile.
    DownWithKeeper,
}
