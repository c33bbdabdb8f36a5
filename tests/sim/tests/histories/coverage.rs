//! Counts what the histories contain.

use memlift_api::Reason;
use memlift_sim::{ContainerRecord, Death, Move, Verdict};

/// What the histories must contain between them to prove anything, and how often at least.
pub const COVERAGE: [(&str, usize); 24] = [
    ("saved", 1000),
    ("raise", 2000),
    ("lowering", 1000),
    ("rollback", 50),
    ("hand-over", 50),
    ("refill", 20),
    ("repair", 5),
    ("recovered from a kill", 100),
    ("deferral", 10),
    ("lost reply", 20),
    ("keeper's release", 100),
    ("node's kill", 20),
    ("eviction", 1),
    ("at ceiling", 100),
    ("node full", 100),
    ("refused", 50),
    ("signal of memory.events", 10_000),
    ("failed write", 50),
    ("early raise", 2000),
    ("raise taken back", 10),
    ("pod-level memory", 10_000),
    ("busy pod worker", 1000),
    ("refusal on stale usage", 100),
    ("250 containers", 10),
];

/// One count for each row of [`COVERAGE`].
pub fn count(verdict: &Verdict) -> [usize; COVERAGE.len()] {
    let with = &verdict.with;
    let moves = |kind: Move| with.containers().map(|it| it.moves(kind).len()).sum();
    let events = |reason: Reason| {
        with.pods
            .iter()
            .map(|pod| pod.events_of(reason).len())
            .sum()
    };
    let deaths = || {
        with.containers()
            .flat_map(|it| &it.deaths)
            .map(|(_, death)| death)
    };
    let died_at_limit =
        |it: &ContainerRecord| it.deaths.iter().any(|(_, death)| death.is_at_limit());
    let saved = |(with, without): &(&ContainerRecord, &ContainerRecord)| {
        with.deaths.is_empty() && with.peak > without.peak && died_at_limit(without)
    };
    let recovered = |it: &&ContainerRecord| {
        let raised_after = |at| it.moves(Move::Raise).iter().any(|raise| raise.at > at);
        died_at_limit(it)
            && it.cgroup.is_some()
            && it.deaths.last().is_some_and(|(at, _)| raised_after(*at))
    };
    [
        with.containers()
            .zip(verdict.without.containers())
            .filter(saved)
            .count(),
        moves(Move::Raise),
        moves(Move::Lowering),
        moves(Move::Rollback),
        moves(Move::HandOver),
        moves(Move::Refill),
        moves(Move::Repair),
        with.containers().filter(recovered).count(),
        with.deferrals as usize,
        with.lost_replies as usize,
        with.keeper_releases as usize,
        deaths()
            .filter(|death| matches!(death, Death::Node { .. }))
            .count(),
        deaths()
            .filter(|death| matches!(death, Death::Evicted { .. }))
            .count(),
        events(Reason::MemoryAtCeiling),
        events(Reason::MemoryNodeFull),
        events(Reason::ResizeRefused),
        with.memory_events_signals as usize,
        with.failed_writes as usize,
        with.early_raises as usize,
        with.raises_taken_back as usize,
        with.pod_level_samples as usize,
        with.resizes_kept_waiting as usize,
        with.stale_refusals as usize,
        usize::from(with.containers().count() >= 250),
    ]
}
