//! The node under test, with a namespace of our own and a conductor on it.

pub mod conductor;
pub mod lab;
pub mod pods;
mod watch;

use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use memlift_e2e::kit::api::Api;
use memlift_e2e::kit::background::RUNTIME;
use memlift_e2e::kit::clock::{now, retry};
use memlift_e2e::kit::lab::Lab;
use serde_json::{Value, json};

use crate::options::Elsewhere;
use crate::stats::median;
use conductor::Conductor;
use watch::Watch;

pub const MIB: u64 = 1 << 20;
const NAMESPACE_PREFIX: &str = "memlift-bench-";

/// An API object that is deleted when this is dropped.
pub struct Owned(Rc<Api>, String);

impl Owned {
    pub fn create(api: &Rc<Api>, collection: &str, object: &Value) -> Result<Self> {
        let made = api.create(collection, object)?;
        Ok(Self(
            api.clone(),
            format!("{collection}/{}", text(&made["metadata"]["name"])),
        ))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Err(error) = self.0.delete(&self.1) {
            eprintln!("please delete {} yourself: {error:#}", self.1);
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub struct Site {
    pub api: Rc<Api>,
    pub node: String,
    pub namespace: String,
    pub conductor: Conductor,
    image: String,
    pub watch: Watch,
    _namespace: Owned,
    /// Last, so that it goes down after all that talks to it.
    lab: Option<Lab>,
}

impl Site {
    pub fn on_lab(lab: Lab) -> Result<Self> {
        lab::equip(&lab)?;
        let api = Rc::new(Api::connect(&lab.file("admin.kubeconfig"))?);
        let (namespace, owned) = make_namespace(&api)?;
        let mut conductor = lab.command(&["ssh", "bench-conductor", &namespace, "/sys/fs/cgroup"]);
        Ok(Self {
            conductor: Conductor::start(&mut conductor)?,
            watch: Watch::start(&api, &namespace),
            api,
            node: "lab".into(),
            namespace,
            image: lab::IMAGE.into(),
            _namespace: owned,
            lab: Some(lab),
        })
    }

    pub fn elsewhere(options: &Elsewhere) -> Result<Self> {
        let api = Rc::new(Api::connect(&options.kubeconfig)?);
        api.get(&format!("/api/v1/nodes/{}", options.node))?;
        let (namespace, owned) = make_namespace(&api)?;
        // The first conductor only waits on its stdin, to keep the container up for the second.
        let container = json!({
            "name": "conductor", "image": options.image, "stdin": true,
            "command": ["/bin/conductor", format!("{namespace}-idle"), "/cgroup"],
            "volumeMounts": [{"name": "cgroup", "mountPath": "/cgroup", "readOnly": true}],
        });
        let mut pod = pods::manifest("conductor", &options.node, vec![container]);
        pod["spec"]["volumes"] =
            json!([{"name": "cgroup", "hostPath": {"path": "/sys/fs/cgroup"}}]);
        let watch = Watch::start(&api, &namespace);
        api.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod)?;
        watch.wait_until_running("conductor")?;
        let mut kubectl = Command::new("kubectl");
        kubectl.arg("--kubeconfig").arg(&options.kubeconfig);
        kubectl.args([
            "exec",
            "-i",
            "-n",
            &namespace,
            "conductor",
            "--",
            "/bin/conductor",
            &namespace,
            "/cgroup",
        ]);
        Ok(Self {
            conductor: Conductor::start(&mut kubectl)?,
            watch,
            api,
            node: options.node.clone(),
            namespace,
            image: options.image.clone(),
            _namespace: owned,
            lab: None,
        })
    }

    pub fn lab(&self) -> Result<&Lab> {
        self.lab.as_ref().context("this needs the lab")
    }

    pub fn node_status(&self) -> Result<Value> {
        Ok(self.api.get(&format!("/api/v1/nodes/{}", self.node))?["status"].take())
    }

    /// Where and when, for the report.
    pub fn describe(&self) -> Result<String> {
        let status = self.node_status()?;
        let trips = (0..9)
            .map(|_| self.conductor.round_trip())
            .collect::<Result<Vec<_>>>()?;
        let emulated = !std::env::var("LAB_QEMU_CPU").is_ok_and(|cpu| cpu.contains("kvm"));
        let place = match self.lab {
            Some(_) if emulated => "the lab, whose CPU is emulated".into(),
            Some(_) => "the lab, on KVM".into(),
            None => format!("node {}", self.node),
        };
        let info = |key: &str| text(&status["nodeInfo"][key]);
        Ok(format!(
            "{} on {place}: kubelet {}, {}, Linux {}, {} CPUs, {} of memory; {:.1} ms to the node and back",
            humantime::format_rfc3339_seconds(SystemTime::now()),
            info("kubeletVersion"),
            info("containerRuntimeVersion"),
            info("kernelVersion"),
            text(&status["capacity"]["cpu"]),
            text(&status["capacity"]["memory"]),
            median(&trips).unwrap_or_default() * 1e3,
        ))
    }

    pub fn agent_pod(&self) -> Result<Option<Value>> {
        let list = self.api.get(&format!(
            "/api/v1/pods?labelSelector=app.kubernetes.io%2Fname%3Dmemlift&fieldSelector=spec.nodeName%3D{}",
            self.node
        ))?;
        Ok(items(&list["items"]).first().cloned())
    }

    /// The agent's log since this run began.
    pub fn agent_log(&self) -> Result<String> {
        let pod = self
            .agent_pod()?
            .context("memlift has no pod on the node")?;
        self.get_text(&format!(
            "/api/v1/namespaces/{}/pods/{}/log?container=agent&sinceSeconds={}",
            text(&pod["metadata"]["namespace"]),
            text(&pod["metadata"]["name"]),
            now() as u64 + 60
        ))
    }

    pub fn get_text(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        let reply = async {
            let reply = self.api.client.request_text(request);
            anyhow::Ok(tokio::time::timeout(Duration::from_secs(30), reply).await??)
        };
        RUNTIME
            .block_on(reply)
            .with_context(|| format!("GET {path}"))
    }
}

fn make_namespace(api: &Rc<Api>) -> Result<(String, Owned)> {
    let name = format!("{NAMESPACE_PREFIX}{}", std::process::id());
    let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
    let owned = Owned::create(
        api,
        "/api/v1/namespaces",
        &json!({"metadata": {"name": name, "labels": labels}}),
    )?;
    // Pods are refused until it exists.
    retry("the namespace's service account", 60, || {
        api.get(&format!(
            "/api/v1/namespaces/{name}/serviceaccounts/default"
        ))
    })?;
    Ok((name, owned))
}
