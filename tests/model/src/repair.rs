//! That nothing lasts: whatever races and crashes have left is put right once they stop.
//!
//! Every thread ends, so each state leads to one at rest. From each of those, these checks play one
//! undisturbed future for the agent and one for the keeper.

use memlift_api::Bytes;

use crate::kernel::{ALL, CONTAINERS, Id, OWN};
use crate::story::{Act, Brake, SIDE_LIMIT, Story};
use crate::world::{Step, World};

/// One may find that the kubelet has written, and the next may take a raise back.
const TURNS: usize = 2;

fn is_at_rest(world: &World) -> bool {
    let are_others_idle = world.systemd.is_none() && world.kubelet.next().is_none();
    world.is_agent_idle() && world.keeper.is_none() && are_others_idle
}

fn free_memory(world: &mut World) {
    for id in CONTAINERS {
        world.kernel[id].held = Bytes::ZERO;
    }
}

/// With no agent, one sweep leaves no line, and no margin or mark but those that a raise needs.
pub(crate) fn keeper_cleans_up(story: &Story, world: &World) -> bool {
    if !is_at_rest(world) {
        return true;
    }
    let mut world = world.clone();
    free_memory(&mut world);
    world.agent = None;
    world.take(story, Step::Keeper);
    while world.keeper.is_some() {
        world.take(story, Step::Keeper);
    }
    let has_raise = CONTAINERS.iter().any(|id| world.kernel[*id].mark.is_some());
    ALL.into_iter().all(|id| {
        let cgroup = &world.kernel[id];
        let read = || cgroup.files().map(|it| cgroup.explain(it.value));
        let is_marked_rightly = cgroup.mark.is_some() == read().any(|it| it.max > it.by_kubelet);
        let may_keep_margin = id == Id::Pod
            && has_raise
            && world.kernel.needed() > cgroup.explain(cgroup.max()).limit;
        cgroup.high.is_none()
            && is_marked_rightly
            && (may_keep_margin || read().all(|it| it.max == it.limit))
    })
}

/// The agent soon has the accepted limit in force, room in the pod, and a line under each margin
/// that it lends. Once the memory is free and the brakes are off, the kernel holds the spec.
pub(crate) fn agent_repairs(story: &Story, world: &World) -> bool {
    let scene = world.scene(story);
    let is_applied = world.kubelet.view(scene.spec).is_applied;
    if world.agent.is_none() || scene.is_released || !is_applied || !is_at_rest(world) {
        return true;
    }
    let specs = [scene.spec, SIDE_LIMIT, scene.spec + SIDE_LIMIT];
    let mut world = world.clone();
    (0..TURNS).for_each(|_| world.take_turn(story));
    let has_loss = world.kernel.has_loss();
    if story.may_stay_lost && has_loss {
        return true;
    }
    let is_served = |id: Id| {
        let cgroup = &world.kernel[id];
        let is_lending = matches!(scene.brakes[id as usize], Brake::Lending(_));
        !cgroup.is_populated
            || (!cgroup.max().is_under(specs[id as usize])
                && (!is_lending || cgroup.high.is_some()))
    };
    if !CONTAINERS.into_iter().all(is_served) || is_short(&world) {
        return false;
    }

    let calm = Story {
        limit: scene.spec,
        before: &[],
        // Unlike no acts at all, these say that `side` may have something to undo.
        acts: &[Act::App(Brake::Off), Act::Side(Brake::Off)],
        ..*story
    };
    free_memory(&mut world);
    (0..TURNS).for_each(|_| world.take_turn(&calm));
    ALL.into_iter().all(|id| {
        let (cgroup, spec) = (&world.kernel[id], specs[id as usize]);
        let own = cgroup.file(OWN);
        // Where the ledger has not seen the loss of a raise, one of memlift's own makes up for it.
        let is_spec = if cgroup.mark.is_some() {
            has_loss && own.value <= spec && !own.value.is_under(spec)
        } else {
            cgroup.max() == spec
        };
        // If the kubelet has skipped its write, systemd will bring an old limit back. That may be
        // only a lost raise of the pod, inside which the containers' limits still bind.
        let is_known =
            own.by_kubelet == spec || (id == Id::Pod && cgroup.is_lost && own.by_kubelet > spec);
        is_spec && is_known && cgroup.high.is_none()
    })
}

/// The policy lends nothing new to an ended container's files.
fn is_short(world: &World) -> bool {
    world.kernel[Id::App].is_populated && world.kernel.shortage() > Bytes::ZERO
}
