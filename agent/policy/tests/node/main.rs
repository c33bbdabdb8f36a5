//! Decisions that span several parts of the policy, through its public interface and with no simulator.

mod admission;
#[path = "../common/mod.rs"]
mod common;
mod harness;
mod history;
mod overcommit;
mod reports;
mod unhelped;

use harness::Harness;
use memlift_api::*;
use memlift_policy::*;

const PAGE: Bytes = Bytes(4096);

/// Raised to its ceiling of 512 MiB, and since quiet for long enough that a lowering has been sent.
fn lowering() -> Harness {
    let mut node = Harness::new(&[("memlift.io/lower-after", "20s")], 100);
    node.pin(257);
    node.pass(1);
    node.kubelet_applies();
    node.pin(100);
    node.pass(25);
    assert_eq!(node.asked, [512, 256]);
    node
}

/// One process has been killed, which earned a raise that has landed.
fn after_a_process_kill() -> Harness {
    let mut node = Harness::new(&[("memlift.io/max", "8x")], 100);
    node.run().kill_scope = KillScope::Process;
    node.kernel_kills();
    node.pass(1);
    node.kubelet_applies();
    node.pass(20);
    assert_eq!((node.kills(), &node.asked[..]), (1, &[512][..]));
    node
}

fn exit_oom_killed(node: &mut Harness) {
    node.sample().runs.clear();
    node.pod.containers[0].status.state = RunState::Exited(Exit {
        run: RunId("one".into()),
        kind: ExitKind::OomKilled,
    });
    node.publish();
}

#[test]
fn a_sample_that_finds_many_dirty_pages_is_soon_followed_by_another() {
    let samples_in_ten_seconds = |dirty: u64| {
        let mut node = Harness::new(&[], 124);
        node.run().dirty = Bytes::mib(dirty);
        node.pass(1);
        node.samples_taken = 0;
        node.pass(10);
        node.samples_taken
    };
    assert!(samples_in_ten_seconds(4) <= 3);
    assert!(samples_in_ten_seconds(6) >= 100);
}

#[test]
fn a_read_error_starts_neither_the_hold_nor_the_trend_again() {
    let mut node = Harness::new(&[("memlift.io/max", "8x")], 170);
    // It is growing, because a jump from rest gets the largest step anyway.
    for pinned in 171..=185 {
        node.pin(pinned);
        node.pass(1);
    }
    let readable = std::mem::replace(&mut node.reading, Reading::Unreadable);
    node.pass(2);
    assert_eq!(
        node.container().cannot_grow,
        Some(Blocker::CgroupUnreadable.into())
    );
    node.reading = readable;
    node.pin(257);
    node.pass(1);
    // 72 MiB in 3 s is no burst, where 257 MiB at once would be.
    assert!(
        node.asked.len() == 1 && node.asked[0] < 768,
        "{:?}",
        node.asked
    );
}

#[test]
fn a_raise_is_not_rolled_back_while_nothing_shows_whether_it_landed() {
    let mut node = Harness::new(&[], 100);
    node.pin(257);
    node.pass(1);
    let readable = std::mem::replace(&mut node.reading, Reading::Unreadable);
    node.pass(100);
    assert_eq!(node.asked, [512]);
    node.reading = readable;
    node.pin(100);
    node.pass(5);
    assert_eq!(node.asked, [512, 256]);
}

#[test]
fn the_kill_that_ends_a_pod_is_told_even_if_its_cgroups_cannot_be_read() {
    let mut node = Harness::new(&[], 100);
    node.reading = Reading::Unreadable;
    node.pod.phase = Phase::Finished;
    node.pod.containers[0].status.state = RunState::Exited(Exit {
        run: RunId("one".into()),
        kind: ExitKind::OomKilled,
    });
    node.publish();
    assert_eq!(node.kills(), 1);
}

#[test]
fn a_fatal_kill_after_a_process_kill_is_told_and_earns_a_raise() {
    let mut in_cgroup = after_a_process_kill();
    in_cgroup.kernel_kills();
    in_cgroup.run().occupancy = Occupancy::Empty;
    let mut in_status = after_a_process_kill();
    in_status.kernel_kills();
    exit_oom_killed(&mut in_status);
    for mut node in [in_cgroup, in_status] {
        node.pass(1);
        assert_eq!((node.kills(), &node.asked[..]), (2, &[512, 1024][..]));
    }
}

#[test]
fn an_exit_that_is_blamed_on_an_old_process_kill_is_no_second_kill() {
    let mut node = after_a_process_kill();
    exit_oom_killed(&mut node);
    node.pass(1);
    assert_eq!((node.kills(), &node.asked[..]), (1, &[512][..]));
}

