//! HTTP responses.

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use strum::IntoStaticStr;

use super::limits::{BODY_BYTES, BODY_TIME};
use crate::admission::BadRequest;
use crate::text::{clip, plain};

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub type Response = hyper::Response<Full<Bytes>>;

pub fn with_type(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn text(status: StatusCode, message: &str) -> Response {
    let mut response = with_type("text/plain; charset=utf-8", plain(&clip(message, 500)) + "\n");
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    *response.status_mut() = status;
    response
}

/// Why a request got no verdict, which leaves the write to the cluster's `failurePolicy`.
#[derive(Debug, thiserror::Error, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    #[error("no such path; this address serves {0}")]
    Path(&'static str),
    #[error("method not allowed; use {0}")]
    Method(&'static str),
    #[error("the Content-Type must be application/json")]
    ContentType,
    #[error("the body is larger than {} MiB", BODY_BYTES >> 20)]
    TooLarge,
    #[error("the object holds more values than an API server would store")]
    TooManyValues,
    #[error("too many large bodies are in flight; try again")]
    Busy,
    #[error("the body did not arrive within {} s", BODY_TIME.as_secs())]
    TooSlow,
    #[error("the body was cut short")]
    Incomplete,
    #[error(transparent)]
    Malformed(BadRequest),
    #[error("the review failed; see the webhook's log")]
    Internal,
}

impl From<BadRequest> for Refusal {
    fn from(error: BadRequest) -> Self {
        match error {
            BadRequest::TooManyValues => Self::TooManyValues,
            other => Self::Malformed(other),
        }
    }
}

impl Refusal {
    pub fn response(&self) -> Response {
        let (status, header) = match self {
            Self::Path(_) => (StatusCode::NOT_FOUND, None),
            Self::Method(allowed) => (StatusCode::METHOD_NOT_ALLOWED, Some((ALLOW, *allowed))),
            Self::ContentType => (StatusCode::UNSUPPORTED_MEDIA_TYPE, None),
            Self::TooLarge | Self::TooManyValues => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, Some((RETRY_AFTER, "1"))),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, None),
            Self::Incomplete | Self::Malformed(_) => (StatusCode::BAD_REQUEST, None),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        let mut response = text(status, &self.to_string());
        if let Some((name, value)) = header {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}
