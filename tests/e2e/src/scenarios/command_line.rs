//! `status`, `explain` and `doctor`, run from the host with the binary that `make build` built.

use std::process::Command;

use crate::kit::clock::retry;
use crate::kit::command;
use crate::kit::pod_state::{items, text};
use crate::kit::prelude::*;

/// One story, because starting pods and installing cost more than all of its checks.
pub fn commands_tell_the_truth_as_an_install_works_breaks_and_goes(cx: &Context) -> Result<()> {
    new_install_has_room(cx).context("doctor before any pod has opted in")?;
    let [saved, killed] = cx.start([
        Workload::hog("saved", "gate anon:400").protect("2x"),
        Workload::hog("killed", "gate anon:1200").protect("2x"),
    ])?;
    saved.open_gate(1)?;
    expect::saved(cx, &saved, APP)?;
    killed.open_gate(1)?;
    expect::oom_killed(&killed, APP)?;
    expect::event(&killed, "MemoryOOMKilled")?;

    status_shows_usage(cx).context("status with the agent up")?;
    explain_tells_a_rescue_from_a_kill(cx).context("explain")?;
    expect_findings(cx, &[]).context("doctor on a healthy lab")?;

    break_install(cx)?;
    let broken = [
        "problem pod-security",
        "problem rbac",
        "warning admission-policy",
    ];
    expect_findings(cx, &broken).context("doctor on a broken install")?;

    cx.mend()?;
    status_works_from_pods_alone(cx).context("status without an agent")?;
    expect_findings(cx, &["unknown agents"]).context("doctor before the install")
}

pub fn doctor_names_what_an_old_cluster_lacks(cx: &Context) -> Result<()> {
    cx.arrive();
    let (found, code) = doctor(cx)?;
    for check in ["version", "resize", "kubelet", "agents"] {
        ensure!(
            found.contains(&format!("problem {check}")),
            "no problem with {check} among {found:?}"
        );
    }
    ensure!(code == "1", "doctor exited with {code}");
    Ok(())
}

/// Returns the output and the exit code.
pub(super) fn memlift(cx: &Context, words: &str) -> Result<(String, String)> {
    let binary = std::env::current_exe()?.with_file_name("memlift");
    ensure!(
        binary.exists(),
        "{} is missing: run `make build`",
        binary.display()
    );
    let mut shell = Command::new("sh");
    // 1 is doctor's verdict, and any higher code a failure.
    shell.args([
        "-c",
        r#""$@"; code=$?; printf '\n%s' $code; [ $code -le 1 ]"#,
        "sh",
    ]);
    shell.arg(binary).args(words.split(' '));
    shell
        .arg("--kubeconfig")
        .arg(cx.cluster.lab.file("admin.kubeconfig"));
    let output = command::run(shell.env_clear(), "", 60, &|_| ())?;
    let (output, code) = output.rsplit_once('\n').context("no exit code")?;
    Ok((output.to_owned(), code.to_owned()))
}

pub(super) fn in_namespace(cx: &Context, words: &str) -> Result<String> {
    Ok(memlift(cx, &format!("{words} -n {}", cx.namespace))?.0)
}

fn new_install_has_room(cx: &Context) -> Result<()> {
    // An agent that has seen an earlier wave's pods may remember the room that they had.
    cx.agent.replace_pod()?;
    expect_findings(cx, &[])?;
    retry("the agent to report room", 10, || {
        let state = cx.agent.state()?;
        ensure!(state["room"].as_u64() > Some(GIB), "it reports {state}");
        Ok(())
    })
}

/// The row of the pod `saved`, by the table's headings.
fn status(cx: &Context) -> Result<Value> {
    let table = in_namespace(cx, "status -o wide")?;
    let headings = table.lines().next().unwrap_or_default().split_whitespace();
    let row = table.lines().find(|line| line.starts_with("saved "));
    let cells = row
        .with_context(|| format!("no row for the pod in:\n{table}"))?
        .split_whitespace();
    let row: Value = headings.zip(cells).collect();
    ensure!(
        row["BASELINE"] == "256Mi" && row["LIMIT"] != "256Mi" && row["CEILING"] == "512Mi",
        "wrong sizes in {row}"
    );
    Ok(row)
}

