//! Accepts connections and speaks HTTP/1.1 on them, for the webhook and for the monitor.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::connections::{Connections, Seat};
use super::limits;
use super::reply::Response;
use super::shutdown::Shutdown;
use super::tls::Tls;

/// What is served on one address.
pub trait Site: Send + Sync + 'static {
    const MOST_CONNECTIONS: usize = limits::ADMIN_CONNECTIONS;

    fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Response> + Send;

    /// None for plain HTTP.
    fn tls(&self) -> Option<&Tls> {
        None
    }

    fn count_dropped_connection(&self, _reason: &'static str) {}
}

pub struct Listener<S> {
    socket: TcpListener,
    pub address: SocketAddr,
    pub open: Arc<Connections>,
    responder: Arc<Responder<S>>,
}

/// What connections share. They outlive the socket, which closes first in a shutdown.
struct Responder<S> {
    site: S,
    shutdown: Shutdown,
}

impl<S: Site> Listener<S> {
    /// `flag` is the one that sets the address.
    pub async fn bind(
        address: SocketAddr,
        flag: &str,
        site: S,
        shutdown: &Shutdown,
    ) -> anyhow::Result<Arc<Self>> {
        let failed = || format!("cannot listen on {address} ({flag})");
        let socket = TcpListener::bind(address).await.with_context(failed)?;
        let address = socket.local_addr().with_context(failed)?;
        let responder = Arc::new(Responder { site, shutdown: shutdown.clone() });
        Ok(Arc::new(Self { socket, address, open: Arc::default(), responder }))
    }

    /// `neighbour` has the connections of the process's other address, which use the same file descriptors.
    pub async fn serve(self: Arc<Self>, neighbour: Arc<Connections>) {
        let Shutdown { closing, tasks, .. } = &self.responder.shutdown;
        while let Some(accepted) = closing.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    if self.open.len() >= S::MOST_CONNECTIONS {
                        self.evict(&self.open, "connection_limit");
                    }
                    tasks.spawn(self.responder.clone().connection(stream, self.open.seat()));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // The most likely cause is a lack of file descriptors. Free one and continue.
                Err(_) => {
                    self.evict(
                        std::cmp::max_by_key(&neighbour, &self.open, |it| it.len()),
                        "accept_error",
                    );
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        }
    }

    fn evict(&self, open: &Connections, reason: &'static str) {
        open.evict_one();
        self.responder.site.count_dropped_connection(reason);
    }
}

impl<S: Site> Responder<S> {
    async fn connection(self: Arc<Self>, stream: TcpStream, seat: Seat) {
        let _ = stream.set_nodelay(true);
        let serve = async {
            let Some(tls) = self.site.tls() else { return self.http(stream, &seat).await };
            let Some(acceptor) = tls.acceptor() else {
                return self.site.count_dropped_connection("no_certificate");
            };
            // rustls reads 4 KiB at a time, which would be two system calls for most reviews.
            let stream = BufReader::with_capacity(limits::READ_BYTES, stream);
            let handshake = timeout(limits::HANDSHAKE_TIME, acceptor.accept(stream));
            match self.shutdown.closing.run_until_cancelled(handshake).await {
                Some(Ok(Ok(stream))) => self.http(stream, &seat).await,
                Some(Ok(Err(error))) => {
                    tracing::debug!(cause = error.to_string(), "TLS handshake failed");
                    self.site.count_dropped_connection("handshake_error");
                }
                Some(Err(_)) => self.site.count_dropped_connection("handshake_timeout"),
                None => {}
            }
        };
        tokio::select! {
            biased;
            () = serve => {}
            () = seat.evicted() => {}
        }
    }

    async fn http(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin, seat: &Seat) {
        let service = service_fn(|request| async move {
            seat.touch();
            let mut response = self.site.answer(request).await;
            if response.status().is_success() {
                seat.mark_served();
            }
            // Close the connection with this response. Closing it when idle could race with a new
            // request.
            if self.shutdown.draining.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        {
            let connection = (http1::Builder::new().timer(TokioTimer::new()))
                .header_read_timeout(limits::HEADER_TIME)
                .max_header_size(limits::HEADER_BYTES)
                .max_buf_size(limits::HEADER_BYTES)
                .serve_connection(TokioIo::new(&mut stream), service);
            let mut connection = std::pin::pin!(connection);
            tokio::select! {
                biased;
                _ = &mut connection => {}
                () = self.shutdown.closing.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    let _ = connection.await;
                    return;
                }
            }
        }
        // Closing a socket with unread data resets it, and the client may lose the response.
        let mut discard = tokio::io::sink();
        let _ = timeout(limits::LINGER_TIME, tokio::io::copy(&mut stream, &mut discard)).await;
    }
}
