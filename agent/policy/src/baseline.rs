//! The `memlift.io/baseline` annotation: all that memlift remembers across its own restarts.
//!
//! Users' pods carry this format, so every later release must read it (see `docs/how-it-works.md`).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Resources};
use crate::view::{MemorySpec, Owner};

pub const BASELINE_KEY: &str = "memlift.io/baseline";
/// The longest baseline annotation that is read, in bytes.
pub const LONGEST_BASELINE: usize = 64 * 1024;
/// As many as are sure to fit into [`LONGEST_BASELINE`].
pub(crate) const MOST_CONTAINERS: usize = 128;
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    version: u32,
    pub(crate) containers: BTreeMap<String, Record>,
    /// How often someone else has taken a raise back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) reverts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    #[serde(with = "as_quantity")]
    pub(crate) request: Bytes,
    #[serde(with = "as_quantity")]
    pub(crate) limit: Bytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) started: Option<Start>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) last_move: LastMove,
    /// How often the quiet time has doubled, because memory that went back was soon needed again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) doublings: u32,
}

/// The latest run of a container, and the limit that it started with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) id: String,
    #[serde(with = "as_quantity")]
    pub(crate) limit: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LastMove {
    #[default]
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LedgerError {
    #[error("is longer than {LONGEST_BASELINE} bytes")]
    TooLong,
    #[error("is not what memlift wrote")]
    Malformed,
    #[error("has format version {0}, from a newer memlift")]
    Newer(u32),
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            version: VERSION,
            containers: BTreeMap::new(),
            reverts: 0,
        }
    }
}

impl Ledger {
    pub fn parse(text: &str) -> Result<Self, LedgerError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        if text.len() > LONGEST_BASELINE {
            return Err(LedgerError::TooLong);
        }
        match serde_json::from_str(text) {
            Ok(Header { version: VERSION }) => {
                serde_json::from_str(text).or(Err(LedgerError::Malformed))
            }
            Ok(Header { version }) if version > VERSION => Err(LedgerError::Newer(version)),
            _ => Err(LedgerError::Malformed),
        }
    }

    pub fn render(&self) -> String {
        serde_json::to_string(self).expect("strings and numbers serialize")
    }

    pub fn baseline(&self, container: &str) -> Option<Resources> {
        self.containers.get(container).map(Record::baseline)
    }

    pub(crate) fn has_baselines_of(&self, other: &Self) -> bool {
        let same =
            |(name, record): (&String, &Record)| self.baseline(name) == Some(record.baseline());
        other.containers.iter().all(same)
    }

    pub(crate) fn without_starts(mut self) -> Self {
        for record in self.containers.values_mut() {
            record.started = None;
        }
        self
    }
}

impl Record {
    pub(crate) fn new(baseline: Resources) -> Self {
        Self {
            request: baseline.request,
            limit: baseline.limit,
            started: None,
            last_move: LastMove::Up,
            doublings: 0,
        }
    }

    pub(crate) fn baseline(&self) -> Resources {
        Resources {
            request: self.request,
            limit: self.limit,
        }
    }

    /// A value that someone else set is the new baseline. So is one under the recorded baseline,
    /// which memlift cannot have set: that keeps a forged record from lifting the ceiling.
    pub(crate) fn follow(&mut self, spec: &MemorySpec) {
        let Resources { request, limit } = spec.resources;
        if spec.request_owner == Owner::Other || request < self.request {
            self.request = request;
        }
        if spec.limit_owner == Owner::Other || limit < self.limit {
            self.limit = limit;
        }
    }

    /// `change` is added to the doublings if memory had last gone back.
    pub(crate) fn note_need(&mut self, change: i32) {
        if std::mem::take(&mut self.last_move) == LastMove::Down {
            self.doublings = self.doublings.saturating_add_signed(change);
        }
    }

    /// The lowest limit to which `spec` may go back.
    pub(crate) fn floor(&self, spec: Resources) -> Bytes {
        let started = self
            .started
            .as_ref()
            .map_or(spec.limit, |start| start.limit);
        let request_allows = spec.limit - (spec.request - self.request);
        self.limit.max(started).max(request_allows)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

mod as_quantity {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::quantity::Quantity;
    use crate::units::Bytes;

    pub(super) fn serialize<S: Serializer>(size: &Bytes, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&Quantity::from(*size))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
        let quantity = String::deserialize(from)?.parse();
        quantity.map(Quantity::bytes).map_err(de::Error::custom)
    }
}
