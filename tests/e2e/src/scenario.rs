//! A scenario and what it needs. The runner groups scenarios by these needs.

use anyhow::Result;

use crate::kit::context::Context;
use crate::kit::lab::Variant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suite {
    Quick,
    Long,
}

#[derive(Clone)]
pub struct Scenario {
    pub name: String,
    pub run: fn(&Context) -> Result<()>,
    pub suite: Suite,
    pub variant: Variant,
    pub values: &'static [&'static str],
    pub namespace: Option<&'static str>,
    pub pods: usize,
    pub memory_mib: u64,
    pub alone: bool,
}

/// A quick scenario on the standard lab, named after its function.
#[macro_export]
macro_rules! scenario {
    ($function:ident) => {
        $crate::scenario::Scenario::new(stringify!($function), $function)
    };
}

impl Scenario {
    pub fn new(name: &str, run: fn(&Context) -> Result<()>) -> Self {
        Self {
            name: name.to_owned(),
            run,
            suite: Suite::Quick,
            variant: Variant::STANDARD,
            values: &[],
            namespace: None,
            pods: 1,
            memory_mib: 1024,
            alone: false,
        }
    }

    /// How many pods it runs at once, and the most that their requests add up to after raises.
    pub fn needs(self, pods: usize, memory_mib: u64) -> Self {
        Self {
            pods,
            memory_mib,
            ..self
        }
    }

    /// It breaks something that others would notice, or fills the node.
    pub fn alone(self) -> Self {
        Self {
            alone: true,
            ..self
        }
    }

    /// Moves it to the long suite, on the small lab.
    pub fn long(self) -> Self {
        Self {
            suite: Suite::Long,
            variant: Variant::SMALL,
            ..self
        }
    }

    /// Moves it to the long suite, on `variant`, whose name joins its own.
    pub fn on(self, variant: Variant) -> Self {
        Self {
            name: format!("{}@{}", self.name, variant.name),
            variant,
            ..self.long()
        }
    }

    /// Chart values, as `--set` takes them.
    pub fn values(self, values: &'static [&'static str]) -> Self {
        Self { values, ..self }
    }

    /// For a namespace that chart values name. Otherwise each scenario gets a new one.
    pub fn in_namespace(self, name: &'static str) -> Self {
        Self {
            namespace: Some(name),
            ..self
        }
    }
}
