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
    /// `memlift.io/hold`, or what the liveness probe tolerates if that is less.
    pub hold: Duration,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            protection: Protection::Full,
            ceiling: Ceiling::Times(2.0),
            cap: None,
            hold: Duration::from_secs(10),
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
    /// Raised, but never slowed.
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

/// The cgroup of the running container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cgroup {
    /// Any number that changes with each restart, such as the directory's inode. The first `max`
    /// seen for a run counts as the limit that it started with.
    pub run: u64,
    /// `memory.max`.
    pub max: u64,
    /// `memory.high`; `None` for `max`.
    pub high: Option<u64>,
    /// Whether the directory carries memlift's mark.
    pub marked: bool,
    /// The `memory.high` that the test itself set, for as long as it should stand.
    pub foreign_high: Option<u64>,
    /// `memory.current` less page cache and reclaimable slab. An observer that cannot tell gives 0,
    /// which turns the checks on held time off.
    pub pinned: u64,
    pub pod: PodCgroup,
}

impl Cgroup {
    /// The line of memlift's brake, if it is armed.
    pub fn brake(&self) -> Option<u64> {
        self.high.filter(|_| self.marked)
    }

    /// Whether memlift's brake slows the container: reclaim cannot bring it under the line.
    pub fn is_held(&self) -> bool {
        self.brake().is_some_and(|line| self.pinned > line)
    }
}

/// The pod's `memory.max` against the sum of its containers'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodCgroup {
    /// Large enough, or not looked at.
    #[default]
    HasRoom,
    TooSmall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kill {
    /// Out of memory at its own limit or its pod's.
    AtLimit,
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
    /// It only streams files, or its pinned memory has long been steady under the brake's line.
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

/// What is broken at this moment. A stopped kubelet is not listed, because it excuses nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    pub agent: Agent,
    /// The API server is out of reach, fails calls, or denies even a rollback.
    pub api_unusable: bool,
    /// Kubernetes 1.33, where no limit can be lowered.
    pub cannot_lower: bool,
}

impl Faults {
    pub(crate) fn agent_is_informed(&self) -> bool {
        self.agent == Agent::Running && !self.api_unusable
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Agent {
    #[default]
    Running,
    /// Killed, stopped or uninstalled, while the keeper lives or has ended in good order.
    Down,
    /// Agent and keeper are both dead, so nothing can release a brake. No clock runs meanwhile.
    DownWithKeeper,
}
