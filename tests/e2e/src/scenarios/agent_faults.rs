//! memlift itself is killed, stopped, replaced or removed.

use memlift_invariants::Agent;

use super::busy_kubelet::limit_never_fell;
use crate::kit::busy_worker;
use crate::kit::faults::Processes;
use crate::kit::prelude::*;
use crate::kit::quantity::PAGE;

/// One pod at each step of the brake, so that a single fault meets them all.
struct Cast<'a> {
    /// Its first gate takes it to a peak.
    watched: Pod<'a>,
    /// At a peak, with a margin. Its second gate takes it past the limit.
    braking: Pod<'a>,
    /// It uses a raise that the kubelet has yet to apply.
    granted: Pod<'a>,
    processes: Processes,
}

impl<'a> Cast<'a> {
    fn start(cx: &Context<'a>) -> Result<Self> {
        let peaking =
            |name| Workload::hog(name, &format!("gate {PEAK} gate anon:200")).protect("4x");
        let bursting = Workload::hog("granted", &format!("gate {BURST}"));
        let [watched, braking, control, granted] = cx.start([
            peaking("watched"),
            peaking("braking"),
            bursting.control(),
            busy_worker::with_sibling(bursting).protect("4x"),
        ])?;
        let processes = Processes::find(cx)?;
        for pod in [&watched, &braking, &granted] {
            expect::armed(pod, APP)?;
        }
        busy_worker::stop_sibling(cx, &granted)?;
        for pod in [&braking, &control, &granted] {
            pod.open_gate(1)?;
        }
        expect::reaches(&braking, APP, PEAK)?;
        expect::braking(&braking, APP)?;
        expect::finishes(&granted, APP)?;
        expect::granted(&granted, APP)?;
        expect::oom_killed(&control, APP)?;
        Ok(Self {
            watched,
            braking,
            granted,
            processes,
        })
    }

    /// The last step: a container past its limit, whose raise the API server does not answer.
    fn hold_one(cx: &Context<'a>) -> Result<(Self, Pod<'a>)> {
        let held = cx.create(Workload::hog("held", &format!("gate {BURST}")).protect("4x"))?;
        let cast = Self::start(cx)?;
        expect::armed(&held, APP)?;
        expect::baseline_stored(&held)?;
        faults::freeze_api_server(cx)?;
        held.open_gate(1)?;
        expect::held(&held, APP)?;
        Ok((cast, held))
    }

    /// All are as without memlift, but for the raise, which stays.
    fn is_let_go(&self) -> Result<()> {
        expect::nothing_left(&self.watched)?;
        expect::nothing_left(&self.braking)?;
        expect::only_raises_left(&self.granted)?;
        self.runs_on()
    }

    fn runs_on(&self) -> Result<()> {
        expect::granted(&self.granted, APP)?;
        self.watched.open_gate(1)?;
        expect::reaches(&self.watched, APP, PEAK)?;
        expect::never_held(&self.watched, APP)?;
        ensure!(
            self.braking.kernel(APP).is_some(),
            "a container within its limit died"
        );
        Ok(())
    }

    /// Call once the faults are mended, and an agent runs.
    fn is_protected_again(&self, cx: &Context) -> Result<()> {
        expect::saved(cx, &self.granted, APP)?;
        expect::braking(&self.braking, APP)?;
        self.braking.open_gate(2)?;
        expect::saved(cx, &self.braking, APP)
    }
}

/// Call right after the fault. With no margin the container dies, long before its hold is over.
fn dies_promptly(cx: &Context, held: &Pod) -> Result<()> {
    let struck = now();
    wait_until("the held container to die", 25, || {
        held.kernel(APP).is_none()
    })?;
    cx.fact(format!("let go {:.1} s after the signal", now() - struck));
    Ok(())
}

pub fn sigstop_of_the_agent_at_any_step_leaves_no_brake(cx: &Context) -> Result<()> {
    let (cast, held) = Cast::hold_one(cx)?;
    cast.processes.stop_agent(cx)?;
    dies_promptly(cx, &held)?;
    for pod in [&cast.watched, &cast.braking, &cast.granted] {
        expect::only_marks_and_the_pods_margin_left(pod)?;
    }
    cast.runs_on()?;
    cx.mend()?;
    expect::oom_killed(&held, APP)?;
    cast.is_protected_again(cx)
}

