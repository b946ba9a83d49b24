//! `/healthz`, `/readyz` and `/metrics`.

use hyper::{Method, Request, StatusCode};

use super::App;
use super::listener::Site;
use super::reply::{self, OPEN_METRICS, Refusal, Response};
use crate::model::Kind;
use hyper::body::Incoming;
use std::sync::Arc;

pub struct AdminSite(pub(super) Arc<App>);

impl Site for AdminSite {
    async fn answer(&self, request: Request<Incoming>) -> Response {
        answer(&self.0, &request)
    }

    fn count_dropped_connection(&self, reason: &'static str) {
        self.0.metrics.count_dropped_connection(reason);
    }
}

fn answer(app: &App, request: &Request<Incoming>) -> Response {
    let route: fn(&App) -> Response = match request.uri().path() {
        "/healthz" => |_| reply::text(StatusCode::OK, "ok"),
        "/readyz" => readiness,
        "/metrics" => {
            |app| reply::with_type(OPEN_METRICS, app.metrics.encode(app.cache.as_deref()))
        }
        _ => return Refusal::Path("/healthz, /readyz and /metrics").response(),
    };
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Refusal::Method("GET, HEAD").response();
    }
    route(app)
}

/// A cache that goes stale has no say: an API server in trouble must not take every replica out of
/// the Service.
fn readiness(app: &App) -> Response {
    let lacks_namespaces =
        app.cache.as_ref().is_some_and(|cache| !cache.sync(Kind::NAMESPACE).has_been_listed);
    if app.shutdown.draining.is_cancelled() {
        reply::text(StatusCode::SERVICE_UNAVAILABLE, "shutting down")
    } else if !app.tls.has_started_certificate() {
        reply::text(StatusCode::SERVICE_UNAVAILABLE, "waiting for a valid certificate")
    } else if lacks_namespaces && app.policy().reads_namespace_labels() {
        // A pod keeps for life the seconds that it is given now.
        reply::text(StatusCode::SERVICE_UNAVAILABLE, "waiting for the labels of Namespaces")
    } else if app.hand_overs.get().is_some_and(|hand_overs| !hand_overs.has_warmed_up()) {
        reply::text(StatusCode::SERVICE_UNAVAILABLE, "waiting for the nodes and Deployments")
    } else {
        reply::text(StatusCode::OK, "ok")
    }
}