fn status_shows_usage(cx: &Context) -> Result<()> {
    retry("the agent to have sampled the peak", 20, || {
        let row = status(cx)?;
        let peak: u64 = text(&row["PEAK"])
            .trim_end_matches("Mi")
            .parse()
            .with_context(|| row.to_string())?;
        ensure!(peak >= 400, "the peak is too low in {row}");
        ensure!(
            ["HELD", "USED", "STALLED", "SUGGESTED"]
                .iter()
                .all(|column| row[column] != "-"),
            "usage is missing in {row}"
        );
        // Its limit is at the ceiling, but its usage is not.
        ensure!(row["STATE"] == "raised", "wrong state in {row}");
        Ok(())
    })
}

fn status_works_from_pods_alone(cx: &Context) -> Result<()> {
    let row = status(cx)?;
    ensure!(
        row["STATE"] == "no-agent" && row["PEAK"] == "-",
        "it shows {row}"
    );
    Ok(())
}

fn explain_tells_a_rescue_from_a_kill(cx: &Context) -> Result<()> {
    let rescue = in_namespace(cx, "explain pod/saved")?;
    ensure!(
        rescue.contains("Raised the memory limit")
            && rescue.contains("It was held for")
            && rescue.contains("for its last raise")
            && !rescue.contains("MemoryAtCeiling")
            && rescue.contains("outgrown the 256Mi")
            && !rescue.contains("killed"),
        "of the saved pod it says:\n{rescue}"
    );
    let kill: Value = serde_json::from_str(&in_namespace(cx, "explain killed -o json")?)?;
    ensure!(
        kill["deaths"][0]["cause"] == "limit"
            && items(&kill["timeline"])
                .any(|entry| text(&entry["message"]).contains("OOM-killed at its limit of")),
        "of the killed pod it says {kill:#}"
    );
    Ok(())
}

/// Each finding but the good ones, as `level check`, and the exit code.
fn doctor(cx: &Context) -> Result<(Vec<String>, String)> {
    let (output, code) = memlift(cx, "doctor -o json")?;
    let report: Value = serde_json::from_str(&output)?;
    let found = items(&report["findings"])
        .filter(|finding| finding["level"] != "ok")
        // Earlier scenarios may have crashed the agent on purpose.
        .filter(|finding| !text(&finding["message"]).contains("has restarted"))
        .map(|finding| format!("{} {}", text(&finding["level"]), text(&finding["check"])));
    Ok((found.collect(), code))
}

/// The API server's authorizer takes a moment to see a change.
fn expect_findings(cx: &Context, expected: &[&str]) -> Result<()> {
    let has_problem = expected
        .iter()
        .any(|finding| finding.starts_with("problem"));
    retry(&format!("doctor to find {expected:?}"), 15, || {
        let (found, code) = doctor(cx)?;
        ensure!(found == expected, "it says:\n{}", memlift(cx, "doctor")?.0);
        ensure!(
            code == if has_problem { "1" } else { "0" },
            "it exited with {code}"
        );
        Ok(())
    })
}

/// Mending uninstalls what is left, and the runner installs afresh.
fn break_install(cx: &Context) -> Result<()> {
    let enforce = |cx: &Context, level: Value| {
        let patch = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
        cx.cluster
            .api
            .patch("/api/v1/namespaces/memlift", &patch)
            .map(drop)
    };
    cx.defer(faults::uninstall);
    cx.defer(move |cx| enforce(cx, Value::Null));
    enforce(cx, "baseline".into())?;
    let (api, role) = (
        &cx.cluster.api,
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/memlift",
    );
    let whole = api.get(role)?;
    let rules: Vec<&Value> = items(&whole["rules"])
        .filter(|rule| rule["resources"][0] != "pods/resize")
        .collect();
    api.patch(role, &json!({"rules": rules}))?;
    api.delete("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/memlift")
}
