//! Each invariant is broken on purpose, to see that its check fails.

use memlift_api::Bytes;
use memlift_invariants::{Ceiling, Invariant};
use memlift_policy::{
    Action, ApiCall, BrakeReading, CgroupId, Fall, Input, Limits, Outcome, PodView, RunSample,
    Step, Write,
};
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

fn drop_writes(mut action: Action, is_dropped: fn(&Limits) -> bool) -> Option<Action> {
    if let Action::Write(_, writes) = &mut action {
        writes.retain(|write| !is_dropped(&write.to));
    }
    Some(action)
}

fn never_release(action: Action) -> Option<Action> {
    drop_writes(action, |to| to.line().is_none())
}

fn edit_writes(mut action: Action, edit: impl Fn(&mut Write)) -> Option<Action> {
    if let Action::Write(_, writes) = &mut action {
        writes.iter_mut().for_each(edit);
    }
    Some(action)
}

/// A raise that the kubelet defers, and that is in use until 20 s.
fn deferred_raise() -> Scenario {
    alone(100, burst_to(400 * MIB)).with(secs(5), Incident::DiskPressure(secs(100)))
}

#[test]
fn brake_that_is_never_released_breaks_the_hold() {
    let scenario =
        alone(100, rise_to(400 * MIB)).with(secs(9), Incident::Api(ApiFault::Frozen, secs(100)));
    assert_breaks(&scenario, meddling(never_release), Invariant::Hold);
}

#[test]
fn tripwire_that_stays_breaks_not_held_within_limit_and_survival() {
    let mut scenario = alone(60, rise_to(250 * MIB));
    scenario.pods[0].containers[0].probe_tolerance = Some(secs(5));
    let saboteur = meddling(|action| drop_writes(action, |to| to.max > to.limit));
    for invariant in [
        Invariant::NotHeldWithinLimit,
        Invariant::NoDisruption,
        Invariant::Survival,
    ] {
        assert_breaks(&scenario, saboteur, invariant);
    }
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
fn direct_write_to_memory_max_breaks_within_accepted_spec() {
    let write = Incident::WriteMax {
        pod: 0,
        container: 0,
        max: 200 * MIB,
    };
    let scenario = alone(60, Workload::steady(IDLE)).with(secs(10), write);
    assert!(
        judge(&scenario)
            .broken()
            .contains(&Invariant::WithinAcceptedSpec)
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
fn margin_at_the_ceiling_breaks_brake_only_while_growable() {
    let mut scenario = alone(200, Workload::steady(240 * MIB));
    scenario.pods[0].ceiling = Ceiling::Times(1.0);
    assert_breaks(
        &scenario,
        lying(|input| annotate(input, "memlift.io/max", "2x")),
        Invariant::BrakeOnlyWhileGrowable,
    );
}

#[test]
fn margin_on_a_full_node_breaks_brake_only_while_growable() {
    let saboteur = lying(|input| match input {
        Input::Node(node) => node.allocatable += Bytes(GIB),
        Input::NodeSampled(node) => node.available += Bytes(GIB),
        _ => {}
    });
    let scenario = alone(200, Workload::steady(240 * MIB)).leaving_room(0);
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
    assert_breaks(&deferred_raise(), saboteur, Invariant::NoDrift);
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
    let saboteur = lying(|input| {
        edit_samples(input, |run| {
            (run.pinned, run.usage) = (run.usage + Bytes::MIB, run.usage + Bytes::MIB)
        })
    });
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
            if run.limits.limit == Bytes(2 * LIMIT) {
                (run.pinned, run.usage, run.reactivated) = (Bytes(IDLE), Bytes(IDLE), Bytes::ZERO);
            }
        });
    });
    assert_breaks(&scenario, saboteur, Invariant::NoLoweringUnderPressure);
}

#[test]
fn taking_back_a_raise_that_is_in_use_breaks_lowering_never_kills() {
    let saboteur = lying(|input| {
        edit_samples(input, |run| {
            if run.limits.limit > Bytes(LIMIT) {
                (run.pinned, run.usage) = (Bytes(IDLE), Bytes(IDLE));
            }
        });
    });
    let saboteur = Saboteur {
        // Or the write itself would see that the container does not fit.
        action: |action| edit_writes(action, |write| write.fall = Fall::EndsHold),
        ..saboteur
    };
    let scenario = alone(100, rise_to(400 * MIB)).with(secs(5), Incident::DiskPressure(secs(100)));
    assert_breaks(&scenario, saboteur, Invariant::LoweringNeverKills);
}

#[test]
fn exact_early_write_to_the_pod_leaves_systemd_behind_and_breaks_no_drift() {
    let saboteur = meddling(|action| {
        edit_writes(
            action,
            |Write {
                 cgroup, to, from, ..
             }| {
                if *cgroup == CgroupId::Pod && to.limit > *from {
                    to.limit = to.limit.nearest_mib();
                    to.max = to.limit;
                }
            },
        )
    });
    let scenario = alone(300, rise_to(1800 * MIB));
    assert_breaks(&scenario, saboteur, Invariant::NoDrift);
}

#[test]
fn margin_without_a_line_breaks_within_accepted_spec() {
    let saboteur = meddling(|action| {
        edit_writes(action, |Write { to, .. }| {
            if to.max > to.limit {
                to.brake = BrakeReading::Armed(to.max);
            }
        })
    });
    let scenario = alone(30, Workload::steady(240 * MIB));
    let saboteur = Saboteur {
        // Or the policy would write again at once, for ever.
        input: |input| {
            if let Input::PodSampled(_, memlift_policy::Reading::Sample(sample)) = input {
                let runs = sample.runs.iter_mut().map(|run| &mut run.limits);
                for limits in runs
                    .chain(&mut sample.limits)
                    .filter(|it| it.max > it.limit)
                {
                    limits.brake = BrakeReading::Armed(limits.limit);
                }
            }
        },
        ..saboteur
    };
    assert_breaks(&scenario, saboteur, Invariant::WithinAcceptedSpec);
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
