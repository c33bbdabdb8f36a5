use std::path::Path;

use memlift_cgroup::{Access, MountError, Tree};
use serde::Deserialize;

use crate::fixture::{Node, Verdict, expectations};

#[derive(Deserialize)]
struct Row {
    name: String,
    mountinfo: String,
    self_cgroup: String,
}

fn mount(root: &str, at: &Path, options: &str) -> String {
    let at = at.to_str().unwrap().replace(' ', "\\040");
    format!("2 1 0:27 {root} {at} {options} - cgroup2 cgroup2 rw\n")
}

#[test]
fn every_mountinfo_gets_its_verdict() {
    let rows: Vec<Row> = serde_json::from_str(include_str!("../data/mountinfo.json")).unwrap();
    let mut verdicts = expectations().mountinfo;
    for row in rows {
        let name = &row.name;
        let found = Tree::candidates(&row.mountinfo, &row.self_cgroup)
            .map(|trees| (trees[0].root().to_owned(), trees[0].access()))
            .map_err(|error| format!("{error}; {}", error.cure()));
        match verdicts.remove(name) {
            Some(Verdict::ReadWrite(at)) => {
                assert_eq!(found, Ok((at, Access::ReadWrite)), "{name}")
            }
            Some(Verdict::ReadOnly(at)) => assert_eq!(found, Ok((at, Access::ReadOnly)), "{name}"),
            Some(Verdict::Refused(words)) => {
                let message = found.expect_err(name);
                assert!(
                    words.iter().all(|word| message.contains(word)),
                    "{name}: {message}"
                );
            }
            None => panic!("add {name} to expectations.json"),
        }
    }
    assert!(verdicts.is_empty(), "no rows for {:?}", verdicts.keys());
}

#[test]
fn a_mount_is_confirmed_by_listing_it() {
    let node = Node::new();
    node.mkdir("whole/kubepods.slice");
    node.mkdir("low/kubepods-burstable.slice");
    let low = mount("/../../..", &node.path("low"), "rw");
    let whole = mount("/../../../..", &node.path("whole"), "ro");

    let refusal = Tree::discover_from(&low, "0::/\n");
    assert!(matches!(refusal, Err(MountError::NoKubepods { .. })));
    let tree = Tree::discover_from(&(low + &whole), "0::/\n").unwrap();
    assert_eq!(tree.root(), node.path("whole"));
    assert_eq!(tree.access(), Access::ReadOnly);
}

#[test]
fn a_writable_mount_beats_a_read_only_one() {
    let mounts = mount("/", Path::new("/a"), "ro") + &mount("/", Path::new("/b"), "rw");
    let trees = Tree::candidates(&mounts, "0::/kubepods/pod1/c\n").unwrap();
    assert_eq!(trees[0].root(), Path::new("/b"));
}

#[test]
fn a_mount_that_is_mounted_over_does_not_count() {
    let at = Path::new("/sys/fs/cgroup");
    let mounts = mount("/../..", at, "rw") + &mount("/", at, "ro");
    let refusal = Tree::candidates(&mounts, "0::/\n");
    assert!(matches!(refusal, Err(MountError::OwnSubtree { .. })));
}

#[test]
fn a_bind_mount_in_the_host_namespace_must_be_an_ancestor() {
    let judge =
        |root: &str| Tree::candidates(&mount(root, Path::new("/m"), "rw"), "0::/node/kubepods/c\n");
    assert_eq!(judge("/node").unwrap(), [Tree::at("/m")]);
    assert!(matches!(
        judge("/node/kubepods/c"),
        Err(MountError::OwnSubtree { .. })
    ));
    assert!(matches!(judge("/no"), Err(MountError::SideBranch { .. })));
}

#[test]
fn no_mount_at_all_is_named_as_such() {
    let refusal = Tree::candidates("not a mount\n", "0::/\n");
    assert!(matches!(refusal, Err(MountError::NotMounted)));
}
