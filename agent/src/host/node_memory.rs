//! How much memory the node really has left.

use std::path::{Path, PathBuf};

use memlift_api::Bytes;
use memlift_cgroup::{Cgroup, unless_gone};
use memlift_policy::NodeSample;
use procfs::{FromRead, Meminfo};

pub struct NodeMemory {
    meminfo: PathBuf,
    /// The cgroup above all pods, known once one pod has been found.
    kubepods: Option<Cgroup>,
}

impl NodeMemory {
    pub fn new(meminfo: PathBuf) -> Self {
        Self {
            meminfo,
            kubepods: None,
        }
    }

    pub fn locate(&mut self, kubepods: &Path) {
        if self
            .kubepods
            .as_ref()
            .is_none_or(|known| known.path() != kubepods)
        {
            self.kubepods = Cgroup::open(kubepods).ok();
        }
    }

    pub fn sample(&mut self) -> anyhow::Result<NodeSample> {
        let mut sample = from_meminfo(&Meminfo::from_file(&self.meminfo)?);
        let read = |pods: &Cgroup| Ok((pods.read_memory_max()?, pods.read_usage()?));
        let pods = self
            .kubepods
            .as_ref()
            .map(|pods| unless_gone(read(pods)))
            .transpose()?
            .flatten();
        if let Some((limit, usage)) = pods {
            // The kubelet also evicts when all pods together come close to their limit.
            sample.pods_limit = limit.bytes().map(|limit| Bytes(limit.0));
            let left = sample.pods_limit.unwrap_or(Bytes::MAX) - Bytes(usage.working_set().0);
            sample.available = sample.available.min(left);
        } else {
            self.kubepods = None;
        }
        Ok(sample)
    }
}

/// The kernel counts active cache as available and the kubelet does not; the kubelet overlooks the
/// kernel's own memory. A raise must satisfy both.
fn from_meminfo(info: &Meminfo) -> NodeSample {
    let total = Bytes(info.mem_total);
    let charged = Bytes(info.anon_pages.unwrap_or(0) + info.cached + info.buffers);
    let working_set = charged - Bytes(info.inactive_file.unwrap_or(0));
    NodeSample {
        total,
        available: Bytes(info.mem_available.unwrap_or(0)).min(total - working_set),
        pods_limit: None,
    }
}

/// Without it, a container's `memory.swap.max` means nothing.
pub fn node_has_swap() -> bool {
    nix::sys::sysinfo::sysinfo().is_ok_and(|info| info.swap_total() > 0)
}
