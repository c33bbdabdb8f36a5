//! The other writers: the kubelet, which writes through the runtime and systemd, and systemd alone.

use memlift_api::Bytes;

use crate::kernel::{Id, Kernel, LEAF, Max, OWN};
use crate::plan::View;
use crate::story::SIDE_LIMIT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Deed {
    /// systemd lifts `memory.high` whenever it writes a limit, and does that first.
    LiftLine(Id),
    WriteMax(Id, usize),
    Report,
}

const POD: [Deed; 2] = [Deed::LiftLine(Id::Pod), Deed::WriteMax(Id::Pod, OWN)];
const APP: [Deed; 2] = [Deed::LiftLine(Id::App), Deed::WriteMax(Id::App, OWN)];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Kubelet {
    /// The limit of `app` that it is applying, or last applied.
    target: Bytes,
    /// The next one is last.
    to_do: Vec<Deed>,
    status: Bytes,
}

impl Kubelet {
    pub(crate) fn new(limit: Bytes) -> Self {
        Self {
            target: limit,
            to_do: Vec::new(),
            status: limit,
        }
    }

    pub(crate) fn next(&self) -> Option<Deed> {
        self.to_do.last().copied()
    }

    pub(crate) fn view(&self, spec: Bytes) -> View {
        View {
            spec,
            status: self.status,
            is_applied: self.status == spec && self.next().is_none(),
        }
    }

    /// It holds a lowering back while usage is above it.
    pub(crate) fn can_step(&self, spec: Bytes, kernel: &Kernel) -> bool {
        self.next().is_some() || (spec != self.target && kernel.held(Id::App) <= spec)
    }

    pub(crate) fn step(&mut self, spec: Bytes, kernel: &mut Kernel) {
        match self.to_do.pop() {
            None => self.begin(spec, kernel),
            Some(Deed::LiftLine(id)) => kernel[id].high = None,
            Some(Deed::WriteMax(id, file)) => {
                let rest = if id == Id::Pod {
                    SIDE_LIMIT
                } else {
                    Bytes::ZERO
                };
                kernel.write_max(id, file, Max::plain(self.target + rest));
            }
            Some(Deed::Report) => self.status = self.target,
        }
    }

    /// It goes by the pod's `memory.max` as it reads it, margin and all: it raises that before the
    /// container's, lowers it afterwards, and skips it if it is right.
    fn begin(&mut self, spec: Bytes, kernel: &Kernel) {
        let (now, due) = (kernel[Id::Pod].max(), spec + SIDE_LIMIT);
        let pod_if = |is_so: bool| POD.into_iter().filter(move |_| is_so);
        let leaf = kernel[Id::App].files[LEAF].map(|_| Deed::WriteMax(Id::App, LEAF));
        let deeds = (pod_if(now < due).chain(APP).chain(leaf)).chain(pod_if(now > due));
        (self.target, self.to_do) = (spec, deeds.chain([Deed::Report]).rev().collect());
    }
}

/// The second half of a write-back. systemd knows what the kubelet last wrote, and nothing of crun's leaf.
pub(crate) fn write_back_max(id: Id, kernel: &mut Kernel) {
    let known = kernel[id].file(OWN).by_kubelet;
    kernel.write_max(id, OWN, Max::plain(known));
}
