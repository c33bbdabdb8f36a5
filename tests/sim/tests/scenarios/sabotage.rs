//! Each invariant is broken on purpose, to see that its check fails.

use memlift_api::Bytes;
use memlift_invariants::{Ceiling, Invariant};
use memlift_policy::{Action, ApiCall, Input, Outcome, PodView, RunSample, Step};
use memlift_sim::*;

use crate::{IDLE, KILL_APP, LIMIT, alone, burst_to, play, rise_to};

/// The scenario passes when left alone, so the saboteur is to blame.
#[track_caller]
fn assert_breaks(scenario: &Scenario, saboteur: Saboteur, invariant: Invariant) {
    play(scenario);
    let verdict = judge_sabotaged(scenario, saboteur);
    assert!(
        verdict.broken().contains(&invariant),
        "{:?}\n{}",
        verdict.broken(),
        verdict.trace()
    );
}

fn lying(input: fn(&mut Input)) -> Saboteur {
    Saboteur {
        input,
        ..Saboteur::default()
    }
}

fn meddling(action: fn(Action) -> Option<Action>) -> Saboteur {
    Saboteur {
        action,
        ..Saboteur::default()
    }
}

fn edit_view(input: &mut Input, edit: impl FnOnce(&mut PodView)) {
    if let Input::Pod(view)
    | Input::Reply {
        outcome: Outcome::Done(view),
        ..
    } = input
    {
        edit(view);
    }
}

fn annotate(input: &mut Input, key: &str, value: &str) {
    edit_view(input, |view| {
        drop(view.annotations.insert(key.into(), value.into()))
    });
}

fn edit_samples(input: &mut Input, edit: impl Fn(&mut RunSample)) {
    if let Input::PodSampled(_, memlift_policy::Reading::Sample(sample)) = input {
        sample.runs.iter_mut().for_each(edit);
    }
}

fn edit_steps(mut action: Action, edit: impl Fn(&mut Step)) -> Option<Action> {
    if let Action::Call(_, ApiCall::Resize(steps)) = &mut action {
        steps.iter_mut().for_each(edit);
    }
    Some(action)
}

fn lower_to(action: Action, limit: u64) -> Option<Action> {
    edit_steps(action, |step| {
        if step.to.limit < step.from.limit {
            step.to = step.from.moved_to(Bytes(limit));
        }
    })
}

fn never_release(action: Action) -> Option<Action> {
    (!matches!(action, Action::Release(..))).then_some(action)
}

/// A plateau above the line, for which no memory arrives.
fn stuck_plateau() -> Scenario {
    alone(100, rise_to(250 * MIB)).with(secs(5), Incident::DiskPressure(secs(100)))
}

#[test]
fn brake_that_is_never_released_breaks_the_hold() {
    assert_breaks(&stuck_plateau(), meddling(never_release), Invariant::Hold);
}

#[test]
fn ignored_probe_breaks_survival_and_no_disruption() {
    let mut scenario = alone(60, rise_to(250 * MIB));
    scenario.cluster.kubelet_delay = secs(20)..=secs(20);
    scenario.pods[0].containers[0].probe_tolerance = Some(secs(5));
    let saboteur =
        lying(|input| edit_view(input, |view| view.containers[0].probe_tolerance = None));
    assert_breaks(&scenario, saboteur, Invariant::Survival);
    assert_breaks(&scenario, saboteur, Invariant::NoDisruption);
}

#[test]
fn lending_memory_that_the_node_lacks_breaks_a_neighbours_survival() {
    let mut neighbour = PodPlan::new(vec![ContainerPlan::new(4 * GIB, Workload::steady(3 * GIB))]);
    neighbour.enrolment = Enrolment::NotOptedIn;
    neighbour.containers[0].spec.request = LIMIT;
    let pods = vec![PodPlan::running(burst_to(1800 * MIB)), neighbour];
    let saboteur = lying(|input| {
        if let Input::NodeSampled(node) = input {
            node.available = node.total;
        }
    });
    assert_breaks(
        &Scenario::new(secs(60), pods).leaving_room(7 * GIB / 2),
        saboteur,
        Invariant::Survival,
    );
}

#[test]
fn direct_write_to_memory_max_breaks_the_kubelets_monopoly() {
    let write = Incident::WriteMax {
        pod: 0,
        container: 0,
        max: 200 * MIB,
    };
    let scenario = alone(60, Workload::steady(IDLE)).with(secs(10), write);
    assert!(
        judge(&scenario)
            .broken()
            .contains(&Invariant::OnlyKubeletWritesMax)
    );
}

#[test]
fn braking_or_resizing_a_pod_that_did_not_opt_in_breaks_hands_off() {
    for (workload, length) in [
        (Workload::steady(IDLE), 60),
        (Workload::steady(400 * MIB), 5),
    ] {
        let mut scenario = alone(length, workload);
        scenario.pods[0].enrolment = Enrolment::NotOptedIn;
        let saboteur = lying(|input| annotate(input, "memlift.io/enabled", "true"));
        assert_breaks(&scenario, saboteur, Invariant::HandsOff);
    }
}

