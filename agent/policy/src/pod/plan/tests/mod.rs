mod scene;

use memlift_api::{Blocker, Bytes};

use super::change::Change;
use super::claims::{account, claims};
use crate::context::Room;
use crate::io::{
    ContainerTrait, Exit, ExitKind, Limits, Motive, Owner, Pending, RollbackReason, RunState,
};
use crate::pod::resize::Kind;
use crate::testing::mib;
use scene::Scene;

/// Alone in its pod, and held just past its limit of 256 MiB.
fn held() -> Scene {
    let mut scene = Scene::new(&[(256, 250)]);
    scene.pin(0, 260).observe(2.0).settle();
    scene
}

/// The same, once its raise to 400 MiB is accepted and in the kernel.
fn raised_early() -> Scene {
    let mut scene = held();
    scene.resize(0, 400, Owner::Memlift).observe(2.1).settle();
    scene
}

fn blocker(scene: &Scene) -> Option<Blocker> {
    scene.situation().standings[0].blocker
}

#[test]
fn baseline_is_stored_before_anything_is_claimed() {
    let scene = Scene::unstored(&[(256, 260)]);
    assert!(matches!(scene.change(), Some(Change::Store(Some(_)))));
    assert!(claims(&scene.situation()).is_empty());
}

#[test]
fn container_that_is_alone_has_its_tripwire_on_the_pod() {
    let mut scene = Scene::new(&[(256, 50)]);
    assert_eq!(scene.cgroups(), [(256, None), (256, Some(224))]);
    assert_eq!(scene.change(), None);
}

#[test]
fn pod_has_room_for_every_margin_inside_it() {
    let cgroups = Scene::new(&[(256, 250), (128, 120)]).cgroups();
    assert_eq!(
        cgroups,
        [(320, Some(256)), (192, Some(128)), (512, Some(384))]
    );
}

#[test]
fn margins_shrink_to_their_share_but_for_what_is_in_use() {
    let mut scene = Scene::new(&[(256, 250), (256, 250)]);
    scene.pin(0, 266).observe(2.0).cgroups();
    scene.turn.node.margin_share = mib(20);

    let maxima = Vec::from_iter(scene.cgroups().iter().map(|(max, _)| *max));
    assert_eq!(maxima[..2], [256 + 30, 256 + 20]);
}

#[test]
fn container_in_its_margin_leaves_its_sibling_the_whole_of_its_limit() {
    let mut scene = Scene::new(&[(256, 250), (64, 5)]);
    let (_, line) = scene.pin(0, 310).observe(2.0).cgroups()[2];
    assert!(line >= Some(310 + 48), "{line:?}");
}

#[test]
fn spent_hold_takes_the_containers_margin_and_leaves_the_pods_until_it_has_died() {
    assert_eq!(held().observe(12.1).cgroups(), [(256, None), (320, None)]);
}

#[test]
fn only_a_container_that_is_past_its_limit_claims() {
    let count = |scene: Scene| claims(&scene.situation()).len();
    assert_eq!([Scene::new(&[(256, 250)]), held()].map(count), [0, 1]);
}

#[test]
fn brake_is_off_while_no_memory_could_come() {
    let mut full = Scene::new(&[(256, 250)]);
    full.turn.node.room = Room::Full;
    let mut cut_off = Scene::new(&[(256, 250)]);
    cut_off.turn.node.outage = Some(Blocker::ApiUnreachable);
    for (mut scene, why) in [
        (full, Blocker::NodeFull),
        (cut_off, Blocker::ApiUnreachable),
    ] {
        assert_eq!(blocker(&scene), Some(why));
        assert_eq!(scene.cgroups(), [(256, None), (256, None)]);
    }
}

#[test]
fn full_node_blocks_no_pod_that_has_room_booked_already() {
    let mut scene = held();
    (scene.turn.node.room, scene.view.init_surplus) = (Room::OnlyPrepaid, mib(256));
    assert_eq!(blocker(scene.observe(2.1)), None);
}

#[test]
fn accepted_raise_is_written_one_page_short_with_a_line_under_it() {
    let mut scene = raised_early();
    assert_eq!(scene.cgroups(), [(400, Some(328)), (400, Some(328))]);
    let Limits {
        by_kubelet, max, ..
    } = scene.sample.runs[0].limits;
    assert_eq!((by_kubelet, max), (mib(256), mib(400) - Bytes(4096)));
    assert_eq!(account(&scene.situation()).unused, mib(400 - 260));
}

