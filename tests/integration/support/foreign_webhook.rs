//! Stands in for another project's webhook, which answers only while one of its pods is ready.

use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, RUNTIME, is_ready};
use super::objects::{merged, object};

/// The name of its Service, and its pods' `app` label.
pub const HOOK: &str = "hook";
pub const PORT: u16 = 8443;
pub const RETRY_AFTER_SECONDS: u64 = 9;

pub struct ForeignWebhook {
    /// Of each AdmissionReview that it got.
    pub requests: Arc<Mutex<Vec<Value>>>,
    _task: AbortOnDropHandle<()>,
}

impl ForeignWebhook {
    /// Registers it for one operation on `resource` in `namespace`. `extra` is merged into its entry.
    /// At the path `/refuse` it denies them. At `/delay/CODE` it denies them with that code and a
    /// Retry-After, until one has been no dry run. At `/stall` it never answers.
    pub fn start(
        api: &Api,
        namespace: &str,
        (operation, resource): (&str, &str),
        extra: Value,
    ) -> Self {
        let spec = json!({"selector": {"app": HOOK}, "ports": [{"port": PORT}]});
        let service = api.create(namespace, &object("v1", "Service", HOOK, spec));
        let address: IpAddr = service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap();
        assert!(address.is_loopback());
        let serving =
            rcgen::generate_simple_self_signed([format!("{HOOK}.{namespace}.svc")]).unwrap();
        let key = serving.signing_key.serialize_der().try_into().unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            tls.with_single_cert(vec![serving.cert.der().clone()], key).unwrap(),
        ));
        let listener = RUNTIME.block_on(TcpListener::bind((address, PORT))).unwrap();
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let backend = Backend {
            api: api.clone(),
            namespace: namespace.to_owned(),
            requests: requests.clone(),
        };
        let task = RUNTIME.spawn(backend.serve(listener, tls));

        let webhook = json!({
            "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {
                "service": {"namespace": namespace, "name": HOOK, "port": PORT},
                "caBundle": BASE64_STANDARD.encode(serving.cert.pem()),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"operations": [operation], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": namespace}, "webhooks": [merged(webhook, extra)],
        });
        api.create("", &configuration);
        Self { requests, _task: AbortOnDropHandle::new(task) }
    }
}

#[derive(Clone)]
struct Backend {
    api: Api,
    namespace: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Backend {
    async fn serve(self, listener: TcpListener, tls: TlsAcceptor) {
        while let Ok((stream, _)) = listener.accept().await {
            let (backend, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(tls.accept(stream).await.ok()?);
                let service = service_fn(|request| backend.answer(request));
                http1::Builder::new().serve_connection(stream, service).await.ok()
            });
        }
    }

    /// An error closes the connection.
    async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, &'static str> {
        if request.uri().path() == "/stall" {
            self.requests.lock().push(Value::Null);
            return std::future::pending().await;
        }
        let path = format!("/api/v1/namespaces/{}/pods?labelSelector=app%3D{HOOK}", self.namespace);
        let pods = self.api.send("GET", &path, &Value::Null).await.or(Err("no API server"))?;
        if !pods["items"].as_array().unwrap().iter().any(is_ready) {
            return Err("no ready pod");
        }
        let path = request.uri().path().to_owned();
        let body = request.collect().await.or(Err("no body"))?.to_bytes();
        let mut review: Value = serde_json::from_slice(&body).unwrap();
        let was_asked = self.requests.lock().iter().any(|request| request["dryRun"] != true);
        let refusal = json!({"code": 429, "message": "a backup is running"});
        let status = match path.strip_prefix("/delay/").filter(|_| !was_asked) {
            Some(code) => {
                let details = json!({"retryAfterSeconds": RETRY_AFTER_SECONDS});
                Some(merged(
                    refusal,
                    json!({"code": code.parse::<u16>().unwrap(), "details": details}),
                ))
            }
            None => (path == "/refuse").then_some(refusal),
        };
        let allowed = status.is_none();
        review["response"] =
            json!({"uid": review["request"]["uid"], "allowed": allowed, "status": status});
        self.requests.lock().push(review["request"].take());
        Ok(Response::builder()
            .header("Content-Type", "application/json")
            .body(review.to_string().into())
            .unwrap())
    }
}
