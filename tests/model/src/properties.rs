//! The model as stateright sees it, with invariants 2 and 3 as what must hold in every state.

use stateright::{Model, Property};

use crate::judge::Race;
use crate::kernel::{ALL, CONTAINERS};
use crate::repair::{agent_repairs, keeper_cleans_up};
use crate::story::{SIDE_LIMIT, Story};
use crate::world::{Step, World};

pub(crate) struct Search(pub(crate) Story);

impl Model for Search {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World::new(&self.0)]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        world.steps(&self.0, steps);
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        let mut world = world.clone();
        world.take(&self.0, step);
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        properties(&self.0)
    }
}

fn properties(story: &Story) -> Vec<Property<Search>> {
    // A race that the story names must occur, and any other must not.
    macro_rules! race {
        ($race:ident) => {
            if story.races.contains(&Race::$race) {
                Property::<Search>::sometimes(stringify!($race), |_, it| {
                    it.verdict.has(Race::$race)
                })
            } else {
                Property::<Search>::always(stringify!($race), |_, it| !it.verdict.has(Race::$race))
            }
        };
    }
    let always = Property::<Search>::always;
    vec![
        always("a write kills only where a hold has ended", |_, world| {
            !world.verdict.kills_wrongly
        }),
        always("a write leaves the pod room", |_, world| {
            !world.verdict.takes_room
        }),
        always("every line is in the mark", are_lines_marked),
        always("the mark knows the kubelet's limit", are_limits_marked),
        always("no margin outlasts a release", are_limits_accepted),
        always("no sample misreads a limit", |_, world| !world.has_misread),
        always("the keeper cleans up", |it, world| {
            keeper_cleans_up(&it.0, world)
        }),
        always("the agent repairs", |it, world| agent_repairs(&it.0, world)),
        race!(KubeletOverwritten),
        race!(AgentOverwritten),
        race!(Growth),
        race!(PodLeftShort),
        race!(StatusBehind),
    ]
}

fn are_lines_marked(_: &Search, world: &World) -> bool {
    let mut cgroups = ALL.into_iter().map(|id| &world.kernel[id]);
    cgroups.all(|it| it.explain(it.max()).line() == it.high)
}

/// So whatever the kernel allows beyond the kubelet's limit is in the mark.
fn are_limits_marked(_: &Search, world: &World) -> bool {
    let mut cgroups = ALL.into_iter().map(|id| &world.kernel[id]);
    cgroups.all(|it| it.is_lost || !it.is_misread())
}

/// What a release would leave to a container is no more than the API server has accepted.
fn are_limits_accepted(Search(story): &Search, world: &World) -> bool {
    let specs = (0..=world.played).map(|played| story.scene(played).spec);
    let most = [specs.max().unwrap_or_default(), SIDE_LIMIT];
    CONTAINERS.into_iter().zip(most).all(|(id, most)| {
        let cgroup = &world.kernel[id];
        (cgroup.files()).all(|it| cgroup.explain(it.value).limit <= most)
    })
}
