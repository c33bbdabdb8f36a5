//! A caught burst gets one large step where that is safe, and returns what it did not use.

use std::time::Duration;

use memlift_api::{LowerAfter, Reason};
use memlift_invariants::Ceiling;
use memlift_sim::*;

use crate::{BASELINE, IDLE, LIMIT, alone, assert_saved, burst_to, play, rise_to};

/// The largest first raise where room is scarce.
const ONE_STEP: u64 = 3 * LIMIT;

/// Under a ceiling of ten times the limit, with ten minutes of quiet time.
fn roomy(seconds: u64, workload: Workload) -> Scenario {
    let mut scenario = alone(seconds, workload);
    scenario.pods[0].ceiling = Ceiling::Times(10.0);
    scenario.pods[0].lower_after = LowerAfter::Quiet(secs(600));
    scenario
}

fn limits(record: &ContainerRecord, kind: Move) -> Vec<u64> {
    let moves = record.moves(kind);
    moves.iter().map(|resize| resize.to.limit).collect()
}

#[test]
fn eightfold_burst_takes_one_resize() {
    for threads in [1, 16] {
        let mut workload = Workload::steady(IDLE).burst(secs(10), 8 * LIMIT, 2 * GIB);
        workload.threads = threads;
        let scenario = roomy(30, workload);
        let verdict = play(&scenario);
        assert_saved(&verdict, 0, 8 * LIMIT);
        assert_eq!(verdict.with.app(0).moves(Move::Raise).len(), 1);
    }
}

#[test]
fn memory_that_could_not_be_returned_is_lent_step_by_step() {
    let mut on_1_33 = roomy(30, burst_to(300 * MIB));
    on_1_33.cluster.version = 33;
    let mut kept = roomy(30, burst_to(300 * MIB));
    kept.pods[0].lower_after = LowerAfter::Never;
    for scenario in [on_1_33, kept] {
        assert_eq!(limits(play(&scenario).with.app(0), Move::Raise), [ONE_STEP]);
    }
}

#[test]
fn large_step_leaves_the_room_that_a_neighbour_could_ask_for() {
    let mut scenario = roomy(40, rise_to(300 * MIB));
    let later = Workload::steady(IDLE).then(secs(12), 1800 * MIB, GIB);
    scenario.pods.push(PodPlan::running(later));
    let scenario = scenario.leaving_room(2528 * MIB);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 300 * MIB);
    assert_saved(&verdict, 1, 1800 * MIB);
    // Its margin, and what the burst has taken past its limit when it is caught.
    let node_keeps = 130 * MIB;
    let neighbour_may_add = 7 * LIMIT;
    assert_eq!(
        limits(verdict.with.app(0), Move::Raise),
        [LIMIT + 2528 * MIB - node_keeps - neighbour_may_add]
    );
}

#[test]
fn large_step_takes_nothing_from_the_reserve() {
    let mut scenario = roomy(30, burst_to(300 * MIB));
    scenario.cluster.reserve = 4 * GIB;
    let scenario = scenario.leaving_room(0);
    assert_eq!(limits(play(&scenario).with.app(0), Move::Raise), [ONE_STEP]);
}

#[test]
fn unused_part_goes_back_after_half_a_minute_and_the_rest_after_the_quiet_time() {
    let scenario = roomy(800, burst_to(400 * MIB));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 400 * MIB);
    let [early, last] = verdict.with.app(0).moves(Move::Lowering)[..] else {
        panic!("not two lowerings");
    };
    assert!((secs(40)..secs(60)).contains(&early.at), "{early:?}");
    assert!(
        (450 * MIB..=470 * MIB).contains(&early.to.limit),
        "{early:?}"
    );
    assert!(last.at >= secs(620), "{last:?}");
    assert_eq!(last.to, BASELINE);
    assert_eq!(
        verdict.with.pods[0].events_of(Reason::MemoryLowered).len(),
        2
    );
}

#[test]
fn raise_that_was_mostly_used_stays_for_the_quiet_time() {
    let scenario = roomy(500, burst_to(8 * LIMIT));
    assert_eq!(play(&scenario).with.app(0).moves(Move::Lowering), []);
}

#[test]
fn raise_that_proved_needless_goes_back_whole_within_twenty_seconds() {
    let mut scenario = roomy(40, burst_to(600 * MIB));
    let sibling = Workload::steady(IDLE).then(secs(10), 250 * MIB, 900 * MIB);
    scenario.pods[0]
        .containers
        .push(ContainerPlan::new(LIMIT, sibling));
    let verdict = play(&scenario);
    let [raise, lowering] = verdict.with.pods[0].containers[1].resizes[..] else {
        panic!("not two resizes");
    };
    assert!(
        lowering.at < raise.at + secs(20) && lowering.to == BASELINE,
        "{lowering:?}"
    );
}

#[test]
fn peak_between_two_slow_samples_counts_as_used() {
    let workload =
        Workload::steady(IDLE)
            .then(secs(10), 800 * MIB, GIB)
            .then(Duration::ZERO, IDLE, GIB);
    let scenario = roomy(100, workload);
    let kept = play(&scenario).with.app(0).spec.limit;
    assert!((800 * MIB..=1000 * MIB).contains(&kept), "{kept}");
}
