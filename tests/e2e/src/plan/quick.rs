//! The suite of `make test`: one scenario for each main promise, on a node with time to spare.

use super::{Suite, Wave};
use crate::kit::lab::Variant;
use crate::scenario::scenarios;

const QUICK: Suite = Suite {
    name: "quick",
    most_pods: 6,
};

pub fn waves() -> Vec<Wave> {
    let wave = |name, scenarios| QUICK.wave(Variant::STANDARD, name, scenarios);
    vec![
        wave(
            "raising",
            scenarios![
                bursts::unthrottled_burst_in_a_guaranteed_pod_is_saved,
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
                refusals::deferred_resize_is_rolled_back,
            ],
        ),
        wave(
            "sigkill",
            scenarios![agent_faults::sigkill_during_a_hold_frees_the_container],
        ),
        wave(
            "uninstall",
            scenarios![agent_faults::uninstall_leaves_no_brake_and_no_mark],
        ),
    ]
}
