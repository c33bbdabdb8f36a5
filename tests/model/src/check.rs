//! Searches every state that a story can reach, and spells out what it finds.

use std::fmt;

use stateright::{Checker, HasDiscoveries, Model, Path};

use crate::kernel::{ALL, Op};
use crate::properties::Search;
use crate::story::Story;
use crate::world::{Step, World};

/// A property that does not hold, with a short way to break it.
pub struct Counterexample {
    property: &'static str,
    /// Empty for a race that was to occur, and never does.
    steps: Vec<String>,
}

impl Counterexample {
    fn new(story: &Story, property: &'static str, path: Option<Path<World, Step>>) -> Self {
        let path = path.into_iter().flat_map(Path::into_vec);
        let steps = path
            .map(|(world, step)| describe(story, world, step))
            .collect();
        Self { property, steps }
    }
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.steps.join("\n") {
            steps if steps.is_empty() => write!(f, "{} never occurs", self.property),
            steps => write!(f, "\"{}\" fails:\n{steps}", self.property),
        }
    }
}

/// Returns how many different states there are.
pub fn check(story: Story) -> Result<usize, Counterexample> {
    let done = search(story, HasDiscoveries::AnyFailures);
    let mut properties = done.model().properties();
    // A broken property ends the search, perhaps before a race has occurred.
    properties.sort_by_key(|it| !it.expectation.discovery_is_failure());
    for it in properties {
        let path = done.discovery(it.name);
        if path.is_some() == it.expectation.discovery_is_failure() {
            return Err(Counterexample::new(&story, it.name, path));
        }
    }
    Ok(done.unique_state_count())
}

/// Looks for a way to break this property, whatever else breaks on the way.
pub fn refute(story: Story, property: &'static str) -> Option<Counterexample> {
    let path = search(story, HasDiscoveries::AnyOf([property].into())).discovery(property)?;
    Some(Counterexample::new(&story, property, Some(path)))
}

fn search(story: Story, until: HasDiscoveries) -> impl Checker<Search> {
    Search(story)
        .checker()
        .finish_when(until)
        .spawn_bfs()
        .join()
}

/// Each `memory.max` of `app`, `side` and the pod, and the step that is taken from there.
fn describe(story: &Story, mut world: World, step: Option<Step>) -> String {
    let maxima = ALL.map(|id| Vec::from_iter(world.kernel[id].files().map(|it| it.value)));
    let what = step.and_then(|step| match step {
        Step::NextAct => story
            .script()
            .nth(world.played)
            .map(|act| format!("{act:?}")),
        Step::Kubelet => Some(match world.kubelet.next() {
            Some(deed) => format!("Kubelet {deed:?}"),
            None => "Kubelet Pod ReadMax".into(),
        }),
        Step::Agent | Step::Reader | Step::Keeper => {
            world.thread(story, step).next().map(|(id, op)| match op {
                Op::WriteMark(Some(claims)) => format!("{step:?} {id:?} WriteMark({claims})"),
                _ => format!("{step:?} {id:?} {op:?}"),
            })
        }
        _ => Some(format!("{step:?}")),
    });
    format!("{maxima:?}  {}", what.unwrap_or_default())
}
