//! A code with its sentences, as it travels in JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `reason` is text and not an enum, so that a code from a newer agent is still read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Why {
    pub reason: String,
    pub message: String,
    /// What to change.
    pub cure: String,
}

impl Why {
    pub fn new(code: &str, message: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            reason: code.into(),
            message: message.into(),
            cure: cure.into(),
        }
    }

    /// Several faults, each with its cure, as one text.
    pub fn join(all: &[Self]) -> String {
        let each: Vec<String> = all.iter().map(Self::to_string).collect();
        each.join(". Also: ")
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.cure)
    }
}
