//! The suite of `make test-long`: all that the quick suite leaves out.

use super::{Suite, Wave};
use crate::kit::lab::Variant;
use crate::scenario::scenarios;

const LONG: Suite = Suite {
    name: "long",
    most_pods: 20,
};

/// Without the admission policy, which would hide a mistake of the agent's own.
const FENCED: &[&str] = &[
    "cap=512Mi",
    "namespaces.enabled={opted-in}",
    "namespaces.excluded={kube-system,excluded}",
    "admissionPolicy.enabled=false",
    "networkPolicy.enabled=true",
    "networkPolicy.from[0].ipBlock.cidr=192.0.2.0/28",
];

pub fn waves() -> Vec<Wave> {
    [
        shared(),
        faults(),
        installs(),
        small_node(),
        overcommitted(),
        cgroupfs(),
        other_platforms(),
    ]
    .concat()
}

/// Scenarios that need nothing but room.
fn shared() -> Vec<Wave> {
    let wave = |name, scenarios| LONG.wave(Variant::STANDARD, name, scenarios);
    vec![
        wave(
            "fitting",
            scenarios![
                fitting::jobs_that_nearly_fill_64_mib_complete,
                fitting::idle_pods_of_16_mib_start_together,
                fitting::plateaus_under_the_limit_leave_the_quota_to_a_third_pod,
                fitting::fast_sawtooth_under_the_limit_causes_no_flapping,
                trimming::raise_is_trimmed_to_its_peak_half_a_minute_after_growth_stops,
                trimming::needless_raise_goes_back_whole,
                trimming::sawtooth_under_a_raise_is_trimmed_once,
            ],
        ),
        wave(
            "busy_kubelet",
            scenarios![
                busy_kubelet::unapplied_raise_is_rolled_back_only_once_it_is_unused,
                busy_kubelet::burst_during_a_post_start_hook_is_saved,
                busy_kubelet::burst_during_graceful_termination_is_saved,
                busy_kubelet::burst_under_crun_is_saved_without_the_kubelet,
                busy_kubelet::second_burst_straight_after_the_first_is_saved,
                other_writers::burst_into_a_foreign_raise_is_saved_without_the_kubelet,
                bursts::burst_beside_a_debug_container_is_saved,
            ],
        ),
        wave(
            "cpu_resizes",
            scenarios![
                cpu_resizes::burst_is_saved_after_a_cpu_resize_has_reset_the_brake,
                cpu_resizes::burst_is_saved_while_a_cpu_resize_is_in_progress,
                cpu_resizes::burst_is_saved_while_a_cpu_resize_is_deferred,
            ],
        ),
        wave(
            "initializing",
            scenarios![
                init_containers::burst_in_a_sidecar_before_its_startup_probe_has_passed_is_saved,
                init_containers::kill_of_an_init_container_that_cannot_be_resized_says_why,
            ],
        ),
        wave(
            "bursts",
            scenarios![
                bursts::growth_at_50_mib_a_second_is_saved,
                bursts::burst_of_16_threads_is_saved,
                bursts::burst_in_one_map_populate_call_is_saved,
                bursts::write_to_a_memory_backed_volume_is_saved,
                restraint::leak_dies_once_at_the_ceiling,
                refusals::denial_of_every_resize_leaves_nothing_and_causes_no_storm,
                other_writers::foreign_memory_high_is_untouched,
            ],
        ),
        wave(
            "shapes",
            scenarios![
                bursts::burst_at_start_up_is_saved,
                bursts::two_containers_bursting_at_once_are_both_saved,
                bursts::burst_in_a_native_sidecar_is_saved,
                bursts::limits_that_are_not_whole_pages_are_raised_and_confirmed,
                restraint::plain_init_container_is_never_held,
                refusals::quota_that_allows_part_of_a_step_yields_that_part,
                refusals::limit_range_that_allows_part_of_a_step_yields_that_part,
            ],
        ),
        wave(
            "giving_back",
            scenarios![
                giving_back::container_full_of_cache_returns_to_exactly_its_baseline,
                giving_back::container_that_uses_part_of_its_raise_keeps_that_part,
                giving_back::burst_after_a_lowering_with_a_hot_cache_is_saved,
                giving_back::pod_that_opts_out_returns_once_that_is_safe,
                giving_back::periodic_bursts_stop_being_lowered,
                giving_back::restarted_container_keeps_the_limit_that_it_started_with,
                giving_back::container_under_pressure_keeps_its_raise,
                other_writers::foreign_memory_resize_is_the_new_baseline_and_a_cpu_resize_is_not,
                other_writers::two_reverts_make_memlift_stand_down,
            ],
        ),
        wave(
            "kills",
            scenarios![
                recovery::other_exits_137_earn_nothing,
                recovery::crash_loop_with_the_brake_off_ends,
                recovery::crash_loop_in_the_first_instant_ends,
                recovery::kill_at_the_ceiling_names_the_ceiling,
                recovery::kill_under_a_quota_names_the_quota,
            ],
        ),
        wave(
            "unhelped",
            scenarios![
                unhelped::kill_in_a_nested_cgroup_earns_nothing,
                unhelped::kill_in_a_nested_cgroup_under_crun_earns_nothing,
                unhelped::volume_of_the_pods_size_gets_only_what_it_can_hold,
                unhelped::volume_that_fills_under_the_limit_is_named_and_earns_nothing,
                unhelped::kill_by_a_full_volume_earns_nothing,
                other_writers::vpa_that_is_off_for_every_container_leaves_the_pod_protected,
            ],
        ),
        wave(
            "limits",
            scenarios![
                limits::limit_range_shows_in_status_and_doctor_before_the_burst,
                limits::quota_without_room_for_a_raise_and_a_surge_is_found_beforehand,
                limits::policy_that_misses_resizes_is_found_and_the_raise_goes_back,
                limits::policy_that_matches_resizes_only_shortens_the_ceiling,
                limits::raise_of_a_pod_that_kueue_admitted_says_so,
            ],
        ),
        wave(
            "annotations",
            scenarios![
                annotations::odd_spellings_are_read_as_meant,
                annotations::each_mistake_gets_one_event_and_harms_no_other_pod,
            ],
        ),
        wave(
            "programs",
            scenarios![
                brake_cost::node_sizes_its_heap_as_without_memlift,
                real_programs::redis_overwritten_during_bgsave_is_saved,
                real_programs::python_loading_more_than_its_limit_is_saved,
                real_programs::postgres_sorting_in_memory_is_saved,
                real_programs::postgres_scanning_a_large_table_raises_nothing,
            ],
        ),
        wave(
            "caches",
            scenarios![
                thrashing::hot_file_that_thrashes_gets_a_raise,
                thrashing::hot_mapping_that_thrashes_gets_a_raise,
                thrashing::file_streamed_in_a_loop_gets_no_raise,
                brake_cost::hot_set_that_just_fits_the_limit_stays_cached,
                sidecar::sidecar_example_saves_slow_growth,
            ],
        ),
        // The examples burst on their own clocks, and so cannot take turns.
        wave(
            "examples",
            scenarios![examples::each_example_is_raised_and_survives],
        ),
        wave(
            "sweep",
            scenarios![sweep::fifty_bursts_across_the_lowering_restart_nothing],
        ),
        wave(
            "siblings",
            scenarios![recovery::siblings_that_die_together_do_not_blame_the_node],
        ),
        // On a busy node, the status shows a back-off only as it ends.
        wave(
            "repair",
            scenarios![recovery::pod_cgroup_that_a_resize_left_small_is_repaired],
        ),
        wave(
            "monitoring",
            scenarios![monitoring::dashboard_and_alerts_show_what_happened],
        ),
    ]
}

