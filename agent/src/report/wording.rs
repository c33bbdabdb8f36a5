//! The sentences of Events and log lines. Those for the causes of a kill, and for what blocks or
//! rules out a raise, are in `memlift_api`, because the command line prints them too.

use std::time::Duration;

use memlift_api::{
    BASELINE_KEY, Blocker, BrakeOff, Bytes, KillCause, Why, printable, relayed, seconds,
};
use memlift_engine::Note;
use memlift_policy::{
    Event, FullVolume, KillScope, LogLine, Motive, Move, Queue, Refusal, Resized, RollbackReason,
    SILENCE_TOLERATED, Trigger,
};

/// The API server's limit for an Event's message is 1024 bytes.
const LONGEST_MESSAGE: usize = 1000;

pub fn event(event: &Event, container: &str) -> String {
    let resized = |verb: &str, Resized { from, to }: &Resized, why: Option<String>| {
        let why = why
            .map(|why| format!(", because {why}"))
            .unwrap_or_default();
        let limit = format!(
            "{verb} the memory limit of container {container} from {} to {}",
            from.limit, to.limit
        );
        if from.request != to.request {
            format!(
                "{limit} and its request from {} to {}{why}.",
                from.request, to.request
            )
        } else if to.limit > from.limit {
            format!(
                "{limit}{why}. The node's memory is all requested, so its request stays at {} for now, \
                 and the pod may be evicted if the node runs short.",
                to.request
            )
        } else {
            format!("{limit}{why}. Its request stays at {}.", to.request)
        }
    };
    let message = match event {
        Event::Raised(change, why, queue, held) => {
            resized("Raised", change, why.map(trigger))
                + &held.map(hold).unwrap_or_default()
                + past_quota(*queue, change)
        }
        Event::Lowered(change, why) => {
            let why = why.map_or("it was not using that much".into(), trigger);
            resized("Lowered", change, Some(why))
        }
        Event::CaughtUp(Move { from, to }, left) => format!(
            "Raised the memory request of container {container} from {from} to {to}, because the node \
             now has room for it. {} of its limit is overcommitted now.",
            if *left == Bytes::ZERO {
                "None".into()
            } else {
                left.to_string()
            }
        ),
        Event::WouldRaise(Move { from, to }, why) => format!(
            "memlift is in observe mode and changed nothing. It would have raised the memory limit \
             of container {container} from {from} to {to}, because {}.",
            trigger(*why)
        ),
        Event::AtCeiling(ceiling, bound) => format!(
            "Container {container} is close to its ceiling of {ceiling}, and memlift raises it no \
             further. {}.",
            Why::from(*bound).cure
        ),
        Event::NodeFull(why) => format!(
            "Container {container} needs more memory, but the node has none to spare. {}",
            why.cure()
        ),
        Event::VolumeFull(volume) => volume_full(volume),
        Event::Refused(why) => refusal(why),
        Event::RolledBack(why) => format!("Undid a resize, because {}", rollback(why)),
        Event::Killed(scope, limit, cause) => kill(container, *scope, *limit, *cause),
        Event::NotProtected(faults) => {
            format!(
                "Not protected: {}.",
                Why::join(&faults.iter().map(Why::from).collect::<Vec<_>>())
            )
        }
    };
    printable(&message, LONGEST_MESSAGE)
}

fn trigger(trigger: Trigger) -> String {
    match trigger {
        Trigger::Caught(used) => format!("it was using {used}"),
        Trigger::Growing(used, per_second) => {
            format!("it was using {used} and growing by {per_second} a second")
        }
        Trigger::Thrashing(used) => format!(
            "it was using {used}, which left so little for page cache that it was thrashing"
        ),
        Trigger::Killed => "it was OOM-killed at its limit".into(),
        Trigger::Repair => {
            "the kubelet had left the pod's cgroup too small, which any resize repairs".into()
        }
    }
}

