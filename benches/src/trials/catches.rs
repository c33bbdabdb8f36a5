//! Times a catch: to the patch in the agent's log, and to the raise in the kernel.

use super::log::Entry;
use crate::results::Catch;
use crate::site::conductor::{Limits, Line};

/// `limit` is what the burst's first raise asked for.
pub fn of(log: &[Entry], kernel: &[Line], limit: u64, page: u64) -> Option<Catch> {
    let patched = log.iter().find(|entry| entry.step == "patched")?;
    let caught = patched.caught_at?;
    Some(Catch {
        to_patch: patched.at - caught,
        to_limit: raised_at(kernel, patched.at, limit, page).map(|at| at - caught),
    })
}

/// When container and pod first had the new limit, or a page less. The margin moves `memory.max`
/// too, but before the patch or to another value.
pub fn raised_at(kernel: &[Line], patched: f64, limit: u64, page: u64) -> Option<f64> {
    let whole = limit / page * page;
    let raised = (whole - page) as f64..=whole as f64;
    let holds =
        |line: &&Line| Limits::of(line).is_some_and(|now| raised.contains(&now.lowest_max()));
    kernel
        .iter()
        .filter(|line| line.node_time > patched)
        .find(holds)
        .map(|line| line.node_time)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With pages of one byte, after a catch at 10 s and a patch at 10.25 s.
    fn to_limit(limit: u64, writes: &[(f64, f64, f64)]) -> Option<f64> {
        let patched = Entry {
            at: 10.25,
            step: "patched".into(),
            caught_at: Some(10.0),
        };
        let line = |&(node_time, max, pod_max): &(f64, f64, f64)| Line {
            at: 0.0,
            node_time,
            kind: "limits".into(),
            name: "p/c0".into(),
            values: vec![max, f64::INFINITY, pod_max, 64.0],
        };
        of(
            &[patched],
            &writes.iter().map(line).collect::<Vec<_>>(),
            limit,
            1,
        )?
        .to_limit
    }

    #[test]
    fn the_margin_is_not_the_raise() {
        assert_eq!(
            to_limit(
                640,
                &[
                    (10.3, 127.0, 127.0),
                    (10.5, 639.0, 639.0),
                    (11.0, 640.0, 640.0)
                ]
            ),
            Some(0.5)
        );
        assert_eq!(
            to_limit(96, &[(10.3, 127.0, 127.0), (10.5, 95.0, 95.0)]),
            Some(0.5)
        );
        assert_eq!(
            to_limit(128, &[(9.9, 127.0, 127.0), (11.0, 128.0, 128.0)]),
            Some(1.0)
        );
    }

    #[test]
    fn a_raise_counts_once_the_pod_has_it_too() {
        assert_eq!(to_limit(640, &[(10.5, 639.0, 127.0)]), None);
        assert_eq!(
            to_limit(640, &[(10.5, 639.0, 127.0), (10.75, 639.0, 639.0)]),
            Some(0.75)
        );
    }
}