/// Each of these breaks the cluster or memlift.
fn faults() -> Vec<Wave> {
    let wave = |name, scenarios| LONG.wave(Variant::STANDARD, name, scenarios);
    vec![
        wave(
            "pod_deleted",
            scenarios![lifecycle::pod_deleted_during_a_resize_is_forgotten],
        ),
        wave(
            "pod_replaced",
            scenarios![lifecycle::pod_replaced_during_a_resize_inherits_nothing],
        ),
        wave(
            "pod_restarted",
            scenarios![lifecycle::container_restarted_during_a_resize_keeps_its_baseline],
        ),
        wave(
            "outage_reload",
            scenarios![other_writers::daemon_reload_leaves_the_container_protected],
        ),
        wave(
            "outage_frozen",
            scenarios![
                outages::frozen_api_server_slows_no_peak_and_a_burst_dies_at_the_end_of_its_hold
            ],
        ),
        wave(
            "outage_siblings",
            scenarios![siblings::sibling_of_a_held_container_is_neither_slowed_nor_killed],
        ),
        wave(
            "outage_429",
            scenarios![
                outages::api_server_answering_429_slows_no_peak_and_holds_nothing_past_the_hold
            ],
        ),
        wave(
            "outage_containerd",
            scenarios![busy_kubelet::burst_is_saved_while_containerd_is_stopped],
        ),
        wave(
            "outage_absent",
            scenarios![outages::absent_api_server_slows_no_peak_and_holds_nothing_past_the_hold],
        ),
        wave(
            "agent_stopped",
            scenarios![agent_faults::sigstop_of_the_agent_at_any_step_leaves_no_brake],
        ),
        wave(
            "agent_upgraded",
            scenarios![agent_faults::sigkill_of_the_keeper_and_an_upgrade_kill_nothing],
        ),
        wave(
            "agent_succeeds",
            scenarios![
                agent_faults::upgrade_from_the_previous_release_during_an_early_raise_kills_nothing
            ],
        ),
        wave(
            "agent_inherits",
            scenarios![agent_faults::upgrade_releases_what_the_first_brake_left],
        ),
        wave(
            "agent_restarted",
            scenarios![agent_faults::restarted_agent_keeps_the_ceiling_and_repeats_no_event],
        ),
        wave(
            "agent_remembers",
            scenarios![giving_back::restarted_agent_gives_back_on_the_same_terms],
        ),
        wave(
            "agent_stood_down",
            scenarios![other_writers::reverted_early_raise_goes_after_a_stand_down_and_a_new_agent],
        ),
        wave(
            "agent_and_keeper",
            scenarios![agent_faults::sigkill_of_agent_and_keeper_at_any_step_leaves_nothing],
        ),
    ]
}