fn hold(held: Duration) -> String {
    if held.is_zero() {
        return " It was not held up.".into();
    }
    format!(
        " It was held for {} while it waited for the memory.",
        seconds(held.as_secs_f64())
    )
}

fn past_quota(queue: Queue, Resized { from, to }: &Resized) -> &'static str {
    match queue {
        Queue::Kueue if to.request > from.request => {
            " Kueue admitted this pod and does not count the raise, so its queue can now be past its quota."
        }
        Queue::Kueue | Queue::None => "",
    }
}

fn volume_full(FullVolume { names, size, bound }: &FullVolume) -> String {
    let which = match &names[..] {
        [name] => format!("The memory-backed volume {name}"),
        _ => format!("One of the memory-backed volumes {}", names.join(", ")),
    };
    format!(
        "{which} is full at {size}, and a higher memory limit does not enlarge it while the pod runs. {}.",
        bound.cure()
    )
}

fn refusal(refusal: &Refusal) -> String {
    let of_baseline = |why: &str| {
        format!(
            "The annotation {BASELINE_KEY}, without which memlift resizes nothing, was refused: {}",
            relayed(why)
        )
    };
    match refusal {
        Refusal::Denied(why) => format!(
            "The API server refused the resize, and memlift will try again later: {}",
            relayed(why)
        ),
        Refusal::Infeasible(why) => format!(
            "The resize was refused: {}",
            rollback(&RollbackReason::Infeasible(why.clone()))
        ),
        Refusal::Stranded(why) => format!(
            "A raise stays pending until the kubelet applies it or the pod is replaced, because \
             Kubernetes 1.33 cannot undo it. So far, {}",
            rollback(why)
        ),
        Refusal::InUse(why) => format!(
            "A raise stays pending, because its memory is in use. memlift raises the pod no further, and \
             undoes this raise once usage fits under the old limit. So far, {}",
            rollback(why)
        ),
        Refusal::BaselineDenied(why) => of_baseline(why),
        Refusal::BaselineChanged => of_baseline("something in admission changes it"),
    }
}

fn rollback(reason: &RollbackReason) -> String {
    match reason {
        RollbackReason::Deferred(why) => format!("the kubelet deferred it: {}", relayed(why)),
        RollbackReason::Infeasible(why) => {
            format!("the kubelet found it infeasible: {}", relayed(why))
        }
        RollbackReason::Failed(why) => format!("the kubelet could not apply it: {}", relayed(why)),
        RollbackReason::Silence => {
            format!("the kubelet did not apply it within {SILENCE_TOLERATED:?}")
        }
        RollbackReason::Needed => "the container keeps the memory that it has".into(),
    }
}

fn kill(container: &str, scope: KillScope, limit: Bytes, cause: KillCause) -> String {
    let victim = match scope {
        KillScope::Container => "Container",
        KillScope::Process => "A process in container",
    };
    let Why { message, cure, .. } = cause.into();
    let how = match cause {
        KillCause::NodeOutOfMemory | KillCause::NestedCgroup => {
            format!("because {message}, not at its own limit of {limit}, so a raise would not help")
        }
        KillCause::PodCgroupTooSmall => format!("under its limit of {limit}, because {message}"),
        KillCause::AtCeiling(_) => format!("at its limit of {limit}, which is its ceiling"),
        KillCause::TooFast
        | KillCause::VolumeFull
        | KillCause::WaitedFor(_)
        | KillCause::Unbraked(_) => {
            format!("at its limit of {limit}: {message}")
        }
    };
    format!("{victim} {container} was OOM-killed {how}. {cure}.")
}

/// The `step` field of a log line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogStep {
    Caught,
    Rationed,
    Patched,
    Granted,
    Applied,
    Released,
    Squeezing,
    /// A call to the API server, or the use of a cgroup, went wrong.
    Failed,
    /// The node or the cluster as a whole.
    Node,
}

