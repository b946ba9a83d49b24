//! Finding the cluster, and saying what went wrong with a call to it.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Status;
use kube::{Client, Config};

/// The API server itself gives up on a request after 60 s.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(65);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Client> {
    client(configure(kubeconfig, context).await?)
}

pub fn client(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).context("cannot set up the cluster's client")
}

/// Finds the cluster as kubectl does.
pub async fn configure(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: context.map(String::from), ..Default::default() };
    let mut config = match (kubeconfig, context) {
        (Some(path), _) => {
            let unusable = || format!("cannot use the kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(unusable)?;
            Config::from_custom_kubeconfig(file, &options).await.with_context(unusable)?
        }
        (None, Some(_)) => {
            Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?
        }
        (None, None) => (Config::infer().await)
            .context("found no cluster; pass --kubeconfig or set KUBECONFIG")?,
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Ok(config)
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("missing permission: verb {verb} on resource {resource}")]
    Forbidden { verb: &'static str, resource: String },
    #[error("cannot {verb} {resource}: not found")]
    NotFound { verb: &'static str, resource: String },
    #[error("cannot {verb} {resource}: it changed meanwhile")]
    Conflict { verb: &'static str, resource: String },
    #[error("cannot {verb} {resource}: the API server no longer has that version")]
    Expired { verb: &'static str, resource: String },
    #[error("cannot {verb} {resource}: {cause}")]
    Failed { verb: &'static str, resource: String, cause: String },
}

impl ApiError {
    pub fn failed(verb: &'static str, resource: &str, cause: impl ToString) -> Self {
        Self::Failed { verb, resource: resource.to_owned(), cause: cause.to_string() }
    }

    /// Makes a call within a time limit. `verb` and `resource` are as RBAC spells them.
    pub async fn call<T>(
        verb: &'static str,
        resource: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Self> {
        let answer = tokio::time::timeout(CALL_TIMEOUT, call).await;
        let answer = answer.map_err(|_| Self::failed(verb, resource, "no answer in time"))?;
        answer.map_err(|error| match error {
            kube::Error::Api(status) => Self::from_status(verb, resource, &status),
            other => Self::failed(verb, resource, anyhow::Error::new(other).root_cause()),
        })
    }

    pub(super) fn from_status(verb: &'static str, resource: &str, status: &Status) -> Self {
        let resource = resource.to_owned();
        match status.code {
            403 => Self::Forbidden { verb, resource },
            404 => Self::NotFound { verb, resource },
            409 => Self::Conflict { verb, resource },
            410 => Self::Expired { verb, resource },
            // etcd was restored from a backup.
            504 if status.message.contains("Too large resource version") => {
                Self::Expired { verb, resource }
            }
            _ => Self::Failed { verb, resource, cause: status.message.clone() },
        }
    }
}