#[test]
fn no_second_raise_is_claimed_ahead_of_the_kubelet() {
    let mut scene = raised_early();
    scene.pin(0, 399).observe(2.2).settle();
    assert!(claims(&scene.situation()).is_empty());
    assert_eq!(
        claims(&scene.kubelet_applies().observe(2.3).situation()).len(),
        1
    );
}

#[test]
fn someone_elses_raise_is_written_once_it_is_needed_and_only_if_there_is_room() {
    let limit = |pinned: u64, room: u64| {
        let mut scene = Scene::new(&[(256, 250)]);
        scene.turn.node.real_room = mib(room);
        scene
            .resize(0, 400, Owner::Other)
            .pin(0, pinned)
            .observe(2.0)
            .settle();
        scene.sample.runs[0].limits.limit.nearest_mib()
    };
    let limits = [limit(250, 4096), limit(260, 4096), limit(260, 100)];
    assert_eq!(limits, [256, 400, 256].map(mib));
}

#[test]
fn raise_that_the_kubelet_objects_to_is_not_written() {
    let mut scene = held();
    scene.view.pending = Some(Pending::Deferred("no room".into()));
    scene.resize(0, 400, Owner::Memlift).observe(2.1).settle();
    assert_eq!(scene.sample.runs[0].limits.limit, mib(256));
}

#[test]
fn reverted_raise_stays_in_the_kernel_only_while_it_is_in_use() {
    let mut scene = raised_early();
    scene.resize(0, 256, Owner::Other).pin(0, 300);
    assert_eq!(scene.observe(3.0).cgroups()[0].0, 400);
    assert_eq!(scene.pin(0, 50).observe(4.0).cgroups()[0].0, 256);
}

#[test]
fn raise_that_is_never_applied_leaves_the_kernel_first_and_then_the_spec() {
    let mut scene = raised_early();
    let silence = RollbackReason::Silence;
    assert_eq!(
        scene.watch_until(48).change(),
        Some(Change::Strand(silence.clone()))
    );
    let change = scene.pin(0, 50).observe(49.0).change();
    assert_eq!(change, Some(Change::GiveUp(silence.clone())));
    scene.apply(change.unwrap());
    assert_eq!((scene.change(), scene.cgroups()[0].0), (None, 256));
    let Some(Change::Send(kind, targets)) = scene.observe(49.1).change() else {
        panic!("no rollback");
    };
    assert_eq!(
        (kind, targets[0].step.to.limit),
        (Kind::Rollback(silence), mib(256))
    );
}

#[test]
fn lowering_is_sent_after_the_quiet_time_and_only_under_its_line() {
    let mut scene = raised_early();
    scene.kubelet_applies().pin(0, 50).observe(3.0).settle();
    assert_eq!(scene.watch_until(300).change(), None);
    let change = scene.watch_until(700).change().unwrap();
    assert!(
        matches!(change, Change::Reclaim(_, Motive::Quiet)),
        "{change:?}"
    );
    scene.apply(change);
    assert_eq!(scene.change(), None);
    assert!(scene.cgroups()[0].1.is_some_and(|line| line < 256));
    let Some(Change::Send(Kind::Lower, targets)) = scene.observe(700.1).change() else {
        panic!("no lowering");
    };
    assert_eq!(targets[0].step.to.limit, mib(256));
}

#[test]
fn files_that_an_ended_run_wrote_in_its_margin_stay_lent_until_they_go() {
    let mut scene = Scene::new(&[(256, 250), (64, 5)]);
    scene.pin(0, 300).observe(2.0).settle();
    scene.sample.runs.remove(0);
    let mut pod_max = |files: u64, second: f64| {
        let left = &mut scene.sample.pod_level;
        (left.usage, left.pinned, left.shmem) = (mib(files), mib(files), mib(files));
        scene.observe(second).cgroups()[1].0
    };
    assert_eq!([pod_max(300, 3.0), pod_max(0, 4.0)], [384, 320]);
}

