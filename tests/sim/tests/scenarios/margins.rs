//! What one container does in its margin costs the others of its pod nothing.

use memlift_sim::*;

use crate::{IDLE, LIMIT, play};

/// `app` bursts while the API server is frozen. `side` has 64 MiB, and a probe that notices a stall.
fn beside(app: Workload, side: Workload) -> Scenario {
    let mut side = ContainerPlan::new(64 * MIB, side);
    side.probe_tolerance = Some(secs(1));
    let mut pod = PodPlan::new(vec![ContainerPlan::new(LIMIT, app), side]);
    pod.restarts = Restarts::Never;
    let frozen = Incident::Api(ApiFault::Frozen, secs(60));
    Scenario::new(secs(90), vec![pod]).with(secs(9), frozen)
}

fn writing_files() -> Workload {
    let mut workload = Workload::steady(MIB).then(secs(10), 400 * MIB, GIB);
    (workload.tmpfs, workload.threads) = (400 * MIB, 16);
    workload
}

#[track_caller]
fn assert_side_is_unharmed(verdict: &Verdict, peak: u64) {
    let [app, side] = &verdict.with.pods[0].containers[..] else {
        panic!("two containers");
    };
    assert!(
        app.peak > LIMIT + 8 * MIB && app.deaths.len() == 1,
        "{app:?}"
    );
    assert_eq!((&side.deaths[..], side.peak), (&[][..], peak));
    assert!(side.held < millis(100), "{:?}", side.held);
    assert_eq!(side.resizes, []);
}

#[test]
fn files_written_in_the_margin_kill_no_sibling() {
    let scenario = beside(writing_files(), Workload::steady(56 * MIB));
    assert_side_is_unharmed(&play(&scenario), 56 * MIB);
}

#[test]
fn files_written_in_the_margin_leave_a_sibling_its_whole_limit() {
    let later = Workload::steady(5 * MIB).then(secs(40), 62 * MIB, GIB);
    let faults = [
        Incident::WatchDead(secs(1)),
        Incident::AgentKilled(secs(5)),
        Incident::AgentStopped(secs(5)),
        Incident::AgentShutDown(secs(100)),
    ];
    for fault in faults {
        for at in [13, 30] {
            let scenario = beside(writing_files(), later.clone()).with(secs(at), fault.clone());
            assert_side_is_unharmed(&play(&scenario), 62 * MIB);
        }
    }
}

#[test]
fn container_in_its_margin_slows_no_sibling() {
    let mut threads = Workload::steady(IDLE).then(secs(10), 480 * MIB, GIB);
    threads.threads = 4;
    let scenario = beside(threads, Workload::steady(56 * MIB));
    assert_side_is_unharmed(&play(&scenario), 56 * MIB);
}
