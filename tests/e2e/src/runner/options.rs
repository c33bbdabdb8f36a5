//! The command line of `e2e`.

use anyhow::{Result, bail, ensure};

use crate::kit::lab::Lifetime;
use crate::scenario::{Scenario, Suite};

pub const USAGE: &str = "\
usage: e2e quick|long [OPTION...] [FILTER...]

Runs the suite on a fresh lab, with target/memlift.tar. Needs root.
Filters keep the scenarios whose names contain any of them.

  --list       print the plan, and run nothing
  --keep-lab   leave the last lab up afterwards
  --reuse-lab  use a lab that is up with the right settings, and leave it up";

pub struct Options {
    pub suite: Suite,
    pub filters: Vec<String>,
    pub list: bool,
    pub lifetime: Lifetime,
}

impl Options {
    pub fn parse(args: impl IntoIterator<Item = String>) -> Result<Self> {
        let (mut words, mut list, mut lifetime) = (Vec::new(), false, Lifetime::default());
        for arg in args {
            match arg.as_str() {
                "--list" => list = true,
                "--keep-lab" => lifetime.keep = true,
                "--reuse-lab" => {
                    lifetime = Lifetime {
                        reuse: true,
                        keep: true,
                    }
                }
                _ if arg.starts_with('-') => bail!("unknown option {arg}"),
                _ => words.push(arg),
            }
        }
        let suite = match words.first().map(String::as_str) {
            Some("quick") => Suite::Quick,
            Some("long") => Suite::Long,
            _ => bail!("name a suite: quick or long"),
        };
        Ok(Self {
            suite,
            filters: words.split_off(1),
            list,
            lifetime,
        })
    }

    pub fn select(&self, mut scenarios: Vec<Scenario>) -> Result<Vec<Scenario>> {
        scenarios.retain(|scenario| scenario.suite == self.suite);
        for filter in &self.filters {
            ensure!(
                scenarios.iter().any(|s| s.name.contains(filter)),
                "no scenario of this suite matches `{filter}`"
            );
        }
        scenarios.retain(|s| {
            self.filters.is_empty() || self.filters.iter().any(|filter| s.name.contains(filter))
        });
        Ok(scenarios)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(line: &str) -> Result<Vec<String>> {
        let scenario = |name| Scenario::new(name, |_| Ok(()));
        let all = vec![
            scenario("fast_burst"),
            scenario("plateau"),
            scenario("slow_burst").long(),
        ];
        let options = Options::parse(line.split(' ').map(str::to_owned))?;
        Ok(options
            .select(all)?
            .into_iter()
            .map(|scenario| scenario.name)
            .collect())
    }

    #[test]
    fn filters_narrow_a_suite() {
        assert_eq!(select("quick").unwrap(), ["fast_burst", "plateau"]);
        assert_eq!(select("--list long burst").unwrap(), ["slow_burst"]);
    }

    #[test]
    fn a_typo_is_an_error_and_not_an_empty_pass() {
        for line in ["quick brust", "quick --lits", "quik"] {
            assert!(select(line).is_err(), "{line}");
        }
    }
}
