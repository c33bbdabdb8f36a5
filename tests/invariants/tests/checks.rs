//! The checks' finer rules. The simulator's saboteurs break each invariant as a whole.

use std::time::Duration;

use memlift_invariants::*;

const MIB: u64 = 1 << 20;
const LINE: u64 = 256 * MIB;
const PAGE: u64 = 4096;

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
            own: Limits::new(256 * MIB, None, None, 0),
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

    fn kernel(self, second: u64, change: impl FnOnce(&mut Limits)) -> Self {
        self.cgroup(second, |it| change(&mut it.own))
    }

    fn cgroup(self, second: u64, change: impl FnOnce(&mut Cgroup)) -> Self {
        self.at(second, |seen| change(seen.cgroup.as_mut().unwrap()))
    }

    fn early(self, second: u64, mebibytes: u64) -> Self {
        self.resize(second, Writer::Memlift, mebibytes)
            .kernel(second, |it| {
                (it.max, it.limit) = (mebibytes * MIB - PAGE, mebibytes * MIB - PAGE);
                it.marked = true;
            })
    }

    fn resize(self, second: u64, writer: Writer, mebibytes: u64) -> Self {
        self.at(second, |seen| {
            (seen.spec, seen.resized_by) = (both(mebibytes), writer)
        })
    }

    fn applied(self, second: u64, writer: Writer, mebibytes: u64) -> Self {
        self.resize(second, writer, mebibytes).kernel(second, |it| {
            [it.max, it.limit, it.by_kubelet] = [mebibytes * MIB; 3]
        })
    }

    fn held(self, from: u64, to: u64) -> Self {
        self.kernel(from, |it| {
            (it.high, it.marked, it.pinned) = (Some(LINE), true, LINE + MIB)
        })
        .kernel(to, |it| {
            (it.high, it.marked) = (None, it.max > it.by_kubelet)
        })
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
    let fed = Story::new()
        .held(0, 6)
        .early(10, 300)
        .at(10, |seen| seen.kubelet = Kubelet::Behind);
    assert_eq!(fed.held(30, 36).broken, []);
}

#[test]
fn fall_is_judged_by_the_line_before_it_dropped() {
    let dropped = || {
        Story::new()
            .at(0, |seen| seen.kubelet = Kubelet::Behind)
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

/// Held under its limit, after a peak of so many MiB.
fn held_after_peak(story: Story, peak: u64) -> Story {
    let peaked = story.kernel(0, |it| it.pinned = peak * MIB);
    peaked.kernel(0, |it| {
        (it.high, it.marked, it.pinned) = (Some(224 * MIB), true, 230 * MIB)
    })
}

#[test]
fn only_a_container_that_has_outgrown_its_limit_may_wait_under_it_for_the_kubelet() {
    let broken = |kubelet, peak| {
        held_after_peak(Story::new().at(0, |seen| seen.kubelet = kubelet), peak).until(1)
    };
    assert_eq!(broken(Kubelet::Behind, 300), []);
    for broken in [broken(Kubelet::CaughtUp, 300), broken(Kubelet::Behind, 250)] {
        assert_eq!(broken, [Invariant::NotHeldWithinLimit]);
    }
}

#[test]
fn a_raise_alone_excuses_no_failed_probe() {
    let broken = |peak| {
        let held = held_after_peak(Story::new().applied(0, Writer::Memlift, 512), peak);
        held.at(0, |seen| seen.kill = Some(Kill::ByProbe)).broken
    };
    assert_eq!(broken(300), []);
    assert_eq!(broken(250), [Invariant::NoDisruption]);
}

#[test]
fn an_early_raise_that_someone_reverts_keeps_its_mark_and_goes_once_it_is_unused() {
    let reverted = |pinned| {
        let early = Story::new().early(1, 400);
        let in_use = early.kernel(1, |it| it.pinned = pinned * MIB);
        in_use.resize(2, Writer::Other, 256)
    };
    assert_eq!(reverted(300).until(100), []);
    for story in [
        reverted(100),
        reverted(300).kernel(3, |it| it.marked = false),
    ] {
        assert_eq!(story.until(100), [Invariant::WithinAcceptedSpec]);
    }
}

#[test]
fn a_margin_needs_its_mark_and_its_line_and_has_a_bound() {
    let with = |mebibytes: u64, high, marked: bool| {
        let max = mebibytes * MIB - PAGE;
        let mark = format!("3 {LINE} 0 {max} 0 {LINE} {LINE}");
        let limits = Limits::new(max, high, marked.then_some(&mark), 0);
        Story::new().kernel(0, |it| *it = limits).until(20)
    };
    assert_eq!(with(320, Some(LINE), true), []);
    for broken in [
        with(320, None, true),
        with(320, None, false),
        with(400, Some(LINE), true),
    ] {
        assert_eq!(broken, [Invariant::WithinAcceptedSpec]);
    }
}

#[test]
fn an_early_raise_is_not_finished_and_stays_only_while_in_use() {
    let early = |pinned| {
        Story::new()
            .early(1, 400)
            .kernel(1, |it| it.pinned = pinned * MIB)
    };
    assert_eq!(early(100).until(100), [Invariant::NoDrift]);
    assert_eq!(early(300).until(100), []);
    assert_eq!(
        early(300).resize(2, Writer::Memlift, 500).broken,
        [Invariant::OneRaiseAhead]
    );
    let taken_back = early(300).kernel(50, |it| (it.max, it.limit) = (LINE, LINE));
    assert_eq!(
        taken_back
            .at(50, |seen| seen.kill = Some(Kill::AtLimit))
            .broken,
        [Invariant::LoweringNeverKills]
    );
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
            .cgroup(0, |it| it.own.foreign_high = Some(LINE))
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
        .cgroup(0, |it| {
            it.pod = Some(PodCgroup {
                fit: Fit::TooSmall,
                ..PodCgroup::default()
            })
        });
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

#[test]
fn only_overcommit_lets_a_limit_go_ahead_and_no_request_passes_it() {
    let broken = |overcommit: u64, request: u64| {
        Story::new()
            .at(1, |seen| {
                (seen.terms.overcommit, seen.resized_by) = (overcommit, Writer::Memlift);
                seen.spec.limit = 512 * MIB;
            })
            .at(1, |seen| seen.spec.request = request * MIB)
            .broken
    };
    assert_eq!(broken(256 * MIB, 512), []);
    assert_eq!(broken(256 * MIB, 513), [Invariant::MoveTogether]);
    assert_eq!(broken(0, 256), [Invariant::MoveTogether]);
}
