//! What a pod asks of the node, and what it takes up there.

use derive_more::{Add, From, Sum};
use memlift_api::Bytes;

use super::lower;
use super::situation::{Situation, Standing};
use crate::container::demand::{Sensing, Want};
use crate::container::{Container, Name};
use crate::context::{Backing, Support};
use crate::io::{Motive, PodUid, Trigger};
use crate::pod::{backing, pod_level};
use crate::tuning;

/// One container's request for a raise.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) pod: PodUid,
    pub(crate) container: Name,
    pub(crate) want: Want,
    /// The want's step, or less after a refusal.
    pub(crate) step: Bytes,
    /// What it takes in place of `step` where room is plentiful.
    pub(crate) burst_step: Bytes,
    pub(crate) limit: Bytes,
    /// Its own part of [`Account::headroom`].
    pub(crate) headroom: Bytes,
    /// What its pod has in the books already.
    pub(crate) prepaid: Bytes,
    /// What the node's allocator gives it, in whole MiB.
    pub(crate) grant: Bytes,
    pub(crate) backing: Backing,
    pub(crate) sensing: Sensing,
}

impl Claim {
    /// The least that gets the container going again for a while.
    pub(crate) fn need(&self) -> Bytes {
        self.step.min(bare_need(self.limit)).floor_mib()
    }

    /// The least that is worth a resize. A scrap would not stop the next kill.
    pub(crate) fn least(&self) -> Bytes {
        match self.want.trigger {
            Trigger::Killed => self.need(),
            Trigger::Caught(pinned) => self
                .step
                .min((pinned - self.limit).floor_mib() + tuning::SMALLEST_STEP),
            _ => self.step.min(tuning::SMALLEST_STEP),
        }
    }

    /// Growth may stop short of the limit, and a brake leaves time to ask again once it gets there.
    pub(crate) fn can_wait(&self) -> bool {
        matches!(self.want.trigger, Trigger::Growing(..)) && self.sensing == Sensing::Brake
    }

    pub(crate) fn is_granted(&self) -> bool {
        self.grant > Bytes::ZERO
    }

    pub(crate) fn granted(&self) -> Amount {
        match self.backing {
            Backing::Waived => Amount::new(self.grant, self.grant),
            Backing::Required | Backing::Preferred => Amount::new(self.grant, Bytes::ZERO),
        }
    }
}

/// So much of limits, split by whether requests go with it.
#[derive(Clone, Copy, Debug, Default, Add, Sum)]
pub(crate) struct Amount {
    pub(crate) booked: Bytes,
    pub(crate) overcommitted: Bytes,
}

impl Amount {
    fn new(total: Bytes, overcommitted: Bytes) -> Self {
        Self {
            booked: total - overcommitted,
            overcommitted: overcommitted.min(total),
        }
    }

    pub(crate) fn total(self) -> Bytes {
        self.booked + self.overcommitted
    }
}

fn bare_need(limit: Bytes) -> Bytes {
    tuning::BARE_NEED.of(limit).max(tuning::SMALLEST_STEP)
}

/// What one pod, or all of them, take and could return.
#[derive(Clone, Copy, Debug, Default, Add, Sum)]
pub(crate) struct Account {
    /// Requests, those on their way included.
    pub(crate) booked: Bytes,
    /// The part of memlift's that the kubelet has yet to admit.
    pub(crate) unadmitted: Bytes,
    /// Raises that no request covers, those on their way in or out included.
    pub(crate) overcommitted: Bytes,
    /// Raises that are granted but not used yet.
    pub(crate) unused: Bytes,
    /// What containers that ask for nothing yet may take in a moment: their growth, or their request.
    pub(crate) approaching: Bytes,
    /// Raises that could go back at once.
    pub(crate) idle: Amount,
    /// Raises on their way back.
    pub(crate) returning: Amount,
    /// How many containers have a margin, and what those come to.
    pub(crate) margins: u64,
    pub(crate) in_margins: Bytes,
    /// Containers that may ask for a raise.
    pub(crate) growable: u64,
    /// All that they may still ask for.
    pub(crate) headroom: Bytes,
    /// As much of that as would double their limits.
    pub(crate) doubling: Bytes,
    /// The most that any one of them may ask for.
    pub(crate) largest_headroom: Largest,
}

/// A size whose sum with others is the largest of them.
#[derive(Clone, Copy, Debug, Default, From, Sum)]
pub(crate) struct Largest(pub(crate) Bytes);

