//! `status`, with and without agents and rights.

use memlift_mock_api::Cluster;
use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{Run, assert_has};

fn first(cluster: Cluster) -> Value {
    cluster.run("status -o json").json()["containers"][0].take()
}

#[test]
fn json_has_the_documented_fields() {
    let web = protected("web").with("spec/containers/0/resources/limits/memory", "384Mi");
    let cluster = healthy().pods([web]).body(STATE, state_with_usage());
    let container = json!({
        "namespace": "shop", "pod": "web", "container": "app", "node": "a",
        "baseline": 256 * MIB, "limit": 384 * MIB, "ceiling": 512 * MIB,
        "state": "raised", "why": null, "cannotGrow": null,
        "pinned": 280 * MIB, "peak": 300 * MIB, "pressure": 0.02, "suggestedLimit": 400 * MIB,
    });
    assert_eq!(
        cluster.run("status -o json").json(),
        json!({"schemaVersion": 1, "containers": [container], "notes": []})
    );
}

#[test]
fn table_lists_opted_in_pods_and_says_why_one_is_unprotected() {
    let restarts = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let db = protected("db").with("spec/containers/0/resizePolicy", restarts);
    let outcome = healthy()
        .pods([db, pod("plain", "1Gi"), protected("web")])
        .run("status");
    let lines: Vec<&str> = outcome.stdout.lines().collect();
    assert_eq!(lines.len(), 3, "{outcome:?}");
    assert_eq!(
        lines[0],
        "POD   CONTAINER   BASELINE   LIMIT   CEILING   STATE         WHY"
    );
    assert_has(
        lines[1],
        "unprotected   container app has the resizePolicy RestartContainer",
    );
    assert_eq!(
        lines[2],
        "web   app         256Mi      256Mi   512Mi     protected"
    );
}

#[test]
fn wide_adds_what_the_agent_measured() {
    let outcome = healthy()
        .body(STATE, state_with_usage())
        .run("status -A -o wide");
    assert!(outcome.stdout.starts_with("NAMESPACE"), "{outcome:?}");
    assert_has(&outcome.stdout, "280Mi    300Mi   2%         400Mi");
}

#[test]
fn settings_come_from_the_daemonset() {
    let flags = [
        "--enabled-namespace=shop",
        "--default-max=8x",
        "--cap=1Gi",
        "--mode=observe",
    ];
    let cluster = healthy()
        .list(DAEMONSETS, [daemonset(&flags)])
        .refuse(STATE, 503);
    let container = first(cluster.pods([pod("web", "256Mi")]));
    assert_eq!(container["ceiling"], 1024 * MIB);
    assert_eq!(container["state"], "observed");
}

#[test]
fn unknown_arguments_are_named_and_the_defaults_assumed() {
    let outcome = healthy()
        .list(DAEMONSETS, [daemonset(&["--novelty"])])
        .run("status");
    assert_has(&outcome.stderr, "'--novelty'");
    assert_has(&outcome.stderr, "the defaults are assumed");
    assert_has(&outcome.stdout, "512Mi");
}

#[test]
fn sidecar_has_its_own_settings_and_port() {
    let args = ["agent", "--pod", "--default-max", "4x", "--port=7070"];
    let web = pod("web", "256Mi")
        .with(
            "spec/initContainers",
            json!([{"name": "memlift", "restartPolicy": "Always", "args": args}]),
        )
        .with(
            "status/initContainerStatuses",
            json!([container_status("memlift")]),
        );
    let cluster = healthy().list(DAEMONSETS, []).pods([web]);
    let alone = first(cluster.clone());
    assert_eq!(alone["ceiling"], 1024 * MIB);
    assert_eq!(alone["state"], "protected");
    let answering = cluster.body(&format!("{PODS}/web:7070/proxy/state"), state_with_usage());
    assert_eq!(first(answering)["peak"], 300 * MIB);
}

#[test]
fn full_node_is_told_while_the_agent_is_down() {
    let cluster = healthy().list(AGENTS, [crashing_agent()]);
    let container = first(cluster.pods([protected("web"), pod("ballast", "3840Mi")]));
    assert_eq!(container["state"], "no-agent");
    assert_eq!(
        container["why"],
        "its agent is down (CrashLoopBackOff), and the node is full"
    );
    assert_eq!(container["ceiling"], 512 * MIB);
}

#[test]
fn silent_agent_costs_only_the_usage() {
    let outcome = healthy().hang(STATE).run("status -o wide");
    assert_has(&outcome.stdout, "protected");
    assert_has(&outcome.stderr, "1 of 1 agents could not be asked");
}

#[test]
fn rights_in_one_namespace_are_enough() {
    let cluster = [DAEMONSETS, NODES, ALL_PODS, AGENTS]
        .into_iter()
        .fold(healthy(), |cluster, path| cluster.refuse(path, 403));
    let outcome = cluster.run("status");
    assert_eq!(outcome.code, 0);
    assert_has(&outcome.stdout, "512Mi     protected");
    assert_has(&outcome.stderr, "the defaults are assumed");
    assert_has(
        &outcome.stderr,
        "Whether a node is full is not known (you may not list nodes)",
    );
}

#[test]
fn every_page_is_read() {
    let pods = (0..1100).map(|number| protected(&format!("web-{number}")));
    assert_eq!(
        healthy().pods(pods).run("status").stdout.lines().count(),
        1101
    );
}

#[test]
fn every_spelling_of_false_opts_out() {
    let out = |word| protected(word).with("metadata/annotations/memlift.io~1enabled", word);
    let pods = ["false", "False", "no", "0"].map(out);
    let outcome = healthy().pods(pods).run("status -o json");
    assert_eq!(outcome.json()["containers"], json!([]));
}

#[test]
fn observed_pod_without_a_limit_is_off_unless_it_opted_in() {
    let observed = |pod: Value| {
        healthy()
            .list(DAEMONSETS, [daemonset(&["--mode=observe"])])
            .pods([pod.with("spec/containers/0/resources", json!({}))])
    };
    let bystander = observed(pod("web", "1Gi"));
    assert_has(&bystander.clone().run("doctor").stdout, "Warnings: 0.");
    let container = first(bystander);
    assert_eq!(container["state"], "off");
    assert_has(container["why"].as_str().unwrap(), "limit");
    assert_eq!(first(observed(protected("web")))["state"], "unprotected");
}
