//! The one way to call the API server: its time limit, retries, paging and errors.

use std::fmt;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use hyper::Request;
use kube::Client;
use kube::api::ListParams;
use kube::core::Status;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::page;

/// The name under which `managedFields` records our writes.
pub const FIELD_MANAGER: &str = "drainable";
/// The API server itself gives up on a request after 60 s.
const TIMEOUT: Duration = Duration::from_secs(65);
const PAGE_SIZE: u32 = 250;
/// About half a minute in all.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(7);

/// What is asked of the API server, as RBAC spells it.
#[derive(Debug, Clone)]
pub struct Call {
    verb: &'static str,
    resource: String,
    /// An add-on's API that is unavailable usually stays so, and is not waited for.
    is_of_add_on: bool,
}

#[derive(Debug)]
pub struct ApiError {
    call: Call,
    cause: CallFailure,
}

#[derive(Debug)]
enum CallFailure {
    Status(Box<Status>),
    NoAnswer(String),
    /// The request or the answer makes no sense, and would not the next time either.
    Invalid(String),
}

impl Call {
    pub fn new(verb: &'static str, resource: impl Into<String>) -> Self {
        Self { verb, resource: resource.into(), is_of_add_on: false }
    }

    pub(super) fn of_add_on(self, is_of_add_on: bool) -> Self {
        Self { is_of_add_on, ..self }
    }

    /// Makes the call once, within the time limit.
    pub async fn make<T>(
        &self,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        match tokio::time::timeout(TIMEOUT, call).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(self.refused(status)),
            Ok(Err(kube::Error::BuildRequest(error))) => Err(self.invalid(error)),
            Ok(Err(other)) => Err(self.unanswered(anyhow::Error::new(other).root_cause())),
            Err(_) => Err(self.unanswered("no answer in time")),
        }
    }

    /// Sends the request once. A write is never repeated unseen, since it may have taken effect.
    pub async fn send<T: DeserializeOwned>(
        &self,
        client: &Client,
        request: Result<Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, ApiError> {
        self.make(client.request(request.map_err(|error| self.invalid(error))?)).await
    }

    /// Repeats a read while the API server is overloaded.
    pub(super) async fn repeat<T, F: Future<Output = kube::Result<T>>>(
        &self,
        read: impl Fn() -> F,
    ) -> Result<T, ApiError> {
        let is_overloaded = |error: &ApiError| match error.code() {
            Some(429) => true,
            Some(503 | 504) => !self.is_of_add_on && !error.is_expired(),
            _ => false,
        };
        (|| self.make(read())).retry(RETRIES).sleep(tokio::time::sleep).when(is_overloaded).await
    }

    /// Lists page by page, and returns the version to watch from.
    pub async fn list<T: Send + 'static>(
        &self,
        client: &Client,
        (collection, params): (kube::core::Request, ListParams),
        decode: impl Fn(&RawValue) -> T + Copy + Send + 'static,
        mut receive: impl FnMut(T),
    ) -> Result<String, ApiError> {
        let mut params = params.limit(PAGE_SIZE);
        loop {
            let fetch = || async {
                let request = collection.list(&params).map_err(kube::Error::BuildRequest)?;
                page::fetch(client, request, decode).await
            };
            let page = self.repeat(fetch).await?;
            let page = page.ok_or_else(|| self.unanswered("the answer is no list"))?;
            page.items.into_iter().for_each(&mut receive);
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            params.continue_token = Some(page.metadata.r#continue);
        }
    }

    pub(super) fn refused(&self, status: Box<Status>) -> ApiError {
        ApiError { call: self.clone(), cause: CallFailure::Status(status) }
    }

    pub(super) fn unanswered(&self, cause: impl ToString) -> ApiError {
        ApiError { call: self.clone(), cause: CallFailure::NoAnswer(cause.to_string()) }
    }

    pub fn invalid(&self, cause: impl ToString) -> ApiError {
        ApiError { call: self.clone(), cause: CallFailure::Invalid(cause.to_string()) }
    }

    pub fn missing_permission(&self) -> String {
        format!("missing permission: verb {} on resource {}", self.verb, self.resource)
    }
}

impl ApiError {
    /// None where the API server did not answer.
    pub fn status(&self) -> Option<&Status> {
        match &self.cause {
            CallFailure::Status(status) => Some(status),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the API server lacks the version that was asked for. It is too old, or etcd was
    /// restored from a backup.
    pub(super) fn is_expired(&self) -> bool {
        let is_from_future =
            |status: &Status| status.message.contains("Too large resource version");
        self.code() == Some(410) || self.status().is_some_and(is_from_future)
    }

    /// Whether trying again cannot help.
    pub fn is_lasting(&self) -> bool {
        matches!(self.cause, CallFailure::Invalid(_))
    }

    /// Admission answers a write with 403 too, and has its own reason.
    fn lacks_permission(&self) -> bool {
        let Call { verb, .. } = self.call;
        let names_verb =
            |status: &Status| status.message.contains(&format!("cannot {verb} resource"));
        self.is_forbidden()
            && (matches!(verb, "get" | "list" | "watch") || self.status().is_some_and(names_verb))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cause = match &self.cause {
            _ if self.lacks_permission() => return f.write_str(&self.call.missing_permission()),
            CallFailure::Status(status) if status.code == 401 => {
                "the API server does not accept the credentials; sign in again"
            }
            CallFailure::Status(status) => &status.message,
            CallFailure::NoAnswer(cause) | CallFailure::Invalid(cause) => cause,
        };
        write!(f, "cannot {} {}: {cause}", self.call.verb, self.call.resource)
    }
}

impl std::error::Error for ApiError {}
