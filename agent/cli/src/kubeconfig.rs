//! Reads the kubeconfig, and says what is wrong with it without quoting it.
//!
//! The libraries' messages quote lines, values and paths, and a slip of the hand can put a
//! credential in any of those. So errors are worded here, from their kind and position alone.

use std::path::{Path, PathBuf};

use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError, LoadDataError};
use kube::{Client, Config};

use crate::failure::Failure;
use crate::options::Connection;

/// The way to the chosen context's server.
pub struct Route {
    pub client: Client,
    /// Apart from the client, so that what is sent can be kept out of messages.
    pub credentials: Option<AuthLayer>,
    /// As it may be shown.
    pub url: String,
}

pub async fn connect(options: &Connection) -> Result<Route, Failure> {
    let files = files(options)?;
    let mut merged = Kubeconfig::default();
    for file in &files {
        merged = Kubeconfig::read_from(file)
            .and_then(|next| merged.merge(next))
            .map_err(|error| unreadable(file, &error))?;
    }
    let choice = KubeConfigOptions {
        context: options.context.clone(),
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(merged, &choice)
        .await
        .map_err(|error| match (&error, &options.context) {
            (KubeconfigError::LoadContext(_), Some(name)) => {
                unusable(&files, &format!("it has no context {name}"))
            }
            _ => unusable(&files, &fault(&error)),
        })?;
    // Messages name the namespace, and YAML folds a stray line into the value above it.
    if config.default_namespace.contains(char::is_whitespace) {
        return Err(unusable(&files, "the context's namespace is not a name"));
    }
    // The proxy answers 503 for an agent that is down, which is an answer.
    config.default_retry = false;
    let url = without_password(&config.cluster_url);
    let failure = |error| match error {
        kube::Error::Auth(error) => Failure::of_credentials(&error),
        error => unusable(&files, client_fault(&error)),
    };
    let credentials = config.auth_layer().map_err(failure)?;
    if credentials.is_some() {
        let user = &mut config.auth_info;
        (user.token, user.token_file, user.password) = (None, None, None);
        (user.exec, user.auth_provider) = (None, None);
    }
    let client = Client::try_from(config).map_err(failure)?;
    Ok(Route {
        client,
        credentials,
        url,
    })
}

fn files(options: &Connection) -> Result<Vec<PathBuf>, Failure> {
    if let Some(file) = &options.kubeconfig {
        return Ok(vec![file.clone()]);
    }
    let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    // kubectl skips the missing files of the list, where kube fails on them.
    let (missing, present): (Vec<_>, Vec<_>) = std::env::split_paths(&list)
        .filter(|file| !file.as_os_str().is_empty())
        .partition(|file| matches!(file.try_exists(), Ok(false)));
    if !present.is_empty() {
        return Ok(present);
    }
    let default = || Some(std::env::home_dir()?.join(".kube/config"));
    let file = missing.into_iter().next().or_else(default).ok_or_else(|| {
        Failure::NoCluster("no kubeconfig; name one with --kubeconfig or KUBECONFIG".into())
    })?;
    Ok(vec![file])
}

fn unreadable(file: &Path, error: &KubeconfigError) -> Failure {
    match error {
        KubeconfigError::ReadConfig(cause, _) => Failure::NoCluster(format!(
            "cannot read the kubeconfig {}: {cause}; name another with --kubeconfig or KUBECONFIG",
            file.display()
        )),
        error => unusable(&[file.to_owned()], &fault(error)),
    }
}

fn unusable(files: &[PathBuf], fault: &str) -> Failure {
    let files = Vec::from_iter(files.iter().map(|file| file.to_string_lossy())).join(", ");
    Failure::NoCluster(format!("cannot use the kubeconfig {files}: {fault}"))
}

fn fault(error: &KubeconfigError) -> String {
    use KubeconfigError::*;
    match error {
        Parse(error) => match error.location() {
            Some(at) => format!(
                "it is malformed at line {}, column {}",
                at.line(),
                at.column()
            ),
            None => "it is malformed".into(),
        },
        // These carry no data.
        CurrentContextNotSet | KindMismatch | ApiVersionMismatch | MissingClusterUrl => {
            error.to_string()
        }
        LoadContext(_) => "current-context names none of its contexts".into(),
        LoadClusterOfContext(_) => "the context names none of its clusters".into(),
        ParseClusterUrl(_) => "server is not a URL".into(),
        ParseProxyUrl(_) => "proxy-url, or HTTPS_PROXY, is not a URL".into(),
        LoadCertificateAuthority(error) => data_fault("certificate-authority", error),
        LoadClientCertificate(error) => data_fault("client-certificate", error),
        LoadClientKey(error) => data_fault("client-key", error),
        ParseCertificates(_) => "the certificate authority is not valid PEM".into(),
        _ => "it is not valid".into(),
    }
}

fn data_fault(field: &str, error: &LoadDataError) -> String {
    match error {
        LoadDataError::DecodeBase64(_) => format!("{field}-data is not base64"),
        LoadDataError::ReadFile(cause, _) => format!("cannot read the file in {field}: {cause}"),
        LoadDataError::NoBase64DataOrFile => format!("{field} is missing"),
    }
}

fn client_fault(error: &kube::Error) -> &'static str {
    use kube::client::RustlsTlsError::{InvalidServerName, NoValidNativeRootCA};
    match error {
        kube::Error::InferKubeconfig(_) => "its client certificate or key cannot be loaded",
        kube::Error::RustlsTls(NoValidNativeRootCA(_)) => {
            "it has no certificate-authority, and this system has no root certificates"
        }
        kube::Error::RustlsTls(InvalidServerName(_)) => "tls-server-name is not a host name",
        kube::Error::RustlsTls(_) => "a certificate or the client key is not valid",
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => {
            "the proxy in proxy-url, or HTTPS_PROXY, is not supported"
        }
        _ => "its cluster or its user is not valid",
    }
}

fn without_password(url: &http::Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let host = authority.rsplit('@').next().unwrap_or_default();
    let shown = url.to_string().replacen(authority, host, 1);
    shown.trim_end_matches('/').to_owned()
}
