//! What can go wrong with a cgroup once the tree is found.

use std::io;
use std::path::PathBuf;

use nix::libc::{ENODEV, ENOENT};

use crate::units::Bytes;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is whole: it includes its source's.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cgroup was removed. Containers exit at any time, so this is an ordinary result.
    #[error("{path} is gone")]
    Gone { path: PathBuf },
    /// Worth retrying if the source is a shortage, such as `EMFILE` or `ENOMEM`.
    #[error("cannot {action} {path}: {source}")]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("cannot parse {path}: unexpected {line:?}")]
    Parse { path: PathBuf, line: String },
    /// The next read shows the new one.
    #[error("someone else has just changed the limits of {path}")]
    Overtaken { path: PathBuf },
    #[error("cannot limit {path} to {size}: not a positive number of whole pages")]
    Unaligned { path: PathBuf, size: Bytes },
    /// The watcher itself failed, not one of its files.
    #[error("cannot {action}: {source}")]
    Watcher {
        action: &'static str,
        source: io::Error,
    },
}

impl Error {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone { .. })
    }

    /// Classifies a failed call on `path`.
    pub(crate) fn io(action: &'static str, path: PathBuf, source: impl Into<io::Error>) -> Self {
        let source = source.into();
        match source.raw_os_error() {
            // Opening in a removed cgroup gives ENOENT; using a file already open gives ENODEV.
            Some(ENOENT | ENODEV) => Self::Gone { path },
            _ => Self::Io {
                action,
                path,
                source,
            },
        }
    }
}

/// `None` if the cgroup was removed.
pub fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_gone() => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    #[test]
    fn only_enoent_and_enodev_mean_gone() {
        let gone = |errno: Errno| Error::io("read", "/x".into(), errno).is_gone();
        assert!(gone(Errno::ENOENT));
        assert!(gone(Errno::ENODEV));
        assert!(!gone(Errno::EMFILE));
    }
}
