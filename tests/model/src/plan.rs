//! From a sample to writes, by the policy's real [`Ledger`]s. What is fed to them and asked of them
//! follows `pod::observe` and `pod::plan`, with the story in place of the brakes' timers.

use memlift_api::Bytes;
use memlift_policy::{Author, Facts, Fall, Ledger, PendingLimit, Progress, Wanted, Write};

use crate::story::{Brake, SIDE_LIMIT};
use crate::thread::{NAMES, Sample};

/// Between a line and the `memory.max` above it.
const GAP: Bytes = Bytes::mib(16);

/// The limit of `app`, as the API server had it before the sample began.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub(crate) spec: Bytes,
    pub(crate) status: Bytes,
    /// Whether the kubelet has reported on this very spec.
    pub(crate) is_applied: bool,
}

pub(crate) fn observe(ledgers: Option<&[Ledger; 3]>, view: View, sample: &Sample) -> [Ledger; 3] {
    let [app, side, pod] = sample.limits.map(|it| it.by_kubelet);
    let progress = if view.is_applied {
        Progress::Done
    } else if pod != app + side {
        Progress::Halfway
    } else {
        Progress::Unknown
    };
    let specs = [view.spec, SIDE_LIMIT, view.spec + SIDE_LIMIT];
    let of_pod = Some(pod.min(view.status + SIDE_LIMIT));
    let reported = [Some(view.status), Some(SIDE_LIMIT), of_pod];
    std::array::from_fn(|at| {
        let facts = Facts {
            accepted: PendingLimit {
                limit: specs[at],
                line: specs[at] - GAP,
            },
            author: Author::Memlift,
            reported: reported[at],
            kernel: Some(sample.limits[at]),
            progress,
            page: Bytes(memlift_cgroup::page_size().0),
        };
        let Some(mut ledger) = ledgers.map(|all| all[at].clone()) else {
            return Ledger::new(facts);
        };
        ledger.observe(facts);
        ledger
    })
}

/// Those that change anything; the pod's comes last.
pub(crate) fn writes(
    ledgers: &[Ledger; 3],
    view: View,
    brakes: [Brake; 2],
    sample: &Sample,
) -> Vec<Write> {
    let specs = [view.spec, SIDE_LIMIT];
    let [app, side] = [0, 1].map(|at| match sample.has_ended[at] {
        true => of_container(&ledgers[at], specs[at], Brake::HoldEnded, Bytes::ZERO),
        false => of_container(&ledgers[at], specs[at], brakes[at], sample.pinned[at]),
    });
    let (pod, in_pod) = of_pod(&ledgers[2], [app, side], sample);
    let (wanted, pinned) = (
        [app, side, pod],
        [sample.pinned[0], sample.pinned[1], in_pod],
    );
    let write = |at: usize| {
        let write = ledgers[at].write(NAMES[at].clone(), wanted[at], pinned[at]);
        write.filter(|it| it.to != sample.limits[at])
    };
    (0..3).filter_map(write).collect()
}

fn of_container(ledger: &Ledger, spec: Bytes, brake: Brake, pinned: Bytes) -> Wanted {
    let by_kubelet = ledger.by_kubelet();
    let limit = match spec.max(by_kubelet) {
        // A raise goes back only once it is unused.
        lower if lower < ledger.limit() && pinned > lower => ledger.limit(),
        limit => limit,
    };
    // While the kubelet has a limit to write, a line under that takes the margin's place.
    let is_settled = spec == by_kubelet && limit == by_kubelet;
    let margin = match brake {
        Brake::Lending(mib) if is_settled => Bytes::mib(mib),
        _ => Bytes::ZERO,
    };
    let is_on = matches!(brake, Brake::Watching | Brake::Lending(_));
    Wanted {
        limit,
        margin,
        line: is_on.then(|| limit.min(spec) + margin - GAP),
        fall: match brake {
            Brake::HoldEnded => Fall::EndsHold,
            _ => Fall::IfItFits,
        },
    }
}

/// With what the pod is taken to hold.
fn of_pod(ledger: &Ledger, containers: [Wanted; 2], sample: &Sample) -> (Wanted, Bytes) {
    let [app, side] = containers;
    let beyond = |at: usize| sample.pinned[at] - containers[at].limit;
    let lent = (sample.limits[2].max - sample.limits[2].by_kubelet).nearest_mib();
    let left = if sample.has_ended[0] {
        beyond(0).min(lent)
    } else {
        Bytes::ZERO
    };
    let limit = (app.limit + side.limit + left).max(ledger.by_kubelet());
    // A margin that is on its way out keeps its room until a sample shows that it has gone.
    let room = |at: usize| {
        let in_kernel = sample.limits[at].max - sample.limits[at].limit.max(containers[at].limit);
        in_kernel.nearest_mib().max(containers[at].margin)
    };
    let margin = room(0) + room(1);
    let wanted = Wanted {
        limit,
        margin,
        line: app.line.or(side.line).map(|_| limit + margin - GAP),
        fall: Fall::IfItFits,
    };
    // Until a container that is past its limit has died, nothing shows what it will leave.
    if (0..2).any(|at| !sample.has_ended[at] && beyond(at) > Bytes::ZERO) {
        return (wanted, Bytes::MAX);
    }
    (wanted, sample.pinned[0] + sample.pinned[1])
}
