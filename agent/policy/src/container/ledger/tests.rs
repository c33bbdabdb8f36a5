use super::*;
use crate::testing::mib;

const PAGE: Bytes = Bytes(4096);

fn short(limit: u64) -> Bytes {
    mib(limit) - PAGE
}

/// The spec says `accepted`, and the kubelet has written `written`.
fn facts(accepted: u64, written: u64, progress: Progress) -> Facts {
    Facts {
        accepted: PendingLimit::new(mib(accepted), Bytes::ZERO, Bytes::ZERO),
        author: Author::Memlift,
        reported: None,
        kernel: Some(Limits::plain(mib(written))),
        progress,
        page: PAGE,
    }
}

fn settled(limit: u64) -> Ledger {
    Ledger::new(facts(limit, limit, Progress::Done))
}

/// The lowest outstanding limit, in MiB, after each of these.
fn pending<const N: usize>(
    mut ledger: Ledger,
    steps: [(u64, u64, Progress); N],
) -> [Option<u64>; N] {
    steps.map(|(accepted, written, progress)| {
        ledger.observe(facts(accepted, written, progress));
        ledger.pending().map(|(it, _)| it.limit.0 >> 20)
    })
}

fn wanted(limit: u64, margin: u64, fall: Fall) -> Wanted {
    Wanted {
        limit: mib(limit),
        margin: mib(margin),
        line: (margin > 0).then_some(mib(limit)),
        fall,
    }
}

fn written(kernel: Limits, wanted: Wanted, pinned: u64) -> Limits {
    let write = Ledger::of(kernel, PAGE).write(CgroupId::Pod, wanted, mib(pinned));
    write.unwrap().to
}

#[test]
fn limit_is_outstanding_until_the_kubelet_has_written_it_and_finished() {
    use Progress::{Halfway, Unknown};
    let steps = [
        (512, 256, Unknown),
        (512, 512, Halfway),
        (512, 512, Unknown),
    ];
    assert_eq!(pending(settled(256), steps), [Some(512), Some(512), None]);
}

#[test]
fn lowering_that_was_undone_stays_outstanding_until_the_kubelet_has_caught_up() {
    use Progress::{Done, Unknown};
    let steps = [(256, 512, Unknown), (512, 512, Unknown), (512, 512, Done)];
    assert_eq!(pending(settled(512), steps), [Some(256), Some(256), None]);
}

#[test]
fn write_by_the_kubelet_ends_every_limit_before_it() {
    use Progress::Unknown;
    let steps = [
        (300, 256, Unknown),
        (400, 256, Unknown),
        (400, 400, Unknown),
    ];
    assert_eq!(pending(settled(256), steps), [Some(300), Some(300), None]);
}

#[test]
fn raise_is_memlifts_because_the_mark_says_so() {
    let kernel = Limits {
        limit: short(512),
        max: short(512),
        ..Limits::plain(mib(256))
    };
    let ledger = Ledger::new(Facts {
        kernel: Some(kernel),
        ..facts(256, 256, Progress::Done)
    });
    assert_eq!((ledger.limit(), ledger.by_kubelet()), (mib(512), mib(256)));
    assert!(ledger.is_early());
}

#[test]
fn early_raise_of_a_release_that_marked_none_is_adopted() {
    let ledger = Ledger::new(Facts {
        kernel: Some(Limits::plain(short(512))),
        reported: Some(mib(256)),
        ..facts(512, 256, Progress::Unknown)
    });
    let write = ledger.write(CgroupId::Pod, wanted(512, 0, Fall::IfItFits), mib(400));
    let to = write.unwrap().to;
    assert_eq!((to.by_kubelet, to.max), (mib(256), short(512)));
    assert!(to.is_marked);
}

#[test]
fn write_of_the_kubelets_that_was_lost_is_learned_from_the_status() {
    for (before, after) in [(256, 512), (512, 256)] {
        let mut ledger = settled(before);
        ledger.observe(Facts {
            reported: Some(mib(after)),
            ..facts(after, before, Progress::Done)
        });
        let write = ledger.write(CgroupId::Pod, wanted(after, 0, Fall::IfItFits), mib(100));
        assert_eq!(write.unwrap().to, Limits::plain(mib(after)));
    }
}

