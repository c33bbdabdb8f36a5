//! Too little memory: a crowded node, the reserve, quotas.

use memlift_api::Reason;
use memlift_policy::CallKind;
use memlift_sim::*;

use crate::{BASELINE, IDLE, LIMIT, alone, assert_code, assert_saved, burst_to, play, rise_to};

fn twelve_bursts() -> Scenario {
    Scenario::new(
        secs(60),
        vec![PodPlan::running(rise_to(1200 * MIB).then(secs(40), IDLE, GIB)); 12],
    )
}

#[track_caller]
fn assert_shared(record: &Record, room: u64) {
    let raises: Vec<u64> = record.containers().map(|it| it.peak - LIMIT).collect();
    assert!(
        raises.iter().all(|raise| *raise >= room / 12 / 4),
        "{raises:?}"
    );
    let mut deaths = record.containers().flat_map(|it| &it.deaths);
    assert!(deaths.all(|(_, death)| death.is_at_limit()));
    assert_eq!((record.pressure_spells, record.deferrals), (0, 0));
}

#[test]
fn twelve_bursts_on_a_small_node_share_it_without_pressure() {
    assert_shared(&play(&twelve_bursts().leaving_room(3 * GIB)).with, 3 * GIB);
}

#[test]
fn twelve_bursts_share_what_a_process_outside_the_pods_has_left() {
    let scenario = twelve_bursts()
        .leaving_room(12 * GIB)
        .with(secs(5), Incident::Hog(9 * GIB, secs(60)));
    assert_shared(&play(&scenario).with, 3 * GIB);
}

#[test]
fn first_of_a_crowd_leave_enough_for_those_still_on_their_way_to_the_limit() {
    let need = LIMIT + 4 * MIB;
    let rises = |turn| Workload::steady(IDLE).then(secs(10) + millis(200) * turn, need, 80 * MIB);
    let pods = (0..12).map(|turn| PodPlan::running(rises(turn))).collect();
    let scenario = Scenario::new(secs(25), pods)
        .leaving_room(12 * GIB)
        .with(secs(5), Incident::Hog(12 * GIB - 1500 * MIB, secs(60)));
    let verdict = play(&scenario);
    for pod in 0..12 {
        assert_saved(&verdict, pod, need);
    }
}

#[test]
fn full_node_holds_nothing_and_says_so() {
    let scenario = alone(120, burst_to(300 * MIB)).leaving_room(0);
    let verdict = play(&scenario);
    assert_eq!(
        (verdict.with.app(0).held, verdict.with.app(0).spec),
        (secs(0), BASELINE)
    );
    assert_eq!(
        verdict.with.pods[0].events_of(Reason::MemoryNodeFull).len(),
        1
    );
}

#[test]
fn packed_node_counts_the_containers_that_cannot_grow_until_it_has_a_reserve() {
    for (reserve, unable) in [(0, 3), (GIB, 0)] {
        let mut scenario =
            Scenario::new(secs(30), vec![PodPlan::running(Workload::steady(IDLE)); 3]);
        scenario.cluster.reserve = reserve;
        let snapshot = play(&scenario.leaving_room(0)).with.snapshot;
        assert_eq!(snapshot.map(|state| state.unable_to_grow), Some(unable));
    }
}

#[test]
fn reserve_saves_a_burst_on_a_packed_node_and_refills() {
    let mut scenario = alone(150, burst_to(800 * MIB));
    assert_ne!(
        play(&scenario.clone().leaving_room(0)).with.app(0).deaths,
        []
    );
    scenario.cluster.reserve = GIB;
    let scenario = scenario.leaving_room(0);
    let verdict = play(&scenario);
    assert_saved(&verdict, 0, 800 * MIB);
    let (raises, reserve) = (verdict.with.app(0).moves(Move::Raise), verdict.with.app(1));
    assert!((1..=raises.len()).contains(&reserve.moves(Move::HandOver).len()));
    assert_eq!(reserve.spec.request, GIB);
}

