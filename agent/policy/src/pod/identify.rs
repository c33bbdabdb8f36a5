//! Which container a cgroup belongs to. Many bursts come before the pod's status says.

use crate::run::{Identity, Life};
use crate::units::{Bytes, RunId};
use crate::view::{ContainerKind, ContainerTrait, ExitKind, RunState};

use super::Pod;

impl Pod {
    pub(super) fn identify(&mut self) {
        for at in 0..self.runs.len() {
            if let Some((index, life)) = self.named_by_status(&self.runs[at].sample.id) {
                let run = &mut self.runs[at];
                run.identity = Identity::Named(index);
                if life == Life::Over {
                    run.life = life;
                }
            }
        }
        self.bind_live_runs();
        for at in 0..self.runs.len() {
            let run = &self.runs[at];
            let settled = match run.identity {
                Identity::Named(_) => true,
                Identity::Presumed(index) => {
                    run.life.has_ended() || self.containers[index].run == Some(at)
                }
                Identity::OneOf(_) => false,
            };
            if !settled {
                let fits = |index: &usize| self.could_start_with(*index, run.sample.limit);
                let candidates: Vec<usize> = self.indices().filter(fits).collect();
                self.runs[at].identity = match candidates[..] {
                    [only] => Identity::Presumed(only),
                    _ => Identity::OneOf(candidates),
                };
                self.bind_live_runs();
            }
        }
    }

    fn named_by_status(&self, id: &RunId) -> Option<(usize, Life)> {
        self.view
            .containers
            .iter()
            .enumerate()
            .find_map(|(index, container)| {
                match (&container.status.state, &container.status.last_exit) {
                    (RunState::Running(run), _) if run == id => Some((index, Life::Alive)),
                    (RunState::Exited(exit), _) | (_, Some(exit)) if exit.run == *id => {
                        Some((index, Life::Over))
                    }
                    _ => None,
                }
            })
    }

    fn bind_live_runs(&mut self) {
        for (index, container) in self.containers.iter_mut().enumerate() {
            let alive = |identity: Identity| {
                self.runs
                    .iter()
                    .position(|run| run.life == Life::Alive && run.identity == identity)
            };
            container.run =
                alive(Identity::Named(index)).or_else(|| alive(Identity::Presumed(index)));
        }
    }

    fn could_start_with(&self, index: usize, limit: Bytes) -> bool {
        let (view, container) = (&self.view.containers[index], &self.containers[index]);
        let finished = matches!(&view.status.state, RunState::Exited(exit)
            if view.traits.contains(&ContainerTrait::NeverRestarted)
                || (view.kind == ContainerKind::Init && exit.kind == ExitKind::Success));
        // The kernel rounds down to a page. During a resize the kubelet may use either limit.
        let matches =
            |candidate: Bytes| candidate >= limit && candidate - limit < Bytes::MIB.scaled(1, 2);
        let limits = [self.spec(index).map(|spec| spec.limit), container.settled];
        container.run.is_none() && !finished && limits.into_iter().flatten().any(matches)
    }
}
