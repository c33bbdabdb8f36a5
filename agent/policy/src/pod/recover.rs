//! Notices kills, says why each rescue failed, and earns the container more memory.

use crate::cause::Cause;
use crate::config::Mode;
use crate::happening::Happening;
use crate::kills::{Killer, SAME_INCIDENT};
use crate::message::Reason;
use crate::outbox::Outbox;
use crate::outlook::Outlook;
use crate::run::Life;
use crate::sample::KillScope;
use crate::units::{Bytes, Moment, RunId};
use crate::view::{ContainerTrait, Exit, ExitKind, RunState};

use super::container::Debt;
use super::{Pod, Samples};

/// The status names two runs of a container, and a third may be starting.
const RUNS_REMEMBERED: usize = 4;

#[derive(Debug)]
struct Kill {
    index: usize,
    run: RunId,
    scope: KillScope,
    killer: Option<Killer>,
}

impl Pod {
    /// Runs on a fresh sample, before the containers' sizes are measured anew.
    pub(super) fn recover(&mut self, now: Moment, outlook: &Outlook, out: &mut Outbox) {
        let mut kills = self.kills_in_cgroups(now);
        kills.extend(self.kills_in_status(now));
        if self.samples == Samples::First {
            self.evidence.dismiss();
        }
        for kill in &kills {
            if self.ceiling(kill.index).is_some() {
                self.answer(now, kill, outlook, out);
            }
        }
        if self.runs.iter().any(|run| run.life == Life::Killed(now)) {
            // Its container is free to be the next run's.
            self.identify();
        }
    }

    fn kills_in_cgroups(&mut self, now: Moment) -> Vec<Kill> {
        let mut kills = Vec::new();
        for at in 0..self.runs.len() {
            let run = &mut self.runs[at];
            let Some(index) = run
                .identity
                .container()
                .filter(|_| run.sample.oom_kill > run.kills_seen)
            else {
                continue;
            };
            run.kills_seen = run.sample.oom_kill;
            let (id, scope) = (run.sample.id.clone(), run.sample.kill_scope);
            let scope = if run.life == Life::Over {
                KillScope::Container
            } else {
                scope
            };
            if scope == KillScope::Container && run.life != Life::Over {
                run.life = Life::Killed(now);
            }
            let killer = self.evidence.judge(now, &id);
            let repeated =
                |at: Moment| scope == KillScope::Container || now.since(at) <= SAME_INCIDENT;
            if !self.judged_at(index, &id).is_some_and(repeated) {
                self.note_judged(now, index, &id);
                kills.push(Kill {
                    index,
                    run: id,
                    scope,
                    killer,
                });
            }
        }
        kills
    }

    /// A cgroup can come and go between two samples, and some kills predate the agent.
    fn kills_in_status(&mut self, now: Moment) -> Vec<Kill> {
        let mut kills = Vec::new();
        for index in self.indices() {
            let status = &self.view.containers[index].status;
            let running = matches!(status.state, RunState::Running(_));
            let latest = match &status.state {
                RunState::Exited(exit) => Some(exit),
                _ => status.last_exit.as_ref(),
            };
            let Some(Exit { run, kind }) = latest
                .filter(|exit| self.judged_at(index, &exit.run).is_none())
                .cloned()
            else {
                continue;
            };
            self.note_judged(now, index, &run);
            let killed = match (kind, self.samples) {
                // An earlier agent may have answered it, or the container has got over it.
                (ExitKind::OomKilled, Samples::First) => {
                    !running && !self.has_start_of(index, &run)
                }
                (ExitKind::OomKilled, _) => true,
                // containerd sometimes misses the OOM event.
                (ExitKind::Sigkill, Samples::Steady) => self.evidence.has_unexplained_kill(now),
                _ => false,
            };
            if killed {
                let killer = self.evidence.judge(now, &run);
                kills.push(Kill {
                    index,
                    run,
                    scope: KillScope::Container,
                    killer,
                });
            }
        }
        kills
    }

    fn judged_at(&self, index: usize, id: &RunId) -> Option<Moment> {
        self.containers[index]
            .judged
            .iter()
            .rfind(|(judged, _)| judged == id)
            .map(|(_, at)| *at)
    }

    fn note_judged(&mut self, now: Moment, index: usize, id: &RunId) {
        let judged = &mut self.containers[index].judged;
        judged.retain(|(earlier, _)| earlier != id);
        if judged.len() == RUNS_REMEMBERED {
            judged.remove(0);
        }
        judged.push((id.clone(), now));
    }

    fn answer(&mut self, now: Moment, kill: &Kill, outlook: &Outlook, out: &mut Outbox) {
        let Kill { index, scope, .. } = *kill;
        let container = &self.containers[index];
        let Some(limit) = container
            .settled
            .or(self.spec(index).map(|spec| spec.limit))
        else {
            return;
        };
        let cramped = self.shortfall() > Bytes::ZERO;
        let cause = match &container.last_seen {
            Some((seen, cause)) if *seen == kill.run => *cause,
            _ if self.samples == Samples::First => Some(Cause::NotWatching),
            _ => self.permit(now, index, None, outlook).err(),
        };
        let cause = match cause {
            // Whatever else stood in the way, an observer would not have acted.
            Some(Cause::BrakeOff | Cause::AtCeiling) if outlook.config.mode == Mode::Observe => {
                Some(Cause::Observing)
            }
            cause => cause.filter(|cause| !cause.is_standby()),
        };
        let victim = match scope {
            KillScope::Container => format!("Container {}", self.name(index)),
            KillScope::Process => format!("A process in container {}", self.name(index)),
        };
        let (label, message) = match kill.killer {
            Some(Killer::Node) => (
                "node_oom",
                format!(
                    "{victim} was OOM-killed because the node ran out of memory, not at its own limit of {limit}, \
                 so a raise would not help. Set requests closer to real use, or reserve more for the system."
                ),
            ),
            _ if cramped => (
                "pod_cgroup",
                format!(
                    "{victim} was OOM-killed under its limit of {limit}, because the kubelet left the pod's cgroup \
                 too small. memlift repairs that once the container runs; if it never runs long enough, recreate the pod."
                ),
            ),
            _ => (
                cause.map_or("too_fast", Cause::label),
                format!(
                    "{victim} was OOM-killed at its limit of {limit}: {}.",
                    Cause::post_mortem(cause)
                ),
            ),
        };
        self.count(Some(index), Happening::Killed { cause: label }, out);
        if cause == Some(Cause::NodeFull) && kill.killer != Some(Killer::Node) {
            self.tell_node_full(now, index, out);
        }
        if scope == KillScope::Container {
            self.throttle
                .forget(Some(index), |reason| reason == Reason::MemoryOOMKilled);
        }
        self.tell(now, Some(index), Reason::MemoryOOMKilled, &message, out);

        let final_run = self.view.containers[index]
            .traits
            .contains(&ContainerTrait::NeverRestarted);
        if kill.killer == Some(Killer::OwnLimit)
            && !cramped
            && (scope == KillScope::Process || !final_run)
        {
            self.containers[index].debt = Some(Debt {
                limit: limit.scaled(2, 1),
                since: now,
            });
            if self.owed(now, index, limit).is_none() {
                self.containers[index].debt = None;
            }
        }
        if self.live_run(index).is_none() {
            self.set_start(index, &kill.run, limit);
        }
    }
}
