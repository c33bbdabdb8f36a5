//! The start and the end of the engine, of a pod and of a container.

use super::harness::{Harness, Sent};
use super::kernel::mib;
use super::node::{Brake, Line};

#[test]
fn an_earlier_agents_brakes_are_released_at_start() {
    let mut node = Harness::with_cgroups(2);
    let line = mib(100);
    node.kernel.container(1).cgroup().arm(line).unwrap();
    node.kernel
        .container(2)
        .write("memory.high", &line.to_string());
    node.start_and_shut_down();
    assert_eq!(node.kernel.container(1).brake(), Brake::Off);
    assert_eq!(node.kernel.container(2).brake(), Brake::Foreign(line));
}

/// `doctor` goes by it on a new install.
#[test]
fn an_agent_with_no_pods_reports_its_room() {
    assert!(Harness::new().room() > 10_000);
}

#[test]
fn shutdown_releases_every_brake_and_ends_the_lease() {
    let mut node = Harness::with_pod(2);
    node.shut_down().unwrap();
    assert_eq!(node.kernel.container(1).brake(), Brake::Off);
    assert_eq!(node.kernel.container(2).brake(), Brake::Off);
    assert_eq!(node.kernel.pod().brake(), Brake::Off);
    assert!(node.lease_left().is_zero());
}

#[test]
fn brakes_are_released_even_if_the_lease_cannot_be_ended() {
    let mut node = Harness::with_pod(1);
    node.break_heartbeat();
    assert!(node.shut_down().is_err());
    assert_eq!(node.kernel.pod().brake(), Brake::Off);
}

#[test]
fn a_starved_engine_ends_each_turn_within_its_lease() {
    let mut node = Harness::with_pod(1);
    node.starve_for(100);
    for _ in 0..100 {
        let left = node.lease_left();
        assert!(node.time_turn() < left);
    }
    assert!(!node.is_starved(), "a read that was put off never came");
}

#[test]
fn the_lease_is_renewed_before_it_runs_out() {
    let mut node = Harness::with_pod(1);
    for _ in 0..20 {
        node.pass_seconds(1);
        assert!(!node.lease_left().is_zero());
    }
}

#[test]
fn a_cgroup_that_appears_late_is_armed_without_waiting_for_a_timer() {
    let mut node = Harness::new();
    node.add_pod(1);
    node.settle();
    node.kernel.create_pod(1);
    node.turn();
    node.kernel.start_container(1);
    node.turn();
    assert!(node.kernel.pod().is_armed());
    assert_eq!(node.count(Sent::Failure), 0);
}

#[test]
fn a_restarted_container_is_armed_without_waiting_for_a_timer() {
    let mut node = Harness::with_pod(1);
    node.kernel.container(1).remove();
    node.turn();
    assert!(!node.kernel.pod().is_armed());
    node.kernel.start_container(2);
    node.turn();
    assert!(node.kernel.pod().is_armed());
    assert_eq!(node.count(Sent::Failure), 0);
}

#[test]
fn a_deleted_pod_is_no_longer_watched() {
    let mut node = Harness::with_pod(1);
    node.delete_pod();
    node.kernel.start_container(2);
    node.pass_seconds(2);
    assert_eq!(node.kernel.pod().brake(), Brake::Off);
}

#[test]
fn a_kill_is_counted_once() {
    let mut node = Harness::with_pod(1);
    node.kernel.set_events(1, "oom 1\noom_kill 1");
    node.pass_seconds(10);
    assert_eq!(node.count(Sent::Kill), 1);
}