#[test]
fn brake_left_on_at_the_ceiling_breaks_brake_only_while_growable() {
    let mut scenario = alone(200, rise_to(450 * MIB));
    scenario.pods[0].ceiling = Ceiling::Times(2.0);
    scenario.cluster.driver = Driver::Cgroupfs;
    assert_breaks(
        &scenario,
        meddling(never_release),
        Invariant::BrakeOnlyWhileGrowable,
    );
}

#[test]
fn brake_on_a_full_node_breaks_brake_only_while_growable() {
    let saboteur = lying(|input| match input {
        Input::Node(node) => node.allocatable += Bytes(GIB),
        Input::NodeSampled(node) => node.available += Bytes(GIB),
        _ => {}
    });
    let scenario = alone(200, Workload::steady(IDLE)).leaving_room(0);
    assert_breaks(&scenario, saboteur, Invariant::BrakeOnlyWhileGrowable);
}

#[test]
fn raising_the_limit_alone_breaks_move_together() {
    let mut scenario = alone(30, burst_to(400 * MIB));
    scenario.pods[0].containers[0].spec.request = 128 * MIB;
    let saboteur =
        meddling(|action| edit_steps(action, |step| step.to.request = step.from.request));
    assert_breaks(&scenario, saboteur, Invariant::MoveTogether);
}

#[test]
fn swallowed_rollback_breaks_no_drift() {
    let saboteur = meddling(|action| match &action {
        Action::Call(_, ApiCall::Resize(steps)) if steps[0].to.limit < steps[0].from.limit => None,
        _ => Some(action),
    });
    assert_breaks(&stuck_plateau(), saboteur, Invariant::NoDrift);
}

#[test]
fn resizing_a_container_that_restarts_for_it_breaks_no_disruption() {
    let mut scenario = alone(30, burst_to(400 * MIB));
    scenario.pods[0].enrolment = Enrolment::RestartsOnResize;
    let saboteur = lying(|input| edit_view(input, |view| view.containers[0].traits.clear()));
    assert_breaks(&scenario, saboteur, Invariant::NoDisruption);
}

#[test]
fn misread_max_breaks_the_ceiling() {
    let saboteur = lying(|input| annotate(input, "memlift.io/max", "16x"));
    assert_breaks(&alone(30, burst_to(3 * GIB)), saboteur, Invariant::Ceiling);
}

#[test]
fn giving_back_too_much_breaks_the_baseline() {
    let saboteur = meddling(|action| lower_to(action, 200 * MIB));
    assert_breaks(
        &alone(120, burst_to(400 * MIB)),
        saboteur,
        Invariant::Baseline,
    );
}

#[test]
fn resize_before_the_annotation_is_written_breaks_baseline_stored() {
    let saboteur = Saboteur {
        input: |input| {
            let stored = r#"{"version":1,"containers":{"c0":{"request":"256Mi","limit":"256Mi"}}}"#;
            annotate(input, memlift_api::BASELINE_KEY, stored);
        },
        action: |action| (!matches!(action, Action::Call(_, ApiCall::Store(_)))).then_some(action),
    };
    assert_breaks(
        &alone(30, burst_to(400 * MIB)),
        saboteur,
        Invariant::BaselineStored,
    );
}

#[test]
fn counting_cache_as_pinned_breaks_no_needless_raise() {
    let saboteur = lying(|input| edit_samples(input, |run| run.pinned = run.usage));
    let scenario = alone(
        120,
        Workload::steady(IDLE).with_files(Files::Stream(5 * MIB)),
    );
    assert_breaks(&scenario, saboteur, Invariant::NoNeedlessRaise);
}

#[test]
fn giving_back_to_the_baseline_after_a_restart_breaks_the_starting_limit() {
    let workload = Workload::steady(IDLE)
        .burst(secs(10), 300 * MIB, 50 * MIB)
        .burst(secs(40), 1500 * MIB, GIB);
    let scenario = alone(150, workload).with(secs(30), KILL_APP);
    assert_breaks(
        &scenario,
        meddling(|action| lower_to(action, LIMIT)),
        Invariant::StartingLimit,
    );
}

#[test]
fn overlooked_thrashing_breaks_no_lowering_under_pressure() {
    let mut scenario = alone(150, rise_to(430 * MIB).with_files(Files::WorkingSet(GIB)));
    scenario.pods[0].ceiling = Ceiling::Times(2.0);
    let saboteur = lying(|input| {
        edit_samples(input, |run| {
            if run.limit == Bytes(2 * LIMIT) {
                (run.pinned, run.usage, run.reactivated) = (Bytes(IDLE), Bytes(IDLE), Bytes::ZERO);
            }
        });
    });
    assert_breaks(&scenario, saboteur, Invariant::NoLoweringUnderPressure);
}

#[test]
fn lowering_under_pinned_memory_breaks_lowering_never_kills() {
    let mut scenario = alone(150, rise_to(1200 * MIB).then(secs(20), 400 * MIB, GIB));
    scenario.cluster.usage_period = scenario.length..=scenario.length;
    assert_breaks(
        &scenario,
        meddling(|action| lower_to(action, LIMIT)),
        Invariant::LoweringNeverKills,
    );
}
