//! The real client and the real policy against the mock API server.

use std::time::Duration;

use memlift_api::*;
use memlift_convert::{node_view, pod_view};
use memlift_mock_api::pods::{cart, container, created_by};
use memlift_mock_api::{Gates, MockApi, RESIZE_GATES};
use memlift_policy::*;
use serde_json::{Value, json};

use crate::k8s::cluster::Cluster;
use crate::k8s::watch::{Target, discover};

const CART: &str = "/api/v1/namespaces/shop/pods/cart";
const ALLOCATABLE: u64 = 600 << 20;

fn view(pod: &Value) -> PodView {
    pod_view(&serde_json::from_value(pod.clone()).unwrap(), "memlift")
}

/// Kubernetes 1.`minor`, and how memlift is installed on it.
#[derive(Clone, Copy)]
struct Setup {
    minor: u32,
    gates: Gates,
    scope: Scope,
}

impl Setup {
    fn node(self) -> Value {
        let declared = self.gates.is_declared().then_some(RESIZE_GATES);
        json!({"status": {
            "allocatable": {"memory": "16Gi"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": format!("v1.{}.1", self.minor)},
            "declaredFeatures": declared,
        }})
    }
}

/// With its default feature gates, and the node's agent.
fn release(minor: u32) -> Setup {
    Setup {
        minor,
        gates: if minor >= 36 { Gates::On } else { Gates::Off },
        scope: Scope::Node,
    }
}

fn view_of_node(node: Value) -> NodeView {
    node_view(&serde_json::from_value(node).unwrap()).unwrap()
}

/// An API server that holds `pod`, and the agent's connection to it.
fn start(Setup { minor, gates, .. }: Setup, pod: &Value) -> (Cluster, MockApi) {
    let release = format!("v1.{minor}.1-eks-a737599");
    let subresource = if minor >= 33 {
        "pods/resize"
    } else {
        "pods/status"
    };
    let resources = json!({"groupVersion": "v1", "resources": [{"name": subresource}]});
    let mut contents = memlift_mock_api::Cluster::default()
        .body("/version", json!({"gitVersion": release}))
        .body("/api/v1", resources)
        .body(CART, pod)
        .gates(gates);
    if minor >= 36 {
        contents = contents.admission(refuse_more_than_the_node_has);
    }
    let server = MockApi::start(contents);
    let mut config = kube::Config::new(server.url.parse().unwrap());
    config.root_cert = Some(Vec::new());
    let cluster = Cluster::new(config, Target::Node("node".into()), "memlift").unwrap();
    (cluster, server)
}

fn refuse_more_than_the_node_has(pod: &Value) -> Option<String> {
    let requested = view(pod).booked.0;
    (requested > ALLOCATABLE).then(|| {
        format!(
            "pods \"cart\" is forbidden: node didn't have enough allocatable resources: \
             memory, requested: {requested}, allocatable: {ALLOCATABLE}"
        )
    })
}

/// Shows the policy `pod`, then a burst past its limit, and returns the Events.
async fn burst(cluster: &Cluster, pod: &Value, setup: Setup) -> Vec<Reason> {
    let mut node = Node::new(Config {
        scope: setup.scope,
        ..Config::default()
    });
    let (view, roomy) = (view(pod), Bytes::mib(16_384));
    let uid = view.id.uid.clone();
    let sample = |pinned| {
        let run = RunSample {
            id: RunId("run-1".into()),
            limits: memlift_policy::Limits::plain(Bytes::mib(256)),
            usage: pinned,
            pinned,
            ..RunSample::default()
        };
        Input::PodSampled(
            uid.clone(),
            Reading::Sample(PodSample {
                runs: vec![run],
                ..PodSample::default()
            }),
        )
    };
    let script = [
        (
            Input::ApiServer(discover(&cluster.client()).await.unwrap()),
            1,
        ),
        (Input::Node(view_of_node(setup.node())), 1),
        (Input::Pod(Box::new(view)), 1),
        (Input::PodsListed(vec![uid.clone()]), 1),
        (sample(Bytes::mib(257)), 225),
    ];
    // A 422 counts as a refusal only once the pod has been read again.
    let afterwards = std::iter::repeat_n((Input::Timeout, 257), 20);
    let mut events = Vec::new();
    for (tick, (input, pinned)) in (1..).zip(script.into_iter().chain(afterwards)) {
        let now = Moment(Duration::from_millis(100) * tick);
        node.handle(now, input);
        while let Some(action) = node.poll_action() {
            match action {
                Action::SamplePod(_) => node.handle(now, sample(Bytes::mib(pinned))),
                Action::SampleNode => node.handle(
                    now,
                    Input::NodeSampled(NodeSample {
                        total: roomy,
                        available: roomy,
                        pods_limit: None,
                    }),
                ),
                Action::Call(pod, call) => {
                    let outcome = cluster.call(&pod, &call).await;
                    node.handle(
                        now,
                        Input::Reply {
                            pod: pod.uid,
                            call: call.kind(),
                            outcome,
                        },
                    );
                }
                Action::Event(_, event) => events.push(event.reason()),
                _ => {}
            }
        }
    }
    events
}

/// The limit that each resize asked for with the server's answer, and the Events.
async fn run(setup: Setup, pod: &Value) -> (Vec<(String, u16)>, Vec<Reason>) {
    let (cluster, server) = start(setup, pod);
    let events = tokio::time::timeout(Duration::from_secs(30), burst(&cluster, pod, setup))
        .await
        .unwrap();
    let resizes = server
        .exchanges()
        .into_iter()
        .filter(|exchange| exchange.call.starts_with(&format!("PATCH {CART}/resize")))
        .map(|resize| {
            let limit = &resize.body.as_array().unwrap().last().unwrap()["value"];
            (limit.as_str().unwrap().into(), resize.code.unwrap())
        });
    (resizes.collect(), events)
}

#[tokio::test]
async fn on_1_35_a_burst_gets_one_patch() {
    assert_eq!(
        run(release(35), &cart()).await,
        (vec![("2Gi".into(), 200)], vec![])
    );
}

#[tokio::test]
async fn on_1_36_a_403_for_more_than_the_node_has_is_followed_by_what_fits() {
    let (resizes, events) = run(release(36), &cart()).await;
    assert_eq!(resizes, [("2Gi".into(), 403), ("600Mi".into(), 200)]);
    assert_eq!(events, []);
}

#[tokio::test]
async fn pod_level_resources_are_resized_only_on_a_node_that_declares_the_feature() {
    let undeclared = Setup {
        gates: Gates::ApiServerOnly,
        ..release(36)
    };
    let pod = with_pod_level(sizes("256Mi", "256Mi"), json!({}));
    for setup in [release(35), undeclared] {
        assert_eq!(run(setup, &pod).await, (vec![], vec![Reason::NotProtected]));
    }
}

fn sizes(request: &str, limit: &str) -> Value {
    json!({"requests": {"memory": request}, "limits": {"memory": limit}})
}

/// With a ceiling of 2x.
fn with_pod_level(of_pod: Value, of_container: Value) -> Value {
    let mut pod = cart();
    pod["metadata"]["annotations"]["memlift.io/max"] = json!("2x");
    pod["spec"] =
        json!({"resources": of_pod, "containers": [{"name": "app", "resources": of_container}]});
    pod
}

#[tokio::test]
async fn pod_level_memory_moves_with_the_raise_in_one_valid_patch() {
    let (own, raised) = (sizes("256Mi", "256Mi"), sizes("512Mi", "512Mi"));
    let request = |size: &str| json!({"requests": {"memory": size}});
    let cpu = json!({"limits": {"cpu": "1"}});
    let cases = [
        [(own.clone(), json!({})), (raised.clone(), json!({}))],
        [
            (sizes("100Mi", "256Mi"), request("100Mi")),
            (sizes("356Mi", "512Mi"), request("100Mi")),
        ],
        [
            (sizes("256Mi", "300Mi"), own.clone()),
            (sizes("512Mi", "556Mi"), raised.clone()),
        ],
        [
            (request("256Mi"), own.clone()),
            (request("512Mi"), raised.clone()),
        ],
        [(cpu.clone(), own), (cpu, raised)],
    ];
    for [before, after] in cases {
        let pod = with_pod_level(before.0, before.1);
        let (cluster, server) = start(release(36), &pod);
        assert_eq!(burst(&cluster, &pod, release(36)).await, []);
        assert_eq!(
            server.object(CART)["spec"],
            with_pod_level(after.0, after.1)["spec"]
        );
    }
}

#[tokio::test]
async fn its_own_pod_level_raise_is_not_taken_for_someone_elses() {
    for of_container in [json!({}), sizes("256Mi", "256Mi")] {
        let pod = with_pod_level(sizes("256Mi", "256Mi"), of_container);
        let pod = created_by("kubectl", pod);
        let (cluster, server) = start(release(36), &pod);
        assert_eq!(burst(&cluster, &pod, release(36)).await, []);

        let raised = server.object(CART);
        assert_eq!(raised["spec"]["resources"], sizes("512Mi", "512Mi"));
        let entries = raised["metadata"]["managedFields"].as_array().unwrap();
        let owns_it = |entry: &&Value| {
            entry["fieldsV1"]["f:spec"]["f:resources"]["f:limits"]["f:memory"].is_object()
        };
        let owners = entries.iter().filter(owns_it).map(|it| &it["manager"]);
        assert_eq!(Vec::from_iter(owners), ["kubectl"]);

        let stored = Baselines::parse(&view(&raised).annotations[BASELINE_KEY]).unwrap();
        assert_eq!(stored.pod.unwrap().limit, Bytes::mib(256));
        // As the next agent finds it.
        let app = &appraise(view(&raised), Config::default())
            .unwrap()
            .containers[0];
        assert_eq!(
            (app.baseline, app.ceiling),
            (Bytes::mib(256), Some(Bytes::mib(512)))
        );
    }
}

#[tokio::test]
async fn a_resize_takes_over_a_containers_memory_fields() {
    let pod = created_by("kubectl", cart());
    let (cluster, server) = start(release(35), &pod);
    burst(&cluster, &pod, release(35)).await;
    let owners = [pod, server.object(CART)].map(|pod| {
        let view = view(&pod);
        let memory = view.containers[0].memory.as_ref().unwrap();
        (memory.limit_owner, view.baseline_owner)
    });
    assert_eq!(
        owners,
        [
            (Owner::Other, Owner::Nobody),
            (Owner::Memlift, Owner::Memlift)
        ]
    );
}

#[tokio::test]
async fn a_container_that_a_pod_level_resize_would_restart_rules_out_its_siblings() {
    let mut pod = with_pod_level(sizes("256Mi", "300Mi"), sizes("256Mi", "256Mi"));
    let restarts = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let containers = pod["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "touchy", "resizePolicy": restarts}));
    assert_eq!(
        run(release(36), &pod).await,
        (vec![], vec![Reason::NotProtected])
    );
}

#[test]
fn the_fix_for_138760_is_told_by_the_kubelets_patch_release() {
    let is_fixed = |release: &str| {
        let mut node = self::release(34).node();
        node["status"]["nodeInfo"]["kubeletVersion"] = json!(release);
        view_of_node(node).features.pod_cgroup == PodCgroupUpdate::Always
    };
    let fixed = [
        "v1.35.9",
        "v1.35.10-eks-a737599",
        "v1.36.4+k3s1",
        "v1.37.0",
        "v1.38.1",
    ];
    assert!(fixed.into_iter().all(is_fixed));
    assert!(
        !["v1.34.12", "v1.35.8-gke.9", "v1.36.3"]
            .into_iter()
            .any(is_fixed)
    );
}

/// `app` is a plain init container, and runs.
fn initializing() -> Value {
    let mut pod = cart();
    pod["spec"] = json!({"initContainers": [container("app", "256Mi")], "containers": [container("main", "64Mi")]});
    pod["status"]["initContainerStatuses"] = pod["status"]["containerStatuses"].take();
    pod
}

#[tokio::test]
async fn an_init_container_is_raised_only_on_a_node_that_declares_the_feature() {
    let raised = run(release(36), &initializing()).await;
    let resizes = vec![("2Gi".into(), 403), ("600Mi".into(), 200)];
    assert_eq!(raised, (resizes, vec![]));
    let undeclared = Setup {
        gates: Gates::ApiServerOnly,
        ..release(36)
    };
    for setup in [release(35), undeclared] {
        assert_eq!(run(setup, &initializing()).await, (vec![], vec![]));
    }
}

#[tokio::test]
async fn an_api_server_that_refuses_what_the_node_declares_is_reported() {
    let setup = Setup {
        gates: Gates::NodeOnly,
        ..release(36)
    };
    let (resizes, events) = run(setup, &initializing()).await;
    assert!(resizes.iter().all(|(_, code)| *code == 422), "{resizes:?}");
    assert_eq!(events, [Reason::ResizeRefused]);
}

#[tokio::test]
async fn an_init_container_that_an_annotation_names_is_told_if_it_cannot_be_resized() {
    let mut pod = initializing();
    pod["metadata"]["annotations"]["app.memlift.io/max"] = json!("2x");
    assert_eq!(
        run(release(35), &pod).await,
        (vec![], vec![Reason::NotProtected])
    );
    assert_eq!(
        run(release(36), &pod).await,
        (vec![("512Mi".into(), 200)], vec![])
    );
}

#[test]
fn from_1_37_a_node_need_not_declare_that_it_resizes_init_containers() {
    let silent = Setup {
        gates: Gates::Off,
        ..release(37)
    };
    assert_eq!(
        view_of_node(silent.node()).features.plain_init,
        Resizable::Yes
    );
}

#[test]
fn a_node_opts_out_of_preemption_with_any_entry() {
    let cases = [
        (json!([]), Preemption::Possible),
        (json!(["example.com/ops"]), Preemption::Off),
    ];
    for (owners, expected) in cases {
        let mut node = release(37).node();
        node["spec"] = json!({"podPreemptionPolicy": {"disableResizePreemption": owners}});
        assert_eq!(view_of_node(node).features.preemption, expected);
    }
}

#[tokio::test]
async fn the_sidecar_sends_no_raise_that_could_preempt() {
    let cases = [
        (37, 1000, "PreemptLowerPriority", false),
        (37, 1000, "Never", true),
        (37, 0, "PreemptLowerPriority", true),
        (36, 1000, "PreemptLowerPriority", true),
    ];
    for case @ (minor, priority, policy, is_protected) in cases {
        let mut pod = cart();
        pod["spec"]["priority"] = json!(priority);
        pod["spec"]["preemptionPolicy"] = json!(policy);
        let sidecar = Setup {
            scope: Scope::Pod,
            ..release(minor)
        };
        let (resizes, events) = run(sidecar, &pod).await;
        assert_eq!(resizes.is_empty(), !is_protected, "{case:?}");
        assert_eq!(events == [Reason::NotProtected], !is_protected, "{case:?}");
    }
}

#[tokio::test]
async fn without_pods_resize_nothing_is_written_and_the_pod_is_told() {
    let (cluster, server) = start(release(32), &cart());
    assert_eq!(
        burst(&cluster, &cart(), release(32)).await,
        [Reason::NotProtected]
    );
    assert_eq!(server.object(CART), cart());
}

#[tokio::test]
async fn a_patch_lands_neither_on_a_successor_nor_over_someone_elses_change() {
    let view = view(&cart());
    let (app, memory) = (
        &view.containers[0],
        view.containers[0].memory.as_ref().unwrap(),
    );
    let raise = ApiCall::Resize(vec![Step::new(
        app,
        memory,
        memory.resources.moved_to(Bytes::mib(512)),
    )]);
    let (mut successor, mut resized) = (cart(), cart());
    successor["metadata"]["uid"] = json!("uid-2");
    resized["spec"]["containers"][0] = container("app", "300Mi");
    for (pod, is_gone) in [(successor, true), (resized, false)] {
        let (cluster, server) = start(release(35), &pod);
        assert!(matches!(
            cluster.call(&view.id, &raise).await,
            Outcome::Invalid(_)
        ));
        assert_eq!(
            matches!(cluster.call(&view.id, &ApiCall::Fetch).await, Outcome::Gone),
            is_gone
        );
        assert_eq!(server.object(CART), pod);
    }
}
