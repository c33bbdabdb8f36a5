//! A pod's `memlift.io/` annotations, read over the install's defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::baseline::BASELINE_KEY;
use crate::bytes::Bytes;
use crate::quantity::Quantity;
use crate::values::{Hold, LowerAfter, Max, Switch, ValueError};

const DOMAIN: &str = "memlift.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub max: Max,
    pub brake: Switch,
    pub hold: Hold,
    pub lower_after: LowerAfter,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max: Max::Multiple(Quantity::from(Bytes(2))),
            brake: Switch::On,
            hold: Hold(Duration::from_secs(10)),
            lower_after: LowerAfter::Quiet(Duration::from_secs(600)),
        }
    }
}

/// Whether an annotation or label key is `memlift.io/…` or `<container>.memlift.io/…`.
pub fn is_memlift_key(key: &str) -> bool {
    split_key(&key.to_ascii_lowercase()).is_some()
}

fn split_key(key: &str) -> Option<(Option<&str>, &str)> {
    let (prefix, name) = key.split_once('/')?;
    match prefix.strip_suffix(DOMAIN)? {
        "" => Some((None, name)),
        container => Some((Some(container.strip_suffix('.')?), name)),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AnnotationFault {
    BadValue {
        key: String,
        value: String,
        error: ValueError,
    },
    UnknownKey(String),
    UnknownContainer {
        key: String,
        known: String,
    },
    SetAsLabel(String),
    SetTwice(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Choice {
    Enabled(Switch),
    Max(Max),
    Brake(Switch),
    Hold(Hold),
    LowerAfter(LowerAfter),
}

impl Choice {
    fn parse(name: &str, value: &str) -> Option<Result<Self, ValueError>> {
        Some(match name {
            "enabled" => value.parse().map(Self::Enabled),
            "max" => value.parse().map(Self::Max),
            "brake" => value.parse().map(Self::Brake),
            "hold" => value.parse().map(Self::Hold),
            "lower-after" | "lower_after" | "lowerafter" => value.parse().map(Self::LowerAfter),
            _ => return None,
        })
    }

    fn contradicts(self, other: Self) -> bool {
        self != other && std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

/// The choices that could be read, each for the pod (`None`) or one container, and the faults.
#[derive(Debug, Default)]
pub struct Annotations {
    choices: Vec<(Option<String>, Choice)>,
    pub faults: Vec<AnnotationFault>,
}

impl Annotations {
    /// `labels` are the keys of the pod's labels, and `containers` its containers' names.
    pub fn read(
        annotations: &BTreeMap<String, String>,
        labels: &[String],
        containers: &[&str],
    ) -> Self {
        let mut read = Self::default();
        for (key, value) in annotations.iter().filter(|(key, _)| *key != BASELINE_KEY) {
            if let Err(fault) = read.add(containers, key, value) {
                read.faults.push(fault);
            }
        }
        // A label beside the annotation of the same name is only there to select by.
        let misplaced = labels.iter().filter(|key| !annotations.contains_key(*key));
        read.faults
            .extend(misplaced.cloned().map(AnnotationFault::SetAsLabel));
        read
    }

    fn add(&mut self, containers: &[&str], key: &str, value: &str) -> Result<(), AnnotationFault> {
        let lower = key.to_ascii_lowercase();
        let Some((container, name)) = split_key(&lower) else {
            return Ok(());
        };
        let choice = Choice::parse(name, value)
            .ok_or_else(|| AnnotationFault::UnknownKey(key.into()))?
            .map_err(|error| AnnotationFault::BadValue {
                key: key.into(),
                value: value.into(),
                error,
            })?;
        if self
            .of(container)
            .any(|earlier| earlier.contradicts(choice))
        {
            return Err(AnnotationFault::SetTwice(key.into()));
        }
        if container.is_some_and(|container| !containers.contains(&container)) {
            return Err(AnnotationFault::UnknownContainer {
                key: key.into(),
                known: containers.join(", "),
            });
        }
        self.choices.push((container.map(String::from), choice));
        Ok(())
    }

    fn of(&self, container: Option<&str>) -> impl Iterator<Item = Choice> {
        let in_scope = self
            .choices
            .iter()
            .filter(move |(scope, _)| scope.as_deref() == container);
        in_scope.map(|(_, choice)| *choice)
    }

    /// `enabled` as written for the pod (`None`) or for this very container.
    pub fn enabled(&self, container: Option<&str>) -> Option<Switch> {
        self.of(container).find_map(|choice| match choice {
            Choice::Enabled(switch) => Some(switch),
            _ => None,
        })
    }

    pub fn names(&self, container: &str) -> bool {
        self.of(Some(container)).next().is_some()
    }

    pub fn settings(&self, container: &str, defaults: Settings) -> Settings {
        let mut settings = defaults;
        for choice in self.of(None).chain(self.of(Some(container))) {
            match choice {
                Choice::Enabled(_) => {}
                Choice::Max(max) => settings.max = max,
                Choice::Brake(brake) => settings.brake = brake,
                Choice::Hold(hold) => settings.hold = hold,
                Choice::LowerAfter(quiet) => settings.lower_after = quiet,
            }
        }
        settings
    }
}
