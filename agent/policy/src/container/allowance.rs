//! Whether a container can have a brake at all, and for how long that may hold it.

use std::time::Duration;

use memlift_api::{BrakeOff, Hold, Mode, Settings, Switch};

use super::run::Run;
use crate::config::{CgroupAccess, Config};
use crate::io::BrakeReading;
use crate::time::Moment;
use crate::tuning::{ARM_AGAIN_AFTER, LONGEST_SLEEP, SHORTEST_USEFUL_HOLD};

/// Without a `run`, the answer is for one that has yet to start.
pub(crate) fn allowance(
    now: Moment,
    settings: Settings,
    probe_tolerance: Option<Duration>,
    run: Option<&Run>,
    config: &Config,
) -> Result<Duration, BrakeOff> {
    let observing = config.mode == Mode::Observe;
    let write_failed_at = run.and_then(|run| run.arm_failed_at);
    if config.cgroups != CgroupAccess::ReadWrite && !observing {
        Err(BrakeOff::ReadOnlyCgroups)
    } else if settings.brake == Switch::Off {
        Err(BrakeOff::Disabled)
    } else if run.is_some_and(|run| run.sample.brake == BrakeReading::Foreign) {
        Err(BrakeOff::ForeignMemoryHigh)
    } else if write_failed_at.is_some_and(|at| now.since(at) < ARM_AGAIN_AFTER) {
        Err(BrakeOff::WriteFailed)
    } else {
        let allowance = within(settings.hold, probe_tolerance)?;
        if observing {
            Err(BrakeOff::Observing)
        } else {
            Ok(allowance)
        }
    }
}

/// The brake lets go early enough for a thread's last sleep to end in time too.
fn within(Hold(hold): Hold, probe_tolerance: Option<Duration>) -> Result<Duration, BrakeOff> {
    let by_setting = hold - LONGEST_SLEEP.min(hold / 2);
    let by_probe = probe_tolerance.map_or(hold, |tolerance| {
        tolerance.saturating_sub(LONGEST_SLEEP + SHORTEST_USEFUL_HOLD)
    });
    if by_probe < SHORTEST_USEFUL_HOLD {
        return Err(BrakeOff::StrictProbe);
    }
    Ok(by_setting.min(by_probe))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_sleep_and_the_probes_come_off_the_hold() {
        let seconds = Duration::from_secs_f64;
        let allowed = |hold, probe: Option<f64>| within(Hold(seconds(hold)), probe.map(seconds));
        assert_eq!(allowed(10.0, None), Ok(seconds(8.0)));
        assert_eq!(allowed(2.0, None), Ok(seconds(1.0)));
        assert_eq!(allowed(10.0, Some(5.0)), Ok(seconds(2.5)));
        assert_eq!(allowed(10.0, Some(2.0)), Err(BrakeOff::StrictProbe));
    }
}
