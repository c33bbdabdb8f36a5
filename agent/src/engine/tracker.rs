//! The pods that the policy has asked about, and which of them the kernel reports changes in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use memlift_cgroup::{Error, Tree, Watch, Watcher};
use memlift_policy::{CgroupId, Moment, NodeSample, PodUid, Reading, Write};

use super::cgroup_source::CgroupSource;
use super::limits::LimitedCgroup;
use super::node_memory::NodeMemory;
use super::pod::Pod;
use super::pod_cgroup::PodCgroup;
use super::tokens::{Notification, POD_PARENTS, Tokens};

struct Tracked {
    tokens: Tokens,
    /// `None` until the kubelet has made the pod's cgroup.
    cgroups: Option<Pod>,
    /// Told once, however many samples it spoils.
    last_error: Option<String>,
}

impl Tracked {
    /// Looks for the pod's cgroup, unless that is known for sure.
    fn locate(
        &mut self,
        uid: &PodUid,
        source: &CgroupSource,
        watcher: &Watcher,
        memory: &mut NodeMemory,
    ) -> Result<(), Error> {
        match source {
            // An empty directory may be the stale twin that another cgroup driver left.
            CgroupSource::Tree(tree) if self.cgroups.as_ref().is_none_or(Pod::is_empty) => {
                if let Some(dir) = tree.find_pod(&uid.0)?
                    && self.cgroups.as_ref().is_none_or(|pod| !pod.is_at(&dir))
                {
                    memory.locate(dir.kubepods());
                    self.cgroups = Some(Pod::new(PodCgroup::open(dir, watcher, self.tokens)?));
                }
            }
            CgroupSource::Neighbours if self.cgroups.is_none() => {
                self.cgroups = Some(Pod::new(PodCgroup::neighbours()));
            }
            _ => {}
        }
        Ok(())
    }

    /// An unreadable pod stays open: its watches, and a sidecar's sums of kills, outlast the error.
    fn handle_error(&mut self, error: Error) -> (Reading, Option<String>) {
        let mut failures = self.release();
        // What is gone may be only a container, or one file.
        let reading = if error.is_gone() && self.cgroups.as_ref().is_none_or(Pod::is_gone) {
            self.cgroups = None;
            Reading::NoCgroup
        } else {
            failures.push(error);
            Reading::Unreadable
        };
        let message = failures
            .first()
            .map(Error::to_string)
            .filter(|message| self.last_error.as_ref() != Some(message));
        self.last_error = message.clone().or(self.last_error.take());
        (reading, message)
    }

    /// Returns the releases that failed.
    fn release(&mut self) -> Vec<Error> {
        self.cgroups.as_mut().map(Pod::release).unwrap_or_default()
    }
}

pub struct Tracker {
    source: CgroupSource,
    watcher: Watcher,
    pods: BTreeMap<PodUid, Tracked>,
    by_token: BTreeMap<Tokens, PodUid>,
    last_tokens: Tokens,
    parents: BTreeMap<PathBuf, Watch>,
    memory: NodeMemory,
}

impl Tracker {
    pub fn new(source: CgroupSource, watcher: Watcher, memory: NodeMemory) -> Self {
        let mut tracker = Self {
            source,
            watcher,
            pods: BTreeMap::new(),
            by_token: BTreeMap::new(),
            last_tokens: Tokens::default(),
            parents: BTreeMap::new(),
            memory,
        };
        tracker.watch_parents();
        tracker
    }

    pub fn tree(&self) -> Option<&Tree> {
        self.source.tree()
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

    /// Sleeps for at most `timeout`, and returns each pod's most urgent notification.
    pub fn wait(&mut self, timeout: Duration) -> Result<BTreeMap<PodUid, Notification>, Error> {
        let tokens = self.watcher.wait(timeout)?;
        let decode = |token: &u64| {
            let (pod, notification) = Tokens::decode(*token);
            Some((self.by_token.get(&pod)?.clone(), notification))
        };
        let mut notified: Vec<(PodUid, Notification)> = tokens.iter().filter_map(decode).collect();
        if tokens.contains(&POD_PARENTS) {
            self.watch_parents();
            let awaited = self
                .pods
                .iter()
                .filter(|(_, tracked)| tracked.cgroups.as_ref().is_none_or(Pod::is_empty));
            notified.extend(awaited.map(|(uid, _)| (uid.clone(), Notification::Subdirectories)));
        }
        let mut pods = BTreeMap::new();
        for (uid, notification) in notified {
            self.notify(&uid, notification);
            let most = pods.entry(uid).or_insert(notification);
            *most = notification.max(*most);
        }
        Ok(pods)
    }

    pub fn tracks(&self, uid: &PodUid) -> bool {
        self.pods.contains_key(uid)
    }

    fn notify(&mut self, uid: &PodUid, notification: Notification) {
        if let Some(pod) = self
            .pods
            .get_mut(uid)
            .and_then(|tracked| tracked.cgroups.as_mut())
        {
            pod.notify(notification);
        }
    }

    /// Also returns an error that is new.
    pub fn sample(&mut self, now: Moment, uid: &PodUid) -> (Reading, Option<String>) {
        let tracked = self.pods.entry(uid.clone()).or_insert_with(|| {
            self.last_tokens = self.last_tokens.next();
            self.by_token.insert(self.last_tokens, uid.clone());
            Tracked {
                tokens: self.last_tokens,
                cgroups: None,
                last_error: None,
            }
        });
        let sample = tracked
            .locate(uid, &self.source, &self.watcher, &mut self.memory)
            .and_then(|()| {
                let pod = tracked.cgroups.as_mut();
                pod.map(|pod| pod.sample(now, &self.watcher, tracked.tokens))
                    .transpose()
            });
        match sample {
            Ok(Some(sample)) => (Reading::Sample(sample), None),
            Ok(None) => (Reading::NoCgroup, None),
            Err(error) => tracked.handle_error(error),
        }
    }

    pub fn sample_node(&mut self) -> anyhow::Result<NodeSample> {
        self.memory.sample()
    }

    pub fn limits_for_write(&mut self, uid: &PodUid, write: &Write) -> Option<&mut LimitedCgroup> {
        self.pods
            .get_mut(uid)?
            .cgroups
            .as_mut()?
            .limits_for_write(write)
    }

    pub fn note_written(&mut self, uid: &PodUid, id: &CgroupId) {
        let tracked = self.pods.get_mut(uid);
        if let Some(cgroups) = tracked.and_then(|tracked| tracked.cgroups.as_mut()) {
            cgroups.note_written(id);
        }
    }

    /// Returns the releases that failed.
    pub fn untrack(&mut self, uid: &PodUid) -> Vec<Error> {
        let Some(mut tracked) = self.pods.remove(uid) else {
            return Vec::new();
        };
        self.by_token.remove(&tracked.tokens);
        tracked.release()
    }

    /// Returns the releases that failed.
    pub fn untrack_all(&mut self) -> Vec<Error> {
        let uids: Vec<PodUid> = self.pods.keys().cloned().collect();
        uids.iter().flat_map(|uid| self.untrack(uid)).collect()
    }
}
