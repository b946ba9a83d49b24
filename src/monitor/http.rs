//! The monitor's two addresses: one for probes and Prometheus, and one for people.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::Latest;
use crate::server::connections::Connections;
use crate::server::limits;
use crate::server::reply::{self, OPEN_METRICS, Refusal, Response};

type Route = fn(&Latest, &Request<Incoming>) -> Response;

pub async fn serve(listener: TcpListener, latest: Arc<Mutex<Latest>>, route: Route) {
    let open = Arc::new(Connections::default());
    loop {
        let accepted = listener.accept().await;
        if accepted.is_err() || open.len() >= limits::ADMIN_CONNECTIONS {
            open.evict_one();
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let Ok((stream, _)) = accepted else { continue };
        let (seat, latest) = (open.seat(), latest.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| {
                seat.touch();
                let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
                let response = if is_read {
                    route(&latest.lock(), &request)
                } else {
                    Refusal::Method("GET, HEAD").response()
                };
                std::future::ready(Ok::<_, Infallible>(response))
            });
            let connection = (http1::Builder::new().timer(TokioTimer::new()))
                .header_read_timeout(limits::HEADER_TIME)
                .max_buf_size(limits::HEADER_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            tokio::select! {
                _ = connection => {}
                () = seat.evicted() => {}
            }
        });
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
