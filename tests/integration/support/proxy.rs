//! An HTTP proxy that tunnels every request to one address, whatever name it is asked for.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::api::RUNTIME;

pub struct Proxy {
    pub address: SocketAddr,
    downloaded: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback());
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, downloaded) = (listener.local_addr().unwrap(), Arc::<AtomicUsize>::default());
        let counter = downloaded.clone();
        let task = RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(client, target, counter.clone()));
            }
        });
        Self { address, downloaded, _task: AbortOnDropHandle::new(task) }
    }

    /// The bytes that the target has sent since the last call.
    pub fn take_downloaded(&self) -> usize {
        self.downloaded.swap(0, Relaxed)
    }
}

async fn tunnel(
    client: TcpStream,
    target: SocketAddr,
    downloaded: Arc<AtomicUsize>,
) -> std::io::Result<()> {
    let (from_client, mut to_client) = client.into_split();
    let (mut from_client, mut head) = (BufReader::new(from_client), String::new());
    while !head.ends_with("\r\n\r\n") && from_client.read_line(&mut head).await? > 0 {}
    let (mut from_target, mut to_target) = TcpStream::connect(target).await?.into_split();
    to_client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::spawn(async move { tokio::io::copy_buf(&mut from_client, &mut to_target).await });
    let mut chunk = [0; 8192];
    while let length @ 1.. = from_target.read(&mut chunk).await? {
        downloaded.fetch_add(length, Relaxed);
        to_client.write_all(&chunk[..length]).await?;
    }
    Ok(())
}
