//! Stands between the command and the API server. It records the writes, and can fail on cue.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::support::api::{Api, RUNTIME};
use crate::support::control_plane::{ControlPlane, write_kubeconfig};

pub struct Tap {
    kubeconfig: PathBuf,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    api: Api,
    /// The method and path of each one that succeeded.
    writes: Mutex<Vec<String>>,
    /// How often all pods of the cluster were listed.
    listings: AtomicUsize,
    fault: Fault,
    is_frozen: AtomicBool,
    has_detached: AtomicBool,
    is_down: AtomicBool,
    has_recovered: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// The write with this number is stored and never answered, and no later one is passed on.
    FreezeAfter(usize),
    /// The same for the first write that has this text.
    FreezeAt(&'static str),
    /// It closes every connection from the moment that a node is drained, until `recover`.
    DownAfterFirstNode,
}

impl Tap {
    pub fn start(plane: &ControlPlane, name: &str, fault: Fault) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(State {
            api: plane.api.clone(),
            writes: Mutex::default(),
            listings: 0.into(),
            fault,
            is_frozen: false.into(),
            has_detached: false.into(),
            is_down: false.into(),
            has_recovered: false.into(),
        });
        let task = AbortOnDropHandle::new(RUNTIME.spawn(serve(listener, state.clone())));
        Self { kubeconfig: write_kubeconfig(plane.path(), &url, name, "none"), state, _task: task }
    }

    pub fn flag(&self) -> String {
        format!(" --kubeconfig={}", self.kubeconfig.display())
    }

    pub fn recover(&self) {
        self.state.has_recovered.store(true, Ordering::SeqCst);
    }

    pub fn is_frozen(&self) -> bool {
        self.state.is_frozen.load(Ordering::SeqCst)
    }

    pub fn listings(&self) -> usize {
        self.state.listings.load(Ordering::SeqCst)
    }

    pub fn writes(&self) -> Vec<String> {
        self.state.writes.blocking_lock().clone()
    }
}

async fn serve(listener: TcpListener, state: Arc<State>) {
    while let Ok((stream, _)) = listener.accept().await {
        let state = state.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| state.pass_on(request));
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
        });
    }
}

impl State {
    async fn pass_on(&self, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let (line, uri) =
            (format!("{} {}", request.method(), request.uri().path()), request.uri().to_string());
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let is_down =
            self.is_down.load(Ordering::SeqCst) && !self.has_recovered.load(Ordering::SeqCst);
        anyhow::ensure!(!is_down, "the API server is down");
        let is_partial = ["Selector=", "watch=", "continue="].iter().any(|part| uri.contains(part));
        self.listings
            .fetch_add((line == "GET /api/v1/pods" && !is_partial).into(), Ordering::SeqCst);
        // The node's conditions are set last, after the look at its volumes.
        let has_detached =
            self.has_detached.fetch_or(uri.contains("volumeattachments"), Ordering::SeqCst);
        let is_drained = has_detached && uri.contains("/status");
        self.is_down
            .fetch_or(self.fault == Fault::DownAfterFirstNode && is_drained, Ordering::SeqCst);
        let moves_nothing = ["dryRun=All", "accessreviews", "/events", "/status"];
        if request.method() == Method::GET || moves_nothing.iter().any(|part| uri.contains(part)) {
            return self.forward(request).await;
        }
        let mut writes = self.writes.lock().await;
        if !self.is_frozen.load(Ordering::SeqCst) {
            let body = String::from_utf8_lossy(request.body()).replace('\\', "");
            let response = self.forward(request).await?;
            let is_stored = response.status().is_success();
            writes.extend(is_stored.then_some(line));
            let freezes = match self.fault {
                Fault::FreezeAfter(write) => writes.len() >= write,
                Fault::FreezeAt(text) => is_stored && body.contains(text),
                _ => false,
            };
            if !freezes {
                return Ok(response);
            }
            self.is_frozen.store(true, Ordering::SeqCst);
        }
        drop(writes);
        std::future::pending().await
    }

    async fn forward(&self, request: Request<Bytes>) -> anyhow::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        for header in ["authorization", "host", "accept-encoding"] {
            head.headers.remove(header);
        }
        let response = self.api.0.send(Request::from_parts(head, body.into())).await?;
        let answer = Response::builder().status(response.status());
        Ok(answer.body(response.into_body())?)
    }
}
