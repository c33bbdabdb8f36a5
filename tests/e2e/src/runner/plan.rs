//! Orders scenarios: one boot for each variant, one install for each set of values, and within
//! those as few waves as the node can carry.

use crate::kit::lab::Variant;
use crate::scenario::Scenario;

/// More pods than this make the emulated node crawl.
const MAX_PODS: usize = 12;

/// The node's own share, memlift's pod and the arbiter's margin.
const OVERHEAD_MIB: u64 = 1280;

pub struct Boot {
    pub variant: Variant,
    pub waves: Vec<Wave>,
}

/// Scenarios that run at the same time.
pub struct Wave {
    pub values: &'static [&'static str],
    pub scenarios: Vec<Scenario>,
}

impl Wave {
    fn has_room_for(&self, new: &Scenario) -> bool {
        let all = || self.scenarios.iter().chain([new]);
        self.values == new.values
            && all().all(|scenario| !scenario.alone)
            && all().map(|scenario| scenario.pods).sum::<usize>() <= MAX_PODS
            && all().map(|scenario| scenario.memory_mib).sum::<u64>() + OVERHEAD_MIB
                <= new.variant.memory_mib
    }
}

pub fn plan(scenarios: Vec<Scenario>) -> Vec<Boot> {
    let mut boots: Vec<Boot> = Vec::new();
    for scenario in scenarios {
        let known = boots
            .iter()
            .position(|boot| boot.variant == scenario.variant);
        let index = known.unwrap_or_else(|| {
            boots.push(Boot {
                variant: scenario.variant,
                waves: Vec::new(),
            });
            boots.len() - 1
        });
        let waves = &mut boots[index].waves;
        match waves.iter_mut().find(|wave| wave.has_room_for(&scenario)) {
            Some(wave) => wave.scenarios.push(scenario),
            None => waves.push(Wave {
                values: scenario.values,
                scenarios: vec![scenario],
            }),
        }
    }
    for boot in &mut boots {
        boot.waves
            .sort_by_key(|wave| (wave.values, wave.scenarios[0].alone));
    }
    boots
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scenario(name: &str) -> Scenario {
        Scenario::new(name, |_| Ok(()))
    }

    /// Boots are parted by `||`, and waves by `|`.
    fn layout(scenarios: impl Into<Vec<Scenario>>) -> String {
        let wave = |wave: &Wave| {
            wave.scenarios
                .iter()
                .map(|s| s.name.as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let boot = |boot: &Boot| boot.waves.iter().map(wave).collect::<Vec<_>>().join(" | ");
        plan(scenarios.into())
            .iter()
            .map(boot)
            .collect::<Vec<_>>()
            .join(" || ")
    }

    #[test]
    fn a_scenario_that_needs_the_node_gets_a_wave_of_its_own() {
        assert_eq!(
            layout([scenario("a").alone(), scenario("b"), scenario("c")]),
            "b c | a"
        );
    }

    #[test]
    fn a_full_wave_spills_into_the_next() {
        assert_eq!(
            layout([
                scenario("a").needs(8, 0),
                scenario("b").needs(8, 0),
                scenario("c")
            ]),
            "a c | b"
        );
        assert_eq!(
            layout([scenario("a").needs(1, 6000), scenario("b").needs(1, 6000)]),
            "a | b"
        );
    }

    #[test]
    fn values_and_variants_are_never_mixed() {
        let capped = |name| scenario(name).values(&["cap=1Gi"]);
        assert_eq!(
            layout([
                capped("a"),
                scenario("b").long(),
                scenario("c"),
                capped("d")
            ]),
            "c | a d || b"
        );
    }
}
