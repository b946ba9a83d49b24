//! Stands in for kube-proxy: forwards a Service's address to the replicas that are ready.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::api::RUNTIME;
use super::http;

/// As in a cluster, the Service learns of a change in readiness a little late.
const PROBE_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Clone)]
struct Endpoint {
    webhook: SocketAddr,
    admin: SocketAddr,
    is_ready: bool,
}

pub struct Service {
    endpoints: Arc<Mutex<Vec<Endpoint>>>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Service {
    pub fn listen(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        let listener = RUNTIME.block_on(TcpListener::bind(address)).unwrap();
        let endpoints = Arc::<Mutex<Vec<Endpoint>>>::default();
        let tasks = [
            RUNTIME.spawn(forward(listener, endpoints.clone())),
            RUNTIME.spawn(probe(endpoints.clone())),
        ];
        Self { endpoints, _tasks: tasks.map(AbortOnDropHandle::new) }
    }

    pub fn add(&self, webhook: SocketAddr, admin: SocketAddr) {
        self.endpoints.lock().push(Endpoint { webhook, admin, is_ready: false });
    }

    pub fn routes_to(&self, webhook: SocketAddr) -> bool {
        self.endpoints
            .lock()
            .iter()
            .any(|endpoint| endpoint.webhook == webhook && endpoint.is_ready)
    }
}

async fn probe(endpoints: Arc<Mutex<Vec<Endpoint>>>) {
    loop {
        let known = endpoints.lock().clone();
        for (index, Endpoint { admin, .. }) in known.into_iter().enumerate() {
            let reply =
                tokio::task::spawn_blocking(move || http::get(admin, "/readyz")).await.unwrap();
            endpoints.lock()[index].is_ready = reply.is_ok_and(|reply| reply.status == 200);
        }
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}

/// An open connection stays with its replica, even if the replica stops being ready.
async fn forward(listener: TcpListener, endpoints: Arc<Mutex<Vec<Endpoint>>>) {
    for turn in 0.. {
        let Ok((mut client, _)) = listener.accept().await else { continue };
        let ready: Vec<_> = endpoints
            .lock()
            .iter()
            .filter(|endpoint| endpoint.is_ready)
            .map(|endpoint| endpoint.webhook)
            .collect();
        let Some(&target) = ready.get(turn % ready.len().max(1)) else { continue };
        tokio::spawn(async move {
            let mut replica = TcpStream::connect(target).await?;
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut replica).await
        });
    }
}
