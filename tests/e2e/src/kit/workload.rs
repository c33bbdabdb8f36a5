//! Builds the pods that scenarios run.

use serde_json::{Value, json};

/// The usual container's name.
pub const APP: &str = "app";

/// The step that takes a 256Mi container to 95%: past the tripwire, but short of the limit.
pub const PEAK: &str = "anon:243";

/// The step that takes a 256Mi container past its limit, but not through the margin.
pub const BURST: &str = "anon:300";

/// The default `memlift.io/hold`, in seconds.
pub const HOLD: u32 = 10;

/// A second burst waits for the kubelet. This is just under the 45 s that memlift gives it.
const PATIENT_HOLD: u32 = 40;

pub const HOG: &str = "lab.invalid/hog:1";

#[derive(Clone)]
pub struct Container(pub Value);

impl Container {
    /// Runs `steps` (see `tests/lab/hog.c`) with a request and limit of 256Mi. Each step `gate`
    /// waits for [`Pod::open_gate`](super::pod::Pod::open_gate).
    pub fn hog(name: &str, steps: &str) -> Self {
        Self::new(name, HOG, json!(hog_command(steps, &mut 0)))
    }

    /// Each start of the container runs the next of `runs`, and the last is repeated. Gates are
    /// counted across all of them.
    pub fn hog_by_run(name: &str, runs: &[&str]) -> Self {
        let (mut script, mut gates) = (String::new(), 0);
        for (number, steps) in (1..).zip(runs) {
            if number < runs.len() {
                script += &format!("mkdir /lab/$POD_UID-{name}-{number} && ");
            }
            script += &format!("exec {}\n", hog_command(steps, &mut gates).join(" "));
        }
        Self::new(name, HOG, json!(["sh", "-c", script]))
    }

    /// Any other program can wait for the file `/lab/$POD_UID-<gate>`, and report with
    /// `echo "$HOG_NAME done" >"$HOG_REPORT"`.
    pub fn new(name: &str, image: &str, command: Value) -> Self {
        let container = json!({
            "name": name,
            "image": image,
            "imagePullPolicy": "Never",
            "command": command,
            "env": [
                {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
                {"name": "HOG_NAME", "value": format!("$(POD_UID)/{name}")},
                {"name": "HOG_REPORT", "value": "/lab/reports"},
            ],
            "volumeMounts": [{"name": "lab", "mountPath": "/lab"}],
        });
        Self(container).memory("256Mi", "256Mi")
    }

    pub fn memory(self, request: &str, limit: &str) -> Self {
        self.set(
            "resources",
            json!({"requests": {"memory": request}, "limits": {"memory": limit}}),
        )
    }

    pub fn set(mut self, field: &str, value: Value) -> Self {
        self.0[field] = value;
        self
    }
}

#[derive(Clone)]
pub struct Workload(pub Value);

impl Workload {
    /// A pod that has not opted in and is never restarted.
    pub fn new(name: &str, containers: impl IntoIterator<Item = Container>) -> Self {
        Self(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {
                "containers": containers.into_iter().map(|container| container.0).collect::<Vec<_>>(),
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 1,
                "volumes": [{"name": "lab", "hostPath": {"path": "/run/lab"}}],
                // A network of its own and a token would double a pod's start on an emulated CPU.
                "hostNetwork": true,
                "automountServiceAccountToken": false,
            },
        }))
    }

    /// One 256Mi container, [`APP`], that runs `steps`.
    pub fn hog(name: &str, steps: &str) -> Self {
        Self::new(name, [Container::hog(APP, steps)])
    }

    /// One container, with a request and limit of 128Mi.
    pub fn small(name: &str, container: Container) -> Self {
        Self::new(name, [container.memory("128Mi", "128Mi")])
    }

    /// Books `bytes` on the node and uses none of them.
    pub fn ballast(bytes: u64) -> Self {
        let resources = json!({"requests": {"memory": bytes.to_string()}});
        Self::new(
            "ballast",
            [Container::hog(APP, "").set("resources", resources)],
        )
    }

    /// Opts in, with `max` as the ceiling, and a hold that a busy emulated kubelet cannot outlast.
    /// A scenario about the end of a hold sets its own.
    pub fn protect(self, max: &str) -> Self {
        self.annotate("memlift.io/enabled", "true")
            .annotate("memlift.io/max", max)
            .hold(PATIENT_HOLD)
    }

    pub fn hold(self, seconds: u32) -> Self {
        self.annotate("memlift.io/hold", &format!("{seconds}s"))
    }

    /// The same pod without its annotations.
    pub fn control(&self) -> Self {
        let mut control = self.clone();
        control.0["metadata"] = json!({"name": "control"});
        control
    }

    pub fn named(mut self, name: &str) -> Self {
        self.0["metadata"]["name"] = name.into();
        self
    }

    pub fn with(mut self, container: Container) -> Self {
        push(&mut self.0["spec"]["containers"], container.0);
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// Sets a field of the pod's spec.
    pub fn set(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    /// Mounts this `emptyDir` at `/scratch` in the first container.
    pub fn scratch(mut self, empty_dir: Value) -> Self {
        let spec = &mut self.0["spec"];
        push(
            &mut spec["volumes"],
            json!({"name": "scratch", "emptyDir": empty_dir}),
        );
        push(
            &mut spec["containers"][0]["volumeMounts"],
            json!({"name": "scratch", "mountPath": "/scratch"}),
        );
        self
    }
}

fn hog_command(steps: &str, gates: &mut u32) -> Vec<String> {
    let steps = steps.split_whitespace().map(|step| {
        if step != "gate" {
            return step.to_owned();
        }
        *gates += 1;
        format!("gate:/lab/$(POD_UID)-{gates}")
    });
    std::iter::once("hog".to_owned()).chain(steps).collect()
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut()
        .expect("the builder starts every list")
        .push(item);
}
