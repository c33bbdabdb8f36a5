//! Which pods may have a limit raised without its request.

use memlift_api::{NoOvercommit, Overcommit};

use crate::config::Config;
use crate::context::Backing;
use crate::io::{PodTrait, PodView, QosClass};

/// What keeps the pod from having a limit raised without its request, whatever its node has.
pub fn overcommit_obstacle(pod: &PodView, config: &Config) -> Option<NoOvercommit> {
    if pod.qos == QosClass::Guaranteed {
        Some(NoOvercommit::Guaranteed)
    } else if pod.traits.contains(&PodTrait::PodLevelResources) {
        Some(NoOvercommit::PodLevelResources)
    } else {
        (config.overcommit == Overcommit::OFF).then_some(NoOvercommit::Off)
    }
}

pub(super) fn of(pod: &PodView, config: &Config) -> Backing {
    overcommit_obstacle(pod, config).map_or(Backing::Preferred, |_| Backing::Required)
}

/// For a pod that has found its node full.
pub(super) fn why_not(pod: &PodView, config: &Config) -> NoOvercommit {
    overcommit_obstacle(pod, config).unwrap_or(NoOvercommit::Spent)
}
