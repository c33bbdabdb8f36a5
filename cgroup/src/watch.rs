//! One place for a thread to sleep until the kernel, or another thread, has something to report.
//!
//! ```text
//! memory.events ──────────────────▶ epoll ─▶ Watcher::wait ─▶ tokens
//! directories, limits ─▶ inotify ─▶   ▲
//! Waker ───────────────▶ eventfd ─────┘
//! ```
//!
//! A token says only "look again". Register first and read afterwards, and no change is missed.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use crate::error::{Error, Result};
use crate::read::{Cgroup, MaxFile};

// Keys in epoll. Registrations count up from zero.
const WAKER: u64 = u64::MAX;
const INOTIFY: u64 = u64::MAX - 1;

/// Reads of inotify in one wait, so that a flood cannot keep the caller from its deadlines.
const MAX_INOTIFY_READS: usize = 256;

// A second watch on an inode replaces the first one's mask, so each kind of inode has only one.
const FILE_MASK: AddWatchFlags = AddWatchFlags::IN_MODIFY;
const DIRECTORY_MASK: AddWatchFlags = AddWatchFlags::IN_CREATE
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_ONLYDIR);

/// Waits for any number of cgroups at once.
#[derive(Debug)]
pub struct Watcher {
    shared: Arc<Shared>,
    waker: Waker,
}

/// Ends a [`Watcher::wait`] from another thread, or the next one if none is under way.
#[derive(Clone, Debug)]
pub struct Waker(Arc<EventFd>);

/// One registration. Drop it when its cgroup goes: the kernel may not free the watch by itself.
#[derive(Debug)]
#[must_use = "dropping a Watch ends it"]
pub struct Watch {
    shared: Arc<Shared>,
    id: u64,
}

#[derive(Debug)]
struct Shared {
    epoll: Epoll,
    inotify: Inotify,
    registry: Mutex<Registry>,
}

#[derive(Debug, Default)]
struct Registry {
    next_id: u64,
    registrations: HashMap<u64, Registration>,
    /// inotify gives one descriptor for an inode, however many registrations ask for it.
    listeners: HashMap<WatchDescriptor, Vec<u64>>,
}

#[derive(Debug, Default)]
struct Registration {
    token: u64,
    /// `memory.events`, while it is in epoll.
    events: Option<File>,
    descriptors: Vec<WatchDescriptor>,
    /// A file that may appear later, to be watched from then on.
    crun_leaf: Option<PathBuf>,
}