/// Each of these needs an install of its own, or leaves none behind.
fn installs() -> Vec<Wave> {
    let wave = |name, scenarios| LONG.wave(Variant::STANDARD, name, scenarios);
    vec![
        wave("selftest_interrupted", scenarios![selftest::interrupted_run_leaves_no_namespace]),
        wave("suggest", scenarios![suggest::suggested_patch_ends_the_raises]),
        wave("commands", scenarios![command_line::commands_tell_the_truth_as_an_install_works_breaks_and_goes]),
        wave("fenced", scenarios![
            chart_values::forged_baseline_cannot_lift_a_container_past_the_cap,
            chart_values::forged_baseline_does_nothing_in_an_excluded_namespace in "excluded",
            chart_values::enabled_namespace_protects_every_pod_that_does_not_opt_out in "opted-in",
            chart_values::network_policy_is_accepted_and_selects_the_agents_port,
        ]).values(FENCED),
        wave("pod_level", scenarios![
            pod_level::container_with_no_limit_has_its_pods_and_is_told_that_it_cannot_be_resized,
            pod_level::admission_policy_confines_a_change_of_pod_level_memory,
        ]).values(&["cap=1Gi"]),
        wave("two_releases", scenarios![two_releases::second_agent_stands_by_until_the_first_has_gone]),
        wave("no_brake", scenarios![chart_values::install_without_the_brake_is_unprivileged_and_saves_slow_growth])
            .values(&["defaults.brake=false"]),
        wave("observer", scenarios![observing::observer_reports_a_raise_and_a_kill_and_changes_nothing])
            .values(&["mode=Observe", "reserve=256Mi"]),
        wave("suggest_observer", scenarios![suggest::observer_suggests_twice_the_limit_of_a_kill])
            .values(&["mode=Observe", "reserve=256Mi"]),
        wave("selftest_observer", scenarios![selftest::observer_fails_and_is_named_as_the_cause])
            .values(&["mode=Observe", "reserve=256Mi"]),
        wave("selftest_healthy", scenarios![selftest::healthy_install_passes_on_a_tainted_and_cordoned_node])
            .values(&["imagePullSecrets[0].name=registry", "defaults.max=1.5x", "namespaces.enabled={opted-in}"]),
        wave("selftest_none", scenarios![selftest::cluster_without_memlift_fails]),
        wave("reserve", scenarios![packed::reserve_saves_a_burst_on_a_full_node_and_refills])
            .values(&["reserve=1Gi"]),
    ]
}

/// Each of these fills the node, but for the last, which replaces the install.
fn small_node() -> Vec<Wave> {
    let wave = |name, scenarios| LONG.wave(Variant::SMALL, name, scenarios);
    vec![
        wave(
            "node_full",
            scenarios![packed::full_node_is_reported_and_holds_nothing],
        ),
        wave(
            "node_booked",
            scenarios![packed::burst_on_a_full_node_is_saved_by_what_its_init_container_booked],
        ),
        wave(
            "node_neighbour",
            scenarios![giving_back::idle_raise_goes_back_early_to_save_a_neighbour],
        ),
        wave(
            "node_infeasible",
            scenarios![
                refusals::infeasible_raise_is_rolled_back_and_like_pods_wait_for_the_kubelet
            ],
        ),
        wave(
            "crowd",
            scenarios![crowds::twelve_bursts_share_a_node_without_pressure_or_eviction],
        ),
        wave(
            "crowd_outsider",
            scenarios![crowds::twelve_bursts_share_what_a_process_outside_any_pod_has_left],
        ),
        wave(
            "node_exhausted",
            scenarios![recovery::kill_because_the_node_ran_out_earns_nothing],
        ),
        wave(
            "packaged",
            scenarios![packaging::packaged_chart_saves_a_burst_by_its_defaults in "packaged"],
        ),
    ]
}

