use memlift_api::{Blocker, Bytes};

use super::{Kind, Patch, Resize, State, Urge};
use crate::container::ledger::Drift;
use crate::io::{Event, Outcome, Owner, Pending, PodView, RollbackReason, Step};
use crate::testing::{at, container, memory, mib};

fn pod(limit: u64) -> PodView {
    PodView {
        containers: vec![container("app", limit)],
        ..PodView::default()
    }
}

fn send(resize: &mut Resize, kind: Kind, from: u64, to: u64) {
    let step = Step::new(
        &container("app", from),
        &memory(from, Owner::Memlift),
        memory(to, Owner::Memlift).resources,
    );
    resize.send(Patch {
        kind,
        steps: vec![step],
    });
}

fn sent(kind: Kind, from: u64, to: u64) -> Resize {
    let mut resize = Resize::default();
    send(&mut resize, kind, from, to);
    resize
}

fn accepted(kind: Kind, from: u64, to: u64) -> Resize {
    let mut resize = sent(kind, from, to);
    assert_eq!(
        resize.handle_outcome(at(0.0), &Outcome::Done(pod(to).into())),
        None
    );
    resize
}

fn forbidden(excess: Option<u64>) -> Outcome {
    Outcome::Forbidden {
        message: "no".into(),
        excess: excess.map(mib),
    }
}

/// The first second at which an accepted raise is given up, and why.
fn given_up(pending: Option<Pending>, urge: Urge) -> Option<(u32, &'static str)> {
    let (mut resize, pod) = (
        accepted(Kind::Raise, 256, 512),
        PodView {
            pending,
            ..pod(512)
        },
    );
    (0..100).find_map(|second| {
        resize.observe(at(second.into()), Drift::SpecAbove, pod.pending.as_ref());
        Some((
            second,
            resize
                .reason_to_give_up(at(second.into()), &pod, Drift::SpecAbove, urge)?
                .code(),
        ))
    })
}

#[test]
fn a_raise_is_open_until_the_kubelet_has_applied_it() {
    let mut resize = accepted(Kind::Raise, 256, 512);
    resize.observe(at(1.0), Drift::SpecAbove, None);
    assert!(resize.is_open());
    resize.observe(at(9.0), Drift::None, None);
    assert!(resize.is_ready(at(9.0)));
}

#[test]
fn each_setback_has_its_own_patience() {
    let deferred = || Some(Pending::Deferred(String::new()));
    assert_eq!(
        given_up(Some(Pending::Infeasible(String::new())), Urge::Calm),
        Some((0, "infeasible"))
    );
    assert_eq!(
        given_up(deferred(), Urge::NeedsMemory),
        Some((2, "deferred"))
    );
    assert_eq!(given_up(deferred(), Urge::Calm), Some((10, "deferred")));
    assert_eq!(given_up(None, Urge::NeedsMemory), Some((45, "silence")));
}

#[test]
fn a_lowering_gives_way_to_a_need_and_holds_up_no_raise() {
    let mut resize = accepted(Kind::Lower, 512, 256);
    let reason = |urge| resize.reason_to_give_up(at(1.0), &pod(256), Drift::SpecBelow, urge);
    assert_eq!(
        [Urge::Calm, Urge::NeedsMemory].map(reason),
        [None, Some(RollbackReason::Needed)]
    );
    send(
        &mut resize,
        Kind::Rollback(RollbackReason::Silence),
        256,
        512,
    );
    resize.handle_outcome(at(45.0), &Outcome::Done(pod(512).into()));
    assert!(resize.is_ready(at(45.0)));
}

#[test]
fn a_rollback_blocks_raises_until_its_pause_ends_or_room_is_freed() {
    let reason = RollbackReason::Deferred(String::new());
    let mut resize = sent(Kind::Rollback(reason.clone()), 512, 256);
    assert_eq!(
        resize.handle_outcome(at(0.0), &Outcome::Done(pod(256).into())),
        Some(Event::RolledBack(reason))
    );
    assert_eq!(
        [9.0, 10.0].map(|second| resize.blocker(at(second))),
        [Some(Blocker::Deferred), None]
    );
    resize.handle_room_freed();
    assert!(resize.is_ready(at(1.0)));
}

#[test]
fn a_new_agent_adopts_a_raise_and_undoes_a_lowering() {
    let mut resize = Resize::default();
    assert_eq!(
        resize.reason_to_give_up(at(0.0), &pod(256), Drift::SpecBelow, Urge::Calm),
        Some(RollbackReason::Needed)
    );
    resize.observe(at(0.0), Drift::SpecAbove, None);
    assert_eq!(resize.kind(), Some(&Kind::Raise));
}

#[test]
fn only_a_read_sent_after_a_lost_reply_tells_what_happened() {
    let after_read = |asked_at, limit| {
        let mut resize = sent(Kind::Raise, 256, 512);
        resize.handle_outcome(at(5.0), &Outcome::Failed("timeout".into()));
        resize.handle_read(at(6.0), at(asked_at), &pod(limit));
        resize
    };
    assert!(matches!(
        after_read(4.0, 256).state(),
        State::InDoubt { .. }
    ));
    assert!(matches!(
        after_read(5.0, 512).state(),
        State::Accepted { .. }
    ));
    assert_eq!(after_read(5.0, 256).retry_at(), Some(at(6.25)));
    assert!(after_read(5.0, 300).is_ready(at(6.0)));
}

#[test]
fn a_refusal_that_names_its_bound_is_followed_at_once_by_what_fits() {
    let mut resize = sent(Kind::Raise, 256, 512);
    assert_eq!(resize.handle_outcome(at(0.0), &forbidden(Some(200))), None);
    assert_eq!(
        (resize.is_ready(at(0.0)), resize.cap()),
        (true, Some(mib(56)))
    );
}

#[test]
fn the_cap_from_a_refusal_expires() {
    let mut resize = Resize::default();
    while resize.is_ready(at(0.0)) {
        let step = resize.cap().unwrap_or(mib(256)).0 / Bytes::MIB.0;
        send(&mut resize, Kind::Raise, 256, 256 + step);
        resize.handle_outcome(at(0.0), &forbidden(None));
    }
    let cap_at = |second| {
        resize.observe(at(second), Drift::None, None);
        resize.cap()
    };
    assert_eq!(
        [10.0, 69.0, 70.0].map(cap_at),
        [Some(mib(16)), Some(mib(16)), None]
    );
}
