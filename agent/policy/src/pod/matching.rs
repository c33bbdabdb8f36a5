//! Which container a cgroup belongs to. Many bursts come before the pod's status says.

use memlift_api::Bytes;

use crate::container::line::LARGEST_PAGE;
use crate::container::run::{Life, Match, Run};
use crate::container::{Container, Name};
use crate::io::{Limits, RunId};

/// A cgroup that could be any of several containers', or is none's.
#[derive(Debug)]
pub(super) struct Unmatched {
    pub(super) run: Run,
    pub(super) candidates: Vec<Name>,
}

/// Hands each run to its container: by the status if that names it, and else by its limit.
pub(super) fn match_runs(containers: &mut [Container], unmatched: &mut Vec<Unmatched>) {
    let mut unnamed: Vec<(Option<Name>, Run)> = Vec::new();
    for container in containers.iter_mut() {
        let presumed = container
            .runs
            .extract_if(.., |run| run.matched == Match::ByLimit);
        unnamed.extend(presumed.map(|run| (Some(container.name.clone()), run)));
    }
    // A run is large, so no list keeps room for more of them than it holds.
    let waiting = std::mem::take(unmatched).into_iter();
    unnamed.extend(waiting.map(|unmatched| (None, unmatched.run)));

    for container in containers.iter_mut() {
        let status = &container.view.status;
        let exits = [status.latest_exit(), status.last_exit.as_ref()];
        let has_exited = |id: &RunId| exits.iter().flatten().any(|exit| exit.run == *id);
        let is_named = |id: &RunId| status.is_running(id) || has_exited(id);
        let named = unnamed.extract_if(.., |(_, run)| is_named(&run.sample.id));
        container.runs.extend(named.map(|(_, run)| run));
        for run in &mut container.runs {
            run.matched = Match::ByStatus;
            if has_exited(&run.sample.id) && !status.is_running(&run.sample.id) {
                run.life = Life::Over;
            }
        }
    }

    // A presumption stands while nothing contradicts it. Those that do stand come first in the list.
    for (presumed, run) in unnamed {
        let stands = |container: &Container| {
            presumed.as_ref() == Some(&container.name)
                && (run.life.has_ended() || container.run().is_none())
        };
        // The first of these that fits any container decides.
        let tests: [&dyn Fn(&Container) -> bool; 3] = [
            &stands,
            &|it| has_early_raise_of(it, run.sample.limits),
            &|it| could_start_with(it, run.sample.limits.by_kubelet),
        ];
        let test = tests.into_iter().find(|test| containers.iter().any(test));
        let fits = |it: &&mut Container| test.is_some_and(|test| test(it));
        match &mut Vec::from_iter(containers.iter_mut().filter(fits))[..] {
            [only] => only.runs.push(run),
            several => {
                let candidates = several.iter().map(|it| it.name.clone()).collect();
                unmatched.push(Unmatched { run, candidates });
            }
        }
    }
}

/// One that an earlier agent has written.
fn has_early_raise_of(container: &Container, limits: Limits) -> bool {
    let is_raised = container.is_raised() || container.carried > Bytes::ZERO;
    limits.is_early() && is_raised && could_start_with(container, limits.limit)
}

/// During a resize the kubelet may use either limit.
fn could_start_with(container: &Container, in_kernel: Bytes) -> bool {
    // The kernel rounds down to a page, and memlift writes one less.
    let matches = |limit: Bytes| (limit - LARGEST_PAGE.scaled(2, 1)..=limit).contains(&in_kernel);
    let limits = [
        container.spec().map(|spec| spec.limit),
        container.settled_limit(),
    ];
    container.awaits_start() && limits.into_iter().flatten().any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::container::run::Origin;
    use crate::io::PodRef;
    use crate::io::RunState;
    use crate::testing::{at, container, run};

    /// Containers `a` and `b` with these limits, and one run of 256 MiB.
    fn starting(limits: [u64; 2]) -> (Vec<Container>, Vec<Unmatched>) {
        let new =
            |(name, limit)| Container::new(at(0.0), &PodRef::default(), &container(name, limit));
        let mut containers: Vec<Container> = ["a", "b"].into_iter().zip(limits).map(new).collect();
        let run = Run::new(at(0.0), run("x", 256, 10), Origin::Started);
        let mut unmatched = vec![Unmatched {
            run,
            candidates: Vec::new(),
        }];
        match_runs(&mut containers, &mut unmatched);
        (containers, unmatched)
    }

    fn matches(containers: &[Container]) -> Vec<Option<Match>> {
        containers
            .iter()
            .map(|container| container.run().map(|run| run.matched))
            .collect()
    }

    #[test]
    fn a_limit_that_two_containers_have_names_neither() {
        let (containers, unmatched) = starting([256, 256]);
        assert_eq!(matches(&containers), [None, None]);
        assert_eq!(unmatched[0].candidates, ["a".into(), "b".into()]);
    }

    #[test]
    fn the_status_overrules_the_limit() {
        let (mut containers, mut unmatched) = starting([256, 128]);
        assert_eq!(matches(&containers), [Some(Match::ByLimit), None]);
        containers[1].view.status.state = RunState::Running(RunId("x".into()));
        match_runs(&mut containers, &mut unmatched);
        assert_eq!(matches(&containers), [None, Some(Match::ByStatus)]);
    }
}