/// Each of these fills the node. After an eviction it takes no new pod for minutes, so that comes last.
fn overcommitted() -> Vec<Wave> {
    let wave = |name, scenarios| {
        LONG.wave(Variant::EARLY_EVICTION, name, scenarios)
            .values(&["overcommit=1Gi"])
    };
    vec![
        wave(
            "overcommit",
            scenarios![overcommit::limits_rise_alone_outlast_the_agent_and_go_back_or_get_booked],
        ),
        wave(
            "overcommit_eviction",
            scenarios![overcommit::borrower_is_evicted_when_a_neighbour_uses_its_request],
        ),
    ]
}

/// Also the scenario that needs the runtime to report every kill as one. systemd removes an empty
/// cgroup at once, at times before the runtime has read its count of kills.
fn cgroupfs() -> Vec<Wave> {
    let wave = |name, scenarios| LONG.wave(Variant::CGROUPFS, name, scenarios);
    vec![
        wave(
            "cgroupfs_raising",
            scenarios![
                bursts::unthrottled_burst_in_a_guaranteed_pod_is_saved,
                bursts::burst_at_start_up_is_saved,
                fitting::peak_that_a_post_start_hook_waits_for_starts,
                busy_kubelet::second_burst_straight_after_the_first_is_saved,
                refusals::deferred_raise_is_rolled_back_once_it_is_unused,
            ],
        ),
        // The raises of the wave before book most of the node, and these count on a full step.
        wave(
            "cgroupfs_ceiling",
            scenarios![
                restraint::page_cache_raises_nothing,
                restraint::container_at_its_ceiling_is_not_braked_and_dies_promptly,
                platforms::child_killed_at_the_ceiling_leaves_its_container_running,
                recovery::killed_child_earns_its_living_container_more,
            ],
        ),
        wave(
            "cgroupfs_kubelet",
            scenarios![
                busy_kubelet::burst_is_saved_while_the_kubelet_is_stopped_and_all_agree_afterwards
            ],
        ),
        wave(
            "cgroupfs_loop",
            scenarios![recovery::first_instant_loop_that_opts_in_during_its_back_off_ends],
        ),
        wave(
            "cgroupfs_caches",
            scenarios![
                thrashing::hot_file_that_thrashes_gets_a_raise,
                thrashing::hot_mapping_that_thrashes_gets_a_raise,
                thrashing::file_streamed_in_a_loop_gets_no_raise,
            ],
        ),
        wave(
            "cgroupfs_kills",
            scenarios![recovery::kills_while_no_raise_is_accepted_name_the_hold_or_the_speed],
        ),
        wave(
            "cgroupfs_late_install",
            scenarios![recovery::crash_loop_from_before_the_install_ends],
        ),
        wave(
            "cgroupfs_sigkill",
            scenarios![agent_faults::sigkill_of_the_agent_at_any_step_leaves_nothing],
        ),
    ]
}

fn other_platforms() -> Vec<Wave> {
    vec![
        LONG.wave(
            Variant::RESTART_RULES,
            "restart_rules",
            scenarios![recovery::kill_that_a_restart_rule_answers_earns_more],
        ),
        LONG.wave(
            Variant::V1_33_WITH_SWAP,
            "v1_33_swap",
            scenarios![
                bursts::unthrottled_burst_in_a_guaranteed_pod_is_saved,
                platforms::raise_that_cannot_be_rolled_back_is_reported,
                platforms::container_with_swap_is_not_protected,
                giving_back::nothing_is_lowered_and_the_log_says_so_once,
            ],
        ),
        LONG.wave(
            Variant::MEMORY_QOS,
            "memory_qos",
            scenarios![
                memory_qos::burst_that_would_crawl_at_the_kubelets_line_finishes,
                memory_qos::burst_of_16_threads_through_the_kubelets_line_is_saved,
                memory_qos::peak_under_the_kubelets_line_raises_nothing,
            ],
        ),
        LONG.wave(
            Variant::V1_32,
            "v1_32",
            scenarios![
                platforms::cluster_without_resize_is_left_alone_and_told_why,
                command_line::doctor_names_what_an_old_cluster_lacks,
            ],
        ),
        LONG.wave(
            Variant::CGROUP_V1,
            "cgroup_v1",
            scenarios![platforms::node_on_cgroup_v1_is_left_alone_and_told_why],
        ),
    ]
}