#[test]
fn opted_out_pod_keeps_its_baseline_while_a_container_that_exited_cleanly_will_start_again() {
    let change = |traits: &[ContainerTrait]| {
        let mut scene = Scene::new(&[(256, 50)]);
        let (run, kind) = (scene.sample.runs.remove(0).id, ExitKind::Success);
        scene.view.containers[0].status.state = RunState::Exited(Exit { run, kind });
        scene.view.containers[0].traits = traits.into();
        scene.view.annotations.remove("memlift.io/enabled");
        scene.observe(2.0).change()
    };
    assert_eq!(change(&[]), None);
    assert_eq!(
        change(&[ContainerTrait::NeverRestarted]),
        Some(Change::Store(None))
    );
}

#[test]
fn new_agent_keeps_an_early_raise_in_the_pod_whether_or_not_it_knows_whose_that_is() {
    // Once the raise is reverted, the two containers cannot be told apart.
    for (spec, by, matched) in [(400, Owner::Memlift, 1), (256, Owner::Other, 0)] {
        let mut scene = Scene::new(&[(256, 250), (256, 50)]);
        scene.pin(0, 260).observe(2.0).settle();
        scene.resize(0, 400, Owner::Memlift).observe(2.1).settle();
        for container in &mut scene.resize(0, spec, by).view.containers {
            container.status.state = RunState::Waiting;
        }
        let cgroups = scene.restart_agent().observe(3.0).cgroups();
        assert_eq!([cgroups[0].0, cgroups[2].0], [400, 656]);
        let raised = scene.situation().standings[0].container;
        assert_eq!(raised.runs.len(), matched);
    }
}

#[test]
fn raise_that_lands_after_its_rollback_is_put_back_only_for_a_container_that_runs() {
    let change = |runs: usize| {
        let mut scene = Scene::new(&[(256, 50)]);
        scene
            .resize(0, 400, Owner::Memlift)
            .kubelet_applies()
            .observe(2.0);
        scene.sample.runs.truncate(runs);
        scene.resize(0, 256, Owner::Memlift).observe(3.0).change()
    };
    assert_eq!(
        [1, 0].map(change),
        [Some(Change::GiveUp(RollbackReason::Needed)), None]
    );
}

#[test]
fn lowering_keeps_its_line_while_the_nodes_memory_cannot_be_read() {
    let mut scene = raised_early();
    scene.kubelet_applies().pin(0, 50).observe(3.0).settle();
    scene.turn.node.room = Room::Unknown;
    assert_eq!(blocker(&scene), Some(Blocker::CgroupUnreadable));
    let (_, line) = scene.resize(0, 256, Owner::Memlift).observe(4.0).cgroups()[0];
    assert!(line.is_some_and(|line| line < 256), "{line:?}");
}

#[test]
fn early_raise_lifts_the_pod_beside_siblings_that_no_status_names_yet() {
    let mut scene = Scene::new(&[(512, 500), (256, 50), (256, 50)]);
    for container in &mut scene.view.containers[1..] {
        container.status.state = RunState::Waiting;
    }
    scene.restart_agent().pin(0, 520).observe(2.0).settle();
    let cgroups = scene.resize(0, 1024, Owner::Memlift).observe(2.1).cgroups();
    assert_eq!([cgroups[0].0, cgroups[3].0], [1024, 1536]);
}

#[test]
fn opted_out_pod_keeps_its_baseline_until_its_own_cgroup_has_nothing_of_memlifts() {
    let mut scene = Scene::new(&[(256, 50)]);
    scene.view.annotations.remove("memlift.io/enabled");
    let in_pod = scene.sample.limits.as_mut().unwrap();
    (in_pod.limit, in_pod.max) = (mib(512), mib(512));
    assert_eq!(scene.observe(2.0).change(), None);
    scene.settle();
    assert_eq!(scene.observe(3.0).change(), Some(Change::Store(None)));
}

#[test]
fn pods_lowering_is_taken_for_lost_unless_a_restart_can_have_applied_it() {
    let pod_max = |restarts: bool| {
        let mut scene = Scene::new(&[(512, 50)]);
        scene.resize(0, 256, Owner::Other).observe(2.0);
        if restarts {
            let run = scene.sample.runs.remove(0);
            scene.observe(3.0).sample.runs.push(run);
        }
        scene.kubelet_applies().sample.limits = Some(Limits::plain(mib(512)));
        scene.observe(4.0).cgroups()[1].0
    };
    assert_eq!([false, true].map(pod_max), [256, 512]);
}

