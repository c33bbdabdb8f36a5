//! What a pod's view makes of its spec and status.

use memlift_api::*;
use memlift_convert::pod_view;
use memlift_mock_api::pods::{cart, container, created_by};
use memlift_policy::*;
use serde_json::{Value, json};

fn view(pod: &Value) -> PodView {
    pod_view(&serde_json::from_value(pod.clone()).unwrap(), "memlift")
}

#[test]
fn sidecars_add_to_the_booking_and_a_plain_init_container_only_bounds_it() {
    let mut pod = cart();
    let mut sidecar = container("proxy", "64Mi");
    sidecar["restartPolicy"] = json!("Always");
    pod["spec"]["initContainers"] = json!([sidecar, container("migrate", "1Gi")]);
    pod["spec"]["overhead"] = json!({"memory": "10Mi"});
    let view = view(&pod);
    assert_eq!(
        (view.booked, view.init_surplus),
        (Bytes::mib(64 + 1024 + 10), Bytes::mib(1024 - 256))
    );
    let slots: Vec<_> = view
        .containers
        .iter()
        .map(|container| (container.kind, container.index))
        .collect();
    assert_eq!(
        slots,
        [
            (ContainerKind::Sidecar, 0),
            (ContainerKind::Init, 1),
            (ContainerKind::App, 0)
        ]
    );
}

#[test]
fn a_condition_about_an_earlier_resize_is_ignored_and_an_infeasible_request_is_not_booked() {
    let mut pod = cart();
    pod["metadata"]["generation"] = json!(3);
    pod["spec"]["containers"][0] = container("app", "1Ti");
    let condition = |generation| json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible", "message": "no", "observedGeneration": generation}]);
    pod["status"]["conditions"] = condition(2);
    assert_eq!(
        (view(&pod).pending, view(&pod).kubelet),
        (None, KubeletProgress::Behind)
    );
    pod["status"]["conditions"] = condition(3);
    assert_eq!(
        (view(&pod).pending, view(&pod).booked),
        (Some(Pending::Infeasible("no".into())), Bytes::mib(256))
    );
}

#[test]
fn each_memory_field_has_its_own_owner() {
    let mut pod = cart();
    let entry = |manager, side: &str| {
        json!({"manager": manager, "fieldsV1": {"f:spec": {"f:containers": {
            r#"k:{"name":"app"}"#: {"f:resources": {side: {"f:memory": {}}}},
        }}}})
    };
    pod["metadata"]["managedFields"] = json!([
        entry("kubectl", "f:requests"),
        entry("memlift", "f:limits"),
        entry("argo", "f:limits")
    ]);
    let view = view(&pod);
    let memory = view.containers[0].memory.as_ref().unwrap();
    assert_eq!(
        (
            memory.request_owner,
            memory.limit_owner,
            view.baseline_owner
        ),
        (Owner::Other, Owner::Memlift, Owner::Nobody)
    );
}

#[test]
fn the_pods_creator_does_not_pass_for_the_author_of_its_pod_level_memory() {
    let mut pod = cart();
    let resources = container("app", "256Mi")["resources"].take();
    pod["spec"] = json!({"resources": resources, "containers": [{"name": "app"}]});
    let view = view(&created_by("kubectl", pod));
    for memory in [&view.memory, &view.containers[0].memory] {
        let memory = memory.as_ref().unwrap();
        assert_eq!(
            [memory.request_owner, memory.limit_owner],
            [Owner::Nobody; 2]
        );
    }
}

#[test]
fn the_qos_class_and_the_overhead_are_read() {
    let mut pod = cart();
    pod["spec"]["overhead"] = json!({"memory": "120Mi"});
    pod["status"]["qosClass"] = json!("Guaranteed");
    let view = view(&pod);
    assert_eq!(
        (view.qos, view.overhead),
        (memlift_policy::QosClass::Guaranteed, Bytes::mib(120))
    );
}

#[test]
fn a_workloads_name_outlasts_its_pods_and_is_safe_in_a_label() {
    let cases = [
        ("ReplicaSet", "web-7d9f8b6c5", "web"),
        ("ReplicaSet", "web-by-hand", "web-by-hand"),
        ("Job", "report-29975040", "report"),
        ("Job", "import-2026", "import-2026"),
        ("StatefulSet", "db", "db"),
        ("Custom", "a\"} 1\nb", "a___1_b"),
    ];
    for (kind, name, workload) in cases {
        let mut pod = cart();
        pod["metadata"]["labels"] = json!({"pod-template-hash": "7d9f8b6c5"});
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": "o", "controller": true}]);
        assert_eq!(view(&pod).id.workload, workload);
    }
}

#[test]
fn a_workloads_kind_is_its_controllers_unless_the_name_leads_further() {
    for (api_version, kind, name, expected) in [
        ("apps/v1", "ReplicaSet", "web-7d9f8b6c5", "Deployment"),
        ("batch/v1", "Job", "report-29975040", "CronJob"),
        ("batch/v1", "Job", "import", "Job"),
        (
            "batch.volcano.sh/v1",
            "Job",
            "train",
            "Job.batch.volcano.sh",
        ),
        ("v1", "Node", "a", "Pod"),
    ] {
        let mut pod = cart();
        pod["metadata"]["labels"] = json!({"pod-template-hash": "7d9f8b6c5"});
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": "o", "controller": true}]);
        assert_eq!(view(&pod).workload_kind, expected);
    }
}

