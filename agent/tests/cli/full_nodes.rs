//! What `doctor` and `status` say of a node whose memory is all requested.

use memlift_mock_api::Cluster;
use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{Run, assert_has};

/// Its one node has 16Gi.
fn full(flags: &[&str], overcommit_room: u64, pods: impl IntoIterator<Item = Value>) -> Cluster {
    let overcommit = json!({"allowed": 0, "used": 0, "room": overcommit_room * MIB});
    healthy()
        .list(
            NODES,
            [node("a", "v1.34.3").with("status/allocatable/memory", "16Gi")],
        )
        .list(DAEMONSETS, [daemonset(flags)])
        .body(
            STATE,
            state_with_usage()
                .with("room", 0)
                .with("overcommit", overcommit),
        )
        .pods(pods)
}

fn guaranteed(name: &str) -> Value {
    protected(name).with("status/qosClass", "Guaranteed")
}

/// The level, the message and the cure.
fn room(cluster: Cluster) -> String {
    let report = cluster.run("doctor -o json").json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let found = findings.find(|it| it["check"] == "room").unwrap();
    format!("{} {} {}", found["level"], found["message"], found["cure"])
}

#[test]
fn both_cures_are_sized_by_the_protected_pods_or_else_by_all() {
    let large = guaranteed("db").with("metadata/annotations/memlift.io~1max", "1200Mi");
    let pods = [
        protected("web"),
        protected("api"),
        large,
        pod("other", "8Gi"),
    ];
    let told = room(full(&[], 0, pods));
    assert_has(&told, "reserve=960Mi (enough for any one container");
    assert_has(&told, "overcommit=512Mi (enough for all Burstable pods");

    let told = room(full(&[], 0, [pod("other", "8Gi")]));
    assert_has(&told, "reserve=1600Mi (a tenth");
    assert_has(&told, "overcommit=4Gi (a quarter");
}

#[test]
fn no_cure_is_proposed_that_is_set_already_or_cannot_help() {
    let told = room(full(
        &["--reserve=1Gi", "--overcommit=10%"],
        0,
        [protected("web")],
    ));
    assert_has(&told, "reserve of 1Gi is used up");
    assert_has(&told, "overcommit is used up");
    assert_has(
        &room(full(&[], 0, [guaranteed("db")])),
        "overcommit would not help",
    );
}

#[test]
fn room_to_overcommit_is_enough_unless_a_pod_is_guaranteed() {
    let with = |pod| room(full(&["--overcommit=1Gi"], 1024, [pod]));
    assert_has(&with(protected("web")), "\"ok\"");
    let told = with(guaranteed("db"));
    assert_has(&told, "\"warning\"");
    assert_has(&told, "reserve=256Mi");
}

#[test]
fn status_reads_what_is_overcommitted_off_the_pod() {
    let baseline =
        r#"{"version":1,"containers":{"app":{"request":"256Mi","limit":"256Mi","gap":"0"}}}"#;
    let raised = protected("web")
        .with("metadata/annotations/memlift.io~1baseline", baseline)
        .with("spec/containers/0/resources/limits/memory", "400Mi");
    let cluster = healthy().pods([raised]);
    let report = cluster.clone().run("status -n shop -o json").json();
    assert_eq!(report["containers"][0]["overcommitted"], 144 * MIB);
    assert_has(
        &cluster.run("status -n shop").stdout,
        "144Mi of its limit is overcommitted",
    );
}

#[test]
fn an_agent_with_no_pod_to_look_after_is_asked_for_its_room_too() {
    let with = |left: u64| room(healthy().body(STATE, state().with("room", left * MIB)));
    assert_has(&with(1024), "there is room");
    assert_has(&with(0), "no room for a raise");
}

#[test]
fn a_node_whose_agent_cannot_work_is_judged_by_its_requests() {
    let standing_by = memlift_api::Snapshot::standing_by();
    let state = serde_json::to_value(standing_by).unwrap();
    let with = |size| room(healthy().body(STATE, &state).pods([pod("other", size)]));
    assert_has(&with("1Gi"), "there is room");
    assert_has(&with("4Gi"), "no room for a raise");
}
