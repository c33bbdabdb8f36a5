use std::fs;
use std::sync::Arc;
use std::thread;

use memlift_cgroup::{
    Bytes, Cgroup, Error, Limit, Limits, MARK_XATTR, Setting, Tree, Writers, release_pod, write_pod,
};
use rustix::fs::{XattrFlags, getxattr, setxattr};
use rustix::io::Errno;
use serde::Deserialize;

use crate::fixture::{Brake, Layout, Line, Node, id, plain};

const LOW: Bytes = Bytes(1 << 20);
const HIGH: Bytes = Bytes(2 << 20);
const GIB: Bytes = Bytes(1 << 30);

pub fn set_mark(cgroup: &Cgroup, value: &[u8]) {
    setxattr(cgroup.path(), MARK_XATTR, value, XattrFlags::empty())
        .expect("the target directory's file system must support user extended attributes");
}

pub fn set_high(cgroup: &Cgroup, high: Limit) {
    fs::write(cgroup.path().join("memory.high"), format!("{high}\n")).unwrap();
}

/// The line that it had, if that was memlift's.
pub fn release(cgroup: &Cgroup) -> Option<Bytes> {
    let mut lines = release_pod(&[cgroup], None, Writers::Alone);
    lines.remove(0).unwrap()
}

fn write(cgroup: &Cgroup, to: Setting) {
    write_pod(&[(cgroup, to)], &|| true).unwrap();
}

fn set_usage(node: &Node, dir: &str, pinned: Bytes) {
    node.write(dir, "memory.current", format!("{pinned}\n"));
    node.write(dir, "memory.stat", "shmem 0\n");
    node.write(dir, "cgroup.events", "populated 1\n");
}

fn mark(cgroup: &Cgroup) -> Option<String> {
    let mut raw = [0; 256];
    match getxattr(cgroup.path(), MARK_XATTR, &mut raw) {
        Err(Errno::NODATA) => None,
        length => Some(String::from_utf8_lossy(&raw[..length.unwrap()]).into_owned()),
    }
}

#[test]
fn a_brake_is_armed_moved_and_released() {
    let node = Node::new();
    let cgroup = Arc::new(node.cgroup("c"));
    assert_eq!(cgroup.read_brake().unwrap(), Brake::Off);

    cgroup.arm(LOW).unwrap();
    assert_eq!(cgroup.read_brake().unwrap(), Brake::Armed(LOW));
    assert_eq!(
        mark(&cgroup).unwrap(),
        format!("3 1048576 0 {GIB} 0 {GIB} {GIB}")
    );

    let worker = Arc::clone(&cgroup);
    thread::spawn(move || worker.arm(HIGH))
        .join()
        .unwrap()
        .unwrap();
    assert_eq!(cgroup.read_brake().unwrap(), Brake::Armed(HIGH));
    assert_eq!(
        mark(&cgroup).unwrap(),
        format!("3 2097152 0 {GIB} 0 {GIB} {GIB}")
    );

    assert_eq!(release(&cgroup), Some(HIGH));
    assert_eq!(cgroup.read_brake().unwrap(), Brake::Off);
    assert_eq!(release(&cgroup), None);
}

#[test]
fn a_brake_that_systemd_reset_can_be_armed_again_or_cleared() {
    let node = Node::new();
    let cgroup = node.cgroup("c");
    for line in [LOW, HIGH] {
        cgroup.arm(line).unwrap();
        assert_eq!(
            mark(&cgroup),
            Some(format!("3 {line} 0 {GIB} 0 {GIB} {GIB}"))
        );
        set_high(&cgroup, Limit::Max);
        assert_eq!(cgroup.read_brake().unwrap(), Brake::Marked);
    }
    assert_eq!(release(&cgroup), None);
    assert_eq!(mark(&cgroup), None);
}

#[test]
fn someone_elses_value_is_left_alone() {
    let node = Node::new();
    let cgroup = node.cgroup("c");
    cgroup.arm(LOW).unwrap();
    set_high(&cgroup, Limit::Bytes(HIGH));
    // First under our stale mark, then under none.
    for stale in [mark(&cgroup), None] {
        cgroup.arm(LOW).unwrap();
        assert_eq!(cgroup.read_brake().unwrap(), Brake::Foreign(HIGH));
        assert_eq!(mark(&cgroup), stale);
        assert_eq!(release(&cgroup), None);
        assert_eq!(cgroup.read_brake().unwrap(), Brake::Foreign(HIGH));
        assert_eq!(mark(&cgroup), None);
    }
}