impl std::ops::Add for Largest {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

pub(super) fn has_claims(situation: &Situation) -> bool {
    situation.wants_memory() && situation.may_raise()
}

/// One for each container that could take a raise now.
pub(in crate::pod) fn claims(situation: &Situation) -> Vec<Claim> {
    let (pod, may_claim) = (situation.pod, has_claims(situation));
    let claim = |standing: &Standing| claim(situation, standing).filter(|_| may_claim);
    let mut claims: Vec<Claim> = situation.standings.iter().filter_map(claim).collect();
    let total: Bytes = claims.iter().map(|claim| claim.step).sum();
    let allowed = total.min(pod.resize.cap().unwrap_or(Bytes::MAX));
    let prepaid = pod.prepaid().scaled(1, claims.len() as u64);
    for claim in &mut claims {
        let share = claim.step.scaled(allowed.0, total.0);
        (claim.step, claim.prepaid) = (share.floor_mib().max(Bytes::MIB), prepaid);
    }
    claims
}

fn claim(situation: &Situation, standing: &Standing) -> Option<Claim> {
    let (container, node) = (standing.container, situation.node);
    let headroom = container.headroom();
    // The pod is resized anyway, so fresh growth joins in. Observe mode reports only what is sure.
    let run = container.run().filter(|_| !node.is_observing());
    let early_want = || run?.demand.early_want()?.at_most(headroom);
    let want = standing.want.or_else(early_want)?;
    // More than the step only if what goes unused can be returned, and nobody has objected to less.
    let is_returnable = node.support == Support::RaiseAndLower && container.quiet_time().is_some();
    let burst_step = match container.run() {
        _ if situation.pod.resize.cap().is_some() => Bytes::ZERO,
        Some(run) if is_returnable && want.trigger.is_need() => {
            run.demand.burst_step().min(headroom).max(want.step)
        }
        _ => want.step,
    };
    Some(Claim {
        pod: situation.pod.view.id.uid.clone(),
        container: container.name.clone(),
        want,
        step: want.step,
        burst_step,
        limit: container.spec()?.limit,
        headroom,
        prepaid: Bytes::ZERO,
        grant: Bytes::ZERO,
        backing: backing::of(&situation.pod.view, &node.config),
        sensing: standing.sensing,
    })
}

pub(in crate::pod) fn account(situation: &Situation) -> Account {
    let (pod, patch) = (situation.pod, situation.pod.resize.in_flight());
    let of_container = |standing: &Standing| {
        let (container, want) = (standing.container, standing.want);
        let (ledger, baseline) = (container.ledger()?, container.baseline.as_ref()?);
        let sent = patch.and_then(|patch| patch.step_of(&container.name));
        let accepted = ledger.accepted();
        let asked = sent.map_or(accepted, |step| step.to.limit.max(accepted));
        // A lowering frees nothing until it has landed: it may yet be undone.
        let top = asked.max(ledger.limit());
        let at_top = sent.map(|step| step.to).filter(|to| to.limit == top);
        let in_spec = container.overcommitted();
        let at_top = baseline.overcommitted(at_top.or(container.spec_at(top))?);
        let overcommitted = in_spec.max(at_top);
        let target = (container.give_back.target()).filter(|_| pod.sampler.is_current());
        let returning = target.map_or(Bytes::ZERO, |it| ledger.by_kubelet() - it.limit);
        let is_at_baseline = want.is_none() && top <= baseline.limit && container.has_headroom();
        let run = container.run().filter(|_| is_at_baseline);
        let soon = run.map_or(Bytes::ZERO, |run| {
            let growth = (run.trend.recent_rate()).scaled(tuning::RIVAL_WITHIN.as_secs(), 1);
            growth.max(baseline.request - container.pinned())
        });
        Some(Account {
            approaching: soon.min(top + bare_need(top) - container.pinned()),
            booked: top - accepted + in_spec - at_top,
            unadmitted: container.unadmitted(),
            overcommitted,
            unused: top - baseline.limit.max(container.pinned()),

            returning: Amount::new(returning, overcommitted),
            growable: u64::from(container.has_headroom()),
            headroom: container.headroom(),
            largest_headroom: container.headroom().into(),
            doubling: container.headroom().min(accepted),
            ..Account::default()
        })
    };
    // One container stands for all that share the pod's limit.
    let largest_sharer = pod_level::sharers(&pod.containers).max_by_key(|sharer| sharer.pinned());
    let counts = |container: &Container| {
        !container.shares_pod_limit() || largest_sharer.is_some_and(|it| it.name == container.name)
    };
    let counted = situation.standings.iter().filter(|it| counts(it.container));
    let mut account: Account = counted.filter_map(of_container).sum();
    // A new agent has to count these before it has read their cgroups.
    let unmeasured = pod.containers.iter().filter(|it| it.ledger().is_none());
    account.overcommitted += unmeasured.map(|it| pod.overcommitted(it)).sum();
    let margins = || pod.runs().map(|run| run.brake.margin());
    account.margins = margins().filter(|it| *it > Bytes::ZERO).count() as u64;
    account.in_margins = margins().sum();
    let idle = lower::lowerings(situation, Motive::Recall);
    let container = |name: &Name| pod.containers.iter().find(|it| it.name == *name);
    let freed = idle.iter().map(|it| (container(&it.container), it.freed));
    let overcommitted = freed
        .clone()
        .filter_map(|(it, freed)| Some(it?.overcommitted().min(freed)));
    account.idle = Amount::new(pod_level::combined(freed), overcommitted.sum());
    account
}