impl LogStep {
    pub fn code(self) -> &'static str {
        match self {
            Self::Caught => "caught",
            Self::Rationed => "rationed",
            Self::Patched => "patched",
            Self::Granted => "granted",
            Self::Applied => "applied",
            Self::Released => "released",
            Self::Squeezing => "squeezing",
            Self::Failed => "failed",
            Self::Node => "node",
        }
    }
}

pub fn log_line(line: &LogLine) -> (LogStep, String) {
    match line {
        LogLine::Caught(line) => (LogStep::Caught, format!("is past {line}, and is held until it gets more memory")),
        LogLine::RunningFreely(line) => (LogStep::Released, format!("is no longer held, and runs at full speed up to {line}")),
        LogLine::Released(BrakeOff::Blocked(Blocker::AtCeiling)) => (LogStep::Released, "is no longer held, and has all that its ceiling allows".into()),
        LogLine::Released(why) => (LogStep::Released, format!("is no longer held: {}", Why::from(*why).message)),
        LogLine::Rationed(granted, wanted) => (
            LogStep::Rationed,
            format!("gets {granted} more instead of {wanted}, because the node is short of memory or a larger raise was refused"),
        ),
        LogLine::Patched(Move { from, to }, _) => (LogStep::Patched, format!("asked for a limit of {to} in place of {from}")),
        LogLine::RequestPatched(Move { from, to }) => (LogStep::Patched, format!("asked for a request of {to} in place of {from}")),
        LogLine::ReservePatched(Move { from, to }) => (LogStep::Patched, format!("the reserve's request goes from {from} to {to}")),
        LogLine::Granted(limit) => (LogStep::Granted, format!("can use {limit} now, without waiting for the kubelet")),
        LogLine::Applied(limit) => (LogStep::Applied, format!("the kubelet has applied the limit of {limit}")),
        LogLine::GivingBack(freed, motive) => {
            let why = match motive {
                Motive::Quiet => "its usage has stayed low",
                Motive::Overshoot => "its burst did not need that much",
                Motive::Needless => "its peak stayed within the old limit",
                Motive::Recall => "the memory is needed elsewhere on the node",
            };
            (LogStep::Squeezing, format!("giving back {freed}: {why}"))
        }
        LogLine::CallFailed(call, why) => (LogStep::Failed, format!("{call:?} failed: {}", relayed(why))),
        LogLine::WriteFailed(why) => (LogStep::Failed, format!("cannot write the pod's cgroups: {why}")),
        LogLine::OutageBegan(why) => (LogStep::Node, format!("no container on this node can be raised: {}", Why::from(*why).message)),
        LogLine::OutageEnded => (LogStep::Node, "the API server answers again, so containers are protected again".into()),
        LogLine::Unsupported(fault) => (LogStep::Node, format!("memlift changes nothing on this node: {}", Why::from(fault))),
        LogLine::CannotLower => (
            LogStep::Node,
            "Kubernetes 1.33 cannot lower a memory limit, so raises on this node last as long as their \
             pods; upgrade the API server and the kubelet to 1.34 to get memory back"
                .into(),
        ),
    }
}

pub fn note(note: &Note) -> (LogStep, String) {
    match note {
        Note::ReleasedLeftovers(count) => (
            LogStep::Released,
            format!(
                "restored the limits of {count} cgroups that an earlier agent had left changed"
            ),
        ),
        Note::Stopped => (
            LogStep::Released,
            "stopping; no container is held any more".into(),
        ),
        Note::CgroupError(error) => (LogStep::Failed, error.clone()),
    }
}

#[cfg(test)]
mod tests {
    use memlift_api::{Bound, Resources};

    use super::*;

