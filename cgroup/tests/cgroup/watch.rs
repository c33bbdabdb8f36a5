use std::fs::{self, File};
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use memlift_cgroup::Watcher;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::fixture::{Node, id};

const QUIET: [u64; 0] = [];

/// Events are queued before the call that causes them returns, so no test has to sleep.
fn tokens(watcher: &Watcher) -> Vec<u64> {
    Vec::from_iter(watcher.wait(Duration::ZERO).unwrap())
}

#[test]
fn a_quiet_wait_lasts_its_whole_timeout() {
    let watcher = Watcher::new().unwrap();
    let (start, timeout) = (Instant::now(), Duration::from_micros(1900));
    assert!(watcher.wait(timeout).unwrap().is_empty());
    assert!(start.elapsed() >= timeout);
}

#[test]
fn a_waker_ends_one_wait() {
    let watcher = Watcher::new().unwrap();
    let waker = watcher.waker();
    let other = thread::spawn(move || waker.wake());
    assert!(watcher.wait(Duration::MAX).unwrap().is_empty());
    other.join().unwrap();
    let (start, timeout) = (Instant::now(), Duration::from_millis(20));
    watcher.wait(timeout).unwrap();
    assert!(start.elapsed() >= timeout);
}

#[test]
fn subdirectories_notify_and_files_do_not() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let _watch = watcher.watch_subdirectories(&node.mkdir("pod"), 7).unwrap();
    node.mkdir("pod/a");
    node.mkdir("pod/b");
    assert_eq!(tokens(&watcher), [7]);
    node.write("pod", "file", "x");
    node.mkdir("pod/a/deeper");
    assert_eq!(tokens(&watcher), QUIET);
    fs::remove_dir(node.path("pod/b")).unwrap();
    assert_eq!(tokens(&watcher), [7]);
}

#[test]
fn two_watches_of_one_directory_end_separately() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let first = watcher.watch_subdirectories(&node.mkdir("pod"), 1).unwrap();
    let second = watcher.watch_subdirectories(&node.path("pod"), 2).unwrap();
    node.mkdir("pod/a");
    assert_eq!(tokens(&watcher), [1, 2]);
    drop(first);
    node.mkdir("pod/b");
    assert_eq!(tokens(&watcher), [2]);
    node.mkdir("pod/c");
    drop(second);
    assert_eq!(tokens(&watcher), QUIET);
}

#[test]
fn writes_to_limits_notify_and_nothing_else_does() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let cgroup = node.cgroup("c");
    let _watch = watcher.watch_limits(&cgroup, u64::MAX).unwrap();
    for file in ["memory.max", "memory.high"] {
        node.write("c", file, "4096\n");
        assert_eq!(tokens(&watcher), [u64::MAX], "{file}");
    }
    node.write("c", "memory.events", "high 1\n");
    cgroup.read_memory_max().unwrap();
    assert_eq!(tokens(&watcher), QUIET);
}

#[test]
fn cruns_leaf_is_watched_whether_it_comes_early_or_late() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let scope = format!("crio-{}.scope", id(1));
    let leaf = format!("{scope}/container");
    let cgroup = node.cgroup(&scope);
    let _before = watcher.watch_limits(&cgroup, 1).unwrap();
    node.cgroup(&leaf);
    assert_eq!(tokens(&watcher), [1]);
    let _after = watcher.watch_limits(&cgroup, 2).unwrap();
    node.write(&leaf, "memory.max", "4096\n");
    assert_eq!(tokens(&watcher), [1, 2]);
}

#[test]
fn a_missing_file_is_gone() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let cgroup = node.cgroup("c");
    assert!(watcher.watch_events(&cgroup, 1).unwrap_err().is_gone());
    let missing = watcher.watch_subdirectories(&node.path("missing"), 1);
    assert!(missing.unwrap_err().is_gone());
}

#[test]
fn an_ordinary_events_file_notifies_when_it_is_written() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    node.write("c", "memory.events", "high 0\n");
    let _watch = watcher.watch_events(&node.cgroup("c"), 7).unwrap();
    assert_eq!(tokens(&watcher), QUIET);
    node.write("c", "memory.events", "high 1\n");
    assert_eq!(tokens(&watcher), [7]);
}

/// A FIFO that lost its writer acts like the file of a removed cgroup: it is ready for ever, and
/// reading it from the start fails.
#[test]
fn a_dead_events_file_notifies_once() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let cgroup = node.cgroup("c");
    let fifo = node.path("c/memory.events");
    mkfifo(&fifo, Mode::S_IRWXU).unwrap();
    let _watch = watcher.watch_events(&cgroup, 3).unwrap();
    assert_eq!(tokens(&watcher), QUIET);
    drop(File::options().write(true).open(&fifo).unwrap());
    assert_eq!(tokens(&watcher), [3]);
    assert_eq!(tokens(&watcher), QUIET);
}

#[test]
fn an_overflow_notifies_every_watch() {
    let (node, watcher) = (Node::new(), Watcher::new().unwrap());
    let _noisy = watcher.watch_limits(&node.cgroup("c"), 1).unwrap();
    let _lost = watcher.watch_subdirectories(&node.mkdir("pod"), 2).unwrap();
    let capacity = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let capacity: usize = capacity.trim().parse().unwrap();
    // Two files in turn, because inotify merges an event with an equal one before it.
    let mut files =
        ["c/memory.max", "c/memory.high"].map(|file| File::create(node.path(file)).unwrap());
    for turn in 0..=capacity {
        files[turn % 2].write_all(b"0").unwrap();
    }
    node.mkdir("pod/unseen");

    let last = std::iter::repeat_with(|| tokens(&watcher)).find(|tokens| *tokens != [1]);
    assert_eq!(last.unwrap(), [1, 2]);
}
