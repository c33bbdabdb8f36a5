//! Which scenarios run together, on which lab, and in what order.
//!
//! The lab boots again when the next wave needs another variant, and the chart is installed again
//! when it needs other values, so waves that share them stand next to each other.

mod long;
mod quick;

use crate::kit::lab::Variant;
use crate::scenario::Scenario;

#[derive(Clone, Copy)]
pub struct Suite {
    pub name: &'static str,
    /// A wave that creates more pods than this fails.
    pub most_pods: usize,
}

/// Scenarios that run at the same time. One that fills the node, or breaks something that others
/// would notice, has a wave to itself.
#[derive(Clone)]
pub struct Wave {
    pub suite: Suite,
    pub name: &'static str,
    pub variant: Variant,
    /// Chart values, as `--set` takes them.
    pub values: &'static [&'static str],
    pub scenarios: Vec<Scenario>,
}

impl Suite {
    fn wave(self, variant: Variant, name: &'static str, scenarios: Vec<Scenario>) -> Wave {
        Wave {
            suite: self,
            name,
            variant,
            values: &[],
            scenarios,
        }
    }
}

impl Wave {
    fn values(self, values: &'static [&'static str]) -> Self {
        Self { values, ..self }
    }

    /// `suite::wave`
    pub fn path(&self) -> String {
        format!("{}::{}", self.suite.name, self.name)
    }

    /// `suite::wave::scenario`
    pub fn path_of(&self, scenario: &Scenario) -> String {
        format!("{}::{}", self.path(), scenario.name)
    }
}

pub fn waves() -> Vec<Wave> {
    [quick::waves(), long::waves()].concat()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn waves_have_distinct_names_because_results_are_kept_by_name() {
        let mut paths = BTreeSet::new();
        for path in waves().iter().map(Wave::path) {
            assert!(paths.insert(path.clone()), "{path} is listed twice");
        }
    }

    #[test]
    fn no_suite_boots_a_variant_twice() {
        let boot = |wave: &Wave| (wave.suite.name, wave.variant.name);
        let mut boots: Vec<_> = waves().iter().map(boot).collect();
        boots.dedup();
        let distinct: BTreeSet<_> = boots.iter().collect();
        assert_eq!(boots.len(), distinct.len(), "{boots:?}");
    }
}
