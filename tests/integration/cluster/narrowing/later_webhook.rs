//! Somebody else's mutating webhook, which runs after ours and removes a pod's tolerations.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::support::api::{Api, RUNTIME};

/// It gets the pods that have this label.
pub const LABEL: &str = "remove-tolerations";

pub fn start(api: &Api) -> AbortOnDropHandle<()> {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        // Configurations run in the order of their names.
        "metadata": {"name": "zz-later"},
        "webhooks": [{
            "name": "later.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {
                "url": format!("https://{}", listener.local_addr().unwrap()),
                "caBundle": STANDARD.encode(identity.cert.pem()),
            },
            "objectSelector": {"matchExpressions": [{"key": LABEL, "operator": "Exists"}]},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        }],
    });
    api.create("", &configuration);

    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    AbortOnDropHandle::new(RUNTIME.spawn(serve(listener, Arc::new(tls).into())))
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor) {
    while let Ok((socket, _)) = listener.accept().await {
        let Ok(stream) = acceptor.accept(socket).await else { continue };
        let stream = TokioIo::new(stream);
        tokio::spawn(http1::Builder::new().serve_connection(stream, service_fn(answer)));
    }
}

async fn answer(request: Request<Incoming>) -> hyper::Result<Response<String>> {
    let review: Value = serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap();
    let patch = json!([{"op": "add", "path": "/spec/tolerations", "value": []}]);
    let reply = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {
            "uid": review["request"]["uid"], "allowed": true,
            "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string()),
        },
    });
    Ok(Response::builder()
        .header("Content-Type", "application/json")
        .body(reply.to_string())
        .unwrap())
}
