//! Why a call or a command failed, in one line, and the exit codes.

use std::error::Error;

use kube::client::AuthError;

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
            kube::Error::Auth(error) => Self::of_credentials(&error),
            // A token that is renewed on the way fails inside the service.
            kube::Error::Service(ref cause) if let Some(error) = cause.downcast_ref() => {
                Self::of_credentials(error)
            }
            kube::Error::Service(_) | kube::Error::HyperError(_) => {
                Self::NoCluster(format!("cannot reach {server}: {}", root_cause(&error)))
            }
            error => Self::Other(format!("cannot {action}: {error}")),
        }
    }

    /// In our own words: kube's quote the kubeconfig, and what a credential plugin printed.
    pub fn of_credentials(error: &AuthError) -> Self {
        use AuthError::*;
        let cause = match error {
            ReadTokenFile(cause, _) => format!("cannot read the file in tokenFile: {cause}"),
            AuthExecStart(cause) => format!("cannot start the credential plugin: {cause}"),
            AuthExecRun { out, .. } => format!("the credential plugin failed ({})", out.status),
            AuthExecParse(_) | ParseTokenKey(_) | MalformedTokenExpirationDate(_) => {
                "the credential plugin printed no valid credential".into()
            }
            AuthExec(_) => "the kubeconfig's auth-provider failed, or is not supported".into(),
            InvalidBasicAuth(_) | InvalidBearerToken(_) => {
                "the token or password has a character that HTTP does not allow".into()
            }
            // These carry no data.
            UnrefreshableTokenResponse
            | ExecPluginFailed
            | MissingCommand
            | ExecMissingClusterInfo => error.to_string(),
            _ => "the kubeconfig's user is not valid".into(),
        };
        Self::NoPermission(format!("cannot get your credentials: {cause}"))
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
