//! Ways to break the lab. Each lasts until [`Context::mend`], or the end of the scenario.
//! A scenario that breaks something shared needs a wave to itself.

use std::process::Stdio;

use anyhow::{Result, ensure};
use memlift_invariants::Agent;
use serde_json::{Value, json};

use super::api::NODE;
use super::clock::{observe_for, retry, wait_until};
use super::command::Process;
use super::context::Context;
use super::lab::Variant;
use super::pod::Pod;
use super::pod_state::text;
use super::workload::Workload;

fn break_with(cx: &Context, fault: &[&str], cure: &'static [&'static str]) -> Result<()> {
    cx.defer(move |cx| cx.cluster.lab.run(cure).map(drop));
    cx.cluster.lab.run(fault).map(drop)
}

fn declare_api_unusable(cx: &Context) {
    cx.declare_for_all(|seen| seen.faults.api_unusable = true);
    cx.defer(|cx| {
        cx.declare_for_all(|seen| seen.faults.api_unusable = false);
        Ok(())
    });
}

/// The processes of memlift's pod, looked up ahead so that a signal can be timed.
pub struct Processes {
    agent: u32,
    keeper: u32,
}

impl Processes {
    pub fn find(cx: &Context) -> Result<Self> {
        let pod = cx.agent.pod()?;
        Ok(Self {
            agent: pod.pid("agent")?,
            keeper: pod.pid("keeper")?,
        })
    }

    pub fn stop_agent(&self, cx: &Context) -> Result<()> {
        let resume = format!("kill -CONT {}", self.agent);
        cx.defer(move |cx| {
            cx.declare_for_all(|seen| seen.faults.agent = Agent::Running);
            cx.cluster.lab.ssh(&resume).map(drop)
        });
        signal(cx, Agent::Stopped, &format!("kill -STOP {}", self.agent))
    }

    /// Runs `work` while agent and keeper stand still. The kernel then catches a container and
    /// keeps it, and no resize goes out, however long `work` takes.
    pub fn paused(&self, cx: &Context, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (lab, Self { agent, keeper }) = (&cx.cluster.lab, self);
        cx.declare_for_all(|seen| seen.faults.agent = Agent::DownWithKeeper);
        lab.ssh(&format!("kill -STOP {keeper} {agent}"))?;
        let worked = work();
        // The agent must renew its lease first, or the keeper would end the hold.
        let resumed = lab.ssh(&format!("kill -CONT {agent}")).and_then(|_| {
            cx.declare_for_all(|seen| seen.faults.agent = Agent::Running);
            // The engine itself answers this, so it has run by then.
            cx.agent.state().map(drop)
        });
        lab.ssh(&format!("kill -CONT {keeper}"))?;
        worked.and(resumed)
    }

    /// The kubelet restarts it. [`await_restart`] ends this fault.
    pub fn kill_agent(&self, cx: &Context) -> Result<()> {
        signal(cx, Agent::Down, &format!("kill -KILL {}", self.agent))
    }

    /// Returns once the kubelet has restarted it.
    pub fn kill_keeper(&self, cx: &Context) -> Result<()> {
        signal(cx, Agent::Running, &format!("kill -KILL {}", self.keeper))?;
        let pod = cx.agent.pod()?;
        wait_until("the keeper to restart", 120, || {
            pod.state().restarts("keeper") > 0
        })?;
        cx.agent.wait_until_ready().map(drop)
    }

    /// The kubelet restarts them. [`await_restart`] ends this fault.
    pub fn kill_both(&self, cx: &Context) -> Result<()> {
        signal(
            cx,
            Agent::DownWithKeeper,
            &format!("kill -KILL {} {}", self.keeper, self.agent),
        )
    }
}

fn signal(cx: &Context, state: Agent, command: &str) -> Result<()> {
    cx.expects_crash.set(true);
    cx.declare_for_all(move |seen| seen.faults.agent = state);
    cx.cluster.lab.ssh(command).map(drop)
}

/// Waits until an agent that was killed runs again and is Ready.
pub fn await_restart(cx: &Context) -> Result<()> {
    let pod = cx.agent.pod()?;
    wait_until("the agent to restart", 120, || {
        pod.state().restarts("agent") > 0
    })?;
    cx.declare_for_all(|seen| seen.faults.agent = Agent::Running);
    cx.agent.wait_until_ready().map(drop)
}

pub fn uninstall(cx: &Context) -> Result<()> {
    cx.expects_crash.set(true);
    cx.agent.uninstall()?;
    cx.declare_for_all(|seen| seen.faults.agent = Agent::Down);
    Ok(())
}

/// Connections stay open, and nothing answers.
pub fn freeze_api_server(cx: &Context) -> Result<()> {
    declare_api_unusable(cx);
    break_with(cx, &["api", "freeze"], &["api", "thaw"])
}

pub fn stop_api_server(cx: &Context) -> Result<()> {
    declare_api_unusable(cx);
    break_with(cx, &["api", "stop"], &["api", "start"])
}

/// Resizes are accepted and never applied, and no container is restarted.
pub fn freeze_kubelet(cx: &Context) -> Result<()> {
    break_with(
        cx,
        &["ssh", "systemctl kill -s STOP kubelet"],
        &["ssh", "systemctl kill -s CONT kubelet"],
    )
}

pub fn stop_kubelet(cx: &Context) -> Result<()> {
    break_with(
        cx,
        &["ssh", "systemctl stop kubelet"],
        &["ssh", "systemctl start kubelet"],
    )
}

