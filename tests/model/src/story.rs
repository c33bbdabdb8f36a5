//! What happens to the pod, and who may come between. A story fixes no order but that of its acts.

use memlift_api::Bytes;

use crate::judge::Race;

/// The limits that the spec of the container `app` moves between.
pub const LOW: Bytes = Bytes::mib(256);
pub const HIGH: Bytes = Bytes::mib(512);
/// The limit of its sibling, `side`.
pub(crate) const SIDE_LIMIT: Bytes = Bytes::mib(64);

/// What the policy wants of a container's brake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brake {
    Off,
    /// A tripwire under the limit.
    Watching,
    /// A margin of so many MiB, with the line inside it.
    Lending(u64),
    HoldEnded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    App(Brake),
    Side(Brake),
    /// The API server accepts this limit for `app`. The agent writes a raise early, and takes it
    /// back if the spec falls again.
    Resize(Bytes),
    /// The pod opts out, or the agent shuts down.
    Release,
}

/// A fault put back on purpose, to see the checker find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sabotage {
    /// The compare before a write of `memory.max` gets what the job first read there.
    StaleCompare,
    /// The keeper removes marks although the agent lives.
    KeeperThinksItIsAlone,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Story {
    /// The limit that `app` starts with.
    pub limit: Bytes,
    /// These are played out undisturbed, to set the scene.
    pub before: &'static [Act],
    pub acts: &'static [Act],
    /// In MiB, what `app` and `side` can come to hold at any time, where their limits allow it.
    pub loads: [&'static [u64]; 2],
    /// Whether what `app` holds is in a tmpfs, and so outlives it.
    pub tmpfs: bool,
    /// Whether `app` has a leaf with a second `memory.max`.
    pub crun: bool,
    /// Whether the engine samples the pod while a worker runs its job.
    pub samples_beside_jobs: bool,
    /// How many turns the agent takes among the others, if not as many as it likes.
    pub turns: Option<u8>,
    /// How often the agent can crash. The keeper can crash in every sweep.
    pub crashes: u8,
    pub sweeps: u8,
    /// How often systemd writes a cgroup's limits back.
    pub write_backs: u8,
    /// Exactly those that occur.
    pub races: &'static [Race],
    /// Whether a kubelet's write may stay lost. A new agent cannot tell a lost lowering from a limit
    /// that someone has set by hand.
    pub may_stay_lost: bool,
    pub sabotage: Option<Sabotage>,
}

/// Where the acts so far have led.
#[derive(Clone, Copy)]
pub(crate) struct Scene {
    pub(crate) spec: Bytes,
    pub(crate) brakes: [Brake; 2],
    pub(crate) is_released: bool,
}

impl Story {
    pub(crate) fn script(&self) -> impl Iterator<Item = Act> {
        self.before.iter().chain(self.acts).copied()
    }

    pub(crate) fn scene(&self, played: usize) -> Scene {
        let mut scene = Scene {
            spec: self.limit,
            brakes: [Brake::Off; 2],
            is_released: false,
        };
        for act in self.script().take(played) {
            match act {
                Act::App(brake) => scene.brakes[0] = brake,
                Act::Side(brake) => scene.brakes[1] = brake,
                Act::Resize(limit) => scene.spec = limit,
                Act::Release => scene.is_released = true,
            }
        }
        scene
    }

    /// Whether nothing ever changes in the cgroup of `side`.
    pub(crate) fn is_side_still(&self) -> bool {
        self.loads[1].is_empty() && !self.script().any(|act| matches!(act, Act::Side(_)))
    }
}