#[test]
fn quota_or_limit_range_that_allows_part_of_a_step_gives_that_part() {
    for (quota, limit_range) in [(Some(356 * MIB), None), (None, Some(356 * MIB))] {
        let mut scenario = alone(40, burst_to(300 * MIB));
        (scenario.cluster.quota, scenario.cluster.limit_range) = (quota, limit_range);
        let verdict = play(&scenario);
        assert_saved(&verdict, 0, 300 * MIB);
        assert_eq!(verdict.with.app(0).spec.limit, 356 * MIB);
    }
}

#[test]
fn an_hour_of_denied_resizes_brings_no_storm_of_calls_or_events() {
    let denied = Incident::Api(ApiFault::DeniesResizes, secs(3600));
    let scenario = alone(3600, rise_to(300 * MIB).retrying()).with(secs(5), denied);
    let verdict = play(&scenario);
    let pod = &verdict.with.pods[0];
    assert_code(pod, Reason::ResizeRefused, "denied");
    let refusals = pod.events_of(Reason::ResizeRefused).len();
    let resizes = pod
        .calls
        .iter()
        .filter(|(_, kind)| *kind == CallKind::Resize)
        .count();
    assert!(
        resizes <= 60 && pod.calls.len() <= 120,
        "{resizes} of {}",
        pod.calls.len()
    );
    assert!(refusals <= 12, "{refusals} Events");
}

#[test]
fn many_small_raises_share_their_hand_overs() {
    let slow_rise = |index: u64| {
        let workload = Workload::steady(IDLE).then(secs(5 + index), 270 * MIB, 20 * MIB);
        PodPlan::running(workload)
    };
    let mut scenario = Scenario::new(secs(60), (0..30).map(slow_rise).collect());
    scenario.cluster.reserve = 64 * GIB;
    let scenario = scenario.leaving_room(0);
    let verdict = play(&scenario);
    assert!((0..30).all(|pod| verdict.with.app(pod).peak == 270 * MIB));
    assert_eq!(verdict.storm(30), None);
}

/// It books much and uses little, so that the books bind and the node's real memory does not.
fn ballast() -> PodPlan {
    let mut pod = PodPlan::new(vec![ContainerPlan::new(2 * GIB, Workload::steady(IDLE))]);
    pod.enrolment = Enrolment::NotOptedIn;
    pod
}

#[test]
fn what_a_finished_init_container_keeps_booked_saves_a_burst_on_a_full_node() {
    let mut init = ContainerPlan::new(384 * MIB, Workload::steady(IDLE).then(secs(5), 0, GIB));
    init.kind = memlift_policy::ContainerKind::Init;
    let app = ContainerPlan::new(128 * MIB, burst_to(300 * MIB));
    let pods = vec![PodPlan::new(vec![init, app]), ballast()];
    let scenario = Scenario::new(secs(30), pods).leaving_room(0);
    let verdict = play(&scenario);
    let [with, without] = [&verdict.with, &verdict.without].map(|it| &it.pods[0].containers[1]);
    assert_ne!(without.deaths, []);
    assert_eq!((&with.deaths[..], with.peak), (&[][..], 300 * MIB));
}

#[test]
fn scarce_room_goes_to_bursts_and_not_to_a_trend() {
    // The first is still rising when it stops, just under its first raise.
    let trend =
        Workload::steady(IDLE)
            .then(secs(5), 250 * MIB, GIB)
            .then(secs(6), 330 * MIB, 10 * MIB);
    let later = |at| Workload::steady(IDLE).then(secs(at), 316 * MIB, GIB);
    let mut pods = Vec::from([trend, later(20), later(25)].map(PodPlan::running));
    pods.push(ballast());
    let scenario = Scenario::new(secs(40), pods).leaving_room(240 * MIB);
    let verdict = play(&scenario);
    for (pod, peak) in [330, 316, 316].into_iter().enumerate() {
        assert_saved(&verdict, pod, peak * MIB);
    }
}

#[test]
fn all_margins_together_fit_in_what_the_node_really_has() {
    let plateaus = vec![PodPlan::running(Workload::steady(250 * MIB)); 8];
    let spare = 600 * MIB;
    let hog = 16 * GIB + 612 * MIB - 8 * 250 * MIB - spare;
    let scenario = Scenario::new(secs(60), plateaus).with(secs(0), Incident::Hog(hog, secs(100)));
    let verdict = play(&scenario);
    let cgroups = verdict.with.containers().filter_map(|it| it.cgroup);
    let margins: u64 = cgroups.map(|it| it.own.max - it.own.limit).sum();
    assert!(
        (64 * MIB..spare - 100 * MIB).contains(&margins),
        "{margins}"
    );
}

