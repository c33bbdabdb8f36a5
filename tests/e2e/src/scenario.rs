//! A scenario: a function, its name, and the namespace that it runs in.

use anyhow::Result;

use crate::kit::context::Context;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&Context) -> Result<()>,
    pub namespace: Option<&'static str>,
}

/// Lists scenarios as `file::function`, each named after its function. A scenario gets a new
/// namespace, unless `in "name"` follows it, for one that chart values name.
macro_rules! scenarios {
    ($($file:ident::$function:ident $(in $namespace:literal)?),+ $(,)?) => {
        vec![$($crate::scenario::Scenario {
            name: stringify!($function),
            run: $crate::scenarios::$file::$function,
            namespace: None$(.or(Some($namespace)))?,
        }),+]
    };
}

pub(crate) use scenarios;
