//! The pods that the engine has asked about, and which of them the kernel reports changes in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use memlift_cgroup::{Error, Tree, Watch, Watcher};
use memlift_engine::Notification;
use memlift_policy::{PodUid, RunId};

use super::cgroup_source::CgroupSource;
use super::node_memory::NodeMemory;
use super::pod::Pod;
use super::tokens::{POD_PARENTS, Token, Tokens};

struct Tracked {
    tokens: Tokens,
    /// `None` until the kubelet has made the pod's cgroup.
    cgroups: Option<Pod>,
}

impl Tracked {
    /// An empty directory may be the stale twin that another cgroup driver left.
    fn is_awaited(&self) -> bool {
        (self.cgroups.as_ref()).is_none_or(|pod| pod.containers.is_empty())
    }
}

pub struct Tracker {
    pub source: CgroupSource,
    pub memory: NodeMemory,
    watcher: Watcher,
    pods: BTreeMap<PodUid, Tracked>,
    by_token: BTreeMap<Tokens, PodUid>,
    last_tokens: Tokens,
    parents: BTreeMap<PathBuf, Watch>,
}

impl Tracker {
    pub fn new(source: CgroupSource, watcher: Watcher, memory: NodeMemory) -> Self {
        let mut tracker = Self {
            source,
            memory,
            watcher,
            pods: BTreeMap::new(),
            by_token: BTreeMap::new(),
            last_tokens: Tokens::default(),
            parents: BTreeMap::new(),
        };
        tracker.watch_parents();
        tracker
    }

    /// A parent that cannot be watched only means that its pods are found at the next sample.
    fn watch_parents(&mut self) {
        for parent in self.source.tree().into_iter().flat_map(Tree::pod_parents) {
            if !self.parents.contains_key(&parent)
                && let Ok(watch) = self.watcher.watch_subdirectories(&parent, POD_PARENTS)
            {
                self.parents.insert(parent, watch);
            }
        }
    }

    /// Sleeps for at most `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Vec<(PodUid, Notification)>, Error> {
        let mut notified = Vec::new();
        for token in self.watcher.wait(timeout)? {
            if token == POD_PARENTS {
                self.watch_parents();
                let awaited = self.pods.iter().filter(|(_, it)| it.is_awaited());
                notified
                    .extend(awaited.map(|(uid, _)| (uid.clone(), Notification::Subdirectories)));
            }
            let (tokens, token) = Tokens::decode(token);
            let Some(uid) = self.by_token.get(&tokens) else {
                continue;
            };
            let mut add = |notification| notified.push((uid.clone(), notification));
            match token {
                Token::MemoryEvents => add(Notification::MemoryEvents),
                Token::Subdirectories => add(Notification::Subdirectories),
                Token::LimitWritten(index) => {
                    let all = self.pods[uid].cgroups.iter().flat_map(Pod::all);
                    all.filter(|(_, watched)| watched.index == index)
                        .for_each(|(id, _)| add(Notification::LimitWritten(id)));
                }
            }
        }
        Ok(notified)
    }

    pub fn pod(&mut self, uid: &PodUid) -> Option<&mut Pod> {
        self.pods.get_mut(uid)?.cgroups.as_mut()
    }

    /// An unreadable pod stays open: its watches, and a sidecar's sums of kills, outlast the error.
    pub fn list(&mut self, uid: &PodUid) -> Result<Option<Vec<RunId>>, Error> {
        let tracked = self.pods.entry(uid.clone()).or_insert_with(|| {
            self.last_tokens = self.last_tokens.next();
            self.by_token.insert(self.last_tokens, uid.clone());
            Tracked {
                tokens: self.last_tokens,
                cgroups: None,
            }
        });
        tracked.cgroups.take_if(|pod| pod.is_gone());
        match &self.source {
            CgroupSource::Tree(tree) if tracked.is_awaited() => {
                if let Some(dir) = tree.find_pod(&uid.0)?
                    && tracked.cgroups.as_ref().is_none_or(|pod| !pod.is_at(&dir))
                {
                    self.memory.locate(dir.kubepods());
                    tracked.cgroups = Some(Pod::open(dir, &self.watcher, tracked.tokens)?);
                }
            }
            CgroupSource::Neighbours => _ = tracked.cgroups.get_or_insert_with(Pod::neighbours),
            _ => {}
        }
        let Some(pod) = &mut tracked.cgroups else {
            return Ok(None);
        };
        pod.list(&self.watcher, tracked.tokens)?;
        Ok(Some(pod.containers.keys().cloned().collect()))
    }

    pub fn close(&mut self, uid: &PodUid) {
        if let Some(tracked) = self.pods.remove(uid) {
            self.by_token.remove(&tracked.tokens);
        }
    }
}
