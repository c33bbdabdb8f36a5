//! An annotation on a workload, and not on its pod template, is found by `doctor` and `explain`.

use memlift_mock_api::Cluster;
use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{Run, assert_has};

const ON_ITSELF: &str = "metadata/annotations/memlift.io~1enabled";
const ON_TEMPLATE: &str = "spec/template/metadata/annotations/memlift.io~1enabled";

fn version(kind: &str) -> &'static str {
    if kind.ends_with("Job") {
        "batch/v1"
    } else {
        "apps/v1"
    }
}

fn workload(kind: &str) -> Value {
    json!({"apiVersion": version(kind), "kind": kind, "metadata": {"name": "shopfront", "namespace": "shop"}})
}

fn owned(object: Value, kind: &str) -> Value {
    let owner = json!({"apiVersion": version(kind), "kind": kind, "name": "shopfront", "uid": "", "controller": true});
    object.with("metadata/ownerReferences", json!([owner]))
}

fn serve(cluster: Cluster, object: Value) -> Cluster {
    let kind = object["kind"].as_str().unwrap();
    let (root, plural) = (
        format!("/apis/{}", version(kind)),
        kind.to_lowercase() + "s",
    );
    cluster
        .body(
            &format!("{root}/namespaces/shop/{plural}/shopfront"),
            &object,
        )
        .list(&format!("{root}/{plural}"), [object])
}

/// The pod `web` belongs to `top`, by way of what Kubernetes puts between them.
fn cluster_of(top: Value) -> Cluster {
    let kind = top["kind"].as_str().unwrap();
    let between = match kind {
        "Deployment" => Some("ReplicaSet"),
        "CronJob" => Some("Job"),
        _ => None,
    };
    let mut cluster = healthy().pods([owned(pod("web", "256Mi"), between.unwrap_or(kind))]);
    if let Some(between) = between {
        // Controllers copy annotations to what they create.
        cluster = serve(
            cluster,
            owned(workload(between), kind).with(ON_ITSELF, "true"),
        );
    }
    serve(cluster, top)
}

#[test]
fn annotation_on_each_kind_is_found_once_with_its_place() {
    let (plain, nested) = ("spec.template", "spec.jobTemplate.spec.template");
    let on_job_template = format!("spec/jobTemplate/{ON_ITSELF}");
    for (kind, at, template) in [
        ("Deployment", ON_ITSELF, plain),
        (
            "Deployment",
            "metadata/annotations/app.memlift.io~1max",
            plain,
        ),
        ("StatefulSet", ON_ITSELF, plain),
        ("DaemonSet", ON_ITSELF, plain),
        ("Job", ON_ITSELF, plain),
        ("CronJob", ON_ITSELF, nested),
        ("CronJob", &on_job_template, nested),
    ] {
        let cluster = cluster_of(workload(kind).with(at, "true"));
        for command in ["doctor", "explain web"] {
            let outcome = cluster.clone().run(command);
            let text = &outcome.stdout;
            assert_eq!(text.matches("does nothing").count(), 1, "{kind}: {text}");
            assert_has(text, &format!(" {kind}"));
            assert_has(text, "shop/shopfront");
            assert_has(text, &format!("to {template}.metadata.annotations"));
            assert!(!text.contains("Nothing:"), "{text}");
            assert_eq!(outcome.code, 0);
        }
    }
}

#[test]
fn copy_of_the_templates_annotation_counts_only_if_it_differs() {
    for (value, found) in [("true", false), ("false", true)] {
        let cluster = cluster_of(
            workload("Deployment")
                .with(ON_ITSELF, "true")
                .with(ON_TEMPLATE, value),
        );
        assert_eq!(
            cluster
                .clone()
                .run("doctor")
                .stdout
                .contains("does nothing"),
            found
        );
        let report = cluster.run("explain web -o json").json();
        assert_eq!(report["misplaced"][0]["key"] == "memlift.io/enabled", found);
    }
}

#[test]
fn unread_workload_is_owned_up_to() {
    let cluster = cluster_of(workload("Deployment"))
        .refuse("/apis/apps/v1/deployments", 403)
        .refuse("/apis/apps/v1/namespaces/shop/deployments/shopfront", 403);
    let doctor = cluster.clone().run("doctor");
    assert_has(&doctor.stdout, "you may not list deployments");
    assert_eq!(doctor.code, 7);
    let explain = cluster.run("explain web -o json");
    assert_has(&explain.stdout, "you may not get deployments");
    assert_eq!(
        (explain.code, &explain.json()["unread"]),
        (0, &json!(["workload"]))
    );
}

#[test]
fn owner_that_is_gone_foreign_or_misnamed_is_passed_over() {
    let web = owned(pod("web", "256Mi"), "StatefulSet");
    for (field, value) in [
        ("name", "gone"),
        ("name", "shopfront?x"),
        ("apiVersion", "apps.kruise.io/v1"),
    ] {
        let web = web
            .clone()
            .with(&format!("metadata/ownerReferences/0/{field}"), value);
        let cluster = cluster_of(workload("StatefulSet").with(ON_ITSELF, "true")).pods([web]);
        let report = cluster.run("explain web -o json").json();
        assert_eq!([&report["misplaced"], &report["unread"]], [&json!([]); 2]);
    }
}