#[test]
fn margins_of_plateaus_leave_a_share_for_a_burst_that_comes_later() {
    let peak = LIMIT + 10 * MIB;
    let mut pods = vec![PodPlan::running(Workload::steady(250 * MIB)); 9];
    pods[8] = PodPlan::running(rise_to(peak));
    let hog = 16 * GIB + 612 * MIB - 9 * 250 * MIB - 700 * MIB;
    let scenario = Scenario::new(secs(30), pods).with(secs(0), Incident::Hog(hog, secs(100)));
    assert_saved(&play(&scenario), 8, peak);
}

#[test]
fn all_of_a_crowd_get_a_margin_and_a_raise_however_far_apart_they_start() {
    for (apart, rate) in [(100, 200), (300, 80), (600, 40), (1000, 200)] {
        let container = |pod: u32, index: u32| {
            let at = secs(10) + millis(apart) * pod + millis(apart / 4) * index;
            ContainerPlan::new(
                128 * MIB,
                Workload::steady(MIB).then(at, 131 * MIB, rate * MIB),
            )
        };
        let pod = |pod| PodPlan::new((0..3).map(|index| container(pod, index)).collect());
        let hog = Incident::Hog(16 * GIB + 612 * MIB - 12 * 128 * MIB - 900 * MIB, secs(100));
        let mut scenario = Scenario::new(secs(30), (0..4).map(pod).collect()).with(secs(0), hog);
        scenario.cluster.kubelet_delay = millis(1500)..=millis(2500);
        let verdict = play(&scenario);
        assert!(verdict.without.containers().all(|it| !it.deaths.is_empty()));
        assert!(verdict.with.containers().all(|it| it.deaths.is_empty()));
    }
}

#[test]
fn margin_goes_at_once_if_the_node_has_filled_up_since_the_last_round() {
    let margin = |spare: u64| {
        let plateau = PodPlan::running(Workload::steady(IDLE).then(secs(13), 250 * MIB, GIB));
        let hog = Incident::Hog(16 * GIB + 612 * MIB - 250 * MIB - spare, secs(100));
        let scenario = Scenario::new(secs(15), vec![plateau]).with(secs(12), hog);
        let own = play(&scenario).with.app(0).cgroup.unwrap().own;
        (own.max - own.limit).div_ceil(MIB)
    };
    assert_eq!([600 * MIB, 150 * MIB].map(margin), [64, 0]);
}

#[test]
fn no_margin_rests_on_room_that_its_container_will_fill_within_its_limit() {
    let burst = Workload::steady(IDLE)
        .then(secs(10), 6 * GIB, GIB)
        .retrying();
    let pods = vec![
        PodPlan::running(Workload::steady(200 * MIB)),
        PodPlan::new(vec![ContainerPlan::new(4 * GIB, burst)]),
    ];
    let mut scenario = Scenario::new(secs(60), pods);
    scenario.pods[0].containers[0].spec.request = 64 * MIB;
    scenario.cluster.allocatable = 4 * GIB + 110 * MIB;
    assert_eq!(play(&scenario).with.app(0).deaths, []);
}

#[test]
fn agent_with_no_pods_reports_the_nodes_room() {
    let snapshot = play(&Scenario::new(secs(5), Vec::new())).with.snapshot;
    assert!(snapshot.unwrap().room.0 > 15 * GIB);
}

#[test]
fn refusal_of_a_step_that_took_the_last_room_is_followed_by_a_smaller_one() {
    let mut scenario = alone(40, burst_to(280 * MIB));
    let mut idle = PodPlan::new(vec![ContainerPlan::new(4 * GIB, Workload::steady(IDLE))]);
    idle.enrolment = Enrolment::NotOptedIn;
    scenario.pods.push(idle);
    let mut scenario = scenario.leaving_room(100 * MIB);
    scenario.cluster.limit_range = Some(306 * MIB);
    assert_saved(&play(&scenario), 0, 280 * MIB);
}
