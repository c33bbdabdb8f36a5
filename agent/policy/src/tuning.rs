//! The constants that decisions rest on, each with its reason. `docs/how-it-works.md` quotes
//! many of them. The defaults that users can set are in `memlift_api::Settings`.

use std::time::Duration;

use memlift_api::Bytes;

/// A numerator and a denominator.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ratio(u64, u64);

impl Ratio {
    pub(crate) fn of(self, size: Bytes) -> Bytes {
        size.scaled(self.0, self.1)
    }
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

// The kernel.

/// Its longest sleep at `memory.high`. Lifting the brake wakes nobody early.
pub(crate) const LONGEST_SLEEP: Duration = seconds(2);
/// A thread sleeps this long, times the square of the overage, for each 64 pages that it takes.
pub(crate) const SLEEP_FACTOR: Duration = seconds(64);
/// What 16 threads take between two sleeps, which makes the next one longer.
pub(crate) const BETWEEN_SLEEPS: Bytes = Bytes::mib(4);
/// Up to this share of `memory.high`, nobody is put to sleep.
pub(crate) const SLEEPLESS_UP_TO: Ratio = Ratio(81, 80);
/// So at this share of a size, a line slows nothing that stays within the size.
pub(crate) const SLEEPLESS_LINE: Ratio = Ratio(80, 81);
/// By default it holds writers back once 15% of the room for cache is dirty. This share, and at
/// least this much, also covers nodes that are set more strictly.
pub(crate) const MANY_DIRTY_PAGES: (Ratio, Bytes) = (Ratio(1, 20), Bytes(256 * 1024));

// The brake.

/// The gap between tripwire and limit: what a burst can cover while the agent wakes.
pub(crate) const GAP: Ratio = Ratio(1, 10);
/// A few huge pages would fill a smaller gap.
pub(crate) const SMALLEST_GAP: Bytes = Bytes::mib(32);
/// A small container must keep most of its limit under the tripwire.
pub(crate) const LARGEST_GAP: Ratio = Ratio(1, 4);
/// With less than this many gaps of room under it, the tripwire costs too much of the cache.
pub(crate) const LEAST_CACHE_IN_GAPS: u64 = 3;
/// Usage this share of the gap under the tripwire has fallen well back.
pub(crate) const CLEARANCE: Ratio = Ratio(1, 2);
/// After that long the margin goes: the first time, and at most. Samples miss a sawtooth's peaks.
pub(crate) const CLEAR_FOR: (Duration, Duration) = (seconds(10), seconds(3600));
/// The margin above the limit, which held threads creep through. From a fifth on, each of their
/// sleeps is the longest.
pub(crate) const MARGIN: Ratio = Ratio(1, 4);
/// The least outlasts 64 threads for several seconds, and the most does so under any limit.
pub(crate) const MARGIN_BOUNDS: (Bytes, Bytes) = (Bytes::mib(64), Bytes::mib(1024));
/// No margin can lie above a limit that the kubelet has yet to write, so this share of that limit
/// stands in for one.
pub(crate) const MARGIN_UNDER_PENDING: Ratio = Ratio(1, 5);
/// A container that has crept through this share of that gets a harder line.
pub(crate) const SLIP: Ratio = Ratio(1, 3);
/// A write that has failed will probably fail again.
pub(crate) const WRITE_AGAIN_AFTER: Duration = seconds(60);

// When a tripwire that the container could see stays off.

/// Runtimes size their heaps as they start, and Node takes `memory.high` for the limit.
pub(crate) const START_UP: Duration = seconds(60);
/// What the fastest growth covers in the shortest of `SAMPLE_PERIODS`.
pub(crate) const FAR_AT_START_UP: Bytes = Bytes::mib(400);
/// What it covers in 100 ms.
pub(crate) const FAR: Bytes = Bytes::mib(2048);
/// After a raise the tripwire is far away too, but the burst may not be over.
pub(crate) const FAR_FOR: Duration = seconds(10);

// Sampling.

/// While nothing has changed, and the tripwire would wake the agent.
pub(crate) const IDLE_SAMPLING: Duration = seconds(5);
/// While the brake would wake the agent, or nothing could be done anyway.
pub(crate) const SLOW_SAMPLING: Duration = seconds(1);
/// With nothing to catch a burst, while memory is given back, and while writers wait for the disk.
pub(crate) const FAST_SAMPLING: Duration = millis(100);
/// Far from the line, slowest first. There are few, so that containers share their wake-ups.
pub(crate) const SAMPLE_PERIODS: [Duration; 5] = [
    SLOW_SAMPLING,
    millis(500),
    millis(200),
    millis(100),
    millis(20),
];
/// The fastest growth, per second, that sampling has to keep up with.
pub(crate) const FASTEST_GROWTH: Bytes = Bytes::mib(20_000);
/// The same where cache has to be reclaimed first, which is when the kernel sends notifications.
pub(crate) const FASTEST_RECLAIM: Bytes = Bytes::mib(4_000);
/// Between samples for `memory.events` while being late cannot kill, and nothing is growing.
pub(crate) const EVENTS_PAUSE_WITH_MARGIN: Duration = millis(30);
/// Plain reclaim of cache changes `memory.events` a hundred times a second.
pub(crate) const LONGEST_EVENTS_PAUSE: Duration = millis(100);
/// A container that can be caught is looked at sooner than this.
pub(crate) const LATEST_STEP: Duration = millis(1100);
/// After a sample that is later than this, a cgroup that is new to memlift may be of any age.
pub(crate) const LATEST_SAMPLE: Duration = seconds(2);
/// A pod's cgroup always holds a little that is none of its containers': the sandbox, for one.
pub const POD_LEVEL_NOISE: Bytes = Bytes::MIB;
/// The cgroups agree with what the pod's status says of them well before this.
pub(crate) const CGROUP_OVERDUE: Duration = seconds(5);

// The trend.

/// Rates over less time than this are mostly noise.
pub(crate) const SHORTEST_INTERVAL: Duration = millis(500);
/// Long enough to include the second before a burst was caught.
pub(crate) const RECENT: Duration = millis(2500);
/// Less than this in that time is a leak, and no burst.
pub(crate) const LEAST_JUMP: Bytes = Bytes::mib(4);
/// One a second: enough for the longest proof of growth.
pub(crate) const TREND_POINTS: usize = 6;
/// Thrashing has to last this many seconds, since every cold start reads files again.
pub(crate) const THRASH_SECONDS: usize = 3;
/// Working set read again each second, and the share of time stalled, that count as thrashing.
pub(crate) const THRASH_RATE: Bytes = Bytes::MIB;
pub(crate) const THRASH_STALL_PERCENT: u32 = 1;
/// Files that exceed the cache by more than this share of the limit would fit after no raise.
pub(crate) const STREAMED_BEYOND: Ratio = Ratio(3, 4);

// Raising.

/// A smaller raise is not worth a resize.
pub const SMALLEST_STEP: Bytes = Bytes::mib(8);
/// A step is at least this share of the limit, so that a leak takes few resizes.
pub(crate) const LEAST_STEP: Ratio = Ratio(1, 4);
/// A small container's step is at least its limit, up to this, so that its next line clears it.
pub(crate) const LEAST_STEP_UP_TO: Bytes = Bytes::mib(64);
/// The most that a step adds, so that one container cannot book a node by mistake.
pub(crate) const LARGEST_STEP: Ratio = Ratio(2, 1);
/// The least and the most that a caught burst adds where room is plentiful: a second raise has to
/// wait for the kubelet to apply the first.
pub(crate) const BURST_STEP: (Ratio, Ratio) = (Ratio(1, 1), Ratio(11, 1));
/// Seconds of growth that one step should cover: two of the slowest usual resizes.
pub(crate) const STEP_COVERS: u64 = 10;
/// Seconds ahead that steady growth is followed: the slowest usual resize.
pub(crate) const LOOKAHEAD: u64 = 5;
/// Seconds that growth has to last before it is followed. A brake leaves time to be sure.
pub(crate) const PROOF_WITH_BRAKE: usize = 4;
pub(crate) const PROOF_WITHOUT_BRAKE: usize = 2;
/// What has to be added after that, to show that the growth goes on.
pub(crate) const FURTHER_GROWTH: Bytes = Bytes(512 * 1024);
/// With no brake, a raise is asked for at this share of the limit, to leave it time to land.
pub(crate) const THRESHOLD_WITHOUT_BRAKE: Ratio = Ratio(4, 5);
/// With less of the limit pinned, thrashing is the workload's own doing.
pub(crate) const THRASHING_FROM: Ratio = Ratio(3, 4);
/// Thrashing has no rate to size a step by.
pub(crate) const THRASHING_STEP: Ratio = Ratio(1, 2);
/// Seconds ahead that a burst is followed: a usual resize.
pub(crate) const BURST_LOOKAHEAD: u64 = 1;
/// Every container grows fast as it starts, so only this share of the limit joins a sibling's raise.
pub(crate) const EARLY_WANT_FROM: Ratio = Ratio(1, 2);

// Kills.

/// The new limit after a kill, which gives no rate to size a step by.
pub(crate) const LIMIT_AFTER_KILL: Ratio = Ratio(2, 1);
/// Twice the longest crash-loop back-off.
pub(crate) const RAISE_AFTER_KILL_LAPSES: Duration = seconds(600);
/// How long the pod's status may take to name the victim.
pub(crate) const STATUS_LAG: Duration = seconds(60);
/// Kills counted this close together share their cause.
pub(crate) const SAME_INSTANT: Duration = millis(300);
/// Kills that come to light this close together may have been one.
pub(crate) const SAME_INCIDENT: Duration = seconds(3);
/// A container that outlives a kill by this long was not its victim.
pub(crate) const DYING_TAKES: Duration = seconds(10);
/// The status names two runs of a container, and a third may be starting.
pub(crate) const RUNS_REMEMBERED: usize = 4;

// Memory-backed volumes.

/// `memory.stat` lags, and every pod has a little shared memory outside its volumes.
pub(crate) const SHMEM_NOISE: Bytes = Bytes::MIB;
/// Shared memory that stays at a volume's size for this long is not just passing through it.
pub(crate) const VOLUME_STAYS_FULL: Duration = seconds(2);
/// A volume that lacks less than this share of its size has no use for more memory.
pub(crate) const NEARLY_FULL: Ratio = Ratio(1, 16);
/// A kill is a full volume's doing if that holds this share of the limit. Less may be by design.
pub(crate) const FILLS_THE_LIMIT: Ratio = Ratio(7, 8);
/// Growth is the volumes' if this share of it is shared memory.
pub(crate) const MOSTLY_SHMEM: Ratio = Ratio(3, 4);
/// The API server keeps an Event for this long.
pub(crate) const REPEAT_VOLUME_FULL: Duration = seconds(3600);

// Giving back.

/// The quiet time for a pod that opted out, and when the node is short.
pub(crate) const BRIEF_QUIET: Duration = seconds(5);
/// The quiet time for the part of a raise that was never used.
pub(crate) const OVERSHOOT_QUIET: Duration = seconds(30);
/// A peak that rises by this share is still growing, so that time starts again.
pub(crate) const STILL_GROWING: Ratio = Ratio(1, 32);
/// The quiet time for a raise of which nothing was used.
pub(crate) const NEEDLESS_QUIET: Duration = seconds(10);
/// After a raise, samples come fast for this long, so that a brief peak does not pass for unused.
pub(crate) const PEAK_AWAITED: Duration = seconds(5);
/// Doubling stops here, so that a daily peak keeps its memory and a weekly one does not.
pub(crate) const LONGEST_QUIET: Duration = seconds(24 * 3600);
/// Memory that is needed again this soon went back too soon, however short the quiet time.
pub(crate) const FLAPPING_WITHIN: Duration = seconds(600);
/// Or within this many quiet times.
pub(crate) const FLAPPING_QUIET_TIMES: u32 = 2;
/// The last such part of the quiet time shows whether usage has since fallen well under its peak.
pub(crate) const LATEST_PART: u32 = 8;
/// Growth per second, as a share of the limit, below which a container is at rest.
pub(crate) const RESTING_RATE: Ratio = Ratio(1, 200);
/// A limit over the peak that asks for no raise: clear of the line, or of the threshold.
pub(crate) const LIMIT_OVER_PEAK_WITH_BRAKE: Ratio = Ratio(115, 100);
pub(crate) const LIMIT_OVER_PEAK_WITHOUT_BRAKE: Ratio = Ratio(140, 100);
/// A small container's gap is more than those shares.
pub(crate) const LEAST_OVER_PEAK: Bytes = Bytes::mib(48);
/// With no brake, a peak of this share of the limit is clear of the threshold.
pub(crate) const FITS_WITHOUT_BRAKE: Ratio = Ratio(3, 4);
/// A lowering that stops above the baseline is worth a resize from this share of the limit.
pub(crate) const LEAST_LOWERING: Ratio = Ratio(1, 8);
/// The parts that the quiet time's peaks are kept in. More would cost memory for each container.
pub(crate) const PEAK_BUCKETS: u32 = 16;
/// The age that the kubelet's cached usage figures reach.
pub(crate) const KUBELET_REMEMBERS: Duration = seconds(30);
/// Cache that has not gone by now is in use.
pub(crate) const LONGEST_RECLAIM: Duration = seconds(30);

// The resize.

/// Leaves time for retries within the 60 s that a rollback may take.
pub const SILENCE_TOLERATED: Duration = seconds(45);
/// While `Deferred`, the scheduler counts the larger request and some operators restart the pod.
pub(crate) const DEFERRAL_TOLERATED: Duration = seconds(10);
/// A kubelet that has just been given room by someone else tries again within this time.
pub(crate) const DEFERRAL_GRACE: Duration = seconds(2);
/// Smaller steps tried after a refusal, before backing off.
pub(crate) const SMALLER_TRIES: u32 = 4;
/// A refusal caps the step for this long after its pause. Quotas and policies change.
pub(crate) const REFUSAL_REMEMBERED: Duration = seconds(60);
/// One revert may be a person's edit. A second one is a controller's.
pub(crate) const REVERTS_TOLERATED: u32 = 1;
/// Parts of runtime class names whose memory the node's cgroups do not show.
pub(crate) const SANDBOXES: [&str; 4] = ["gvisor", "runsc", "kata", "firecracker"];

// Calls to the API server.

/// The first and the longest pause after a call with no answer. The first few fit into a hold.
pub(crate) const ERROR_PAUSES: (Duration, Duration) = (millis(250), seconds(10));
/// The same after a no, which seldom changes soon.
pub(crate) const REFUSAL_PAUSES: (Duration, Duration) = (seconds(10), seconds(300));
/// A few calls may fail on a healthy cluster. This many in a row, which takes 4 s, are an outage.
pub(crate) const OUTAGE_ERRORS: u32 = 5;
/// For the whole node it is measured in time, because one reset connection fails many calls.
pub(crate) const OUTAGE_LASTS: Duration = seconds(3);
/// The shortest and the longest time between reads of a pod that should change. The watch may be
/// dead, but usually is not.
pub(crate) const REFETCH_PERIODS: (Duration, Duration) = (seconds(2), seconds(60));

// The node's room.

/// The kubelet's default for `memory.available`.
pub(crate) const USUAL_EVICTION_THRESHOLD: Bytes = Bytes::mib(100);
/// Kept free above that threshold, for what grows between two rounds: a share, and at least this.
pub(crate) const NODE_MARGIN: (Ratio, Bytes) = (Ratio(1, 50), Bytes::mib(128));
/// Bursts that start together are caught milliseconds apart, so the first must leave some room
/// for up to this many others.
pub(crate) const MOST_RIVALS: u64 = 8;
/// Memory is kept back for what growing containers will take within this time.
pub(crate) const RIVAL_WITHIN: Duration = seconds(5);
/// A burst may take this share of the room, if that leaves enough for the others.
pub(crate) const BURST_SHARE: Ratio = Ratio(1, 3);
/// The share of its limit that gets a container going again for a while.
pub(crate) const BARE_NEED: Ratio = Ratio(1, 4);
/// A new claim, margin or booking starts a round at once, so these only follow the node's real memory.
pub(crate) const ROUND_PERIOD: Duration = seconds(10);
pub(crate) const ROUND_PERIOD_WHEN_FULL: Duration = seconds(1);
/// While a container is waiting for memory that is on its way back.
pub(crate) const URGENT_ROUND_PERIOD: Duration = millis(100);

// The reserve.

/// A request cannot be removed, and the idle process needs a little.
pub(crate) const SMALLEST_RESERVE: Bytes = Bytes::mib(4);
/// A burst that has just been fed usually asks again.
pub(crate) const REFILL_AFTER: Duration = seconds(10);
/// After another pod has taken the room first, which the node's books did not show.
pub(crate) const REFILL_AFTER_DEFERRAL: Duration = seconds(60);

// The keeper's lease.

/// How long the engine may be silent before the keeper steps in, while any brake is on.
pub(crate) const LONGEST_LEASE: Duration = seconds(3);
/// With no brake on there is nothing to release, and each renewal is a wake-up.
pub(crate) const LEASE_WITH_NO_BRAKE: Duration = seconds(15);
/// So that the engine, not the keeper, ends a hold that runs out.
pub(crate) const HEAD_START: Duration = millis(150);

// Advice for manifests.

/// A limit for a manifest has to hold peaks that were not seen: this share, and at least this much more.
pub(crate) const SUGGESTED_OVER_PEAK: (Ratio, Bytes) = (Ratio(125, 100), Bytes::mib(64));
/// Suggested limits are multiples of this, to look like something that a person would write.
pub(crate) const ROUND_LIMIT: Bytes = Bytes::mib(32);
/// Less memory is advised only after this long: any three days include a working day.
pub const LONG_ENOUGH_WATCH: Duration = seconds(3 * 24 * 3600);
/// And only if this share of the request would be enough, so that the change is worth a rollout.
pub(crate) const OVERSIZED_UP_TO: Ratio = Ratio(1, 2);
/// The history forgets this much at a time. Each such part costs 56 bytes for each container.
pub(crate) const HISTORY_BUCKET: Duration = seconds(24 * 3600);
/// A running container is sampled well within this time, so a longer gap was not watched.
pub(crate) const LONGEST_WATCH_GAP: Duration = seconds(15);
/// The containers that are remembered of workloads that have left the node: a full node's worth.
pub(crate) const MOST_GONE_CONTAINERS: usize = 256;

// Events. A lasting condition is repeated this seldom.

/// In observe mode, a need that has been gone for this long is a new one.
pub(crate) const DRY_RUN_FORGOTTEN_AFTER: Duration = seconds(5);
pub(crate) const REPEAT_NODE_FULL: Duration = seconds(300);
/// Refusals, rollbacks and the raises that observe mode would have sent.
pub(crate) const REPEAT_SETBACKS: Duration = seconds(600);
pub(crate) const REPEAT_PROCESS_KILLS: Duration = seconds(60);
