//! After a kill: who gets more memory, what the Event says, and how a crash loop ends.

use memlift_invariants::Agent;

use super::refusals::set_quota;
use crate::kit::prelude::*;

const KILLED: &str = "MemoryOOMKilled";

fn looping(steps: &str) -> Workload {
    Workload::small("looping", Container::hog(APP, steps)).set("restartPolicy", "Always")
}

fn without_brake(workload: Workload, max: &str) -> Workload {
    workload.protect(max).annotate("memlift.io/brake", "false")
}

/// Its first run bursts to `mib`, and later ones use nothing.
fn bursting_once(name: &str, mib: u32, limit: &str) -> Workload {
    let container = Container::hog_by_run(APP, &[&format!("gate anon:{mib}"), ""]);
    Workload::new(name, [container.memory("32Mi", limit)]).set("restartPolicy", "Always")
}

/// Sampling sees the burst too. A quota refuses its raise until the container has died, so that
/// only the kill is left to earn one.
fn earns_more(cx: &Context, pod: &Pod) -> Result<()> {
    expect::baseline_stored(pod)?;
    set_quota(cx, "32Mi")?;
    pod.open_gate(1)?;
    expect::event_saying(pod, KILLED, &["at its limit"])?;
    let quota = format!("{}/memory", cx.collection("resourcequotas"));
    cx.cluster.api.delete(&quota)?;
    expect::event_saying(pod, "MemoryRaised", &["it was OOM-killed"])?;
    let doubled = 2 * pod.original.limit(APP);
    wait_until("the limit to double", 60, || {
        pod.kernel(APP)
            .is_some_and(|it| it.own.max >= Some(doubled))
    })?;
    cx.fact(pod.story(APP));
    expect::spec_equals_kernel(pod)
}

pub fn kill_at_the_limit_earns_more(cx: &Context) -> Result<()> {
    let [pod] = cx.start([without_brake(bursting_once("killed", 400, "32Mi"), "8x")])?;
    earns_more(cx, &pod)
}

pub fn kill_that_a_restart_rule_answers_earns_more(cx: &Context) -> Result<()> {
    let rule = json!({"action": "Restart", "exitCodes": {"operator": "In", "values": [137]}});
    let container = Container::hog_by_run(APP, &["gate anon:400", ""])
        .memory("32Mi", "32Mi")
        .set("restartPolicy", "Never".into())
        .set("restartPolicyRules", json!([rule]));
    let [pod] = cx.start([without_brake(Workload::new("ruled", [container]), "8x")])?;
    earns_more(cx, &pod)
}

pub fn other_exits_137_earn_nothing(cx: &Context) -> Result<()> {
    let containers = [
        Container::hog_by_run("exits", &["gate exit:137", ""]),
        Container::hog("shot", ""),
    ];
    let workload = Workload::new("innocent", containers).set("restartPolicy", "Always");
    let [pod] = cx.start([workload.protect("4x")])?;
    expect::armed(&pod, "shot")?;
    pod.open_gate(1)?;
    cx.cluster
        .lab
        .ssh(&format!("kill -KILL {}", pod.pid("shot")?))?;
    for name in ["exits", "shot"] {
        wait_until(&format!("{name} to restart after 137"), 90, || {
            pod.state().restarts(name) > 0
                && pod.endings(name).iter().any(|end| end.exit_code == 137)
        })?;
    }
    observe_for(5)?;
    ensure!(pod.count(KILLED) == 0, "an exit was taken for an OOM kill");
    expect::never_resized(&pod)
}

/// The pod has been killed at least `kills` times and now runs through; the control does not.
fn loop_ends(cx: &Context, pod: &Pod, control: &Pod, kills: u64) -> Result<()> {
    let ended = wait_until("the crash loop to end", 100, || {
        !pod.reports(APP, "done").is_empty()
    });
    let runs = pod.reports(APP, "started").len() as u64;
    cx.fact(format!("{} in {runs} runs", pod.story(APP)));
    ended?;
    ensure!(runs > kills, "it never looped");
    wait_until("the status to show the run", 30, || {
        pod.kernel(APP).is_some()
    })?;
    expect::event(pod, KILLED)?;
    wait_until("the control to loop", 60, || {
        control.reports(APP, "started").len() > 1
    })?;
    expect::oom_killed(control, APP)
}

pub fn crash_loop_with_the_brake_off_ends(cx: &Context) -> Result<()> {
    let workload = looping("gate sleep:3 anon:300");
    let [control, pod] = cx.start([workload.control(), without_brake(workload, "6x")])?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::event_saying(&pod, KILLED, &["memlift.io/brake is false"])?;
    loop_ends(cx, &pod, &control, 1)
}

