//! The scenarios, one subject a file. To add a file, give it a `scenarios()` and list it here.
//!
//! A scenario gets a namespace of its own. When it ends, the runner undoes its faults, waits for
//! its pods to come to rest, checks the invariants over their history, and deletes them.

mod agent_faults;
mod annotations;
mod brake_cost;
mod bursts;
mod chart_values;
mod command_line;
mod crowds;
mod examples;
mod giving_back;
mod lifecycle;
mod monitoring;
mod observing;
mod other_writers;
mod outages;
mod packaging;
mod packed;
mod platforms;
mod real_programs;
mod recovery;
mod refusals;
mod restraint;
mod sidecar;
mod sweep;
mod thrashing;
mod token;

use crate::scenario::Scenario;

pub fn all() -> Vec<Scenario> {
    [
        bursts::scenarios(),
        restraint::scenarios(),
        refusals::scenarios(),
        annotations::scenarios(),
        other_writers::scenarios(),
        token::scenarios(),
        packed::scenarios(),
        agent_faults::scenarios(),
        outages::scenarios(),
        lifecycle::scenarios(),
        crowds::scenarios(),
        chart_values::scenarios(),
        real_programs::scenarios(),
        brake_cost::scenarios(),
        giving_back::scenarios(),
        recovery::scenarios(),
        thrashing::scenarios(),
        sweep::scenarios(),
        platforms::scenarios(),
        command_line::scenarios(),
        examples::scenarios(),
        monitoring::scenarios(),
        observing::scenarios(),
        packaging::scenarios(),
        sidecar::scenarios(),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn names_are_unique_because_results_are_kept_by_name() {
        let mut names = BTreeSet::new();
        for scenario in super::all() {
            assert!(
                names.insert(scenario.name.clone()),
                "{} is listed twice",
                scenario.name
            );
        }
    }
}
