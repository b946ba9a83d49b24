//! Making a call to the API server, and saying what went wrong with it.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use kube::core::Status;

use super::access::with_advice;

/// The name under which `managedFields` records our writes.
pub const FIELD_MANAGER: &str = "drainable";
/// The API server itself gives up on a request after 60 s.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(65);
/// About half a minute in all.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(7);

/// The innermost cause of a call that got no answer from the API server.
pub fn cause_of(error: kube::Error) -> String {
    with_advice(&anyhow::Error::new(error).root_cause().to_string())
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
    Busy { verb: &'static str, resource: String, cause: String },
    #[error("cannot {verb} {resource}: {cause}")]
    Unavailable { verb: &'static str, resource: String, cause: String },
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
            other => Self::failed(verb, resource, cause_of(other)),
        })
    }

    /// Repeats a call while the API server is overloaded. An add-on's API that is unavailable usually
    /// stays so, and is not waited for.
    pub(super) async fn retry<T, F: Future<Output = Result<T, Self>>>(
        is_add_on: bool,
        call: impl Fn() -> F,
    ) -> Result<T, Self> {
        for delay in RETRIES.build() {
            match call().await {
                Err(Self::Busy { .. }) => {}
                Err(Self::Unavailable { .. }) if !is_add_on => {}
                answer => return answer,
            }
            tokio::time::sleep(delay).await;
        }
        call().await
    }

    pub(super) fn from_status(verb: &'static str, resource: &str, status: &Status) -> Self {
        let resource = resource.to_owned();
        match status.code {
            401 => Self::failed(
                verb,
                &resource,
                "the API server does not accept the credentials; sign in again",
            ),
            403 => Self::Forbidden { verb, resource },
            404 => Self::NotFound { verb, resource },
            409 => Self::Conflict { verb, resource },
            410 => Self::Expired { verb, resource },
            // etcd was restored from a backup.
            504 if status.message.contains("Too large resource version") => {
                Self::Expired { verb, resource }
            }
            429 => Self::Busy { verb, resource, cause: status.message.clone() },
            503 | 504 => Self::Unavailable { verb, resource, cause: status.message.clone() },
            _ => Self::Failed { verb, resource, cause: status.message.clone() },
        }
    }
}