/// The raise goes out as the container dies, before the kubelet backs off.
pub fn crash_loop_in_the_first_instant_ends(cx: &Context) -> Result<()> {
    let workload = looping("anon:400");
    let [control, pod] = cx.start([workload.control(), without_brake(workload, "4x")])?;
    loop_ends(cx, &pod, &control, 1)
}

/// A raise in the back-off leaves the pod's cgroup small, and the repair has one short run to land in.
pub fn first_instant_loop_that_opts_in_during_its_back_off_ends(cx: &Context) -> Result<()> {
    let workload = without_brake(looping("anon:200"), "4x").annotate("memlift.io/enabled", "false");
    let [control, pod] = cx.start([workload.control(), workload])?;
    backs_off(&pod)?;
    pod.annotate("memlift.io/enabled", "true")?;
    loop_ends(cx, &pod, &control, 2)
}

pub fn crash_loop_from_before_the_install_ends(cx: &Context) -> Result<()> {
    faults::uninstall(cx)?;
    let workload = looping("anon:400");
    let [control, pod] = cx.start([workload.control(), workload.protect("4x")])?;
    backs_off(&pod)?;
    cx.declare_for_all(|seen| seen.faults.agent = Agent::Running);
    cx.agent.install(&[])?;
    loop_ends(cx, &pod, &control, 2)
}

/// The second run has ended, so the kubelet waits before the third.
fn backs_off(pod: &Pod) -> Result<()> {
    wait_until(&format!("{pod} to back off"), 90, || {
        let state = pod.state();
        state.restarts(APP) >= 1 && !state.status(APP)["state"]["running"].is_object()
    })
}

/// kubernetes#138760. The control shows that the kubelet still has the fault.
pub fn pod_cgroup_that_a_resize_left_small_is_repaired(cx: &Context) -> Result<()> {
    let runs = ["gate exit:1", "exit:1", "gate anon:180"];
    let workload = Workload::small("cramped", Container::hog_by_run(APP, &runs))
        .set("restartPolicy", "Always");
    let pods = cx.start([workload.control(), workload.protect("2x")])?;
    let larger = json!({"requests": {"memory": "256Mi"}, "limits": {"memory": "256Mi"}});
    pods.iter().try_for_each(|pod| pod.open_gate(1))?;
    for pod in &pods {
        backs_off(pod)?;
        pod.resize(APP, larger.clone())?;
    }
    for pod in &pods {
        expect::repeats(pod, APP, "started", 3)?;
        expect::kernel(pod, APP, "to run with the new limit", 30, |sample| {
            sample.own.max >= Some(256 * MIB)
        })?;
    }
    let [control, pod] = pods;
    ensure!(
        control
            .samples(APP)
            .iter()
            .any(|it| it.pod.max < it.own.max),
        "the kubelet did not leave the pod's cgroup small"
    );
    // The burst need not wait for the repair.
    expect::kernel(&pod, APP, "to have its pod's cgroup lifted", 15, |it| {
        it.pod.max > Some(255 * MIB)
    })?;
    pod.open_gate(2)?;
    expect::repeats(&pod, APP, "done", 1)?;
    expect::event_saying(&pod, "MemoryRaised", &["pod's cgroup"])?;
    expect::spec_equals_kernel(&pod)?;
    cx.fact(pod.story(APP));
    control.open_gate(2)?;
    wait_until("the control to die", 60, || control.kernel(APP).is_none())?;
    ensure!(
        control.reports(APP, "done").is_empty(),
        "the control had room"
    );
    // Nothing repairs the control, so it would never come to rest.
    control.delete()?;
    control.wait_until_gone()
}

fn doomed(name: &str, burst: &str) -> Workload {
    Workload::small(name, Container::hog(APP, &format!("gate {burst}")))
}

fn dies_and_is_told(cx: &Context, workload: Workload, words: &[&str]) -> Result<()> {
    let [pod] = cx.start([workload])?;
    let _turn = cx.turn()?;
    pod.open_gate(1)?;
    expect::oom_killed(&pod, APP)?;
    expect::event_saying(&pod, KILLED, words)
}

pub fn kill_at_the_ceiling_names_the_ceiling(cx: &Context) -> Result<()> {
    let workload = doomed("capped", "anon:400").protect("1.5x");
    dies_and_is_told(cx, workload, &["ceiling", "memlift.io/max"])
}

