//! A cgroup that cannot be read, against one that is not there.

use std::fs;

use super::harness::{Harness, NoSample, Sent};
use super::kernel::IDLE;
use super::node::Brake;

fn spoil_reads(node: &Harness) {
    node.kernel.container(1).write("memory.current", "junk");
}

fn mend_reads(node: &Harness) {
    node.kernel.container(1).set_usage(IDLE, 0);
}

#[test]
fn an_old_kill_is_not_counted_again_after_a_read_error() {
    let mut node = Harness::with_pod(1);
    node.kernel.set_events(1, "oom 1\noom_kill 1");
    node.pass_seconds(10);
    assert_eq!(node.count(Sent::Kill), 1);

    spoil_reads(&node);
    node.pass_seconds(1);
    mend_reads(&node);
    node.pass_seconds(2);
    assert_eq!(node.count(Sent::Kill), 1);
}

#[test]
fn an_unreadable_pod_loses_every_brake_until_it_can_be_read() {
    let mut node = Harness::with_pod(2);
    spoil_reads(&node);
    node.pass_seconds(3);
    assert_eq!(node.kernel.container(1).brake(), Brake::Off);
    assert_eq!(node.kernel.container(2).brake(), Brake::Off);
    assert_eq!(node.count(Sent::Failure), 1);

    mend_reads(&node);
    node.pass_seconds(2);
    assert!(node.kernel.container(1).is_armed());
    assert!(node.kernel.container(2).is_armed());
}

#[test]
fn a_failed_read_of_the_nodes_memory_is_reported_once_and_stops_nothing() {
    let mut node = Harness::with_pod(1);
    let meminfo = fs::read(node.kernel.meminfo()).unwrap();
    fs::remove_file(node.kernel.meminfo()).unwrap();
    node.pass_seconds(30);
    assert_eq!(node.count(Sent::Failure), 1);
    assert!(!node.lease_left().is_zero());
    assert_eq!(node.kernel.pod().brake(), Brake::Off);

    fs::write(node.kernel.meminfo(), meminfo).unwrap();
    node.pass_seconds(10);
    assert!(node.kernel.pod().is_armed());
}

#[test]
fn a_pod_has_no_cgroup_before_its_creation_and_after_its_removal() {
    let mut node = Harness::new();
    assert_eq!(node.read(), Err(NoSample::NoCgroup));
    node.kernel.create_pod(1);
    node.kernel.start_container(1);
    assert!(node.read().is_ok());
    node.kernel.pod().remove();
    assert_eq!(node.read(), Err(NoSample::NoCgroup));
}

#[test]
fn a_pod_is_unreadable_and_takes_no_write_for_as_long_as_the_error_lasts() {
    let mut node = Harness::with_cgroups(1);
    let before = node.sample();
    spoil_reads(&node);
    for _ in 0..2 {
        assert_eq!(node.read(), Err(NoSample::Unreadable));
        assert!(!node.may_write(1));
    }
    mend_reads(&node);
    assert_eq!(node.sample(), before);
    assert!(node.may_write(1));
}

#[test]
fn a_tree_that_cannot_be_searched_is_unreadable() {
    let mut node = Harness::new();
    let tree = node.kernel.tree();
    fs::remove_dir_all(tree.root()).unwrap();
    fs::write(tree.root(), "not a directory").unwrap();
    let reading = node.read();
    fs::remove_file(tree.root()).unwrap();
    assert_eq!(reading, Err(NoSample::Unreadable));
}

#[test]
fn one_missing_file_does_not_pass_for_a_removed_pod() {
    let mut node = Harness::with_cgroups(1);
    node.sample();
    fs::remove_file(node.kernel.pod().path("memory.high")).unwrap();
    node.kernel.pod().set_limit(300);
    assert_eq!(node.read(), Err(NoSample::Unreadable));
}

/// A cgroup that is removed in mid-read fails at whichever file comes next.
#[test]
fn a_container_that_vanishes_at_any_file_is_only_left_out() {
    let files = [
        "memory.max",
        "memory.high",
        "memory.oom.group",
        "memory.current",
        "memory.stat",
        "memory.events",
        "cgroup.events",
    ];
    for (file, earlier_samples) in files.into_iter().flat_map(|file| [(file, 0), (file, 1)]) {
        let mut node = Harness::with_cgroups(2);
        for _ in 0..earlier_samples {
            node.sample();
        }
        node.kernel.container(1).set_limit(300);
        fs::remove_file(node.kernel.container(1).path(file)).unwrap();
        let containers = node.sample().containers;
        let numbers = Vec::from_iter(containers.iter().map(|container| container.number));
        assert_eq!(numbers, [2], "{file}, after {earlier_samples} samples");
    }
}