#[test]
fn a_lowering_that_the_kubelet_never_applies_leaves_the_quiet_time_as_it_was() {
    let mut node = lowering();
    node.pass(50);
    assert_eq!(
        (node.stored().doublings, &node.asked[..]),
        (0, &[512, 256, 512][..])
    );
}

#[test]
fn a_lowering_whose_memory_is_needed_after_all_doubles_the_quiet_time() {
    let mut node = lowering();
    node.pin(210);
    node.pass(1);
    assert_eq!(
        (node.stored().doublings, &node.asked[..]),
        (1, &[512, 256, 512][..])
    );
}

#[test]
fn long_after_a_refusal_a_burst_gets_its_whole_step_again() {
    let mut node = Harness::new(&[], 100);
    node.largest_limit = Bytes::mib(256);
    node.pin(257);
    node.pass(1);
    assert_eq!(node.asked, [512, 384, 320, 288, 272]);
    node.pin(100);
    node.pass(600);
    node.largest_limit = Bytes::MAX;
    node.pin(257);
    node.pass(1);
    assert_eq!(node.asked[5..], [512]);
}

#[test]
fn at_the_ceiling_the_brake_is_off() {
    let mut node = Harness::new(&[], 100);
    assert_eq!(
        node.run().limits.brake,
        BrakeReading::Armed(Bytes::mib(224))
    );
    node.pin(257);
    node.pass(1);
    node.kubelet_applies();
    assert_eq!(node.run().limits.brake, BrakeReading::Off);
    let because = Blocker::AtCeiling.into();
    assert_eq!(
        node.container().brake,
        Some(BrakeSnapshot::Released { because })
    );
}

#[test]
fn a_raise_is_in_the_kernel_one_page_short_as_soon_as_it_is_accepted() {
    let mut node = Harness::new(&[], 100);
    node.pin(255);
    node.pass(1);
    assert_eq!(
        (node.run().limits.max, node.asked.len()),
        (Bytes::mib(320) - PAGE, 0)
    );
    node.pin(257);
    node.pass(1);
    let early = Limits {
        by_kubelet: Bytes::mib(256),
        is_marked: true,
        ..Limits::plain(Bytes::mib(512) - PAGE)
    };
    assert_eq!(node.run().limits, early);
}

#[test]
fn a_deferred_raise_stays_while_it_is_in_use_and_then_leaves_kernel_and_spec() {
    let mut node = Harness::new(&[], 100);
    node.pin(257);
    node.pass(1);
    node.pod.pending = Some(Pending::Deferred("no room".into()));
    node.publish();
    node.pass(600);
    assert_eq!(
        (node.run().limits.max, &node.asked[..]),
        (Bytes::mib(512) - PAGE, &[512][..])
    );
    assert!(node.counts.contains(&MetricEvent::Occurred(
        Reason::ResizeRefused,
        Some("in_use")
    )));
    node.pin(250);
    node.pass(1);
    assert_eq!(
        (node.run().limits.max, &node.asked[..]),
        (Bytes::mib(256), &[512, 256][..])
    );
}

#[test]
fn a_full_node_holds_nothing_and_grants_what_turns_up() {
    let mut node = Harness::new(&[], 100);
    node.set_allocatable(0);
    node.pass(10);
    node.run().kill_scope = KillScope::Process;
    node.kernel_kills();
    node.pass(1);
    assert_eq!(
        (node.run().limits.brake, node.asked.len()),
        (BrakeReading::Off, 0)
    );
    node.set_allocatable(100);
    node.pass(1);
    assert_eq!(node.asked, [356]);
}

#[test]
fn a_container_that_is_growing_is_not_lowered() {
    let mut node = Harness::new(&[("memlift.io/lower-after", "20s")], 100);
    node.pin(257);
    node.pass(1);
    node.kubelet_applies();
    for second in 0..30 {
        node.pin(20 + 5 * second);
        node.pass(1);
    }
    assert_eq!(node.asked, [512]);
    node.pass(5);
    assert_eq!(node.asked, [512, 256]);
}

#[test]
fn nothing_goes_back_before_the_kubelet_has_applied_the_raise() {
    let mut node = Harness::new(&[("memlift.io/lower-after", "20s")], 100);
    node.pin(257);
    node.pass(1);
    node.pin(100);
    node.pass(30);
    assert_eq!(node.asked, [512]);
    node.kubelet_applies();
    node.pass(1);
    assert_eq!(node.asked, [512, 256]);
}
