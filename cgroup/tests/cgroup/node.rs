//! A stand-in for a node's cgroup tree. The tests of the agent's engine include this file too.

use std::fs;
use std::path::PathBuf;

use memlift_cgroup::{self as cgroup, Bytes, Cgroup, Error, Limits, Setting, Tree, write_pod};
use tempfile::TempDir;

pub struct Node(TempDir);

impl Node {
    pub fn new() -> Self {
        // Not /tmp: a tmpfs has no user attributes before Linux 6.6.
        let program = std::env::current_exe().unwrap();
        Self(TempDir::new_in(program.parent().unwrap()).unwrap())
    }

    pub fn tree(&self) -> Tree {
        Tree::at(self.0.path())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn mkdir(&self, dir: &str) -> PathBuf {
        fs::create_dir_all(self.path(dir)).unwrap();
        self.path(dir)
    }

    pub fn write(&self, dir: &str, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.mkdir(dir).join(file), content).unwrap();
    }

    /// Makes a cgroup with no limit and no brake.
    pub fn cgroup(&self, dir: &str) -> Cgroup {
        self.write(dir, "memory.max", "max\n");
        self.write(dir, "memory.high", "max\n");
        Cgroup::open(self.path(dir)).unwrap()
    }
}

/// The crate's own `Brake`, with a mark that is left over told apart from none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Brake {
    Off,
    Marked,
    Armed(Bytes),
    Foreign(Bytes),
}

/// For tests of the line alone.
pub trait Line {
    fn arm(&self, line: Bytes) -> Result<(), Error>;
    fn read_brake(&self) -> Result<Brake, Error>;
}

impl Line for Cgroup {
    /// A cgroup with no limit is given one first.
    fn arm(&self, line: Bytes) -> Result<(), Error> {
        let limit = Limits::read(self)?.limit.bytes().unwrap_or(Bytes(1 << 30));
        fs::write(self.path().join("memory.max"), format!("{limit}\n")).unwrap();
        let line = Some(line);
        let to = Setting {
            line,
            ..plain(limit)
        };
        write_pod(&[(self, to)], &|| true)
    }

    fn read_brake(&self) -> Result<Brake, Error> {
        let limits = Limits::read(self)?;
        Ok(match limits.brake {
            cgroup::Brake::Off if limits.is_marked => Brake::Marked,
            cgroup::Brake::Off => Brake::Off,
            cgroup::Brake::Armed(line) => Brake::Armed(line),
            cgroup::Brake::Foreign(line) => Brake::Foreign(line),
        })
    }
}

/// The kubelet's `limit`, with nothing of memlift's.
pub fn plain(limit: Bytes) -> Setting {
    Setting {
        from: limit,
        by_kubelet: limit,
        limit,
        max: limit,
        line: None,
        may_kill: false,
    }
}

/// A container id.
pub fn id(number: u32) -> String {
    format!("{number:064x}")
}