#[test]
fn a_margin_may_rest_on_someone_elses_line() {
    let node = Node::new();
    let cgroup = node.cgroup("c");
    node.write("c", "memory.max", format!("{LOW}\n"));
    set_high(&cgroup, Limit::Bytes(LOW));
    let max = HIGH;
    write(&cgroup, Setting { max, ..plain(LOW) });
    let limits = Limits::read(&cgroup).unwrap();
    assert_eq!([limits.limit, limits.max], [LOW, HIGH].map(Limit::Bytes));
    assert_eq!(cgroup.read_brake().unwrap(), Brake::Foreign(LOW));

    assert_eq!((release(&cgroup), mark(&cgroup)), (None, None));
    assert_eq!(cgroup.read_memory_max().unwrap(), Limit::Bytes(LOW));
    assert_eq!(cgroup.read_brake().unwrap(), Brake::Foreign(LOW));
}

#[test]
fn a_line_that_the_kernel_would_round_is_refused() {
    let node = Node::new();
    let cgroup = node.cgroup("c");
    for line in [Bytes(0), Bytes(LOW.0 + 1)] {
        assert!(matches!(cgroup.arm(line), Err(Error::Unaligned { .. })));
        assert_eq!(cgroup.read_brake().unwrap(), Brake::Off);
    }
}

#[test]
fn a_mark_that_cannot_be_understood_is_released() {
    let node = Node::new();
    let cgroup = node.cgroup("c");
    let marks: [&[u8]; 11] = [
        b"",
        b"1",
        b"1 x",
        b"1 1 2 3",
        b"2 4096",
        b"2 4096 0 8192 0 0",
        b"3 4096",
        b"3 4096 0 8192 0 4096 0",
        b"4 4096 0 8192 0 4096 4096",
        b"\xff",
        &[b'1'; 200],
    ];
    for value in marks {
        set_mark(&cgroup, value);
        set_high(&cgroup, Limit::Bytes(LOW));
        assert_eq!(release(&cgroup), Some(LOW), "{value:?}");
        assert_eq!(cgroup.read_brake().unwrap(), Brake::Off);
    }
}

/// Braking at a limit of `LOW`, in a scope whose leaf has that limit too.
fn braking(node: &Node, dir: &str) -> Cgroup {
    let cgroup = node.cgroup(dir);
    for dir in [dir, &format!("{dir}/container")] {
        node.write(dir, "memory.max", format!("{LOW}\n"));
    }
    set_usage(node, dir, Bytes(0));
    let to = Setting {
        max: HIGH,
        line: Some(LOW),
        ..plain(LOW)
    };
    write(&cgroup, to);
    cgroup
}

/// `memory.max` of the scope and of its leaf.
fn maxima(cgroup: &Cgroup) -> [Bytes; 2] {
    let read = |file| fs::read_to_string(cgroup.path().join(file)).unwrap();
    ["memory.max", "container/memory.max"].map(|file| Bytes(read(file).trim().parse().unwrap()))
}

#[test]
fn a_margin_is_not_the_limit_and_the_sweep_takes_it_off_scope_leaf_and_pod() {
    let node = Node::new();
    let pod = braking(&node, "kubepods/pod1");
    let scope = braking(
        &node,
        &format!("kubepods/pod1/cri-containerd-{}.scope", id(1)),
    );
    assert_eq!(maxima(&scope), [HIGH, HIGH]);
    assert_eq!(Limits::read(&scope).unwrap().limit, Limit::Bytes(LOW));

    node.write("kubepods/pod1/container", "memory.high", "max\n");
    let released = node.tree().release_all(Writers::Alone).released;
    assert_eq!(
        released,
        [&scope, &pod].map(|cgroup| (cgroup.path().into(), LOW))
    );
    assert_eq!((maxima(&scope), maxima(&pod)[0]), ([LOW, LOW], LOW));
}

#[test]
fn a_limit_that_someone_else_has_written_is_neither_overwritten_nor_released() {
    let node = Node::new();
    let (scope, raised) = (braking(&node, "c.scope"), Bytes(8 << 20));
    for dir in ["c.scope", "c.scope/container"] {
        node.write(dir, "memory.max", format!("{raised}\n"));
    }
    write(&scope, plain(LOW));
    assert_eq!(maxima(&scope), [raised, raised]);
    assert_eq!(release(&scope), Some(LOW));
    assert_eq!(maxima(&scope), [raised, raised]);
}