#[test]
fn opted_out_pod_keeps_its_baseline_until_the_kubelet_has_seen_a_rollback() {
    let mut scene = Scene::new(&[(256, 50)]);
    scene.resize(0, 400, Owner::Memlift).observe(2.0);
    scene.view.annotations.remove("memlift.io/enabled");
    scene.resize(0, 256, Owner::Memlift).observe(3.0).settle();
    assert_eq!(scene.observe(3.1).change(), None);
    let change = scene.kubelet_applies().observe(4.0).change();
    assert_eq!(change, Some(Change::Store(None)));
}

#[test]
fn deferral_that_the_status_still_shows_does_not_finish_a_raise_before_the_pods_write() {
    let mut scene = Scene::new(&[(256, 257), (256, 250)]);
    scene.resize(0, 512, Owner::Memlift).observe(2.0).settle();
    scene.view.traits.clear();
    scene.view.pending = Some(Pending::Deferred("the node is full".into()));
    scene.observe(2.5).settle();
    scene.sample.runs[0].limits = Limits::plain(mib(512));
    let (max, line) = scene.pin(0, 500).observe(3.0).cgroups()[0];
    assert!(max == 512 && line < Some(512), "{max}, {line:?}");
}

#[test]
fn container_in_its_margin_is_held_harder_before_a_siblings_lowering_reaches_the_pod() {
    let mut scene = Scene::new(&[(1024, 1000), (400, 58)]);
    scene.resize(1, 64, Owner::Memlift).observe(2.0).settle();
    scene.sample.runs[1].limits = Limits::plain(mib(64));
    let (_, line) = scene.pin(0, 1026).observe(2.5).cgroups()[0];
    assert!(line < Some(900), "{line:?}");
}

#[test]
fn pods_line_stays_under_a_lowering_until_the_kubelet_has_written_the_pod() {
    let mut scene = Scene::new(&[(1024, 100)]);
    scene.resize(0, 400, Owner::Memlift).observe(2.0).settle();
    scene.sample.runs[0].limits = Limits::plain(mib(400));
    let (_, line) = scene.observe(2.5).cgroups()[1];
    assert!(line.is_some_and(|line| line < 400), "{line:?}");
}

#[test]
fn pod_is_not_lifted_for_an_old_limit_in_the_status_of_a_container_that_is_down() {
    let mut scene = Scene::new(&[(256, 250), (256, 50)]);
    scene.view.containers[1].status.limit = Some(mib(400));
    scene.sample.runs.pop();
    scene.pin(0, 260).observe(2.0).settle();
    let cgroups = scene.resize(0, 600, Owner::Memlift).observe(2.1).cgroups();
    assert_eq!(cgroups[0].0, 600);
    scene.observe(2.2);
    assert_eq!(scene.cgroups()[1].0, 856);
}

#[test]
fn container_at_its_ceiling_gets_no_line_while_the_kubelet_has_only_the_pod_to_write() {
    let mut scene = held();
    scene.resize(0, 512, Owner::Memlift).observe(2.1).settle();
    scene.sample.runs[0].limits = Limits::plain(mib(512));
    assert_eq!(scene.observe(2.5).cgroups()[0], (512, None));
}

#[test]
fn hold_ends_before_the_kubelets_write_to_an_overfull_pod_could_kill_a_larger_sibling() {
    let own_max = |sibling: u64| {
        let mut scene = Scene::new(&[(256, sibling), (128, 126)]);
        scene.resize(0, 400, Owner::Memlift).observe(2.0).settle();
        scene.sample.runs[0].limits = Limits::plain(mib(400));
        scene.resize(0, 256, Owner::Memlift).observe(3.0).settle();
        scene.sample.runs[0].limits = Limits::plain(mib(256));
        scene.sample.limits = Some(Limits::plain(mib(528)));
        scene.pin(1, 146).observe(3.5).cgroups()[1].0
    };
    assert_eq!([100, 250].map(own_max), [192, 128]);
}

#[test]
fn lowering_that_was_undone_is_over_once_the_kubelet_has_failed_on_the_present_spec() {
    let mut scene = Scene::new(&[(512, 50), (512, 50)]);
    scene.resize(0, 256, Owner::Memlift).observe(2.0).settle();
    assert!(scene.resize(0, 512, Owner::Memlift).observe(3.0).cgroups()[0].1 < Some(256));
    scene.view.resize_error = Some("usage is above the new limit".into());
    let (_, line) = scene.observe(4.0).cgroups()[0];
    assert!(line.is_none_or(|line| line > 256), "{line:?}");
}
