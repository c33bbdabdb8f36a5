//! Whether a kill was at the container's own limit, told from the pod cgroup's counters.
//!
//! Those outlive the container. `oom` rises only when the pod or a container of it runs out;
//! `oom_kill` rises whoever ran out. A cgroup that a container has made inside itself moves both, and
//! only the run's `nested_oom` tells that apart. Any other exit 137 moves neither.
//!
//! The kernel counts an `oom` at once, but kills for one cgroup at a time. So the pod's count may
//! be spent on the first of several victims, and each run's own count speaks for the rest.
//! systemd may remove a cgroup before that is read, which leaves only the moment of its going.

use std::collections::BTreeMap;

use super::sampler::Sight;
use crate::io::{PodSample, RunId, RunSample};
use crate::time::Moment;
use crate::tuning::{SAME_INCIDENT, SAME_INSTANT, STATUS_LAG};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Killer {
    OwnLimit,
    /// The limit of a cgroup inside the container.
    NestedLimit,
    Node,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counter {
    count: u64,
    rose_at: Moment,
    explained: u64,
}

impl Counter {
    fn record(&mut self, now: Moment, count: u64) {
        if count > self.count {
            self.rose_at = now;
        }
        self.count = count;
    }

    fn is_unexplained(self, now: Moment) -> bool {
        self.count > self.explained && now.since(self.rose_at) <= STATUS_LAG
    }

    fn unexplained(&self) -> u64 {
        self.count.saturating_sub(self.explained)
    }

    fn dismiss(&mut self) {
        self.explained = self.count;
    }
}

#[derive(Debug, Default)]
pub(crate) struct OomCounters {
    oom: Counter,
    oom_kill: Counter,
    /// The runs that have run out at their own limit, until the status can no longer name them.
    own_oom: BTreeMap<RunId, Counter>,
    nested_oom: BTreeMap<RunId, Counter>,
    last_verdict: Option<(Moment, Killer)>,
    /// When the last sample came that followed a gap.
    gap_ended_at: Option<Moment>,
    /// The runs of the last sample, with their own counts of kills.
    runs: Vec<(RunId, u64)>,
    /// The last such counts of the runs that have gone.
    kills_in_gone_runs: u64,
    /// The kills that no run's own count has shown. A run that goes with them explains them.
    unclaimed: Counter,
    departures: BTreeMap<RunId, (Moment, Departure)>,
}

/// How a run's cgroup went.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Departure {
    /// While every kill had another victim, or had been told. A run can end before its container is known.
    Quietly,
    /// Just as a kill was counted. The killer is known if nothing in the pod had run out by then.
    WithKill(Option<Killer>),
}

fn record_runs(
    counters: &mut BTreeMap<RunId, Counter>,
    now: Moment,
    pod: &PodSample,
    count: fn(&RunSample) -> u64,
) {
    for run in pod.runs.iter().filter(|run| count(run) > 0) {
        let counter = counters.entry(run.id.clone()).or_default();
        counter.record(now, count(run));
    }
    counters.retain(|id, it| it.is_unexplained(now) || pod.runs.iter().any(|run| run.id == *id));
}

impl OomCounters {
    pub(crate) fn record(&mut self, now: Moment, pod: &PodSample, sight: Sight) {
        self.oom.record(now, pod.oom);
        self.oom_kill.record(now, pod.oom_kill);
        record_runs(&mut self.own_oom, now, pod, |run| run.oom);
        record_runs(&mut self.nested_oom, now, pod, |run| run.nested_oom);
        if sight == Sight::AfterGap {
            self.gap_ended_at = Some(now);
        }
        let counts = pod.runs.iter().map(|run| (run.id.clone(), run.oom_kill));
        let mut gone = std::mem::replace(&mut self.runs, counts.collect());
        gone.retain(|(id, _)| pod.runs.iter().all(|run| run.id != *id));
        self.kills_in_gone_runs += gone.iter().map(|(_, kills)| kills).sum::<u64>();
        let claimed = pod.runs.iter().map(|run| run.oom_kill).sum::<u64>();
        let claimed = claimed + self.kills_in_gone_runs;
        (self.unclaimed).record(now, pod.oom_kill.saturating_sub(claimed));
        let is_open = self.unclaimed.is_unexplained(now);
        // Over a gap between samples, anything may seem to coincide.
        let coincides = sight == Sight::Steady
            && self.unclaimed.unexplained() > 0
            && now.since(self.unclaimed.rose_at) <= SAME_INSTANT;
        let ran_out = self.oom.is_unexplained(now)
            || (self.oom.count > 0 && now.since(self.oom.rose_at) <= SAME_INCIDENT);
        for (id, kills) in gone {
            if coincides {
                let killer = (!ran_out && !self.own_oom.contains_key(&id)).then_some(Killer::Node);
                (self.departures).insert(id, (now, Departure::WithKill(killer)));
                self.unclaimed.dismiss();
            } else if !(self.has_unexplained_kill(now) && (is_open || kills > 0)) {
                self.departures.insert(id, (now, Departure::Quietly));
            }
        }
        (self.departures).retain(|_, (at, _)| now.since(*at) <= STATUS_LAG);
    }