#[test]
fn a_raise_outlasts_a_release_and_the_first_of_cruns_two_writes_stands() {
    let node = Node::new();
    let (scope, early, exact) = (braking(&node, "c.scope"), Bytes(7 << 20), Bytes(8 << 20));
    let raise = |line| Setting {
        limit: early,
        max: early,
        line: Some(line),
        ..plain(LOW)
    };
    write(&scope, raise(LOW));
    node.write("c.scope", "memory.max", format!("{exact}\n"));
    write(&scope, raise(HIGH));
    assert_eq!(release(&scope), Some(HIGH));
    assert_eq!(maxima(&scope), [exact, early]);
    assert_eq!(Limits::read(&scope).unwrap().by_kubelet, Limit::Bytes(LOW));

    node.write("c.scope/container", "memory.max", format!("{exact}\n"));
    release(&scope);
    assert_eq!((maxima(&scope), mark(&scope)), ([exact, exact], None));
}

#[test]
fn a_lower_max_that_is_no_longer_wanted_is_not_written() {
    let node = Node::new();
    let scope = braking(&node, "c.scope");
    let watching = Setting {
        line: Some(Bytes(LOW.0 / 2)),
        ..plain(LOW)
    };
    write_pod(&[(&scope, watching)], &|| false).unwrap();
    assert_eq!(maxima(&scope), [HIGH, HIGH]);
    release(&scope);
    assert_eq!(maxima(&scope), [LOW, LOW]);
}

/// Nodes carry this mark across upgrades: its text must never change.
#[test]
fn a_mark_of_version_2_is_still_read() {
    for (high, max) in [(268435456, 335540224), (234881024, 301985792)] {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        set_mark(
            &cgroup,
            b"2 268435456 234881024 335540224 301985792 268435456",
        );
        set_high(&cgroup, Limit::Bytes(Bytes(high)));
        node.write("c", "memory.max", format!("{max}\n"));
        assert_eq!(release(&cgroup), Some(Bytes(high)));
        assert_eq!(
            cgroup.read_memory_max().unwrap(),
            Limit::Bytes(Bytes(268435456))
        );
    }
}

/// Nodes carry this mark across upgrades: its text must never change.
#[test]
fn a_mark_of_version_3_is_read_and_stays_as_long_as_its_raise() {
    const MARK: &str = "3 536866816 234881024 671084544 603975680 536866816 268435456";
    let [raised, by_kubelet] = [536866816, 268435456].map(|size| Limit::Bytes(Bytes(size)));
    for (high, max) in [(536866816, 671084544), (234881024, 603975680)] {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        set_mark(&cgroup, MARK.as_bytes());
        set_high(&cgroup, Limit::Bytes(Bytes(high)));
        node.write("c", "memory.max", format!("{max}\n"));
        assert_eq!(release(&cgroup), Some(Bytes(high)));
        let limits = Limits::read(&cgroup).unwrap();
        assert_eq!((limits.max, limits.by_kubelet), (raised, by_kubelet));
        assert_eq!(mark(&cgroup).unwrap(), MARK);

        node.write("c", "memory.max", "536870912\n");
        assert_eq!((release(&cgroup), mark(&cgroup)), (None, None));
    }
}

/// A workload with a writable cgroup can write a mark.
#[test]
fn no_mark_makes_a_release_raise_a_limit() {
    for forged in [
        format!("2 0 0 {LOW} 0 {HIGH}"),
        format!("3 0 0 {LOW} 0 {HIGH} {HIGH}"),
    ] {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        node.write("c", "memory.max", format!("{LOW}\n"));
        set_mark(&cgroup, forged.as_bytes());
        release(&cgroup);
        assert_eq!(cgroup.read_memory_max().unwrap(), Limit::Bytes(LOW));
        assert_eq!(mark(&cgroup), None);
    }
}

#[test]
fn the_pods_margin_stays_beside_an_agent_and_while_the_pod_holds_more_than_its_limit() {
    for (writers, pinned) in [(Writers::BesideTheAgent, Bytes(0)), (Writers::Alone, HIGH)] {
        let node = Node::new();
        let [pod, scope] = ["pod1", "pod1/c.scope"].map(|dir| braking(&node, dir));
        set_usage(&node, "pod1", pinned);
        release_pod(&[&scope], Some(&pod), writers);
        assert_eq!((maxima(&scope), maxima(&pod)[0]), ([LOW, LOW], HIGH));
        assert_eq!(pod.read_brake().unwrap(), Brake::Marked);
        assert_eq!(mark(&scope).is_some(), writers == Writers::BesideTheAgent);

        set_usage(&node, "pod1", Bytes(0));
        release_pod(&[&scope], Some(&pod), Writers::Alone);
        assert_eq!(
            (maxima(&pod)[0], mark(&pod), mark(&scope)),
            (LOW, None, None)
        );
    }
}

