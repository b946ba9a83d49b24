//! The monitor's two addresses: one for probes and Prometheus, and one for people.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::http::uri::Authority;
use hyper::{Method, Request, StatusCode};
use parking_lot::Mutex;

use super::Latest;
use crate::server::Site;
use crate::server::reply::{self, OPEN_METRICS, Refusal, Response};

pub type Handler = fn(&Latest, &Request<Incoming>) -> Response;

pub struct MonitorSite {
    pub latest: Arc<Mutex<Latest>>,
    pub route: Handler,
}

impl Site for MonitorSite {
    async fn answer(&self, request: Request<Incoming>) -> Response {
        match *request.method() {
            Method::GET | Method::HEAD => (self.route)(&self.latest.lock(), &request),
            _ => Refusal::Method("GET, HEAD").response(),
        }
    }
}

pub fn admin(latest: &Latest, request: &Request<Incoming>) -> Response {
    match (request.uri().path(), &latest.page) {
        ("/healthz", _) | ("/readyz", Some(Ok(_))) => reply::text(StatusCode::OK, "ok"),
        ("/readyz", _) => {
            reply::text(StatusCode::SERVICE_UNAVAILABLE, "there is no current forecast")
        }
        ("/metrics", _) => reply::with_type(OPEN_METRICS, latest.figures.encode()),
        _ => Refusal::Path("/healthz, /readyz and /metrics").response(),
    }
}

pub fn report(latest: &Latest, request: &Request<Incoming>) -> Response {
    let unavailable = |cause: &str| reply::text(StatusCode::SERVICE_UNAVAILABLE, cause);
    match &latest.page {
        _ if !is_for_loopback(request) => {
            reply::text(StatusCode::FORBIDDEN, "open this page as localhost")
        }
        _ if request.uri().path() != "/" => Refusal::Path("/").response(),
        Some(Ok(page)) => reply::with_type("text/html; charset=utf-8", page.clone()),
        Some(Err(cause)) => unavailable(&format!("the last forecast failed: {cause}")),
        None => unavailable("the first forecast is still running"),
    }
}

/// A web site can point its own name at 127.0.0.1, and then read a forwarded port through the browser.
fn is_for_loopback(request: &Request<Incoming>) -> bool {
    let authority =
        request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    })
}
