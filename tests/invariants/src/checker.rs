//! Feeds each pair of consecutive observations to the checks.

use crate::brake::BrakeCheck;
use crate::drift::DriftCheck;
use crate::resize::ResizeCheck;
use crate::{Observation, Tolerances, Violation};

/// Checks the history of one container, across its restarts.
#[derive(Clone, Debug)]
pub struct Checker {
    tolerances: Tolerances,
    state: Option<State>,
}

#[derive(Clone, Debug)]
struct State {
    previous: Observation,
    brake: BrakeCheck,
    drift: DriftCheck,
    resize: ResizeCheck,
}

impl Checker {
    pub fn new(tolerances: Tolerances) -> Self {
        Self {
            tolerances,
            state: None,
        }
    }

    /// Checks the time since the previous observation, and what has changed with this one.
    /// It can be called again after a violation.
    pub fn observe(&mut self, now: &Observation) -> Result<(), Violation> {
        let tolerances = &self.tolerances;
        let state = self.state.get_or_insert_with(|| State {
            previous: *now,
            brake: BrakeCheck::default(),
            drift: DriftCheck::new(now),
            resize: ResizeCheck::new(now),
        });
        let before = std::mem::replace(&mut state.previous, *now);
        let bounds = state.resize.bounds(&before.terms);
        let resize = state.resize.step(&before, now, tolerances);
        let brake = state.brake.step(&before, now, bounds, tolerances);
        let drift = state.drift.step(&before, now, tolerances);
        resize.and(brake).and(drift)
    }
}
