//! The policy's writes, on their way to `memory.high`, `memory.max` and the mark.

use super::harness::{Harness, Sent};
use super::kernel::{IDLE, LIMIT, mib};
use super::node::Brake;

#[test]
fn a_deleted_pod_loses_its_line_and_its_mark() {
    let mut node = Harness::with_pod(2);
    node.delete_pod();
    assert_eq!(node.kernel.container(1).brake(), Brake::Off);
    assert_eq!(node.kernel.container(2).brake(), Brake::Off);
}

#[test]
fn a_hold_that_runs_out_takes_off_the_margins_the_lines_and_the_marks() {
    let mut node = Harness::with_pod(1);
    let limits = |node: &Harness| {
        let both = [node.kernel.container(1), node.kernel.pod()];
        both.map(|dir| (dir.has_margin(), dir.brake()))
    };
    node.kernel.container(1).set_usage(LIMIT - 2, 0);
    node.pass_seconds(1);
    node.kernel.container(1).set_usage(LIMIT + 1, 0);
    node.pass_seconds(9);
    assert_eq!(limits(&node), [(true, Brake::Armed(mib(LIMIT))); 2]);

    // An ordinary file kills nothing, and is empty in the middle of a write.
    node.pass_until_a_worker_starts(2);
    node.finish_worker();
    assert_eq!(limits(&node), [(false, Brake::Off), (true, Brake::Marked)]);

    // The pod's margin waits for the container to die, or its fall could kill a sibling.
    node.kernel.container(1).remove();
    node.pass_seconds(2);
    let pod = node.kernel.pod();
    assert_eq!((pod.has_margin(), pod.brake()), (false, Brake::Off));
}

/// Taking a margin off reclaims inside the write.
#[test]
fn a_release_of_a_margin_runs_on_a_worker() {
    let mut node = Harness::with_pod(1);
    node.kernel.container(1).set_usage(LIMIT - 2, 0);
    node.pass_seconds(1);
    assert!(node.kernel.container(1).has_margin());
    node.delete_pod_in_one_turn();
    node.finish_worker();
    for dir in [node.kernel.container(1), node.kernel.pod()] {
        assert_eq!((dir.has_margin(), dir.brake()), (false, Brake::Off));
    }
}

#[test]
fn a_line_that_systemd_resets_is_written_again_at_once() {
    let mut node = Harness::with_pod(1);
    node.kernel.pod().write("memory.high", "max");
    node.turn();
    assert!(node.kernel.pod().is_armed());
}

#[test]
fn a_container_whose_limit_is_removed_loses_its_line() {
    let mut node = Harness::with_pod(2);
    node.kernel.container(1).write("memory.max", "max");
    node.turn();
    assert_eq!(node.kernel.container(1).brake(), Brake::Off);
}

#[test]
fn a_line_above_usage_is_written_on_the_engines_thread() {
    assert!(!Harness::with_pod(1).ran_a_worker());
}

#[test]
fn a_line_below_usage_is_written_by_a_worker() {
    let mut node = Harness::with_cgroups(2);
    node.kernel.container(1).set_usage(IDLE, 225 - IDLE);
    node.add_pod(2);
    node.finish_worker();
    assert!(node.kernel.container(1).is_armed());
    assert!(!node.ran_a_worker(), "one write is enough");
}

#[test]
fn a_failed_arm_is_reported_once_and_leaves_no_mark() {
    let mut node = Harness::with_cgroups(1);
    let _sealed = node.kernel.pod().seal_memory_high();
    node.add_pod(1);
    node.pass_seconds(3);
    assert_eq!(node.count(Sent::Failure), 1);
    assert_eq!(node.kernel.pod().brake(), Brake::Off);
}

#[test]
fn an_arm_that_fails_on_a_worker_is_reported_and_leaves_no_mark() {
    let mut node = Harness::with_cgroups(2);
    let _sealed = node.kernel.container(1).seal_memory_high();
    node.kernel.container(1).set_usage(IDLE, 225 - IDLE);
    node.add_pod(2);
    node.finish_worker();
    node.pass_seconds(1);
    assert_eq!(node.count(Sent::Failure), 1);
    assert_eq!(node.kernel.container(1).brake(), Brake::Off);
}

#[test]
fn a_foreign_line_is_left_alone_until_its_owner_resets_it() {
    let mut node = Harness::with_cgroups(1);
    let foreign = mib(100);
    node.kernel
        .container(1)
        .write("memory.high", &foreign.to_string());
    node.add_pod(1);
    node.pass_seconds(2);
    assert_eq!(node.kernel.container(1).brake(), Brake::Foreign(foreign));
    assert_eq!(node.count(Sent::Failure), 0);

    node.kernel.container(1).write("memory.high", "max");
    node.settle();
    assert!(node.kernel.pod().is_armed());
}

#[test]
fn the_lease_is_shortened_in_the_step_that_arms() {
    let mut node = Harness::with_cgroups(1);
    let with_no_brake = node.lease_left();
    node.add_pod(1);
    assert!(node.kernel.pod().is_armed());
    assert!(!node.lease_left().is_zero());
    assert!(node.lease_left() < with_no_brake);
}

#[test]
fn no_brake_goes_on_unless_the_lease_was_written() {
    let mut node = Harness::with_cgroups(1);
    node.break_heartbeat();
    assert!(node.try_add_pod(1).is_err());
    assert_eq!(node.kernel.pod().brake(), Brake::Off);
}

#[test]
fn a_resize_is_sent_ahead_of_the_reports_of_its_step() {
    let mut node = Harness::with_pod(1);
    node.kernel.container(1).set_usage(LIMIT + 1, 0);
    node.kernel.set_events(1, "high 1");
    // Brings the sample at once, where `memory.events` leaves the time to the policy.
    node.kernel.container(1).set_limit(LIMIT);
    node.turn();
    assert_eq!(node.sent.first(), Some(&Sent::Resize), "{:?}", node.sent);
    assert!(node.sent.contains(&Sent::OtherReport), "{:?}", node.sent);
}
