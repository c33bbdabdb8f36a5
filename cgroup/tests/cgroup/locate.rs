use std::fs;
use std::path::PathBuf;

use crate::fixture::{Layout, Node, expectations, id};

const UID: &str = "0a-1b";
const SYSTEMD_POD: &str = "kubepods.slice/kubepods-pod0a_1b.slice";
const CGROUPFS_POD: &str = "kubepods/pod0a-1b";

fn find(node: &Node, uid: &str) -> Option<PathBuf> {
    node.tree()
        .find_pod(uid)
        .unwrap()
        .map(|pod| pod.path().to_owned())
}

fn populate(node: &Node, dir: &str, populated: bool) {
    let content = format!("populated {}\nfrozen 0\n", u8::from(populated));
    node.write(dir, "cgroup.events", content);
}

#[test]
fn every_layout_gives_the_right_directories_or_none() {
    let placeholders = expectations().layouts_with_a_placeholder;
    for layout in Layout::all() {
        let (node, name) = (layout.build(), &layout.name);
        // A static pod's directory is not named after its UID, so it cannot be found.
        let uid = layout.pod_uid.replace('-', "_");
        let named = |dir: &&str| dir.replace('-', "_").contains(&uid);
        let expected = layout
            .pod
            .as_deref()
            .filter(named)
            .map(|dir| node.path(dir));
        assert_eq!(find(&node, &layout.pod_uid), expected, "{name}");

        let Some(pod) = node.tree().find_pod(&layout.pod_uid).unwrap() else {
            continue;
        };
        let parents = node.tree().pod_parents();
        assert!(
            parents.iter().any(|dir| pod.path().parent() == Some(dir)),
            "{name}"
        );
        assert!(pod.path().starts_with(pod.kubepods()), "{name}");
        let root = pod.kubepods().to_str().unwrap();
        assert!(
            root.trim_end_matches(".slice").ends_with("kubepods"),
            "{name}"
        );

        let expected = if placeholders.contains(name) {
            let (_, bare) = layout.container_id.split_once("://").unwrap();
            Some(pod.path().join(bare))
        } else {
            layout.container_in_pod().map(|dir| node.path(dir))
        };
        let id = layout.container_id.rsplit("://").next().unwrap();
        let container = pod
            .containers()
            .unwrap()
            .into_iter()
            .find(|dir| dir.id == id);
        assert_eq!(container.map(|dir| dir.path), expected, "{name}");
    }
}

#[test]
fn only_container_names_are_listed() {
    let node = Node::new();
    let names = [
        id(1),
        format!("crio-{}", id(2)),
        format!("docker-{}.scope", id(3)),
        format!("crio-conmon-{}.scope", id(4)),
        format!("crio-conmon-{}", id(5)),
        format!("kata_{}", id(6)),
        "abc123".to_owned(),
    ];
    for name in names {
        node.mkdir(&format!("{CGROUPFS_POD}/{name}"));
    }
    node.write(CGROUPFS_POD, &id(7), "a file");
    let pod = node.tree().find_pod(UID).unwrap().unwrap();
    let ids: Vec<String> = pod
        .containers()
        .unwrap()
        .into_iter()
        .map(|dir| dir.id)
        .collect();
    assert_eq!(ids, [id(1), id(2), id(3)]);

    fs::remove_dir_all(pod.path()).unwrap();
    assert!(pod.containers().unwrap_err().is_gone());
}

#[test]
fn a_stale_twin_is_never_taken() {
    for (live, stale) in [(SYSTEMD_POD, CGROUPFS_POD), (CGROUPFS_POD, SYSTEMD_POD)] {
        let node = Node::new();
        node.mkdir(&format!("{stale}/{}", id(1)));
        populate(&node, stale.split('/').next().unwrap(), false);
        populate(&node, live.split('/').next().unwrap(), true);
        assert_eq!(find(&node, UID), None, "before the live one exists");
        node.mkdir(live);
        assert_eq!(find(&node, UID), Some(node.path(live)), "while it is empty");
    }
}

#[test]
fn twins_in_two_live_trees_wait_for_processes() {
    let node = Node::new();
    populate(&node, "kubepods", true);
    populate(&node, "kubepods.slice", true);
    populate(&node, CGROUPFS_POD, false);
    populate(&node, SYSTEMD_POD, false);
    assert_eq!(find(&node, UID), None);
    populate(&node, SYSTEMD_POD, true);
    assert_eq!(find(&node, UID), Some(node.path(SYSTEMD_POD)));
}

#[test]
fn a_lookalike_is_not_taken_while_the_real_pod_is_missing() {
    let node = Node::new();
    for host in [
        format!("kubepods/podff/{}", id(1)),
        format!("system.slice/docker-{}.scope", id(2)),
        format!("docker/{}", id(3)),
        format!("system.slice/kubepods-podff.slice:cri-containerd:{}", id(4)),
    ] {
        node.mkdir(&format!("{host}/{CGROUPFS_POD}/{}", id(5)));
    }
    assert_eq!(find(&node, UID), None);
    assert_eq!(node.tree().pod_parents(), [node.path("kubepods")]);
}

#[test]
fn a_uid_matches_whole_and_is_no_pattern() {
    let node = Node::new();
    node.mkdir(SYSTEMD_POD);
    for uid in ["", "*", "0a", "1b", "0a-1?", "[", "../kubepods.slice"] {
        assert_eq!(find(&node, uid), None, "{uid:?}");
    }
    assert_eq!(find(&node, UID), Some(node.path(SYSTEMD_POD)));
}

#[test]
fn a_doubled_root_is_the_inner_one() {
    for (root, pod) in [
        ("kubepods/kubepods", "burstable/pod0a-1b"),
        (
            "kubepods.slice/kubepods-kubepods.slice",
            "kubepods-kubepods-pod0a_1b.slice",
        ),
    ] {
        let node = Node::new();
        node.mkdir(&format!("{root}/{pod}"));
        populate(&node, root, true);
        assert_eq!(
            node.tree().find_pod(UID).unwrap().unwrap().kubepods(),
            node.path(root)
        );
    }
}

#[test]
fn pod_parents_are_the_root_and_its_qos_levels() {
    let node = Node::new();
    let parents = ["kubepods", "kubepods/besteffort", "kubepods/burstable"];
    let parents = parents.map(|dir| node.mkdir(dir));
    node.mkdir(CGROUPFS_POD);
    node.mkdir("podruntime/kubelet");
    assert_eq!(node.tree().pod_parents(), parents);
}

#[test]
fn a_crowd_of_other_cgroups_does_not_hide_the_pods() {
    let node = Node::new();
    for number in 0..1500 {
        node.mkdir(&format!("crowd{number}"));
    }
    node.mkdir(CGROUPFS_POD);
    assert_eq!(find(&node, UID), Some(node.path(CGROUPFS_POD)));
}

#[test]
fn a_tree_that_cannot_be_listed_does_not_pass_for_an_empty_one() {
    let node = Node::new();
    node.write("mount", "file", "");
    let find = |root: &str| memlift_cgroup::Tree::at(node.path(root)).find_pod(UID);
    assert!(find("mount/file").is_err());
    assert_eq!(find("mount").unwrap(), None);
    assert_eq!(find("missing").unwrap(), None);
}
