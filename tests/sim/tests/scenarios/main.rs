//! Named scenarios, one for each claim about the policy. Every one also checks all invariants.

mod contention;
mod crossed_resizes;
mod early_raises;
mod faults;
mod foreign;
mod full_node;
mod giving_back;
mod init_containers;
mod margins;
mod model;
mod outages;
mod overcommit;
mod pending_lowerings;
mod pod_level;
mod preemption;
mod raising;
mod recovery;
mod repairs;
mod sabotage;
mod siblings;
mod staging;
mod step_sizes;

use memlift_api::Reason;
use memlift_invariants::Resources;
use memlift_sim::*;

/// The limit of [`PodPlan::running`].
const LIMIT: u64 = 256 * MIB;
const BASELINE: Resources = Resources {
    request: LIMIT,
    limit: LIMIT,
};
const IDLE: u64 = 50 * MIB;
const KILL_APP: Incident = Incident::Sigkill {
    pod: 0,
    container: 0,
};

/// The test harness shows the trace only if the test fails.
fn play(scenario: &Scenario) -> Verdict<'_> {
    let verdict = judge(scenario);
    print!("{}", verdict.trace());
    if let Err(failure) = verdict.check() {
        panic!("{failure}");
    }
    assert_eq!(verdict.losses, []);
    verdict
}

fn alone(seconds: u64, workload: Workload) -> Scenario {
    Scenario::new(secs(seconds), vec![PodPlan::running(workload)])
}

/// Idle but for one burst from 10 s to 20 s.
fn burst_to(peak: u64) -> Workload {
    Workload::steady(IDLE).burst(secs(10), peak, GIB)
}

/// Idle until 10 s, then at `level` for good.
fn rise_to(level: u64) -> Workload {
    Workload::steady(IDLE).then(secs(10), level, GIB)
}

#[track_caller]
fn assert_saved(verdict: &Verdict, pod: usize, peak: u64) {
    assert!(
        !verdict.without.app(pod).deaths.is_empty(),
        "p{pod} lives without memlift too"
    );
    assert_eq!(verdict.with.app(pod).deaths, [], "p{pod}");
    assert_eq!(verdict.with.app(pod).peak, peak, "p{pod}");
}

#[track_caller]
fn assert_code(pod: &PodRecord, reason: Reason, code: &str) {
    let events = pod.events_of(reason);
    assert_eq!(
        events.first().and_then(|event| event.code()),
        Some(code),
        "{events:?}"
    );
}
