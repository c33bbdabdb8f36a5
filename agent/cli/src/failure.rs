//! Why a call or a command failed, in one line, and the exit codes.

use std::error::Error;

/// Scripts depend on these numbers. clap exits with 2 for bad usage.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Success = 0,
    Problems = 1,
    NoCluster = 3,
    NoPermission = 4,
    NotFound = 5,
    Other = 6,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("no cluster: {0}")]
    NoCluster(String),
    #[error("no permission: {0}")]
    NoPermission(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    /// `action` reads as in "you may not list pods".
    pub fn of_call(error: kube::Error, action: &str, server: &str) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                401 => Self::NoPermission(format!(
                    "{server} does not accept your credentials; log in again"
                )),
                403 => Self::NoPermission(format!("you may not {action}")),
                404 => Self::NotFound(format!("cannot {action}: {}", status.message)),
                _ => Self::Other(format!("cannot {action}: {}", status.message)),
            },
            kube::Error::Auth(error) => {
                Self::NoPermission(format!("cannot get your credentials: {error}"))
            }
            kube::Error::Service(_) | kube::Error::HyperError(_) => {
                Self::NoCluster(format!("cannot reach {server}: {}", root_cause(&error)))
            }
            error => Self::Other(format!("cannot {action}: {error}")),
        }
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::NoCluster(_) => Exit::NoCluster,
            Self::NoPermission(_) => Exit::NoPermission,
            Self::NotFound(_) => Exit::NotFound,
            Self::Other(_) => Exit::Other,
        }
    }

    /// Without the heading, for a command that carries on.
    pub fn cause(&self) -> &str {
        let (Self::NoCluster(cause)
        | Self::NoPermission(cause)
        | Self::NotFound(cause)
        | Self::Other(cause)) = self;
        cause
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
