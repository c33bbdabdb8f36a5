//! What a sample holds, and which reads it skips. A skipped read shows as a stale value.

use super::harness::{Harness, Sample};
use super::kernel::{IDLE, LIMIT, mib};

fn numbers(sample: &Sample) -> Vec<u32> {
    let containers = sample.containers.iter();
    containers.map(|container| container.number).collect()
}

#[test]
fn containers_are_sampled_from_their_start_to_their_removal() {
    let mut node = Harness::with_cgroups(1);
    assert_eq!(numbers(&node.sample()), [1]);
    node.kernel.start_container(2);
    assert_eq!(numbers(&node.sample()), [1, 2]);
    node.kernel.container(1).remove();
    assert_eq!(numbers(&node.sample()), [2]);
}

#[test]
fn a_container_is_left_out_until_it_has_a_limit() {
    let mut node = Harness::with_cgroups(1);
    node.kernel.container(2).create();
    assert_eq!(numbers(&node.sample()), [1]);
    node.kernel.container(2).set_limit(LIMIT);
    assert_eq!(numbers(&node.sample()), [1, 2]);
}

#[test]
fn only_a_container_whose_usage_has_moved_is_read_again() {
    let mut node = Harness::with_cgroups(2);
    node.sample();
    node.kernel.container(1).set_usage(IDLE + 1, 0);
    node.kernel.container(2).set_usage(IDLE - 5, 5);
    let containers = node.sample().containers;
    assert_eq!(
        (containers[0].pinned, containers[1].pinned),
        (IDLE + 1, IDLE)
    );
}

#[test]
fn any_event_gets_a_container_read_again_though_its_usage_has_not_moved() {
    for events in ["high 1", "max 1", "oom 1", "oom_kill 1"] {
        let mut node = Harness::with_cgroups(1);
        node.kernel.container(1).set_usage(IDLE, 200 - IDLE);
        assert_eq!(node.sample().containers[0].pinned, IDLE);
        node.kernel.container(1).set_usage(200, 0);
        node.kernel.set_events(1, events);
        assert_eq!(node.sample().containers[0].pinned, 200, "{events}");
    }
}

#[test]
fn a_container_with_many_dirty_pages_is_read_again_though_its_usage_has_not_moved() {
    for key in ["file_dirty", "file_writeback"] {
        let mut node = Harness::with_cgroups(1);
        node.kernel.container(1).set_usage(IDLE, 50);
        let stat = format!("inactive_file {0}\n{key} {0}", mib(50));
        node.kernel.container(1).write("memory.stat", &stat);
        assert_eq!(node.sample().containers[0].pinned, IDLE);
        node.kernel.container(1).set_usage(IDLE + 5, 45);
        assert_eq!(node.sample().containers[0].pinned, IDLE + 5, "{key}");
    }
}

#[test]
fn pod_level_usage_that_goes_unannounced_shows_in_the_next_sample() {
    let mut node = Harness::with_cgroups(1);
    for held in [40, 0] {
        node.kernel.pod().set_usage(IDLE + held, 0);
        assert_eq!(node.sample().pod_level_pinned, held);
    }
}

#[test]
fn the_pods_own_limit_and_events_show_in_the_next_sample() {
    let mut node = Harness::with_cgroups(1);
    node.sample();
    node.kernel.pod().set_limit(300);
    assert_eq!(node.sample().limit, Some(300));
    node.kernel.pod().write("memory.events", "oom_kill 2");
    assert_eq!(node.sample().oom_kill, 2);
}

#[test]
fn a_written_limit_gets_only_that_containers_settings_read() {
    let mut node = Harness::with_cgroups(2);
    node.sample();
    for number in [1, 2] {
        node.kernel.container(number).write("memory.oom.group", "1");
        node.kernel.container(number).set_usage(IDLE + 1, 0);
    }
    node.kernel.container(1).set_limit(300);
    let containers = node.sample().containers;
    assert_eq!((containers[0].limit, containers[0].oom_group), (300, true));
    assert!(!containers[1].oom_group);
}

#[test]
fn a_change_that_nothing_announces_shows_within_minutes() {
    let mut node = Harness::with_cgroups(1);
    node.sample();
    node.kernel.container(1).write("memory.oom.group", "1");
    assert!(!node.sample().containers[0].oom_group);
    node.pass_seconds(180);
    assert!(node.sample().containers[0].oom_group);
}

#[test]
fn what_no_container_holds_is_pod_level_usage() {
    for (pinned, cache, expected) in [(40, 30, (70, 40)), (0, 30, (30, 0)), (0, 0, (0, 0))] {
        let mut node = Harness::with_cgroups(2);
        node.kernel.pod().set_usage(2 * IDLE + pinned, cache);
        let sample = node.sample();
        assert_eq!((sample.pod_level_usage, sample.pod_level_pinned), expected);
    }
}

#[test]
fn a_pod_with_no_limit_has_no_pod_level_usage() {
    let mut node = Harness::with_cgroups(1);
    node.kernel.pod().write("memory.max", "max");
    node.kernel.pod().set_usage(IDLE + 100, 0);
    assert_eq!(node.sample().pod_level_usage, 0);
}
