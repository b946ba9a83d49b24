//! Accepts connections and speaks HTTP/1.1 on them.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::connections::{Connections, Seat};
use super::{App, admin, limits, webhook};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Webhook,
    Admin,
}

pub struct Listener {
    socket: TcpListener,
    role: Role,
    pub address: SocketAddr,
}

impl Listener {
    pub async fn bind(address: SocketAddr, role: Role) -> anyhow::Result<Self> {
        let flag = if role == Role::Webhook { "--listen" } else { "--admin-listen" };
        let failed = || format!("cannot listen on {address} ({flag})");
        let socket = TcpListener::bind(address).await.with_context(failed)?;
        Ok(Self { address: socket.local_addr().with_context(failed)?, socket, role })
    }

    pub async fn serve(self: Arc<Self>, app: Arc<App>) {
        let (open, most) = match self.role {
            Role::Webhook => (&app.webhook_connections, limits::WEBHOOK_CONNECTIONS),
            Role::Admin => (&app.admin_connections, limits::ADMIN_CONNECTIONS),
        };
        while let Some(accepted) =
            app.shutdown.closing.run_until_cancelled(self.socket.accept()).await
        {
            match accepted {
                Ok((stream, _)) => {
                    if open.len() >= most {
                        evict(&app, open, "connection_limit");
                    }
                    app.shutdown.tasks.spawn(connection(
                        app.clone(),
                        self.role,
                        stream,
                        open.seat(),
                    ));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // The most likely cause is a lack of file descriptors. Free one and continue.
                Err(_) => {
                    let both = [&app.admin_connections, &app.webhook_connections];
                    evict(
                        &app,
                        both.into_iter().max_by_key(|set| set.len()).unwrap_or(open),
                        "accept_error",
                    );
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        }
    }
}

fn evict(app: &App, open: &Connections, reason: &'static str) {
    open.evict_one();
    app.metrics.count_dropped_connection(reason);
}

async fn connection(app: Arc<App>, role: Role, stream: TcpStream, seat: Seat) {
    let _ = stream.set_nodelay(true);
    let serve = async {
        if role == Role::Admin {
            return http(&app, role, stream, &seat).await;
        }
        let Some(acceptor) = app.tls.acceptor() else {
            return app.metrics.count_dropped_connection("no_certificate");
        };
        // rustls reads 4 KiB at a time, which would be two system calls for most reviews.
        let stream = BufReader::with_capacity(limits::READ_BYTES, stream);
        let handshake = timeout(limits::HANDSHAKE_TIME, acceptor.accept(stream));
        match app.shutdown.closing.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => http(&app, role, stream, &seat).await,
            Some(Ok(Err(error))) => {
                tracing::debug!(cause = error.to_string(), "TLS handshake failed");
                app.metrics.count_dropped_connection("handshake_error");
            }
            Some(Err(_)) => app.metrics.count_dropped_connection("handshake_timeout"),
            None => {}
        }
    };
    tokio::select! {
        biased;
        () = serve => {}
        () = seat.evicted() => {}
    }
}

async fn http(
    app: &Arc<App>,
    role: Role,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    seat: &Seat,
) {
    let service = service_fn(|request| async move {
        seat.touch();
        let mut response = match role {
            Role::Webhook => webhook::answer(app, request).await,
            Role::Admin => admin::answer(app, &request),
        };
        if response.status().is_success() {
            seat.mark_served();
        }
        // Close the connection with this response. Closing it when idle could race with a new
        // request.
        if app.shutdown.draining.is_cancelled() {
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
            () = app.shutdown.closing.cancelled() => {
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
