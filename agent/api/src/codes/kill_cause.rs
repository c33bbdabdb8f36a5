//! Why a protected container was OOM-killed all the same.

use super::brake_off::BrakeOff;
use super::why::Why;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillCause {
    NodeOutOfMemory,
    /// The kubelet had left the pod's cgroup too small (kubernetes#138760).
    PodCgroupTooSmall,
    /// At its own limit, with the brake on or standing by.
    TooFast,
    /// At its own limit, with the brake off.
    Unbraked(BrakeOff),
}

impl KillCause {
    pub fn code(self) -> &'static str {
        self.texts().0
    }

    /// The code, the cause and the cure.
    fn texts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::NodeOutOfMemory => (
                "node_oom",
                "the node ran out of memory",
                "Set requests closer to real use, or reserve more for the system",
            ),
            Self::PodCgroupTooSmall => (
                "pod_cgroup",
                "the kubelet left the pod's cgroup too small",
                "memlift repairs that once the container runs; if it never runs long enough, recreate the pod",
            ),
            Self::TooFast => (
                "too_fast",
                "it grew too fast for the raise to arrive",
                "Give it a higher limit to start from",
            ),
            Self::Unbraked(off) => off.texts(),
        }
    }
}

impl From<KillCause> for Why {
    fn from(cause: KillCause) -> Self {
        let (code, cause, cure) = cause.texts();
        Self::new(code, cause, cure)
    }
}
