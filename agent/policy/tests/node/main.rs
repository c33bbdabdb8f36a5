//! Decisions that span several parts of the policy, through its public interface and with no simulator.

#[path = "../common/mod.rs"]
mod common;
mod harness;

use harness::Harness;
use memlift_api::*;
use memlift_policy::*;

/// Raised to its ceiling of 512 MiB, and since quiet for long enough that a lowering has been sent.
fn lowering() -> Harness {
    let mut node = Harness::new(&[("memlift.io/lower-after", "20s")], 100);
    node.pin(230);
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
fn a_read_error_starts_neither_the_hold_nor_the_trend_again() {
    let mut node = Harness::new(&[("memlift.io/max", "8x")], 151);
    let readable = std::mem::replace(&mut node.reading, Reading::Unreadable);
    node.pass(2);
    assert_eq!(
        node.container().cannot_grow,
        Some(Blocker::CgroupUnreadable.into())
    );
    node.reading = readable;
    node.pin(223);
    node.pass(1);
    // 72 MiB in 3 s is no burst, where 223 MiB at once would be.
    assert!(
        node.asked.len() == 1 && node.asked[0] < 768,
        "{:?}",
        node.asked
    );
}

#[test]
fn a_raise_is_not_rolled_back_while_nothing_shows_whether_it_landed() {
    let mut node = Harness::new(&[], 100);
    node.pin(230);
    node.pass(1);
    node.reading = Reading::Unreadable;
    node.pass(100);
    assert_eq!(node.asked, [512]);
    node.pod.pending = Some(Pending::Infeasible("too large".into()));
    node.publish();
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
    node.pin(200);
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
    node.pin(230);
    node.pass(1);
    assert_eq!(node.asked, [512, 384, 320, 288, 272]);
    node.pin(100);
    node.pass(600);
    node.largest_limit = Bytes::MAX;
    node.pin(230);
    node.pass(1);
    assert_eq!(node.asked[5..], [512]);
}

#[test]
fn at_the_ceiling_the_brake_is_off() {
    let mut node = Harness::new(&[], 100);
    assert_eq!(node.run().brake, BrakeReading::Armed(Bytes::mib(224)));
    node.pin(230);
    node.pass(1);
    node.kubelet_applies();
    assert_eq!(node.run().brake, BrakeReading::Off);
    assert_eq!(
        node.container().cannot_grow,
        Some(Blocker::AtCeiling.into())
    );
}

#[test]
fn a_deferral_releases_the_brake_after_two_seconds_and_is_rolled_back_after_ten() {
    let mut node = Harness::new(&[], 100);
    node.pin(230);
    node.pass(1);
    node.pod.pending = Some(Pending::Deferred("no room".into()));
    node.publish();
    let after = |seconds| {
        node.pass(seconds);
        (
            node.run().brake != BrakeReading::Off,
            *node.asked.last().unwrap(),
        )
    };
    assert_eq!(
        [1, 1, 7, 1].map(after),
        [(true, 512), (false, 512), (false, 512), (false, 256)]
    );
}

#[test]
fn a_full_node_holds_nothing_and_grants_what_turns_up() {
    let mut node = Harness::new(&[], 100);
    node.set_allocatable(0);
    node.pass(10);
    node.pin(230);
    node.pass(1);
    assert_eq!((node.run().brake, node.asked.len()), (BrakeReading::Off, 0));
    node.set_allocatable(100);
    node.pass(1);
    assert_eq!(node.asked, [356]);
}

#[test]
fn a_container_that_is_growing_is_not_lowered() {
    let mut node = Harness::new(&[("memlift.io/lower-after", "20s")], 100);
    node.pin(230);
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
fn the_quiet_time_starts_when_a_late_raise_lands() {
    let mut node = Harness::new(&[("memlift.io/lower-after", "20s")], 100);
    node.pin(230);
    node.pass(1);
    node.pin(100);
    node.pass(30);
    node.kubelet_applies();
    node.pass(19);
    assert_eq!(node.asked, [512]);
    node.pass(2);
    assert_eq!(node.asked, [512, 256]);
}
