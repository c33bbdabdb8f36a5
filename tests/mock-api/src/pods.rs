//! Pods that the tests of several crates start from.

use serde_json::{Value, json};

use crate::managed_fields;

/// A running pod, `shop/cart`, whose container `app` has 256 MiB and a ceiling of 2 GiB.
pub fn cart() -> Value {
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

/// With the `managedFields` that its creation leaves.
pub fn created_by(manager: &str, mut pod: Value) -> Value {
    managed_fields::record(&Value::Null, &mut pod, manager, None);
    pod
}

pub fn container(name: &str, memory: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"memory": memory}, "limits": {"memory": memory}}})
}