    #[test]
    fn a_kill_names_its_victim_its_cause_and_its_cure() {
        let killed = |scope, cause| event(&Event::Killed(scope, Bytes::mib(256), cause), "app");
        assert_eq!(
            killed(
                KillScope::Container,
                KillCause::Unbraked(BrakeOff::Blocked(Blocker::NodeFull))
            ),
            "Container app was OOM-killed at its limit of 256Mi: the node is full. Set or raise the \
             chart's reserve or, for a Burstable pod, its overcommit."
        );
        assert_eq!(
            killed(KillScope::Process, KillCause::NodeOutOfMemory),
            "A process in container app was OOM-killed because the node ran out of memory, not at its own \
             limit of 256Mi, so a raise would not help. Set the requests of the node's pods closer to \
             real use, or reserve more for the system."
        );
    }

    #[test]
    fn a_rescue_gives_both_sizes_the_usage_and_the_hold() {
        let from = Resources {
            request: Bytes::mib(128),
            limit: Bytes::mib(256),
        };
        let to = from.moved_to(Bytes::mib(1024));
        let (trigger, held) = (Trigger::Caught(Bytes::mib(257)), Duration::from_millis(120));
        let raised = Event::Raised(Resized { from, to }, Some(trigger), Queue::None, Some(held));
        assert!(!raised.reason().is_warning());
        assert_eq!(
            event(&raised, "app"),
            "Raised the memory limit of container app from 256Mi to 1Gi and its request from 128Mi to \
             896Mi, because it was using 257Mi. It was held for 0.12s while it waited for the memory."
        );
        let queued = Event::Raised(Resized { from, to }, None, Queue::Kueue, None);
        assert!(event(&queued, "app").ends_with("its queue can now be past its quota."));
    }

    #[test]
    fn a_raise_of_the_limit_alone_tells_of_its_risk_and_a_full_node_of_both_cures() {
        let (request, limit) = (Bytes::mib(128), Bytes::mib(256));
        let (from, limit) = (Resources { request, limit }, Bytes::mib(512));
        let to = Resources { request, limit };
        assert_eq!(
            event(
                &Event::Raised(Resized { from, to }, None, Queue::None, None),
                "app"
            ),
            "Raised the memory limit of container app from 256Mi to 512Mi. The node's memory is all \
             requested, so its request stays at 128Mi for now, and the pod may be evicted if the node \
             runs short."
        );
        use memlift_api::NoOvercommit::{Guaranteed, Off, PodLevelResources, Spent};
        for why in [Off, Guaranteed, PodLevelResources, Spent] {
            let message = event(&Event::NodeFull(why), "app");
            assert!(message.contains("reserve") && message.contains("overcommit"));
            assert_eq!(message.contains("Guaranteed"), why == Guaranteed);
        }
    }

    #[test]
    fn advice_at_the_ceiling_names_only_the_setting_that_binds() {
        for (bound, named, unnamed) in [
            (Bound::Max, "memlift.io/max", "cap"),
            (Bound::Cap, "cap", "memlift.io/max"),
        ] {
            let killed = Event::Killed(
                KillScope::Container,
                Bytes::MIB,
                KillCause::AtCeiling(bound),
            );
            for told in [Event::AtCeiling(Bytes::MIB, bound), killed] {
                let message = event(&told, "app");
                assert!(
                    message.contains(named) && !message.contains(unnamed),
                    "{message}"
                );
            }
        }
    }

    #[test]
    fn other_peoples_text_stays_text_and_fits_into_an_event() {
        let hostile = "\u{1b}[2J\r\n".repeat(5000);
        let messages = [
            event(&Event::Refused(Refusal::Denied(hostile.clone())), "app"),
            event(
                &Event::Refused(Refusal::Stranded(RollbackReason::Failed(hostile.clone()))),
                "app",
            ),
            event(
                &Event::RolledBack(RollbackReason::Deferred(hostile.clone())),
                "app",
            ),
            log_line(&LogLine::CallFailed(
                memlift_policy::CallKind::Resize,
                hostile,
            ))
            .1,
        ];
        for message in messages {
            assert!(
                message.len() <= 1024 && !message.contains(char::is_control),
                "{message}"
            );
        }
    }
}
