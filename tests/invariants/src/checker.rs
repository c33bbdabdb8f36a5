//! Feeds each pair of consecutive observations to the checks.

use std::time::Duration;

use crate::brake::BrakeCheck;
use crate::drift::DriftCheck;
use crate::hold::HoldCheck;
use crate::resize::ResizeCheck;
use crate::taking_back::TakingBackCheck;
use crate::{Agent, Observation, Tolerances, Violation};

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
    hold: HoldCheck,
    resize: ResizeCheck,
    taking_back: TakingBackCheck,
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
            hold: HoldCheck::default(),
            resize: ResizeCheck::new(now),
            taking_back: TakingBackCheck::default(),
        });
        let before = std::mem::replace(&mut state.previous, *now);
        let bounds = state.resize.bounds(&before.terms);
        let resize = state.resize.step(&before, now, tolerances);
        let span = match before.faults.agent {
            Agent::DownWithKeeper => Duration::ZERO,
            Agent::Running | Agent::Stopped | Agent::Down => now.at.saturating_sub(before.at),
        };
        resize
            .and(state.hold.step(&before, now, span, tolerances))
            .and(state.brake.step(&before, bounds, span, tolerances))
            .and(state.drift.step(&before, now, span, tolerances))
            .and(state.taking_back.step(&before, now, tolerances))
    }
}