#[test]
fn an_oversized_annotation_is_cut_to_just_past_the_limit() {
    let mut pod = cart();
    pod["metadata"]["annotations"][BASELINE_KEY] = json!("é".repeat(LONGEST_BASELINE));
    assert_eq!(
        view(&pod).annotations[BASELINE_KEY].len(),
        LONGEST_BASELINE + 2
    );
}

fn resize_pending(reason: &str) -> Value {
    json!([{"type": "PodResizePending", "status": "True", "reason": reason}])
}

#[test]
fn a_pod_level_request_is_booked_as_the_kubelet_books_it_at_each_step_of_a_resize() {
    // In MiB: the spec, what is allocated, what is applied, the condition, and the booking.
    let cases = [
        (1000, None, None, None, 1000),
        (2000, Some(1000), Some(1000), None, 2000),
        (2000, Some(1000), Some(1000), Some("Deferred"), 2000),
        (9000, Some(1000), Some(1000), Some("Infeasible"), 1000),
        (9000, Some(500), Some(1000), Some("Infeasible"), 1000),
        (500, Some(1000), Some(1000), Some("Deferred"), 1000),
        (500, Some(500), Some(1000), None, 1000),
        (500, Some(500), Some(500), None, 500),
    ];
    const OVERHEAD: u64 = 10;
    let memory = |mib: u64| json!({"memory": format!("{mib}Mi")});
    for case @ (spec, allocated, applied, reason, booked) in cases {
        let mut pod = cart();
        pod["spec"]["overhead"] = memory(OVERHEAD);
        pod["spec"]["resources"] = json!({"requests": memory(spec)});
        let in_status = |mib: Option<u64>| json!(mib.map(|mib| memory(mib + OVERHEAD)));
        pod["status"]["allocatedResources"] = in_status(allocated);
        pod["status"]["resources"] = json!({"requests": in_status(applied)});
        pod["status"]["conditions"] = json!(reason.map(resize_pending));
        assert_eq!(view(&pod).booked, Bytes::mib(booked + OVERHEAD), "{case:?}");
    }
}

#[test]
fn a_pod_level_request_for_cpu_alone_leaves_the_containers_memory_booked() {
    let mut pod = cart();
    pod["spec"]["resources"] = json!({"requests": {"cpu": "1"}});
    assert_eq!(view(&pod).booked, Bytes::mib(256));
}

#[test]
fn restart_rules_decide_whether_a_container_runs_again() {
    let rule = |action: &str, operator: &str, code: i32| json!([{"action": action, "exitCodes": {"operator": operator, "values": [code]}}]);
    // Its rules under `Never`, the exit that its status shows, and whether it runs again.
    let cases = [
        (json!(null), None, false),
        (rule("Restart", "In", 137), None, true),
        (rule("Restart", "NotIn", 0), None, true),
        (rule("RestartAllContainers", "In", 137), None, true),
        (rule("Restart", "NotIn", 137), None, false),
        (rule("Restart", "In", 42), None, false),
        (rule("Restart", "In", 42), Some(42), true),
        (rule("Restart", "In", 137), Some(1), false),
    ];
    for (rules, exit, runs_again) in cases {
        let mut pod = cart();
        pod["spec"]["containers"][0]["restartPolicy"] = json!("Never");
        pod["spec"]["containers"][0]["restartPolicyRules"] = rules.clone();
        if let Some(code) = exit {
            pod["status"]["containerStatuses"][0]["state"] =
                json!({"terminated": {"exitCode": code}});
        }
        let traits = &view(&pod).containers[0].traits;
        let is_final = traits.contains(&ContainerTrait::NeverRestarted);
        assert_eq!(is_final, !runs_again, "{rules} after {exit:?}");
    }
}

#[test]
fn a_deferral_is_put_down_to_cpu_only_while_a_cpu_request_waits() {
    let cases = [
        ("2", "Deferred", true),
        ("100m", "Deferred", false),
        ("2", "Infeasible", false),
    ];
    for (cpu, reason, expected) in cases {
        let mut pod = cart();
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!(cpu);
        pod["status"]["containerStatuses"][0]["allocatedResources"]["cpu"] = json!("100m");
        pod["status"]["conditions"] = resize_pending(reason);
        let traits = view(&pod).traits;
        assert_eq!(
            traits == [PodTrait::CpuDeferred],
            expected,
            "{cpu} {reason}"
        );
    }
}

#[test]
fn the_scheduler_counts_a_lowering_only_once_it_is_applied() {
    let mut pod = cart();
    pod["spec"]["containers"][0] = container("app", "100Mi");
    let status = &mut pod["status"]["containerStatuses"][0];
    status["allocatedResources"]["memory"] = json!("100Mi");
    status["resources"] = json!({"requests": {"memory": "256Mi"}});
    let view = view(&pod);
    assert_eq!(
        (view.booked, view.releasing),
        (Bytes::mib(100), Bytes::mib(156))
    );
}

#[test]
fn only_the_labels_that_kueue_sets_show_that_it_admitted_a_pod() {
    for (label, is_admitted) in [("podset", true), ("managed", true), ("queue-name", false)] {
        let mut pod = cart();
        pod["metadata"]["labels"][format!("kueue.x-k8s.io/{label}")] = json!("true");
        let traits = &view(&pod).containers[0].traits;
        assert_eq!(
            traits.contains(&memlift_policy::ContainerTrait::AdmittedByKueue),
            is_admitted
        );
    }
}
