//! The transport's limit: the same hyper and rustls, reading the body and answering a constant.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const ANSWER: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"a7501650-b81d-400c-9bf7-0f1509495d5b","allowed":true}}"#;

pub fn serve(address: SocketAddr) -> Result<()> {
    let chain = vec![CertificateDer::from_pem_file("certs/tls.crt")?];
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?;
    let config = config
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file("certs/tls.key")?)?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(address).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            let handshake = acceptor.accept(stream);
            tokio::spawn(async move {
                let (io, service) =
                    (TokioIo::new(handshake.await?), hyper::service::service_fn(answer));
                anyhow::Ok(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(io, service)
                        .await?,
                )
            });
        }
    })
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    request.into_body().collect().await?;
    // As the product does, to batch reads and writes.
    tokio::task::yield_now().await;
    Ok(Response::builder().header("Content-Type", "application/json").body(ANSWER.into())?)
}
