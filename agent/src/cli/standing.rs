//! Where each container stands: its sizes, one word for its state, and why.

use memlift_policy::{
    BrakeSnapshot, Bytes, Cause, ContainerSnapshot, Mode, Phase, PodSnapshot, Why,
};
use serde::Serialize;

use super::page::Tone;
use super::pods::{Appraised, Protector};
use super::witness::Witnesses;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Protected,
    Raised,
    Held,
    CannotGrow,
    NoAgent,
    Unprotected,
    Observed,
    NotRunning,
    Off,
}

impl State {
    pub fn label(self) -> (&'static str, Tone) {
        match self {
            Self::Protected => ("protected", Tone::Good),
            Self::Raised => ("raised", Tone::Good),
            Self::Held => ("held", Tone::Warning),
            Self::CannotGrow => ("cannot-grow", Tone::Warning),
            Self::NoAgent => ("no-agent", Tone::Bad),
            Self::Unprotected => ("unprotected", Tone::Bad),
            Self::Observed => ("observed", Tone::Plain),
            Self::NotRunning => ("not-running", Tone::Plain),
            Self::Off => ("off", Tone::Plain),
        }
    }
}

/// The fields are those of `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub node: Option<String>,
    pub baseline: Option<Bytes>,
    pub limit: Option<Bytes>,
    pub ceiling: Option<Bytes>,
    pub state: State,
    pub why: Option<String>,
    /// Also set where another state comes first.
    pub cannot_grow: Option<Why>,
    pub pinned: Option<Bytes>,
    pub peak: Option<Bytes>,
    pub pressure: Option<f64>,
    pub suggested_limit: Option<Bytes>,
}

/// The containers that have a limit, or all of them if none has.
pub fn of(pod: &Appraised, witnesses: &Witnesses) -> Vec<Standing> {
    let snapshot = witnesses.account(pod).or(pod.snapshot.as_ref());
    let resizable = || pod.view.containers.iter().filter(|c| c.kind.is_resizable());
    let any_limited = resizable().any(|container| container.memory.is_some());
    resizable()
        .filter(|container| container.memory.is_some() || !any_limited)
        .map(|container| {
            let seen = snapshot.and_then(|pod| {
                pod.containers
                    .iter()
                    .find(|seen| seen.name == container.name)
            });
            let limit = container
                .memory
                .as_ref()
                .map(|memory| memory.resources.limit);
            let cannot_grow = seen.and_then(|seen| hindrance(pod, seen, witnesses));
            let (state, why) = match seen.filter(|seen| seen.ceiling.is_some()) {
                Some(seen) => covered(pod, seen, cannot_grow.as_ref(), witnesses),
                None => uncovered(pod, snapshot),
            };
            Standing {
                namespace: pod.view.id.namespace.clone(),
                pod: pod.view.id.name.clone(),
                container: container.name.clone(),
                node: pod.node.clone(),
                baseline: seen.map(|seen| seen.baseline).or(limit),
                limit,
                ceiling: seen.and_then(|seen| seen.ceiling),
                state,
                why,
                cannot_grow,
                pinned: seen.and_then(|seen| seen.pinned),
                peak: seen.and_then(|seen| seen.peak),
                pressure: seen.and_then(|seen| seen.pressure),
                suggested_limit: seen.and_then(|seen| seen.suggested_limit),
            }
        })
        .collect()
}

fn hindrance(pod: &Appraised, seen: &ContainerSnapshot, witnesses: &Witnesses) -> Option<Why> {
    let full = seen.ceiling.is_some() && witnesses.is_on_full_node(pod);
    seen.cannot_grow
        .clone()
        .or(full.then(|| Cause::NodeFull.into()))
}

fn uncovered(pod: &Appraised, snapshot: Option<&PodSnapshot>) -> (State, Option<String>) {
    let fault = snapshot.and_then(|pod| pod.not_protected.clone());
    let opted_in = snapshot.is_some_and(|pod| pod.opted_in);
    match (fault, &pod.protector) {
        (Some(fault), _) if opted_in => (State::Unprotected, Some(fault)),
        // Observe mode also finds fault with pods that never asked.
        (Some(fault), _) => (State::Off, Some(format!("it is not opted in, and {fault}"))),
        (None, Protector::Excluded) => (
            State::Off,
            Some("the install excludes its namespace".into()),
        ),
        (None, _) => (State::Off, Some("it is not opted in".into())),
    }
}

fn covered(
    pod: &Appraised,
    seen: &ContainerSnapshot,
    hindrance: Option<&Why>,
    witnesses: &Witnesses,
) -> (State, Option<String>) {
    let hindrance = hindrance.map(|why| why.message.clone());
    let mode = witnesses.state(pod).map_or(pod.mode, |state| state.mode);
    if pod.node.is_none() {
        (State::NotRunning, Some("the pod has no node yet".into()))
    } else if pod.view.phase != Phase::Live {
        (
            State::NotRunning,
            Some("the pod is ending or has ended".into()),
        )
    } else if let Some(absence) = witnesses.absence(pod) {
        let also = hindrance
            .map(|why| format!(", and {why}"))
            .unwrap_or_default();
        (State::NoAgent, Some(absence + &also))
    } else if mode == Mode::Observe {
        (State::Observed, Some("memlift is in observe mode".into()))
    } else if hindrance.is_some() {
        (State::CannotGrow, hindrance)
    } else if let Some(BrakeSnapshot::Holding { .. }) = seen.brake {
        (
            State::Held,
            Some("the brake slows it until memory arrives".into()),
        )
    } else if seen.limit > seen.baseline {
        (State::Raised, None)
    } else {
        (State::Protected, None)
    }
}