/// A reload only marks each cgroup for a rewrite. That comes when a unit beside it next starts or
/// stops, so this starts one beside the Burstable pods.
pub fn reload_systemd(cx: &Context) -> Result<()> {
    let lab = &cx.cluster.lab;
    lab.ssh("systemctl daemon-reload")?;
    if lab.variant != Variant::CGROUPFS {
        lab.ssh("systemd-run --quiet --wait --collect --slice kubepods-burstable.slice true")?;
    }
    cx.cluster.probe.catch_up()
}

/// Containers keep running under their shims.
pub fn stop_containerd(cx: &Context) -> Result<()> {
    break_with(
        cx,
        &["ssh", "systemctl stop containerd"],
        &["ssh", "systemctl start containerd"],
    )
}

/// Creates a cluster-wide object for the length of the scenario.
pub fn install(cx: &Context, collection: &str, object: &Value) -> Result<()> {
    let created = cx.cluster.api.create(collection, object)?;
    let path = format!("{collection}/{}", text(&created["metadata"]["name"]));
    cx.defer(move |cx| cx.cluster.api.delete(&path));
    Ok(())
}

/// Makes the API server answer 429 to the agent, for up to a minute.
pub fn throttle_agent(cx: &Context) -> Result<()> {
    const GROUP: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";
    const AS_NEIGHBOUR: &str = "--as=system:serviceaccount:memlift:seat-filler";
    declare_api_unusable(cx);
    let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level =
        json!({"metadata": {"name": "throttled"}, "spec": {"type": "Limited", "limited": limited}});
    let schema = json!({"metadata": {"name": "throttled"}, "spec": {
        "matchingPrecedence": 2,
        "priorityLevelConfiguration": {"name": "throttled"},
        "rules": [{
            "subjects": [{"kind": "Group", "group": {"name": "system:serviceaccounts:memlift"}}],
            "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}],
        }],
    }});
    install(cx, &format!("{GROUP}/prioritylevelconfigurations"), &level)?;
    install(cx, &format!("{GROUP}/flowschemas"), &schema)?;

    // A level with no seats still serves one call at a time, so a call whose body never ends
    // takes that place. Any user may ask for a review of itself.
    let lab = &cx.cluster.lab;
    let review = [
        "kubectl",
        AS_NEIGHBOUR,
        "create",
        "--raw",
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        "-f",
        "-",
    ];
    let filler = retry("the API server to answer 429", 30, || {
        let filler = Process::spawn(
            lab.command(&review)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        )?;
        observe_for(2)?;
        let call = [
            "kubectl",
            AS_NEIGHBOUR,
            "get",
            "--raw",
            NODE,
            "--request-timeout=900ms",
            "-v=6",
        ];
        let answer = format!("{:?}", lab.run(&call));
        ensure!(
            answer.contains("429 Too Many Requests"),
            "it answered {answer}"
        );
        Ok(filler)
    })?;
    cx.defer(move |_| {
        drop(filler);
        Ok(())
    });
    Ok(())
}

/// Starts a pod whose node selector then stops matching, so that the kubelet defers its resizes.
pub fn start_with_resizes_deferred<'a>(cx: &Context<'a>, workload: Workload) -> Result<Pod<'a>> {
    let key = cx.namespace.clone();
    let label = |value: Value| {
        let patch = json!({"metadata": {"labels": {&key: value}}});
        cx.cluster.api.patch(NODE, &patch)?;
        // Nothing shows when the kubelet has seen the node's new labels.
        observe_for(3)
    };
    label("yes".into())?;
    let [pod] = cx.start([workload.set("nodeSelector", json!({&key: "yes"}))])?;
    label(Value::Null)?;
    Ok(pod)
}

/// Makes the Node claim `bytes` of allocatable memory, and keeps the kubelet from correcting it.
pub fn overstate_allocatable(cx: &Context, bytes: u64) -> Result<()> {
    const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
    let api = &cx.cluster.api;
    let status = format!("{NODE}/status");
    let memory = |bytes: u64| {
        let memory = json!({"memory": bytes.to_string()});
        json!({"status": {"allocatable": memory}})
    };
    let truth = memory(cx.cluster.allocatable()?);
    let path = status.clone();
    let restore = truth.clone();
    cx.defer(move |cx| {
        retry("the node's status to be writable", 30, || {
            cx.cluster.api.patch(&path, &restore)
        })
        .map(drop)
    });

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes/status"]});
    let expression =
        format!("quantity(dyn(object).status.allocatable.memory) == quantity('{bytes}')");
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": "overstated", "validationActions": ["Deny"]});
    for (kind, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        install(
            cx,
            &format!("{GROUP}/{kind}"),
            &json!({"metadata": {"name": "overstated"}, "spec": spec}),
        )?;
    }
    retry("the policy to take effect", 30, || {
        ensure!(
            api.patch(&format!("{status}?dryRun=All"), &truth).is_err(),
            "the truth is still accepted"
        );
        Ok(())
    })?;
    api.patch(&status, &memory(bytes)).map(drop)
}

/// Sets `memory.high` in a container's first run, without memlift's mark, as another tool would.
pub fn set_foreign_brake(cx: &Context, pod: &Pod, container: &str, bytes: u64) -> Result<()> {
    cx.cluster.lab.ssh(&format!(
        "echo {bytes} >{}/memory.high",
        pod.cgroup_dir(container)?
    ))?;
    cx.declare(pod, move |seen| {
        if let Some(cgroup) = seen.cgroup.as_mut().filter(|cgroup| cgroup.run == 0) {
            cgroup.own.foreign_high = Some(bytes);
        }
    });
    Ok(())
}