impl Watcher {
    pub fn new() -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(failed("create epoll"))?;
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)
            .map_err(failed("start inotify (see fs.inotify.max_user_instances)"))?;
        let wakeups = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .map_err(failed("create an eventfd"))?;
        epoll
            .add(&inotify, EpollEvent::new(EpollFlags::EPOLLIN, INOTIFY))
            .and_then(|()| epoll.add(&wakeups, EpollEvent::new(EpollFlags::EPOLLIN, WAKER)))
            .map_err(failed("set up epoll"))?;
        Ok(Self {
            shared: Arc::new(Shared {
                epoll,
                inotify,
                registry: Mutex::default(),
            }),
            waker: Waker(Arc::new(wakeups)),
        })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Reports `token` when a count in `memory.events` rises, and perhaps once at the start. Holds
    /// one descriptor. An ordinary file, as in a test's tree, is reported when it is written.
    pub fn watch_events(&self, cgroup: &Cgroup, token: u64) -> Result<Watch> {
        let file = cgroup.open_file("memory.events", OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
        let path = cgroup.path().join("memory.events");
        let watch = self.register(token, None);
        let interest = EpollEvent::new(EpollFlags::EPOLLPRI, watch.id);
        match self.shared.epoll.add(&file, interest) {
            Ok(()) => {}
            // epoll refuses ordinary files.
            Err(Errno::EPERM) => return watch.listen(&path, FILE_MASK).map(|()| watch),
            Err(errno) => return Err(Error::io("watch", path, errno)),
        }
        if let Some(registration) = self.shared.lock().registrations.get_mut(&watch.id) {
            registration.events = Some(file);
        }
        Ok(watch)
    }

    /// Reports `token` when a directory is made or removed directly in `dir`.
    pub fn watch_subdirectories(&self, dir: &Path, token: u64) -> Result<Watch> {
        let watch = self.register(token, None);
        watch.listen(dir, DIRECTORY_MASK)?;
        Ok(watch)
    }

    /// Reports `token` when anyone, the caller included, writes `memory.max`, `memory.high` or
    /// `memory.swap.max`. That covers the `memory.max` of crun's leaf, even if it is made later.
    pub fn watch_limits(&self, cgroup: &Cgroup, token: u64) -> Result<Watch> {
        let dir = cgroup.path();
        let leaf = cgroup
            .may_have_crun_leaf()
            .then(|| dir.join(MaxFile::CrunLeaf.name()));
        let watch = self.register(token, leaf.clone());
        // The files and not their directory, which would also report each change of memory.events.
        watch.listen(&dir.join("memory.max"), FILE_MASK)?;
        watch.listen(&dir.join("memory.high"), FILE_MASK)?;
        // systemd and runc set this one after the other, to different values. Some kernels lack it.
        match watch.listen(&dir.join("memory.swap.max"), FILE_MASK) {
            Ok(()) | Err(Error::Gone { .. }) => {}
            Err(error) => return Err(error),
        }
        if let Some(leaf) = leaf {
            watch.listen(dir, DIRECTORY_MASK)?;
            match watch.listen(&leaf, FILE_MASK) {
                Ok(()) | Err(Error::Gone { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(watch)
    }

    /// Sleeps until something changes or `timeout` passes, and returns the tokens. It may return early
    /// with none. If inotify has lost events, every directory and limit counts as changed.
    pub fn wait(&self, timeout: Duration) -> Result<BTreeSet<u64>> {
        // Rounded up, or the caller would spin through the last millisecond before a deadline.
        let millis = timeout.as_nanos().div_ceil(1_000_000);
        let timeout = EpollTimeout::try_from(millis).unwrap_or(EpollTimeout::MAX);
        let mut ready = [EpollEvent::empty(); 256];
        let count = match self.shared.epoll.wait(&mut ready, timeout) {
            Err(Errno::EINTR) => 0,
            other => other.map_err(failed("wait in epoll"))?,
        };

        let mut tokens = BTreeSet::new();
        let mut registry = self.shared.lock();
        for event in &ready[..count] {
            match event.data() {
                // The read only resets it.
                WAKER => drop(self.waker.0.read()),
                INOTIFY => registry.drain(&self.shared.inotify, &mut tokens)?,
                id => {
                    if let Some(registration) = registry.registrations.get_mut(&id) {
                        registration.acknowledge(&self.shared.epoll);
                        tokens.insert(registration.token);
                    }
                }
            }
        }
        Ok(tokens)
    }

    fn register(&self, token: u64, crun_leaf: Option<PathBuf>) -> Watch {
        let mut registry = self.shared.lock();
        let id = registry.next_id;
        registry.next_id += 1;
        let registration = Registration {
            token,
            crun_leaf,
            ..Registration::default()
        };
        registry.registrations.insert(id, registration);
        Watch {
            shared: Arc::clone(&self.shared),
            id,
        }
    }
}

impl Waker {
    pub fn wake(&self) {
        // This fails only on a full counter, and then a wake-up is pending already.
        let _ = self.0.write(1);
    }
}

impl Watch {
    fn listen(&self, path: &Path, mask: AddWatchFlags) -> Result<()> {
        let mut registry = self.shared.lock();
        registry.listen(&self.shared.inotify, self.id, path, mask)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut registry = self.shared.lock();
        let Some(mut registration) = registry.registrations.remove(&self.id) else {
            return;
        };
        registration.close_events(&self.shared.epoll);
        for descriptor in registration.descriptors {
            let ids = registry.listeners.entry(descriptor).or_default();
            ids.retain(|id| *id != self.id);
            if ids.is_empty() {
                registry.listeners.remove(&descriptor);
                // This fails if the kernel has dropped the watch along with its file.
                let _ = self.shared.inotify.rm_watch(descriptor);
            }
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Registry> {
        // Guards are dropped during a panic too, and must not start a second one.
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registry {
    fn listen(
        &mut self,
        inotify: &Inotify,
        id: u64,
        path: &Path,
        mask: AddWatchFlags,
    ) -> Result<()> {
        let descriptor = inotify.add_watch(path, mask).map_err(|errno| {
            let action = match errno {
                // The errno's own words would blame the disk.
                Errno::ENOSPC => "fit in fs.inotify.max_user_watches a watch on",
                _ => "watch",
            };
            Error::io(action, path.to_owned(), errno)
        })?;
        let ids = self.listeners.entry(descriptor).or_default();
        if !ids.contains(&id)
            && let Some(registration) = self.registrations.get_mut(&id)
        {
            ids.push(id);
            registration.descriptors.push(descriptor);
        }
        Ok(())
    }

    fn drain(&mut self, inotify: &Inotify, tokens: &mut BTreeSet<u64>) -> Result<()> {
        for _ in 0..MAX_INOTIFY_READS {
            let events = match inotify.read_events() {
                Err(Errno::EAGAIN | Errno::EINTR) => break,
                other => other.map_err(failed("read inotify"))?,
            };
            for event in events {
                for id in self.concerned_by(&event) {
                    let Some(registration) = self.registrations.get(&id) else {
                        continue;
                    };
                    tokens.insert(registration.token);
                    if let Some(leaf) = registration.crun_leaf.clone() {
                        // Usually there is no leaf. If there is, each later event tries again.
                        let _ = self.listen(inotify, id, &leaf, FILE_MASK);
                    }
                }
            }
        }
        Ok(())
    }

    fn concerned_by(&self, event: &InotifyEvent) -> Vec<u64> {
        if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
            return self.listeners.values().flatten().copied().collect();
        }
        // An event with a name is about a child of a watched directory.
        if event.name.is_some() && !event.mask.contains(AddWatchFlags::IN_ISDIR) {
            return Vec::new();
        }
        self.listeners.get(&event.wd).cloned().unwrap_or_default()
    }
}

impl Registration {
    /// `memory.events` stays ready until this very descriptor is read again from its start. Once
    /// the cgroup is removed it is ready for ever and the read fails, so it has to leave epoll.
    fn acknowledge(&mut self, epoll: &Epoll) {
        let unreadable = |file: &File| file.read_at(&mut [0; 512], 0).is_err();
        if self.events.as_ref().is_some_and(unreadable) {
            self.close_events(epoll);
        }
    }

    fn close_events(&mut self, epoll: &Epoll) {
        if let Some(file) = self.events.take() {
            // Closing alone is not enough while a forked child has a copy. It was added, so this
            // cannot fail.
            let _ = epoll.delete(&file);
        }
    }
}

fn failed(action: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| Error::Watcher {
        action,
        source: errno.into(),
    }
}