/// The kernel counts all who run out at once, and then kills them one by one.
pub fn siblings_that_die_together_do_not_blame_the_node(cx: &Context) -> Result<()> {
    const SIBLINGS: [&str; 4] = ["a", "b", "c", "d"];
    let sibling = |name: &str| Container::hog(name, "gate anon:400").memory("64Mi", "64Mi");
    let family = |name: &str| without_brake(Workload::new(name, SIBLINGS.map(sibling)), "1.1x");
    let pods = cx.start(["one", "two", "three"].map(family))?;
    pods.iter().try_for_each(expect::baseline_stored)?;
    pods.iter().try_for_each(|pod| pod.open_gate(1))?;
    for pod in &pods {
        wait_until(&format!("an Event for each kill in {pod}"), 90, || {
            pod.count(KILLED) == SIBLINGS.len() as u64
        })?;
        for event in pod.events().iter().filter(|event| event.reason == KILLED) {
            ensure!(event.message.contains("at its limit"), "{}", event.message);
        }
    }
    Ok(())
}

pub fn kill_under_a_quota_names_the_quota(cx: &Context) -> Result<()> {
    set_quota(cx, "128Mi")?;
    let workload = doomed("denied", "anon:400").protect("4x");
    dies_and_is_told(cx, workload, &["refused", "raise the quota"])
}

pub fn kills_while_no_raise_is_accepted_name_the_hold_or_the_speed(cx: &Context) -> Result<()> {
    // The brake stops one thread, and only slows many.
    let [slow, fast] = cx.start([
        doomed("slow", "anon:400").protect("4x").hold(2),
        Workload::hog("fast", "gate threads:4000:200").protect("4x"),
    ])?;
    expect::armed(&slow, APP)?;
    expect::armed(&fast, APP)?;
    expect::baseline_stored(&slow)?;
    expect::baseline_stored(&fast)?;
    faults::freeze_api_server(cx)?;
    slow.open_gate(1)?;
    fast.open_gate(1)?;
    wait_until("both to die", 60, || {
        slow.kernel(APP).is_none() && fast.kernel(APP).is_none()
    })?;
    cx.mend()?;
    expect::event_saying(
        &slow,
        KILLED,
        &["API server did not accept", "memlift.io/hold"],
    )?;
    expect::event_saying(&fast, KILLED, &["too fast", "higher limit"])?;
    expect::oom_killed(&slow, APP)?;
    expect::oom_killed(&fast, APP)
}

pub fn kill_because_the_node_ran_out_earns_nothing(cx: &Context) -> Result<()> {
    let [greedy, cramped] = cx.start([
        bursting_once("greedy", 6000, "64Gi").protect("2x"),
        without_brake(bursting_once("cramped", 400, "32Mi"), "8x"),
    ])?;
    expect::baseline_stored(&greedy)?;
    // Else the kubelet may evict it just before the kernel kills it.
    faults::freeze_kubelet(cx)?;
    greedy.open_gate(1)?;
    wait_until("the kill", 60, || greedy.kernel(APP).is_none())?;
    cx.mend()?;
    expect::event_saying(&greedy, KILLED, &["node ran out"])?;
    expect::repeats(&greedy, APP, "done", 1)?;
    earns_more(cx, &cramped)?;
    expect::never_resized(&greedy)
}

pub fn killed_child_earns_its_living_container_more(cx: &Context) -> Result<()> {
    let child = |gate| {
        format!(
            "hog gate:/lab/$POD_UID-{gate} anon:180 exit >/dev/null; echo $HOG_NAME child {gate}: $? >$HOG_REPORT"
        )
    };
    let script = format!("{}; {}; exec sleep 9999", child(1), child(2));
    let container = Container::new(APP, "lab.invalid/hog:1", json!(["sh", "-c", script]));
    let workload = Workload::small("parent", container);
    let [control, pod] = cx.start([workload.control(), without_brake(workload, "4x")])?;
    let _turn = cx.turn()?;
    for pod in [&control, &pod] {
        pod.open_gate(1)?;
        expect::repeats(pod, APP, "child 1: 137", 1)?;
    }
    expect::event_saying(&pod, KILLED, &["A process in container", "at its limit"])?;
    expect::kernel(&pod, APP, "to get twice its limit", 60, |sample| {
        sample.own.max > Some(255 * MIB)
    })?;
    for (pod, end) in [(&control, "child 2: 137"), (&pod, "child 2: 0")] {
        pod.open_gate(2)?;
        expect::repeats(pod, APP, end, 1)?;
    }
    cx.fact(pod.story(APP));
    expect::raised(&pod, APP).map(drop)
}
