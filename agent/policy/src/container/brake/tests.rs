use memlift_api::Blocker;

use super::*;
use crate::testing::{at, mib};

const HOLD: Result<Duration, BrakeOff> = Ok(Duration::from_secs(10));
const SPENT: State = State::Off(BrakeOff::HoldSpent);

fn position(limit: u64, pinned: u64, usage: u64) -> Position {
    let (pinned, usage) = (mib(pinned), mib(usage));
    Position {
        limit: mib(limit),
        pending: None,
        load: Load { pinned, usage },
        sampled_at: at(0.0),
        entitled: Bytes::ZERO,
        cache: Cache::Spare,
        is_growing: true,
        room: mib(4000),
        left_in_pod: None,
    }
}

/// The brake after each (second, limit, pinned), from an idle start. Under 256 MiB the tripwire is at 224.
fn after(history: &[(f64, u64, u64)]) -> Brake {
    let step = |brake: Brake, &(second, limit, pinned): &(f64, u64, u64)| {
        let sampled = Position {
            sampled_at: at(second),
            ..position(limit, pinned, pinned)
        };
        brake.next(at(second), sampled, HOLD)
    };
    [(0.0, 256, 0)]
        .iter()
        .chain(history)
        .fold(Brake::new(), step)
}

fn braking(line: u64, margin: u64) -> State {
    State::Braking {
        line: mib(line),
        margin: mib(margin),
    }
}

/// A raise from 256 to 300 MiB that the kubelet has yet to apply.
fn raised(pinned: u64) -> Position {
    Position {
        pending: Some(PendingLimit::new(mib(300), mib(256), Bytes::ZERO)),
        ..position(300, pinned, pinned)
    }
}

#[test]
fn a_container_has_its_whole_limit_and_is_held_only_past_it() {
    assert_eq!(
        after(&[(0.0, 256, 100)]).state(),
        State::Watching { line: mib(224) }
    );
    assert_eq!(
        after(&[(1.0, 256, 224), (60.0, 256, 256)]).state(),
        braking(256, 64)
    );
    assert_eq!(after(&[(1.0, 256, 257)]).deadline(), Some(at(11.0)));
    assert_eq!(after(&[(1.0, 256, 257), (11.0, 256, 257)]).state(), SPENT);
}

#[test]
fn the_margin_goes_only_once_usage_has_stayed_well_back() {
    let margin_at = |second, pinned| {
        after(&[(0.0, 256, 230), (1.0, 256, pinned), (second, 256, pinned)]).margin()
    };
    assert_eq!(
        [
            margin_at(10.0, 100),
            margin_at(11.0, 100),
            margin_at(60.0, 215)
        ],
        [64, 0, 64].map(mib)
    );
}

#[test]
fn the_margin_takes_no_more_than_its_room() {
    let at_tripwire = Position {
        room: mib(40),
        ..position(256, 230, 230)
    };
    assert_eq!(
        after(&[]).next(at(1.0), at_tripwire, HOLD).state(),
        braking(256, 40)
    );
}

#[test]
fn cache_moves_the_line_to_the_limit_only_if_it_is_scarce_or_needed() {
    let margin = |pinned, cache| {
        let full = Position {
            cache,
            ..position(256, pinned, 224)
        };
        after(&[]).next(at(1.0), full, HOLD).margin()
    };
    assert_eq!(
        [
            margin(20, Cache::Spare),
            margin(200, Cache::Spare),
            margin(20, Cache::Needed)
        ],
        [0, 64, 64].map(mib)
    );
}

#[test]
fn a_raise_or_a_fall_starts_the_clock_again_and_a_dip_does_not() {
    assert_eq!(
        after(&[(0.0, 256, 257), (4.0, 256, 257), (5.0, 272, 273)]).deadline(),
        Some(at(15.0))
    );
    let back_at = |second: f64| {
        after(&[
            (0.0, 256, 257),
            (8.0, 256, 100),
            (second, 256, 100),
            (second, 256, 257),
        ])
    };
    assert_eq!(back_at(9.0).deadline(), Some(at(11.0)));
    assert_eq!(back_at(10.0).deadline(), Some(at(20.0)));
}

#[test]
fn held_time_adds_up_across_a_release() {
    let refused = Err(Blocker::Refused.into());
    let off = after(&[(0.0, 256, 257)]).next(at(3.0), position(256, 257, 257), refused);
    assert_eq!(off.why_off(), Some(BrakeOff::Blocked(Blocker::Refused)));
    let again = off.next(at(20.0), position(256, 257, 257), HOLD);
    assert_eq!(again.deadline(), Some(at(27.0)));
}

