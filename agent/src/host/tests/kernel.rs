//! Plays the kernel's part: the files of one pod's cgroups, and `meminfo`.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use memlift_cgroup::{Bytes, Cgroup, Limits, Tree};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::node::{Brake, Line, Node, id};

pub const POD_UID: &str = "0a1b";
/// Every container's memory limit.
pub const LIMIT: u64 = 256;
/// What a container has pinned when it starts.
pub const IDLE: u64 = 20;

const QOS_LEVEL: &str = "kubepods/burstable";

pub fn mib(count: u64) -> Bytes {
    Bytes(count << 20)
}

pub struct Kernel(Node);

impl Kernel {
    /// A node with plenty of free memory, and no pod yet.
    pub fn new() -> Self {
        let kernel = Self(Node::new());
        kernel.dir("kubepods".into()).create();
        kernel.0.mkdir(QOS_LEVEL);
        let plenty = "MemTotal MemFree MemAvailable".split(' ');
        let none = "Buffers Cached SwapCached Active Inactive SwapTotal SwapFree Dirty Writeback \
                    Mapped Slab Committed_AS VmallocTotal VmallocUsed VmallocChunk";
        let lines: Vec<String> = plenty
            .map(|key| format!("{key}: 16777216 kB\n"))
            .chain(none.split(' ').map(|key| format!("{key}: 0 kB\n")))
            .collect();
        fs::write(kernel.meminfo(), lines.concat()).unwrap();
        kernel
    }

    pub fn tree(&self) -> Tree {
        self.0.tree()
    }

    pub fn meminfo(&self) -> PathBuf {
        self.0.path("meminfo")
    }

    pub fn pod(&self) -> CgroupDir<'_> {
        self.dir(format!("{QOS_LEVEL}/pod{POD_UID}"))
    }

    pub fn container(&self, number: u32) -> CgroupDir<'_> {
        self.dir(format!("{}/{}", self.pod().dir, id(number)))
    }

    /// Makes the pod's cgroup, with a limit that fits this many containers.
    pub fn create_pod(&self, containers: u32) {
        self.pod().create();
        self.pod().set_limit(LIMIT * u64::from(containers));
    }

    pub fn start_container(&self, number: u32) {
        let container = self.container(number);
        container.create();
        container.set_limit(LIMIT);
        container.set_usage(IDLE, 0);
    }

    /// Sets a container's `memory.events`, and the pod's, which include them.
    pub fn set_events(&self, number: u32, events: &str) {
        self.container(number).write("memory.events", events);
        self.pod().write("memory.events", events);
    }

    fn dir(&self, dir: String) -> CgroupDir<'_> {
        CgroupDir { node: &self.0, dir }
    }
}

pub struct CgroupDir<'a> {
    node: &'a Node,
    dir: String,
}

impl CgroupDir<'_> {
    /// With no limit and no usage.
    pub fn create(&self) {
        self.node.cgroup(&self.dir);
        self.set_usage(0, 0);
        self.write("memory.events", "high 0\nmax 0\noom 0\noom_kill 0");
        self.write("memory.oom.group", "0");
        self.write("cgroup.events", "populated 1");
    }

    pub fn remove(&self) {
        fs::remove_dir_all(self.node.path(&self.dir)).unwrap();
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.node.path(&self.dir).join(file)
    }

    pub fn write(&self, file: &str, content: &str) {
        self.node.write(&self.dir, file, format!("{content}\n"));
    }

    pub fn set_limit(&self, limit: u64) {
        self.write("memory.max", &mib(limit).to_string());
    }

    pub fn set_usage(&self, pinned: u64, cache: u64) {
        self.write("memory.current", &mib(pinned + cache).to_string());
        self.write("memory.stat", &format!("inactive_file {}", mib(cache)));
    }

    pub fn cgroup(&self) -> Cgroup {
        Cgroup::open(self.node.path(&self.dir)).unwrap()
    }

    pub fn brake(&self) -> Brake {
        self.cgroup().read_brake().unwrap()
    }

    pub fn has_margin(&self) -> bool {
        let limits = Limits::read(&self.cgroup()).unwrap();
        limits.max > limits.limit
    }

    /// Whether `memory.high` is set, and under memlift's mark.
    pub fn is_armed(&self) -> bool {
        matches!(self.brake(), Brake::Armed(_))
    }

    /// Makes writes to `memory.high` fail, for root too, as long as the result is kept.
    pub fn seal_memory_high(&self) -> File {
        let mut file = File::from(memfd_create("high", MFdFlags::MFD_ALLOW_SEALING).unwrap());
        file.write_all(b"max\n").unwrap();
        let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_WRITE;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals)).unwrap();
        let high = self.path("memory.high");
        fs::remove_file(&high).unwrap();
        symlink(format!("/proc/self/fd/{}", file.as_raw_fd()), high).unwrap();
        file
    }
}
