//! A stand-in for a node's cgroup tree. The tests of the agent's engine include this file too.

use std::fs;
use std::path::PathBuf;

use memlift_cgroup::{Brake, Bytes, Cgroup, Error, Setting, Tree};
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

/// For tests of the line alone.
pub trait Line {
    fn arm(&self, line: Bytes) -> Result<(), Error>;
    fn read_brake(&self) -> Result<Brake, Error>;
}

impl Line for Cgroup {
    /// A cgroup with no limit is given one first.
    fn arm(&self, line: Bytes) -> Result<(), Error> {
        let limit = self.read_limits()?.limit.bytes().unwrap_or(Bytes(1 << 30));
        fs::write(self.path().join("memory.max"), format!("{limit}\n")).unwrap();
        let to = Setting {
            limit,
            max: limit,
            line: Some(line),
        };
        self.write_limits(limit, to, || true)
    }

    fn read_brake(&self) -> Result<Brake, Error> {
        Ok(self.read_limits()?.brake)
    }
}

/// A container id.
pub fn id(number: u32) -> String {
    format!("{number:064x}")
}
