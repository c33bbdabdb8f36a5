//! One round: takes stock of the node, meets the pods' claims, and makes room for those it cannot.

use memlift_api::Bytes;

use super::allocator::Allocator;
use super::pods::Pods;
use super::reserve::Reserve;
use super::{preemption, recall};
use crate::context::{Room, Turn};
use crate::io::{NodeSample, NodeView, PodUid, Trigger};
use crate::pod::{Account, Amount, Claim};
use crate::time::Moment;
use crate::tuning;

/// What a round leaves to grant.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Left {
    pub(super) room: Bytes,
    pub(super) to_overcommit: Bytes,
}

/// Returns what is left, and when the next round is due.
pub(super) fn run(
    node: NodeView,
    memory: NodeSample,
    pods: &mut Pods,
    mut reserve: Option<&mut Reserve>,
    turn: &mut Turn,
) -> (Left, Moment) {
    let (accounts, mut claims) = pods.take_stock(turn);
    let all: Account = accounts.iter().map(|(_, account)| *account).sum();
    if all.returning.total() > Bytes::ZERO {
        turn.node.freed_at = Some(turn.now);
    }
    let spare = reserve.as_ref().map(|reserve| reserve.spare(turn.now));
    let allocator = Allocator {
        node,
        memory,
        pods: all,
        reserve: spare.unwrap_or_default(),
        owed_to_reserve: reserve.as_deref().map_or(Bytes::ZERO, Reserve::lent),
        overcommit: turn.node.config.overcommit.of(node.allocatable),
    };
    allocator.share(&mut claims);
    let safe_room =
        allocator.unbooked() - preemption::off_limits(pods, reserve.as_deref(), &turn.node);
    let granted = grant(
        &allocator,
        &mut claims,
        safe_room,
        pods,
        reserve.as_deref_mut(),
        turn,
    );

    let in_sight = all.idle + all.returning;
    let real_room = allocator.by_real_memory(in_sight) - granted.total();
    let room = if allocator.room(in_sight, granted) >= tuning::SMALLEST_STEP {
        Room::Left
    } else if allocator.room_to_overcommit(in_sight, granted) >= tuning::SMALLEST_STEP {
        Room::OnlyOvercommit
    } else if real_room >= tuning::SMALLEST_STEP {
        Room::OnlyPrepaid
    } else {
        Room::Full
    };
    let room_now = allocator.room(Amount::default(), granted);
    let (hopeful, hopeless): (Vec<&Claim>, _) = claims
        .iter()
        .partition(|claim| room.allows(claim.backing, claim.prepaid));
    for claim in hopeless.iter().filter(|claim| !claim.is_granted()) {
        pods.update(&claim.pod, turn, |pod, turn| pod.handle_denial(claim, turn));
    }
    let period = if hopeful.iter().any(|claim| claim.grant < claim.need()) {
        recall::for_claims(&allocator, &accounts, &hopeful, pods, turn);
        // A raise after a kill can be owed for minutes, and nothing is held meanwhile.
        match hopeful.iter().all(|it| it.want.trigger == Trigger::Killed) {
            true => tuning::ROUND_PERIOD_WHEN_FULL,
            false => tuning::URGENT_ROUND_PERIOD,
        }
    } else if room_now < tuning::SMALLEST_STEP || all.overcommitted > Bytes::ZERO {
        // Memory that is only in sight may come to nothing, or another pod may take it as it lands.
        recall::under_pressure(&allocator, &accounts, pods, turn);
        tuning::ROUND_PERIOD_WHEN_FULL
    } else {
        tuning::ROUND_PERIOD
    };
    turn.node.margin_share = real_room.scaled(1, all.margins.max(1) + 1);
    let had_none = std::mem::replace(&mut turn.node.real_room, real_room) == Bytes::ZERO;
    let is_overlent = all.in_margins + turn.node.margin_share > real_room;
    let margins_move = is_overlent || (had_none && room != Room::Full);
    if room != std::mem::replace(&mut turn.node.room, room) || margins_move {
        pods.step_all(turn);
    }
    if reserve
        .as_ref()
        .is_none_or(|it| it.call.in_flight().is_none())
    {
        catch_up(&accounts, safe_room - granted.booked, pods, turn);
    }
    let mut next = turn.now.next_tick(period);
    if let Some(reserve) = reserve.filter(|_| turn.node.outage.is_none()) {
        let unbooked = safe_room - all.overcommitted;
        reserve.refill(claims.is_empty().then_some(unbooked), turn);
        let retry_at = reserve.call.retry_at().filter(|at| *at > turn.now);
        next = next.min(retry_at.unwrap_or(next));
    }
    let left = Left {
        room: room_now,
        to_overcommit: allocator.room_to_overcommit(Amount::default(), granted),
    };
    (left, next)
}

/// Sends the raises, unless the reserve has to make room first. Returns how much was sent.
fn grant(
    allocator: &Allocator,
    claims: &mut [Claim],
    safe_room: Bytes,
    pods: &mut Pods,
    reserve: Option<&mut Reserve>,
    turn: &mut Turn,
) -> Amount {
    let overdraft = allocator.overdraft(claims);
    match reserve {
        // While its call is under way, the books are not what they seem.
        Some(reserve) if reserve.call.in_flight().is_some() => return Amount::default(),
        Some(reserve) if overdraft > Bytes::ZERO => {
            turn.node.freed_at = Some(turn.now);
            reserve.hand_over(overdraft, turn);
            return Amount::default();
        }
        _ => {}
    }
    if safe_room < allocator.unbooked() {
        preemption::fit(claims, safe_room);
    }
    let by_pod = claims.chunk_by(|a, b| a.pod == b.pod);
    for own in by_pod.filter(|own| own.iter().any(Claim::is_granted)) {
        pods.update(&own[0].pod, turn, |pod, turn| pod.handle_grants(own, turn));
    }
    claims.iter().map(Claim::granted).sum()
}

/// Offers the room in the books to the requests that are behind their limits.
fn catch_up(accounts: &[(PodUid, Account)], mut room: Bytes, pods: &mut Pods, turn: &mut Turn) {
    for (uid, account) in accounts {
        if account.overcommitted > Bytes::ZERO && room >= Bytes::MIB {
            pods.update(uid, turn, |pod, turn| {
                room -= pod.handle_unbooked(room, turn)
            });
        }
    }
}
