//! Other people's limits on memory: what `doctor` and `status` say beforehand, and what then happens.

use memlift_invariants::Tolerances;

use super::command_line::{in_namespace, memlift};
use super::giving_back::returns_to_baseline;
use super::refusals::set_quota;
use crate::kit::clock::retry;
use crate::kit::context::LABEL;
use crate::kit::pod_state::{items, text};
use crate::kit::prelude::*;

/// The check's one warning about this namespace has all of `words`. With none, there is no warning.
fn doctor_says(cx: &Context, check: &str, words: &[&str]) -> Result<()> {
    retry(&format!("doctor to say {words:?} of {check}"), 30, || {
        let report: Value = serde_json::from_str(&memlift(cx, "doctor -o json")?.0)?;
        let is_here = |subject: &Value| text(subject).starts_with(&format!("{}/", cx.namespace));
        let found: Vec<String> = items(&report["findings"])
            .filter(|it| it["check"] == check && items(&it["subjects"]).any(is_here))
            .map(|it| format!("{} {} {}", it["level"], it["message"], it["cure"]))
            .collect();
        let is_expected =
            |it: &String| it.contains("warning") && words.iter().all(|word| it.contains(word));
        ensure!(
            found.len() == usize::from(!words.is_empty()) && found.iter().all(is_expected),
            "it says {found:?}"
        );
        Ok(())
    })
}

/// The pod's ceiling in MiB, its state, and why.
fn status(cx: &Context, pod: &Pod) -> Result<(u64, String, String)> {
    let report: Value = serde_json::from_str(&in_namespace(cx, "status -o json")?)?;
    let row = items(&report["containers"]).find(|row| row["pod"] == pod.original.name());
    let row = row.with_context(|| format!("no row for {pod} in {report}"))?;
    let ceiling = row["ceiling"].as_u64().unwrap_or_default() / MIB;
    Ok((
        ceiling,
        text(&row["state"]).into(),
        text(&row["why"]).into(),
    ))
}

fn bursting(name: &str) -> Workload {
    Workload::hog(name, &format!("gate {BURST} gate free")).protect("2x")
}

pub fn limit_range_shows_in_status_and_doctor_before_the_burst(cx: &Context) -> Result<()> {
    let limits = |max| json!({"limits": [{"type": "Container", "max": {"memory": max}}]});
    let (api, ranges) = (&cx.cluster.api, cx.collection("limitranges"));
    api.create(
        &ranges,
        &json!({"metadata": {"name": "memory"}, "spec": limits("256Mi")}),
    )?;
    let [stuck, short] = cx.start([bursting("stuck").hold(HOLD), bursting("short")])?;
    let (ceiling, state, why) = status(cx, &stuck)?;
    ensure!(
        (ceiling, &*state) == (256, "unprotected") && why.contains("LimitRange"),
        "status says {ceiling} {state}: {why}"
    );
    doctor_says(cx, "limit-range", &["can never be raised"])?;
    doctor_says(cx, "pod-admission", &[])?;
    let _turn = cx.turn()?;
    stuck.open_gate(1)?;
    expect::oom_killed(&stuck, APP)?;

    api.patch(
        &format!("{ranges}/memory"),
        &json!({"spec": limits("400Mi")}),
    )?;
    let (ceiling, state, _) = status(cx, &short)?;
    ensure!(
        (ceiling, &*state) == (400, "protected"),
        "status says {ceiling} {state}"
    );
    doctor_says(
        cx,
        "limit-range",
        &["at 400Mi, short of its ceiling of 512Mi"],
    )?;
    short.open_gate(1)?;
    expect::reaches(&short, APP, BURST)?;
    ensure!(
        expect::raised(&short, APP)? == 400 * MIB,
        "it got {}",
        short.story(APP)
    );
    Ok(())
}

