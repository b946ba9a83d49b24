//! Stands between the command and the API server. It records the writes, and can freeze after one.

use std::path::PathBuf;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::support::api::{Api, RUNTIME};
use crate::support::control_plane::{ControlPlane, write_kubeconfig};

pub struct Tap {
    pub kubeconfig: PathBuf,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    api: Api,
    /// The method and path of each one that succeeded.
    writes: Mutex<Vec<String>>,
    /// That write is stored and never answered, and no later one is passed on.
    last_write: usize,
}

impl Tap {
    pub fn start(plane: &ControlPlane, name: &str, last_write: usize) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state =
            Arc::new(State { api: plane.api.clone(), writes: Mutex::default(), last_write });
        let task = AbortOnDropHandle::new(RUNTIME.spawn(serve(listener, state.clone())));
        Self { kubeconfig: write_kubeconfig(plane.path(), &url, name, "none"), state, _task: task }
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
    async fn pass_on(&self, request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
        let (line, uri) =
            (format!("{} {}", request.method(), request.uri().path()), request.uri().to_string());
        if request.method() == Method::GET
            || uri.contains("dryRun=All")
            || uri.contains("accessreviews")
        {
            return self.forward(request).await;
        }
        let mut writes = self.writes.lock().await;
        if writes.len() < self.last_write {
            let response = self.forward(request).await?;
            writes.extend(response.status().is_success().then_some(line));
            if writes.len() < self.last_write {
                return Ok(response);
            }
        }
        drop(writes);
        std::future::pending().await
    }

    async fn forward(&self, request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
        let (mut head, body) = request.into_parts();
        for header in ["authorization", "host", "accept-encoding"] {
            head.headers.remove(header);
        }
        let body = body.collect().await?.to_bytes();
        let response = self.api.0.send(Request::from_parts(head, body.into())).await?;
        let answer = Response::builder().status(response.status());
        Ok(answer.body(response.collect().await?.to_bytes().into())?)
    }
}
