mod digests;
mod mock;
mod refusals;
mod versions;

use serde_json::{Value, json};

/// A running pod, `shop/cart`, whose container `app` has 256 MiB and a ceiling of 2 GiB.
fn cart() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "namespace": "shop", "name": "cart", "uid": "uid-1", "resourceVersion": "1", "generation": 1,
            "annotations": {"memlift.io/enabled": "true", "memlift.io/max": "8x"},
        },
        "spec": {"containers": [container("app", "256Mi")]},
        "status": {
            "phase": "Running", "observedGeneration": 1,
            "containerStatuses": [{
                "name": "app", "containerID": "containerd://run-1", "state": {"running": {}},
                "allocatedResources": {"memory": "256Mi"},
                "image": "", "imageID": "", "ready": true, "restartCount": 0,
            }],
        },
    })
}

fn container(name: &str, memory: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"memory": memory}, "limits": {"memory": memory}}})
}

fn view(pod: &Value) -> memlift_policy::PodView {
    super::digest::pod(&serde_json::from_value(pod.clone()).unwrap(), "memlift")
}
