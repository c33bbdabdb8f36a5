//! The checks' finer rules. The simulator's saboteurs break each invariant as a whole.

use std::time::Duration;

use memlift_invariants::*;

const MIB: u64 = 1 << 20;
const LINE: u64 = 224 * MIB;

fn both(mebibytes: u64) -> Resources {
    Resources {
        request: mebibytes * MIB,
        limit: mebibytes * MIB,
    }
}

/// A protected container of 256 MiB, with its baseline stored.
struct Story {
    checker: Checker,
    seen: Observation,
    broken: Vec<Invariant>,
}

impl Story {
    fn new() -> Self {
        let mut seen = Observation::new(Terms::default(), both(256));
        seen.baseline = Some(both(256));
        seen.cgroup = Some(Cgroup {
            max: 256 * MIB,
            ..Cgroup::default()
        });
        Self {
            checker: Checker::new(Tolerances::EXACT),
            seen,
            broken: Vec::new(),
        }
        .at(0, |_| {})
    }

    fn at(mut self, second: u64, change: impl FnOnce(&mut Observation)) -> Self {
        self.seen.at = Duration::from_secs(second);
        change(&mut self.seen);
        self.broken.extend(
            self.checker
                .observe(&self.seen)
                .err()
                .map(|it| it.invariant),
        );
        self
    }

    fn kernel(self, second: u64, change: impl FnOnce(&mut Cgroup)) -> Self {
        self.at(second, |seen| change(seen.cgroup.as_mut().unwrap()))
    }

    fn resize(self, second: u64, writer: Writer, mebibytes: u64) -> Self {
        self.at(second, |seen| {
            (seen.spec, seen.resized_by) = (both(mebibytes), writer)
        })
    }

    fn applied(self, second: u64, writer: Writer, mebibytes: u64) -> Self {
        self.resize(second, writer, mebibytes)
            .kernel(second, |it| it.max = mebibytes * MIB)
    }

    fn held(self, from: u64, to: u64) -> Self {
        self.kernel(from, |it| {
            (it.high, it.marked, it.pinned) = (Some(LINE), true, LINE + MIB)
        })
        .kernel(to, |it| (it.high, it.marked) = (None, false))
    }

    fn until(self, second: u64) -> Vec<Invariant> {
        self.at(second, |_| {}).broken
    }
}

#[test]
fn held_time_adds_up_across_a_release() {
    assert_eq!(
        Story::new().held(0, 6).held(30, 36).broken,
        [Invariant::Hold]
    );
}

#[test]
fn held_time_starts_again_when_usage_falls_or_memory_arrives() {
    let fell = Story::new().held(0, 6).kernel(10, |it| it.pinned = 0);
    assert_eq!(fell.held(30, 36).broken, []);
    let fed = Story::new().held(0, 6).applied(10, Writer::Memlift, 300);
    assert_eq!(fed.held(30, 36).broken, []);
}

#[test]
fn fall_is_judged_by_the_line_before_it_dropped() {
    let dropped = || {
        Story::new()
            .held(0, 3)
            .kernel(3, |it| (it.high, it.marked) = (Some(LINE / 2), true))
    };
    let released = || dropped().kernel(6, |it| (it.high, it.marked) = (None, false));
    assert_eq!(released().held(30, 36).broken, [Invariant::Hold]);
    let fell = released().kernel(10, |it| it.pinned = LINE - MIB);
    assert_eq!(fell.held(30, 36).broken, []);
    let still_held = dropped().kernel(6, |it| it.pinned = LINE - MIB);
    assert_eq!(still_held.until(12), [Invariant::Hold]);
}

#[test]
fn held_time_stands_still_while_agent_and_keeper_are_dead() {
    let dead = Story::new().at(0, |seen| seen.faults.agent = Agent::DownWithKeeper);
    assert_eq!(dead.held(0, 100).broken, []);
}

#[test]
fn mark_that_outlives_the_agent_is_caught() {
    let story = Story::new()
        .kernel(0, |it| it.marked = true)
        .at(1, |seen| seen.faults.agent = Agent::Down);
    let at_rest = check_at_rest(&story.seen, &Tolerances::EXACT).map_err(|it| it.invariant);
    assert_eq!(at_rest, Err(Invariant::BrakeOnlyWhileGrowable));
    assert_eq!(story.until(20), [Invariant::BrakeOnlyWhileGrowable]);
}

#[test]
fn unmarked_brake_or_lifted_foreign_one_is_caught() {
    assert_eq!(
        Story::new().kernel(0, |it| it.high = Some(LINE)).until(20),
        [Invariant::HandsOff]
    );
    assert_eq!(
        Story::new()
            .kernel(0, |it| it.foreign_high = Some(LINE))
            .until(20),
        [Invariant::HandsOff]
    );
}

#[test]
fn stuck_resize_is_drift_only_if_memlift_made_it_and_could_undo_it() {
    let stuck = |writer: Writer| Story::new().resize(0, writer, 512);
    assert_eq!(stuck(Writer::Memlift).until(100), [Invariant::NoDrift]);
    assert_eq!(stuck(Writer::Other).until(100), []);
    assert_eq!(
        stuck(Writer::Memlift)
            .at(1, |seen| seen.faults.cannot_lower = true)
            .until(100),
        []
    );
    assert_eq!(
        stuck(Writer::Memlift)
            .at(1, |seen| seen.faults.api_unusable = true)
            .until(100),
        []
    );
}

#[test]
fn pod_cgroup_that_stays_small_is_drift() {
    let story = Story::new()
        .applied(0, Writer::Memlift, 512)
        .kernel(0, |it| it.pod = PodCgroup::TooSmall);
    assert_eq!(story.until(100), [Invariant::NoDrift]);
}

#[test]
fn someone_elses_resize_moves_baseline_and_ceiling() {
    let moved = || {
        Story::new()
            .applied(0, Writer::Other, 400)
            .at(1, |seen| seen.baseline = Some(both(400)))
    };
    assert_eq!(moved().resize(2, Writer::Memlift, 800).broken, []);
    assert_eq!(
        moved().resize(2, Writer::Memlift, 801).broken,
        [Invariant::Ceiling]
    );
    assert_eq!(
        moved().resize(2, Writer::Memlift, 399).broken,
        [Invariant::Baseline]
    );
}

#[test]
fn baseline_removed_under_a_raise_is_caught() {
    let story = Story::new()
        .applied(0, Writer::Memlift, 512)
        .at(1, |seen| seen.baseline = None);
    assert_eq!(story.broken, [Invariant::BaselineStored]);
}

#[test]
fn raise_long_after_opting_out_is_caught() {
    let story = Story::new().at(0, |seen| seen.terms.protection = Protection::Withdrawn);
    assert_eq!(
        story.resize(30, Writer::Memlift, 512).broken,
        [Invariant::HandsOff]
    );
}