    /// Whether the counters clear a run that died of SIGKILL. Over a gap in the samples, their count
    /// may as well be a sibling's.
    pub(crate) fn rule_out(&self, run: &RunId) -> bool {
        self.gap_ended_at == Some(self.oom_kill.rose_at)
            || matches!(self.departures.get(run), Some((_, Departure::Quietly)))
    }

    pub(crate) fn went_with_a_kill(&self, run: &RunId) -> bool {
        matches!(self.departures.get(run), Some((_, Departure::WithKill(_))))
    }

    pub(crate) fn has_unexplained_kill(&self, now: Moment) -> bool {
        self.oom_kill.is_unexplained(now)
    }

    /// Who is behind a kill in `run` that has just come to light; `None` if the counters saw nothing.
    pub(crate) fn judge(&mut self, now: Moment, run: &RunId) -> Option<Killer> {
        // A kill that was counted before the last verdict belongs to it, however late it is named.
        let window = if self.has_unexplained_kill(now) {
            SAME_INSTANT
        } else {
            SAME_INCIDENT
        };
        let (died_at, known) = match self.departures.remove(run) {
            Some((at, Departure::WithKill(killer))) => (at, killer),
            _ => (now, None),
        };
        let just_before = self
            .last_verdict
            .filter(|(at, _)| died_at.since(*at) <= window);
        let take = |counter: &mut Counter| {
            let is_unexplained = counter.is_unexplained(now);
            counter.dismiss();
            is_unexplained
        };
        let in_nested: u64 = self.nested_oom.values().map(Counter::unexplained).sum();
        let ran_out = self.own_oom.get_mut(run).is_some_and(take);
        let nested_ran_out = self.nested_oom.get_mut(run).is_some_and(take);
        let of_siblings: u64 = self.own_oom.values().map(Counter::unexplained).sum();
        let pod_ran_out =
            self.oom.is_unexplained(now) && self.oom.unexplained() > of_siblings + in_nested;
        let killer = if let Some(killer) = known {
            killer
        } else if ran_out || pod_ran_out {
            Killer::OwnLimit
        } else if nested_ran_out {
            Killer::NestedLimit
        } else if let Some((_, killer)) = just_before {
            killer
        } else if self.has_unexplained_kill(now) {
            Killer::Node
        } else {
            return None;
        };
        self.oom.dismiss();
        self.oom_kill.dismiss();
        self.last_verdict = Some((now, killer));
        Some(killer)
    }