pub fn quota_without_room_for_a_raise_and_a_surge_is_found_beforehand(cx: &Context) -> Result<()> {
    set_quota(cx, "600Mi")?;
    let mut template = bursting("web")
        .set("restartPolicy", "Always")
        .label(LABEL, "true")
        .0;
    template["metadata"]["name"].take();
    let spec = json!({
        "selector": {"matchLabels": {LABEL: "true"}},
        "template": {"metadata": template["metadata"], "spec": template["spec"]},
    });
    let (api, deployments) = (
        &cx.cluster.api,
        format!("/apis/apps/v1/namespaces/{}/deployments", cx.namespace),
    );
    let deployment = format!("{deployments}/web");
    api.create(
        &deployments,
        &json!({"metadata": {"name": "web"}, "spec": spec}),
    )?;
    let path = deployment.clone();
    cx.defer(move |cx| cx.cluster.api.delete(&path));
    let name = retry("the Deployment's pod", 60, || {
        let pods = api.get(&cx.collection("pods"))?;
        Ok(pods["items"][0]["metadata"]["name"]
            .as_str()
            .context("there is none")?
            .to_owned())
    })?;
    let pod = cx.find(&name)?;
    pod.wait_until_started()?;
    cx.arrive();
    expect::armed(&pod, APP)?;
    doctor_says(
        cx,
        "quota",
        &["a rollout of web needs 256Mi", "limits.memory to 768Mi"],
    )?;
    doctor_says(cx, "pod-admission", &[])?;

    let turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, BURST)?;
    expect::raised(&pod, APP)?;
    drop(turn);
    let surge = || {
        let pods = format!("{}?dryRun=All", cx.collection("pods"));
        api.create(&pods, &Workload::hog("surge", "").0)
    };
    let refusal = surge()
        .err()
        .context("the raise left room for another pod")?;
    ensure!(
        format!("{refusal:#}").contains("exceeded quota"),
        "{refusal:#}"
    );
    let quota = format!("{}/memory", cx.collection("resourcequotas"));
    api.patch(
        &quota,
        &json!({"spec": {"hard": {"limits.memory": "768Mi"}}}),
    )?;
    retry("the advised quota to admit another pod", 30, surge)?;
    doctor_says(cx, "quota", &[])
}

/// Caps limits in the scenario's namespace at 400Mi, on these `resources`.
fn cap_limits(cx: &Context, resources: &[&str]) -> Result<()> {
    const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
    let name = &cx.namespace;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": resources});
    let fits = "object.spec.containers.all(c, \
        !quantity(string(c.resources.limits.memory)).isGreaterThan(quantity('400Mi')))";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": fits, "message": "at most 400Mi"}],
    });
    let binding = json!({
        "policyName": name, "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}},
    });
    for (kind, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let object = json!({"metadata": {"name": name}, "spec": spec});
        cx.cluster
            .api
            .create(&format!("{ADMISSION}/{kind}"), &object)?;
        cx.defer(move |cx| {
            cx.cluster
                .api
                .delete(&format!("{ADMISSION}/{kind}/{}", cx.namespace))
        });
    }
    Ok(())
}

pub fn policy_that_misses_resizes_is_found_and_the_raise_goes_back(cx: &Context) -> Result<()> {
    cap_limits(cx, &["pods"])?;
    let steps = format!("gate {BURST} gate free gate {BURST}");
    let workload = Workload::hog("uneditable", &steps).protect("2x");
    let [pod] = cx.start([workload.annotate("memlift.io/lower-after", "never")])?;
    expect::armed(&pod, APP)?;
    doctor_says(
        cx,
        "pod-admission",
        &["lets a raise through", "cap", "to 400Mi"],
    )?;

    let turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, BURST)?;
    drop(turn);
    expect::event_saying(
        &pod,
        "NotProtected",
        &["refuses every edit", "at most 400Mi", "cap"],
    )?;
    cx.declare(&pod, |seen| seen.terms.protection = Protection::Withdrawn);
    ensure!(
        pod.annotate("edited", "once").is_err(),
        "the policy let an edit through"
    );
    let (_, state, why) = status(cx, &pod)?;
    ensure!(
        state == "unprotected" && why.contains("every edit"),
        "status says {state}: {why}"
    );

    pod.open_gate(2)?;
    returns_to_baseline(&pod)?;
    pod.annotate("edited", "once")?;
    // A kill any sooner would be blamed on the lowering.
    observe_for(Tolerances::LAB.aftermath.as_secs() as u32)?;
    let (_turn, limits) = (cx.turn()?, pod.limits(APP));
    pod.open_gate(3)?;
    expect::oom_killed(&pod, APP)?;
    cx.fact(pod.story(APP));
    ensure!(pod.limits(APP) == limits, "it was raised again");
    Ok(())
}

pub fn policy_that_matches_resizes_only_shortens_the_ceiling(cx: &Context) -> Result<()> {
    cap_limits(cx, &["pods", "pods/resize"])?;
    let [pod] = cx.start([bursting("capped")])?;
    doctor_says(cx, "pod-admission", &["stops raises at 400Mi"])?;
    pod.annotate("memlift.io/max", "400Mi")?;
    doctor_says(cx, "pod-admission", &[])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, BURST)?;
    expect::raised(&pod, APP)?;
    ensure!(pod.count("NotProtected") == 0, "{pod} was given up");
    pod.annotate("edited", "once")
}

/// The lab has no Kueue, so the pod brings its label along.
pub fn raise_of_a_pod_that_kueue_admitted_says_so(cx: &Context) -> Result<()> {
    let [pod] = cx.start([bursting("queued").label("kueue.x-k8s.io/podset", "main")])?;
    expect::armed(&pod, APP)?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::event_saying(&pod, "MemoryRaised", &["Kueue", "past its quota"])
}
