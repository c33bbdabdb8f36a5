//! One version of a pod, as the API server sent it.

use std::sync::Arc;

use serde_json::Value;

use super::quantity::bytes;

#[derive(Clone, Debug)]
pub struct PodState(pub Arc<Value>);

/// How one run of a container ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    /// The runtime's id of the run; empty if the kubelet never found one.
    pub id: String,
    /// Such as `OOMKilled`.
    pub reason: String,
    pub exit_code: i64,
}

/// The items of a JSON array that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A JSON string that may be absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The `containerID` of a status or an ending, without the runtime's prefix.
fn run_id(object: &Value) -> Option<&str> {
    Some(object["containerID"].as_str()?.split_once("://")?.1)
}

impl PodState {
    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    /// The UID that the node uses, which differs for a static pod.
    pub fn uid_on_node(&self) -> &str {
        self.annotation("kubernetes.io/config.mirror")
            .unwrap_or(self.uid())
    }

    pub fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn has_ended(&self) -> bool {
        matches!(text(&self.0["status"]["phase"]), "Succeeded" | "Failed")
    }

    pub fn qos(&self) -> &str {
        text(&self.0["status"]["qosClass"])
    }

    /// Init containers first.
    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["spec"]["initContainers"]).chain(items(&self.0["spec"]["containers"]))
    }

    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        self.containers().map(|container| text(&container["name"]))
    }

    pub fn container(&self, name: &str) -> &Value {
        self.containers()
            .find(|container| container["name"] == name)
            .unwrap_or(&Value::Null)
    }

    /// 0 if the container has none.
    pub fn request(&self, container: &str) -> u64 {
        bytes(&self.container(container)["resources"]["requests"]["memory"]).unwrap_or(0)
    }

    /// 0 if the container has none.
    pub fn limit(&self, container: &str) -> u64 {
        bytes(&self.container(container)["resources"]["limits"]["memory"]).unwrap_or(0)
    }

    /// What the scheduler counts: the most that the pod requests at any step of its life.
    pub fn booked(&self) -> u64 {
        let request = |container: &Value| self.request(text(&container["name"]));
        let (mut sidecars, mut during_init) = (0, 0);
        for init in items(&self.0["spec"]["initContainers"]) {
            during_init = during_init.max(sidecars + request(init));
            if init["restartPolicy"] == "Always" {
                sidecars += request(init);
            }
        }
        let running: u64 = items(&self.0["spec"]["containers"]).map(request).sum();
        during_init.max(sidecars + running)
    }

    pub fn status(&self, container: &str) -> &Value {
        let status = &self.0["status"];
        let mut all =
            items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        all.find(|status| status["name"] == container)
            .unwrap_or(&Value::Null)
    }

    /// The runtime's id of the container's latest run.
    pub fn container_id(&self, container: &str) -> Option<&str> {
        run_id(self.status(container))
    }

    pub fn restarts(&self, container: &str) -> u64 {
        self.status(container)["restartCount"].as_u64().unwrap_or(0)
    }

    /// The ended runs that this version names, oldest first.
    fn endings(&self, container: &str) -> impl Iterator<Item = Ending> {
        let status = self.status(container);
        ["lastState", "state"].into_iter().filter_map(|key| {
            let end = &status[key]["terminated"];
            Some(Ending {
                id: run_id(end).unwrap_or_default().to_owned(),
                reason: text(&end["reason"]).to_owned(),
                exit_code: end["exitCode"].as_i64()?,
            })
        })
    }

    /// The reason, which may be empty, of a condition that holds.
    pub fn condition(&self, kind: &str) -> Option<&str> {
        condition(&self.0, kind)
    }
}

/// The reason of a pod's or a node's condition, if it holds.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    let mut conditions = items(&object["status"]["conditions"]);
    Some(text(
        &conditions.find(|c| c["type"] == kind && c["status"] == "True")?["reason"],
    ))
}

/// Every ending that any of a pod's `versions` names, oldest first. The latest alone will not do:
/// if the kubelet collects garbage while the next run is starting, `lastState` stays empty.
pub fn endings<'a>(versions: impl Iterator<Item = &'a PodState>, container: &str) -> Vec<Ending> {
    let mut all: Vec<Ending> = Vec::new();
    for ending in versions.flat_map(|state| state.endings(container)) {
        if !all.contains(&ending) {
            all.push(ending);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ending_counts_once_and_outlasts_the_status_that_named_it() {
        let ended = |id: &str, code: i64| {
            let id = format!("containerd://{id}");
            json!({"terminated": {"containerID": id, "reason": "Error", "exitCode": code}})
        };
        let versions = [
            (ended("one", 137), json!({})),
            (ended("two", 1), ended("one", 137)),
            (json!({"running": {}}), json!({})),
        ]
        .map(|(state, last)| {
            let status = json!({"name": "app", "state": state, "lastState": last});
            PodState(Arc::new(json!({"status": {"containerStatuses": [status]}})))
        });
        let found = endings(versions.iter(), "app");
        let found: Vec<_> = found.iter().map(|it| (&*it.id, it.exit_code)).collect();
        assert_eq!(found, [("one", 137), ("two", 1)]);
    }
}
