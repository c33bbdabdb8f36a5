//! The suite of `make test`: one scenario for each main promise, on a node with time to spare.

use super::{Suite, Wave};
use crate::kit::lab::Variant;
use crate::scenario::scenarios;

const QUICK: Suite = Suite {
    name: "quick",
    most_pods: 10,
};

pub fn waves() -> Vec<Wave> {
    let wave = |name, scenarios| QUICK.wave(Variant::STANDARD, name, scenarios);
    vec![
        wave(
            "raising",
            scenarios![
                bursts::unthrottled_burst_in_a_guaranteed_pod_is_saved,
                fitting::peak_that_a_post_start_hook_waits_for_starts,
                busy_kubelet::burst_while_a_sibling_stops_is_saved,
                restraint::page_cache_raises_nothing,
                restraint::container_at_its_ceiling_is_not_braked_and_dies_promptly,
                restraint::pod_that_has_not_opted_in_is_untouched,
            ],
        ),
        wave(
            "resizing",
            scenarios![
                token::agent_token_can_change_only_the_memory_of_opted_in_pods_on_its_node,
                giving_back::quiet_container_returns_to_exactly_its_baseline,
                recovery::kill_at_the_limit_earns_more,
                refusals::deferred_raise_is_rolled_back_once_it_is_unused,
            ],
        ),
        wave(
            "kubelet",
            scenarios![
                busy_kubelet::burst_is_saved_while_the_kubelet_is_stopped_and_all_agree_afterwards
            ],
        ),
        wave(
            "sigkill",
            scenarios![agent_faults::sigkill_of_the_agent_at_any_step_leaves_nothing],
        ),
        wave(
            "uninstall",
            scenarios![agent_faults::uninstall_at_any_step_leaves_nothing],
        ),
    ]
}