#[test]
fn limit_that_is_no_whole_number_of_pages_is_known_exactly() {
    let odd = Bytes(100_000_000);
    let ledger = Ledger::new(Facts {
        accepted: PendingLimit::new(odd + mib(64), Bytes::ZERO, Bytes::ZERO),
        kernel: Some(Limits::plain(odd.floor_to(PAGE))),
        ..facts(0, 0, Progress::Unknown)
    });
    assert_eq!(ledger.by_kubelet(), odd);
}

#[test]
fn writing_what_is_in_force_changes_nothing() {
    let early = written(Limits::plain(mib(256)), wanted(512, 0, Fall::IfItFits), 0);
    let again = Wanted {
        limit: early.limit,
        ..wanted(0, 0, Fall::IfItFits)
    };
    assert_eq!((early.max, written(early, again, 0)), (short(512), early));
}

#[test]
fn only_the_end_of_a_hold_takes_a_margin_that_is_in_use() {
    let lending = written(Limits::plain(mib(256)), wanted(256, 64, Fall::IfItFits), 0);
    let max = |fall, pinned| written(lending, wanted(256, 0, fall), pinned).max;
    assert_eq!(max(Fall::IfItFits, 200), mib(256));
    assert_eq!(max(Fall::IfItFits, 260), short(320));
    assert_eq!(max(Fall::EndsHold, 260), mib(256));
}

#[test]
fn raise_that_is_in_use_is_never_taken_back() {
    let early = written(Limits::plain(mib(256)), wanted(512, 0, Fall::IfItFits), 0);
    let after = written(early, wanted(256, 0, Fall::EndsHold), 300);
    assert_eq!((after.max, after.is_marked), (short(512), true));
}

#[test]
fn limit_that_was_taken_for_a_strangers_is_the_kubelets_once_the_spec_has_it() {
    let mut ledger = settled(256);
    let kernel = Limits {
        by_kubelet: mib(256),
        ..Limits::plain(mib(512))
    };
    ledger.observe(Facts {
        kernel: Some(kernel),
        ..facts(512, 512, Progress::Done)
    });
    assert_eq!((ledger.by_kubelet(), ledger.pending()), (mib(512), None));
}

#[test]
fn new_agent_awaits_no_limit_that_the_kernel_has_only_rounded() {
    let mut facts = facts(256, 256, Progress::Halfway);
    facts.accepted.limit += Bytes(100);
    assert_eq!(Ledger::new(facts).pending(), None);
}

#[test]
fn raise_of_a_run_that_ended_before_any_status_is_not_applied_until_the_kubelet_is_done() {
    let mut ledger = settled(256);
    let applied = [Progress::Unknown, Progress::Deferring, Progress::Done].map(|progress| {
        ledger.observe(Facts {
            kernel: None,
            ..facts(512, 256, progress)
        });
        ledger.by_kubelet()
    });
    assert_eq!(applied, [256, 256, 512].map(mib));
}

#[test]
fn container_that_has_neither_a_cgroup_nor_a_status_awaits_no_resize() {
    let ledger = Ledger::new(Facts {
        kernel: None,
        ..facts(256, 256, Progress::Unknown)
    });
    assert_eq!((ledger.drift(), ledger.pending()), (Drift::None, None));
}

#[test]
fn status_that_lags_behind_a_write_of_the_kubelets_does_not_undo_it() {
    let mut ledger = settled(256);
    for (accepted, progress) in [
        (256, Progress::Unknown),
        (256, Progress::Done),
        (300, Progress::Done),
    ] {
        ledger.observe(Facts {
            reported: Some(mib(accepted)),
            ..facts(accepted, 512, progress)
        });
        assert_eq!(ledger.by_kubelet(), mib(512));
    }
}
