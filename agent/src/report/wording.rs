//! The sentences of Events and log lines. Those for the causes of a kill, and for what blocks or
//! rules out a raise, are in `memlift_api`, because the command line prints them too.

use memlift_api::{BASELINE_KEY, Bytes, KillCause, Why, printable, relayed};
use memlift_policy::{
    Event, KillScope, LogLine, Motive, Move, Refusal, RollbackReason, SILENCE_TOLERATED, Trigger,
};

use crate::mailbox::Note;

/// The API server's limit for an Event's message is 1024 bytes.
const LONGEST_MESSAGE: usize = 1000;

pub fn event(event: &Event, container: &str) -> String {
    let resized = |verb: &str, Move { from, to }: &Move, why: &Option<Trigger>| {
        let why = why
            .map(|why| format!(": {}", trigger(why)))
            .unwrap_or_default();
        format!(
            "{verb} the memory limit of container {container} from {from} to {to}, and its request by as much{why}."
        )
    };
    let message = match event {
        Event::Raised(moved, trigger) => resized("Raised", moved, trigger),
        Event::Lowered(moved, trigger) => resized("Lowered", moved, trigger),
        Event::WouldRaise(Move { from, to }, why) => format!(
            "Observe mode, so nothing was changed. If it were protected, memlift would have raised the \
             memory limit of container {container} from {from} to {to}: {}.",
            trigger(*why)
        ),
        Event::AtCeiling(ceiling) => format!(
            "Container {container} is close to its ceiling of {ceiling}, and memlift raises it no \
             further. If it needs more, raise memlift.io/max (or the install's cap)."
        ),
        Event::NodeFull => format!(
            "Container {container} needs more memory, but the node has none to lend, so memlift does not \
             hold it. Set the chart's reserve, or leave more room on the node."
        ),
        Event::Refused(why) => refusal(why),
        Event::RolledBack(why) => format!(
            "Took a resize back, so that the spec shows what the kernel holds, because {}",
            rollback(why)
        ),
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
        Trigger::Caught(pinned) => format!("pinned memory reached {pinned}"),
        Trigger::Growing(pinned, per_second) => {
            format!("pinned memory was at {pinned} and growing by {per_second} a second")
        }
        Trigger::Thrashing(pinned) => format!(
            "pinned memory of {pinned} left so little cache that the container was thrashing"
        ),
        Trigger::Killed => "it was OOM-killed at its limit".into(),
        Trigger::Repair => {
            "the kubelet had left the pod's cgroup too small, which another resize repairs".into()
        }
    }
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
            "A raise is stranded, because Kubernetes 1.33 cannot take it back: it stays open \
             until the kubelet applies it or the pod is recreated. So far, {}",
            rollback(why)
        ),
        Refusal::InUse(why) => format!(
            "A raise stays open, because its memory is in use. memlift raises the pod no further, and \
             takes this raise back once usage fits under the old limit. So far, {}",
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
        KillCause::NodeOutOfMemory => {
            format!("because {message}, not at its own limit of {limit}, so a raise would not help")
        }
        KillCause::PodCgroupTooSmall => format!("under its limit of {limit}, because {message}"),
        KillCause::TooFast | KillCause::Unbraked(_) => {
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
        LogLine::Caught(line) => (LogStep::Caught, format!("held at the brake line of {line}")),
        LogLine::RunningFreely(line) => (LogStep::Released, format!("running freely, with the brake at {line}")),
        LogLine::Released(why) => (LogStep::Released, format!("brake off: {}", Why::from(*why).message)),
        LogLine::Rationed(granted, wanted) => (
            LogStep::Rationed,
            format!("gets {granted} of the {wanted} that it wants, as its share of the room or after a refusal"),
        ),
        LogLine::Patched(Move { from, to }, _) => (LogStep::Patched, format!("asked for a limit of {to} in place of {from}")),
        LogLine::ReservePatched(Move { from, to }) => (LogStep::Patched, format!("reserve goes from {from} to {to}")),
        LogLine::Granted(limit) => (LogStep::Granted, format!("has its limit of {limit}, ahead of the kubelet")),
        LogLine::Applied(limit) => (LogStep::Applied, format!("the kubelet has applied the limit of {limit}")),
        LogLine::GivingBack(freed, motive) => {
            let why = match motive {
                Motive::Quiet => "it has been quiet",
                Motive::Overshoot => "its burst did not need that much",
                Motive::Needless => "its peak stayed within the old limit",
                Motive::Recall => "another container needs the memory",
            };
            (LogStep::Squeezing, format!("giving back {freed}: {why}"))
        }
        LogLine::CallFailed(call, why) => (LogStep::Failed, format!("{call:?} failed: {}", relayed(why))),
        LogLine::WriteFailed(why) => (LogStep::Failed, format!("cannot set the brake: {why}")),
        LogLine::OutageBegan(why) => (LogStep::Node, format!("every brake is off: {}", Why::from(*why).message)),
        LogLine::OutageEnded => (LogStep::Node, "resizes can land again, so the brakes go back on".into()),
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
            format!("released {count} brakes left by an earlier agent"),
        ),
        Note::Stopped => (
            LogStep::Released,
            "stopping, with every brake released".into(),
        ),
        Note::CgroupError(error) => (LogStep::Failed, error.clone()),
    }
}

#[cfg(test)]
mod tests {
    use memlift_api::{Blocker, BrakeOff};

    use super::*;

    #[test]
    fn a_kill_names_its_victim_its_cause_and_its_cure() {
        let killed = |scope, cause| event(&Event::Killed(scope, Bytes::mib(256), cause), "app");
        assert_eq!(
            killed(
                KillScope::Container,
                KillCause::Unbraked(BrakeOff::Blocked(Blocker::NodeFull))
            ),
            "Container app was OOM-killed at its limit of 256.0 MiB: the node is full. Set the chart's \
             reserve, or leave more room on the node."
        );
        assert_eq!(
            killed(KillScope::Process, KillCause::NodeOutOfMemory),
            "A process in container app was OOM-killed because the node ran out of memory, not at its own \
             limit of 256.0 MiB, so a raise would not help. Set requests closer to real use, or reserve \
             more for the system."
        );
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