#[derive(Deserialize)]
struct StoredMark {
    xattr: String,
    value: String,
    lines: Vec<u64>,
}

impl StoredMark {
    /// Nodes carry these marks across upgrades: the file must never change.
    fn version_1() -> [Self; 2] {
        serde_json::from_str(include_str!("../data/marks-v1.json")).unwrap()
    }

    fn write_on(&self, cgroup: &Cgroup) {
        let value = self.value.as_bytes();
        setxattr(cgroup.path(), &self.xattr, value, XattrFlags::empty()).unwrap();
    }
}

#[test]
fn marks_of_version_1_are_still_read() {
    for stored in StoredMark::version_1() {
        let node = Node::new();
        let cgroup = node.cgroup("c");
        stored.write_on(&cgroup);
        for line in stored.lines.into_iter().map(Bytes) {
            set_high(&cgroup, Limit::Bytes(line));
            assert_eq!(cgroup.read_brake().unwrap(), Brake::Armed(line));
        }
        // An unknown mark would claim this too.
        set_high(&cgroup, Limit::Bytes(LOW));
        assert_eq!(cgroup.read_brake().unwrap(), Brake::Foreign(LOW));
    }
}

#[test]
fn the_sweep_releases_brakes_under_marks_of_version_1() {
    for stored in StoredMark::version_1() {
        for line in stored.lines.iter().copied().map(Bytes) {
            let node = Node::new();
            let cgroup = node.cgroup(&format!("kubepods/pod1/{}", id(1)));
            stored.write_on(&cgroup);
            set_high(&cgroup, Limit::Bytes(line));

            let sweep = node.tree().release_all(Writers::Alone);
            assert_eq!(sweep.released, [(cgroup.path().into(), line)]);
            assert_eq!(cgroup.read_memory_high().unwrap(), Limit::Max);
            let left = getxattr(cgroup.path(), &stored.xattr, &mut [0; 64]);
            assert_eq!(left, Err(Errno::NODATA));
        }
    }
}

#[test]
fn the_sweep_reaches_the_container_in_every_layout() {
    for layout in Layout::all() {
        let node = layout.build();
        let armed = layout.container_in_pod().map(|dir| {
            node.cgroup(dir).arm(LOW).unwrap();
            (node.path(dir), LOW)
        });
        let sweep = node.tree().release_all(Writers::Alone);
        assert_eq!(sweep.released, Vec::from_iter(armed), "{}", layout.name);
        assert!(sweep.failed.is_empty(), "{}: {sweep:?}", layout.name);
    }
}

#[test]
fn the_sweep_carries_on_past_errors_and_stays_out_of_containers() {
    let node = Node::new();
    let armed = |dir: String| {
        let cgroup = node.cgroup(&dir);
        cgroup.arm(LOW).unwrap();
        cgroup
    };
    let broken = armed(format!("kubepods/pod1/{}", id(1)));
    node.write(&format!("kubepods/pod1/{}", id(1)), "memory.high", "junk");
    let foreign = armed(format!("kubepods/pod1/{}", id(2)));
    set_high(&foreign, Limit::Bytes(HIGH));
    let ours = armed(format!("kubepods/burstable/pod2/{}", id(3)));
    let nested = armed(format!("kubepods/pod1/{}/kubepods/pod3/{}", id(2), id(4)));
    let deep = armed(format!("docker/{}/kubepods/pod4/{}", id(5), id(6)));

    let sweep = node.tree().release_all(Writers::Alone);
    assert_eq!(
        sweep.released,
        [(ours.path().into(), LOW), (deep.path().into(), LOW)]
    );
    assert_eq!(mark(&foreign), None);
    assert!(
        matches!(&sweep.failed[..], [Error::Parse { path, .. }] if path.starts_with(broken.path()))
    );
    assert_eq!(ours.read_brake().unwrap(), Brake::Off);
    assert_eq!(foreign.read_brake().unwrap(), Brake::Foreign(HIGH));
    assert_eq!(nested.read_brake().unwrap(), Brake::Armed(LOW));
}

#[test]
fn a_sweep_of_a_missing_tree_reports_it() {
    let node = Node::new();
    assert_eq!(
        Tree::at(node.path("missing"))
            .release_all(Writers::Alone)
            .failed
            .len(),
        1
    );
}
