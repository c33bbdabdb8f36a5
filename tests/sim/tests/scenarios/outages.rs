//! What is left over from an outage, the agent's own or the API server's.

use std::time::Duration;

use memlift_api::Reason;
use memlift_policy::CallKind;
use memlift_sim::*;

use crate::staging::*;
use crate::{IDLE, LIMIT, alone, assert_code, assert_saved, burst_to, play, rise_to};

#[test]
fn agent_that_resumes_sends_no_raise_for_a_need_that_ended_while_it_was_stopped() {
    let thrashing = Workload::steady(IDLE)
        .then(secs(10), 220 * MIB, GIB)
        .then(secs(40), IDLE, GIB)
        .with_files(Files::WorkingSet(100 * MIB));
    // The agent turns to this pod first, and shares out the node's room before it reads the other.
    let streaming = Workload::steady(IDLE).with_files(Files::Stream(200 * MIB));
    let scenario = Scenario::new(
        secs(120),
        [streaming, thrashing].map(PodPlan::running).into(),
    )
    .with(secs(0), Incident::Api(ApiFault::DeniesResizes, secs(35)))
    .with(secs(30), Incident::AgentStopped(secs(60)));
    let verdict = play(&scenario);
    assert_code(&verdict.with.pods[1], Reason::ResizeRefused, "denied");
    assert_eq!(verdict.with.app(1).resizes, []);
}

#[test]
fn read_that_times_out_just_after_an_outage_is_repeated_at_once() {
    // Both raises are in doubt. The first pod's reads, which also probe the API server, come 2 s
    // after the second's.
    let late_reads = |end: Duration| {
        let burst = |at| PodPlan::running(Workload::steady(IDLE).burst(secs(at), 400 * MIB, GIB));
        let scenario = Scenario::new(secs(90), vec![burst(12), burst(10)])
            .with(secs(9), Incident::Api(ApiFault::Frozen, end - secs(9)));
        let mut reads = calls(&play(&scenario).with.pods[1], CallKind::Fetch);
        reads.retain(|at| *at > secs(50));
        reads
    };
    let in_outage = late_reads(secs(90));
    assert!(
        in_outage[1] - in_outage[0] > secs(10),
        "the pause has not grown: {in_outage:?}"
    );

    // The first pod's read gets through while the second's still hangs, for 5 s in all.
    let sent = in_outage[0];
    let reads = late_reads(sent + millis(500));
    assert_eq!(reads[0], sent);
    assert!((secs(5)..secs(6)).contains(&(reads[1] - sent)), "{reads:?}");
}

#[test]
fn raise_whose_reply_is_lost_is_applied_once_the_watch_shows_it_although_no_read_gets_through() {
    let mut lost = 0;
    // Only chance loses a reply. Its loss is noticed after 3 s, when every call hangs.
    for seed in 0..40 {
        let mut scenario = alone(30, burst_to(400 * MIB))
            .with(secs(9), Incident::KubeletStopped(secs(30)))
            .with(secs(9), Incident::Api(ApiFault::Flaky, secs(4)))
            .with(secs(13), Incident::Api(ApiFault::Frozen, secs(30)));
        scenario.seed = seed;
        let verdict = play(&scenario);
        let app = verdict.with.app(0);
        if app.resizes.first().is_some_and(|it| it.at < millis(12_500)) {
            assert_saved(&verdict, 0, 400 * MIB);
            lost += u32::from(verdict.with.lost_replies > 0 && app.held > secs(3));
        }
    }
    assert!(lost > 0, "no raise lost its reply");
}

#[test]
fn margin_that_the_kubelet_writes_over_under_memory_qos_leaves_nothing_for_a_stopped_agent() {
    let mut scenario = up_to_double(alone(60, rise_to(400 * MIB)))
        .with(secs(30), Incident::AgentStopped(secs(20)));
    let container = &mut scenario.pods[0].containers[0];
    (container.spec.request, container.foreign_high) = (LIMIT / 2, Some(240 * MIB));
    let scenario = kubelet_taking(secs(2), without_an_early_raise(scenario));
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 400 * MIB);
    let app = verdict.with.app(0);
    assert_eq!(verdict.with.early_raises, 1, "only the infeasible pod's");
    assert_eq!(moves(app), [Move::Raise]);
    assert_eq!(
        app.cgroup.map(|it| (it.own.max, it.own.high)),
        Some((2 * LIMIT, Some(2 * LIMIT - 16 * MIB)))
    );
}

#[test]
fn sigkill_just_after_a_siblings_oom_kill_earns_no_raise() {
    let jump = Workload::steady(IDLE).then(secs(20), 400 * MIB, 40 * GIB);
    let mut scenario = siblings(90, [jump, Workload::steady(IDLE)])
        .with(secs(8), Incident::Api(ApiFault::Down, secs(30)))
        .with(millis(20_200), sigkill(1));
    scenario.pods[0].brake = memlift_api::Switch::Off;
    let verdict = play(&scenario);
    let [first, second] = [0, 1].map(|index| &verdict.with.pods[0].containers[index]);
    assert_eq!(deaths(first)[0], Death::OwnLimit);
    assert_eq!(
        (deaths(second), moves(second)),
        (vec![Death::Sigkill], vec![])
    );
}