#[test]
fn under_a_pending_limit_there_is_no_margin_and_the_last_sleep_comes_off_the_hold() {
    let watching = after(&[(0.0, 256, 257)]).next(at(1.0), raised(260), HOLD);
    assert_eq!(watching.state(), State::Watching { line: mib(278) });
    let holding = watching.next(at(2.0), raised(279), HOLD);
    assert_eq!(holding.line(), Some(mib(278)));
    let holding = holding.next(at(3.0), raised(286), HOLD);
    assert_eq!(
        (holding.line(), holding.margin(), holding.deadline()),
        (Some(mib(240)), Bytes::ZERO, Some(at(10.0)))
    );
}

#[test]
fn a_container_that_is_not_growing_is_not_held_harder() {
    let idle = Position {
        is_growing: false,
        ..raised(286)
    };
    assert_eq!(after(&[]).next(at(1.0), idle, HOLD).line(), Some(mib(278)));
}

#[test]
fn a_container_in_its_margin_is_held_harder_as_the_pod_nears_a_pending_limit() {
    let line = |left| {
        let in_margin = Position {
            left_in_pod: Some(mib(left)),
            ..position(500, 505, 505)
        };
        after(&[]).next(at(1.0), in_margin, HOLD).line()
    };
    assert_eq!([100, 10].map(line), [500, 400].map(|it| Some(mib(it))));
}

#[test]
fn a_hold_at_the_hard_line_adds_up_across_a_spell_with_the_brake_off() {
    let off = Err(Blocker::CgroupUnreadable.into());
    let steps = [
        (1.0, 290, HOLD),
        (4.0, 270, off),
        (5.0, 270, off),
        (9.0, 270, HOLD),
    ];
    let step =
        |brake: Brake, (second, pinned, permit)| brake.next(at(second), raised(pinned), permit);
    let brake = steps.into_iter().fold(after(&[]), step);
    assert!(
        brake.deadline().is_some_and(|end| end <= at(14.0)),
        "{brake:?}"
    );
}

#[test]
fn a_container_found_past_its_line_is_not_held_again() {
    assert_eq!(Brake::new().next(at(0.0), raised(290), HOLD).state(), SPENT);
}

#[test]
fn the_keeper_lifts_a_tripwire_in_time_for_the_last_sleep_to_end_within_the_hold() {
    let left = |pinned| after(&[(1.0, 256, pinned)]).time_left(at(1.0));
    assert_eq!(
        [100, 250].map(left),
        [8, 10].map(|it| Some(Duration::from_secs(it)))
    );
}

#[test]
fn time_in_which_the_agent_was_stopped_counts_against_the_hold() {
    let caught_at = |second| after(&[(1.0, 256, 250), (second, 256, 257)]).deadline();
    assert_eq!([2.0, 3.5].map(caught_at), [Some(at(12.0)), Some(at(11.0))]);
}

#[test]
fn a_hold_at_the_hard_line_goes_on_when_the_softer_line_moves_up() {
    let under = |fits| Position {
        pending: Some(PendingLimit::new(mib(300), mib(fits), Bytes::ZERO)),
        ..position(400, 295, 295)
    };
    let held = after(&[]).next(at(1.0), under(200), HOLD);
    assert_eq!(
        held.next(at(2.0), under(280), HOLD).deadline(),
        held.deadline()
    );
}

#[test]
fn a_step_on_an_old_sample_does_not_hide_the_time_that_nobody_looked() {
    let near = Position {
        sampled_at: at(1.0),
        ..position(256, 250, 250)
    };
    let woken = after(&[(1.0, 256, 250)]).next(at(3.5), near, HOLD);
    let past = Position {
        sampled_at: at(3.5),
        ..position(256, 270, 270)
    };
    assert_eq!(woken.next(at(3.5), past, HOLD).deadline(), Some(at(11.0)));
}

#[test]
fn a_spent_hold_does_not_start_again_at_a_line_that_is_no_higher() {
    let under = |limit, fits| Position {
        pending: Some(PendingLimit::new(mib(limit), mib(fits), Bytes::ZERO)),
        ..position(320, 295, 295)
    };
    let caught = after(&[]).next(at(1.0), under(300, 256), HOLD);
    let spent = caught.next(at(11.0), under(300, 256), HOLD);
    assert!(spent.is_spent());
    assert!(spent.next(at(12.0), under(310, 256), HOLD).is_spent());
}