    /// Takes all that has been counted so far as explained.
    pub(crate) fn dismiss(&mut self) {
        self.oom.dismiss();
        self.oom_kill.dismiss();
        self.own_oom.values_mut().for_each(Counter::dismiss);
        self.nested_oom.values_mut().for_each(Counter::dismiss);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn at(seconds: u64) -> Moment {
        Moment(Duration::from_secs(seconds))
    }

    fn id(name: &str) -> RunId {
        RunId(name.into())
    }

    fn sample(oom: u64, oom_kill: u64, runs: &[(&str, u64)]) -> PodSample {
        let run = |&(name, oom): &(&str, u64)| RunSample {
            id: id(name),
            oom,
            ..RunSample::default()
        };
        PodSample {
            oom,
            oom_kill,
            runs: runs.iter().map(run).collect(),
            ..PodSample::default()
        }
    }

    /// `a` and `b` have run out, `c` has not, and only `a` has been killed so far.
    fn after_the_first_victim() -> OomCounters {
        let mut counters = OomCounters::default();
        counters.record(
            at(10),
            &sample(2, 1, &[("a", 1), ("b", 1), ("c", 0)]),
            Sight::Steady,
        );
        assert_eq!(counters.judge(at(10), &id("a")), Some(Killer::OwnLimit));
        counters
    }

    #[test]
    fn sibling_that_waited_for_the_killer_died_at_its_own_limit() {
        let still_there = [("b", 1), ("c", 0)];
        for runs in [&still_there[..], &still_there[1..]] {
            let mut counters = after_the_first_victim();
            counters.record(at(12), &sample(2, 2, runs), Sight::Steady);
            assert_eq!(counters.judge(at(12), &id("b")), Some(Killer::OwnLimit));
        }
    }

    #[test]
    fn count_of_a_run_speaks_for_no_sibling_and_for_no_second_kill() {
        for victim in ["a", "c"] {
            let mut counters = after_the_first_victim();
            counters.record(
                at(12),
                &sample(2, 2, &[("a", 1), ("b", 1), ("c", 0)]),
                Sight::Steady,
            );
            assert_eq!(counters.judge(at(12), &id(victim)), Some(Killer::Node));
        }
    }

    #[test]
    fn count_that_is_old_or_predates_the_agent_explains_nothing() {
        let mut dismissed = after_the_first_victim();
        dismissed.dismiss();
        for (mut counters, now) in [(dismissed, at(12)), (after_the_first_victim(), at(71))] {
            counters.record(now, &sample(2, 2, &[("b", 1)]), Sight::Steady);
            assert_eq!(counters.judge(now, &id("b")), Some(Killer::Node));
        }
    }

    #[test]
    fn sibling_whose_cgroup_went_unread_shares_the_verdict_however_late_it_is_named() {
        let named_later = |gone_at: u64, sight| {
            let mut counters = OomCounters::default();
            let both = sample(0, 0, &[("a", 0), ("b", 0)]);
            counters.record(at(9), &both, Sight::Steady);
            let killed = sample(2, 2, &[("a", 1), ("b", 0)]);
            counters.record(at(10), &killed, Sight::Steady);
            assert_eq!(counters.judge(at(10), &id("a")), Some(Killer::OwnLimit));
            counters.record(at(gone_at), &sample(2, 2, &[("a", 1)]), sight);
            (
                counters.went_with_a_kill(&id("b")),
                counters.judge(at(20), &id("b")),
            )
        };
        assert_eq!(
            named_later(10, Sight::Steady),
            (true, Some(Killer::OwnLimit))
        );
        assert_eq!(named_later(11, Sight::Steady), (false, None));
        assert_eq!(named_later(10, Sight::AfterGap), (false, None));
    }

    #[test]
    fn sibling_that_runs_out_later_does_not_explain_an_earlier_death() {
        let mut counters = OomCounters::default();
        for (now, sample) in [
            (9, sample(0, 0, &[("a", 0), ("b", 0)])),
            (10, sample(0, 1, &[("a", 0)])),
        ] {
            counters.record(at(now), &sample, Sight::Steady);
        }
        counters.record(at(11), &sample(1, 2, &[("a", 1)]), Sight::Steady);
        assert_eq!(counters.judge(at(11), &id("a")), Some(Killer::OwnLimit));
        assert_eq!(counters.judge(at(11), &id("b")), Some(Killer::Node));
    }

    #[test]
    fn sibling_that_runs_out_at_the_same_moment_explains_only_its_own_death() {
        let mut counters = OomCounters::default();
        counters.record(at(10), &sample(1, 2, &[("a", 1), ("b", 0)]), Sight::Steady);
        assert_eq!(counters.judge(at(10), &id("b")), Some(Killer::Node));
        assert_eq!(counters.judge(at(10), &id("a")), Some(Killer::OwnLimit));
    }

    #[test]
    fn kill_that_one_run_went_with_does_not_explain_a_sibling_that_goes_next() {
        let mut counters = OomCounters::default();
        counters.record(at(9), &sample(0, 0, &[("a", 0), ("b", 0)]), Sight::Steady);
        counters.record(at(10), &sample(1, 1, &[("b", 0)]), Sight::Steady);
        counters.record(at(10), &sample(1, 1, &[]), Sight::Steady);
        let verdict = |run| {
            (
                counters.went_with_a_kill(&id(run)),
                counters.rule_out(&id(run)),
            )
        };
        assert_eq!(["a", "b"].map(verdict), [(true, false), (false, true)]);
    }

    #[test]
    fn kill_in_a_run_that_went_before_its_container_was_known_still_counts() {
        let mut counters = OomCounters::default();
        let mut killed = sample(1, 1, &[("a", 0)]);
        killed.runs[0].oom_kill = 1;
        counters.record(at(10), &killed, Sight::Steady);
        counters.record(at(10), &sample(1, 1, &[]), Sight::Steady);
        assert!(!counters.rule_out(&id("a")));
        assert_eq!(counters.judge(at(11), &id("a")), Some(Killer::OwnLimit));
    }

    #[test]
    fn runs_that_are_gone_are_forgotten() {
        let mut counters = after_the_first_victim();
        counters.record(at(71), &sample(2, 1, &[]), Sight::Steady);
        assert!(counters.own_oom.is_empty());
    }
}