/// The frozen kubelet restarts nothing, so only the keeper can do this.
pub fn sigkill_of_the_agent_at_any_step_leaves_nothing(cx: &Context) -> Result<()> {
    let (cast, held) = Cast::hold_one(cx)?;
    faults::freeze_kubelet(cx)?;
    cast.processes.kill_agent(cx)?;
    dies_promptly(cx, &held)?;
    cast.is_let_go()?;
    cx.mend()?;
    faults::await_restart(cx)?;
    expect::oom_killed(&held, APP)?;
    cast.is_protected_again(cx)
}

/// Here the kubelet must run, because only a new keeper can let go.
pub fn sigkill_of_agent_and_keeper_at_any_step_leaves_nothing(cx: &Context) -> Result<()> {
    let (cast, held) = Cast::hold_one(cx)?;
    cast.processes.kill_both(cx)?;
    dies_promptly(cx, &held)?;
    cast.is_let_go()?;
    cx.mend()?;
    faults::await_restart(cx)?;
    expect::oom_killed(&held, APP)?;
    cast.is_protected_again(cx)
}

pub fn sigkill_of_the_keeper_and_an_upgrade_kill_nothing(cx: &Context) -> Result<()> {
    let cast = Cast::start(cx)?;
    cast.processes.kill_keeper(cx)?;
    expect::armed(&cast.watched, APP)?;
    expect::braking(&cast.braking, APP)?;
    expect::granted(&cast.granted, APP)?;

    let old = cx.agent.pod()?;
    cx.agent
        .upgrade(&[&format!("podAnnotations.upgraded-by={}", cx.namespace)])?;
    old.wait_until_gone()?;
    cx.agent.wait_until_ready()?;
    expect::armed(&cast.watched, APP)?;
    expect::granted(&cast.granted, APP)?;
    cx.mend()?;
    cast.is_protected_again(cx)
}

pub fn uninstall_at_any_step_leaves_nothing(cx: &Context) -> Result<()> {
    let cast = Cast::start(cx)?;
    faults::uninstall(cx)?;
    cast.is_let_go()?;
    // Nobody is left to remove the raise's mark once the kubelet has caught up.
    cx.declare(&cast.granted, |seen| {
        seen.faults.agent = Agent::DownWithKeeper
    });
    cx.mend()?;
    expect::saved(cx, &cast.granted, APP)?;
    expect::only_spent_marks_left(&cast.granted)
}

/// A release with the first brake kept its line on the container's cgroup, under a mark of
/// version 1. It leaves both behind if agent and keeper die together.
pub fn upgrade_releases_what_the_first_brake_left(cx: &Context) -> Result<()> {
    const LINE: u64 = 224 * MIB;
    faults::uninstall(cx)?;
    cx.declare_for_all(|seen| seen.faults.agent = Agent::DownWithKeeper);
    let workload = Workload::hog("inherited", &format!("gate {PEAK} gate anon:200"));
    let [control, pod] = cx.start([workload.control(), workload.protect("4x")])?;
    // The control stands for a pod that has opted out since.
    for pod in [&control, &pod] {
        let dir = pod.cgroup_dir(APP)?;
        cx.cluster.lab.ssh(&format!(
            "setfattr -n user.memlift.brake -v '1 {LINE}' {dir} && echo {LINE} >{dir}/memory.high"
        ))?;
        pod.open_gate(1)?;
        expect::kernel(pod, APP, "to be held", 30, |it| it.is_held())?;
    }
    cx.agent.install(&[])?;
    cx.declare_for_all(|seen| seen.faults.agent = Agent::Running);
    expect::nothing_left(&control)?;
    expect::braking(&pod, APP)?;
    for pod in [&control, &pod] {
        expect::reaches(pod, APP, PEAK)?;
        expect::never_resized(pod)?;
        pod.open_gate(2)?;
    }
    expect::saved(cx, &pod, APP)?;
    expect::oom_killed(&control, APP)
}

fn agent_image(cx: &Context) -> Result<Value> {
    Ok(cx.agent.pod()?.state().container("agent")["image"].clone())
}

