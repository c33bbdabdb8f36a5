//! Invariant 2, judged at each of memlift's writes of `memory.max`. The only excuses are the races.

use memlift_api::Bytes;
use memlift_policy::Fall;

use crate::kernel::{Answer, CONTAINERS, Id, Kernel, Op};
use crate::thread::Thread;

/// What the kernel offers no way to close. Each is recognised by the writer's own last look, so a
/// writer that does not look, or acts against what it saw, has no excuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Race {
    /// There is no compare-and-swap, so the kubelet's write can land between memlift's compare and
    /// its write, and is then lost.
    KubeletOverwritten,
    /// The same between the keeper and the agent, which cannot wait for each other.
    AgentOverwritten,
    /// A container grows past a limit between the read of its load and the write of that limit.
    Growth,
    /// The pod's limit and a container's are two files. Someone else moves one, or has had a
    /// write lost, while memlift writes the other, and the pod is left short of what its containers may hold.
    PodLeftShort,
    /// The kubelet applies a resize that the agent has yet to hear of. By the status that the agent
    /// has, that looks like a lost write, and it puts the limit before that back.
    StatusBehind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Verdict {
    /// One bit for each [`Race`].
    races: u8,
    pub(crate) kills_wrongly: bool,
    pub(crate) takes_room: bool,
}

impl Verdict {
    pub(crate) fn note(&mut self, race: Race, occurs: bool) {
        self.races |= u8::from(occurs) << race as u8;
    }

    pub(crate) fn has(self, race: Race) -> bool {
        self.races & (1 << race as u8) != 0
    }
}

/// A write that has just been made.
pub(crate) struct Case<'a> {
    /// As it was before the write.
    pub(crate) writer: &'a Thread,
    pub(crate) id: Id,
    pub(crate) file: usize,
    pub(crate) before: &'a Kernel,
    pub(crate) after: &'a Kernel,
    /// What the writer knows of the pod's `memory.max` without having read it itself.
    pub(crate) pod_max: Option<Bytes>,
    pub(crate) is_kubelet_halfway: bool,
}

impl Case<'_> {
    pub(crate) fn verdict(&self) -> Verdict {
        let Self { id, file, .. } = *self;
        let (old, new) = (self.before[id].file(file), self.after[id].file(file));
        let overwrites = self.compared().is_some_and(|it| it != old.value);
        let is_misread = self.after[id].explain(new.value).by_kubelet != new.by_kubelet;
        let loses_kubelets = overwrites && is_misread;
        let loses_agents = overwrites && !is_misread && old.value != old.by_kubelet;
        let is_overwrite = loses_kubelets || loses_agents;

        let takes_room = self.after.shortage() > self.before.shortage() && !is_overwrite;
        let is_crossed = takes_room && (self.is_other_limit_moving() || self.before.has_loss());

        let may_end_hold = (self.writer.write_to(id)).is_none_or(|it| it.fall == Fall::EndsHold);
        let ends_hold = id != Id::Pod && may_end_hold && new.value >= old.limit;
        let kills = self.before.would_kill(id, new.value) && !ends_hold;
        // Unless another race came first, the victim is past a limit that it would die at without memlift.
        let has_grown = self.load_read().is_some_and(|it| it <= new.value)
            && ((id != Id::Pod && new.value >= new.by_kubelet)
                || self.before[id].is_lost
                || is_crossed);

        let mut verdict = Verdict {
            races: 0,
            kills_wrongly: kills && !has_grown && !is_overwrite,
            takes_room: takes_room && !is_crossed,
        };
        verdict.note(Race::KubeletOverwritten, loses_kubelets);
        verdict.note(Race::AgentOverwritten, loses_agents);
        verdict.note(Race::Growth, kills && has_grown);
        verdict.note(Race::PodLeftShort, is_crossed);
        verdict
    }

    /// What the writer read in this file, if that was the very last thing it did.
    fn compared(&self) -> Option<Bytes> {
        match self.writer.log().last()? {
            (id, _, Answer::Max(values)) if *id == self.id => values[self.file],
            _ => None,
        }
    }

    /// The load that it read, if it has since done nothing but compare and write this limit.
    fn load_read(&self) -> Option<Bytes> {
        let is_swap = |op: &Op| matches!(op, Op::ReadMax | Op::WriteMax(..));
        let mut latest = self.writer.log().iter().rev();
        match latest.find(|(id, op, _)| *id != self.id || !is_swap(op))? {
            (id, _, Answer::Load { pinned, .. }) if *id == self.id => Some(*pinned),
            _ => None,
        }
    }

    fn is_other_limit_moving(&self) -> bool {
        let has_moved = |id: Id, seen: Option<Bytes>| {
            (self.last_seen(id).or(seen)).is_some_and(|it| it != self.before[id].max())
        };
        match self.id {
            Id::Pod => {
                self.is_kubelet_halfway || CONTAINERS.into_iter().any(|id| has_moved(id, None))
            }
            _ => has_moved(Id::Pod, self.pod_max),
        }
    }

    /// The `memory.max` that the writer last read or wrote there.
    fn last_seen(&self, cgroup: Id) -> Option<Bytes> {
        let mut latest = self.writer.log().iter().rev();
        latest.find_map(|entry| match *entry {
            (id, Op::WriteMax(_, value), _) if id == cgroup => Some(value),
            (id, _, Answer::Max(values)) if id == cgroup => values.into_iter().flatten().min(),
            _ => None,
        })
    }
}