pub fn upgrade_from_the_previous_release_during_an_early_raise_kills_nothing(
    cx: &Context,
) -> Result<()> {
    let own = agent_image(cx)?;
    // After a failure, the next wave must not meet the old agent.
    let expected = own.clone();
    cx.defer(move |cx| match agent_image(cx) {
        Ok(image) if image == expected => Ok(()),
        _ => faults::uninstall(cx),
    });
    cx.agent.install_previous_release()?;
    ensure!(agent_image(cx)? != own, "both releases run {own}");

    // With nothing going back there is no leap, so the first raise is too small for the second.
    let workload = Workload::hog("upgraded", &format!("gate {BURST} gate anon:700"));
    let [control, pod] = cx.start([
        workload.control(),
        busy_worker::with_sibling(workload)
            .protect("8x")
            .annotate("memlift.io/lower-after", "never"),
    ])?;
    expect::armed(&pod, APP)?;
    busy_worker::stop_sibling(cx, &pod)?;
    control.open_gate(1)?;
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, BURST)?;
    let first = expect::granted(&pod, APP)?;
    ensure!(first < 1000 * MIB, "the first raise left nothing to test");
    expect::oom_killed(&control, APP)?;
    // That release records nowhere what its raise was written over, and marks it only with a line.
    cx.declare_always(&pod, move |seen| {
        let own = seen.cgroup.as_mut().map(|it| &mut it.own);
        if let Some(own) = own.filter(|it| it.by_kubelet == first - PAGE) {
            own.by_kubelet = 256 * MIB;
            own.marked |= own.high.is_none() && own.max == own.limit;
        }
    });

    let old = cx.agent.pod()?;
    cx.agent.upgrade(&[])?;
    old.wait_until_gone()?;
    cx.agent.wait_until_ready()?;
    ensure!(agent_image(cx)? == own, "the upgrade kept the old image");
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    cx.agent.expect_state(&pod, APP, "ceiling", 2 * GIB)?;
    observe_for(3)?;
    expect::kernel(&pod, APP, "to keep its raise and its memory", 10, |it| {
        it.own.is_granted(first) && it.own.current >= 300 * MIB
    })?;
    expect::kernel(&pod, APP, "to have its raise in its mark", 10, |it| {
        it.own.by_kubelet == Some(256 * MIB) && it.pod.by_kubelet == Some(288 * MIB)
    })?;
    // The previous release kept no record of an early raise.
    let marked = now();
    cx.declare_always(&pod, move |seen| {
        let is_unrecorded = seen.at.as_secs_f64() < marked;
        let own = seen.cgroup.as_mut().map(|it| &mut it.own);
        if let Some(own) = own.filter(|it| is_unrecorded && it.limit == first - PAGE) {
            (own.by_kubelet, own.marked) = (256 * MIB, true);
        }
    });

    cx.mend()?;
    expect::spec_equals_kernel(&pod)?;
    ensure!(
        pod.limits(APP) == [256 * MIB, first],
        "the upgrade moved the limit: {}",
        pod.story(APP)
    );
    expect::armed(&pod, APP)?;
    pod.open_gate(2)?;
    expect::saved(cx, &pod, APP)?;
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    limit_never_fell(&pod)
}

pub fn restarted_agent_keeps_the_ceiling_and_repeats_no_event(cx: &Context) -> Result<()> {
    // With nothing going back there is no leap, so the first raise stops short of the ceiling.
    let raised = Workload::hog("raised", "gate anon:300 gate anon:1500")
        .protect("4x")
        .annotate("memlift.io/lower-after", "never");
    let [pod, faulty] = cx.start([raised, Workload::hog("faulty", "").protect("512m")])?;
    cx.declare_always(&faulty, |seen| seen.terms.protection = Protection::None);
    pod.open_gate(1)?;
    expect::reaches(&pod, APP, "anon:300")?;
    ensure!(
        expect::raised(&pod, APP)? < GIB,
        "the first raise left nothing to test"
    );
    expect::not_protected(&faulty, "512m")?;

    Processes::find(cx)?.kill_agent(cx)?;
    faults::await_restart(cx)?;
    cx.agent.expect_state(&pod, APP, "baseline", 256 * MIB)?;
    cx.agent.expect_state(&pod, APP, "ceiling", GIB)?;
    expect::armed(&pod, APP)?;
    pod.open_gate(2)?;
    expect::oom_killed(&pod, APP)?;
    let limits: Vec<_> = pod.limits(APP).into_iter().map(mib).collect();
    cx.fact(format!("limits {limits:?} MiB"));
    ensure!(
        limits.last() == Some(&1024),
        "the container did not end at its ceiling"
    );
    expect::not_protected(&faulty, "512m")
}
