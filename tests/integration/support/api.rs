//! Direct calls to the API server, where starting kubectl each time would be too slow.

use std::path::Path;
use std::sync::LazyLock;

use hyper::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Api(pub Client);

/// The status code, or 0 where there was no answer, and the message.
pub type Failure = (u16, String);

impl Api {
    pub fn new(kubeconfig: &Path) -> Option<Self> {
        RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).ok()?;
            let mut config =
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.ok()?;
            // A refused eviction is an answer, not a reason to try again.
            config.default_retry = false;
            config.proxy_url = None;
            Client::try_from(config).ok().map(Self)
        })
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Failure> {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            Request::builder().method(method).uri(path).header("Content-Type", content_type);
        match self.0.request_text(request.body(body).unwrap()).await {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err((status.code, status.message)),
            Err(other) => Err((0, other.to_string())),
        }
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Failure> {
        RUNTIME.block_on(self.send(method, path, body))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).unwrap()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    pub fn pods(&self, namespace: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/namespaces/{namespace}/pods"))
    }

    /// Ignores `namespace` for the cluster-scoped kinds that tests use.
    #[track_caller]
    pub fn create(&self, namespace: &str, object: &Value) -> Value {
        self.call("POST", &collection(namespace, object), object).unwrap()
    }

    /// Changes an annotation, so that the object's controller looks at it now. Returns the object.
    #[track_caller]
    pub fn nudge(&self, path: &str) -> Value {
        let annotations = json!({"nudge": fastrand::u64(..).to_string()});
        self.call("PATCH", path, &json!({"metadata": {"annotations": annotations}})).unwrap()
    }

    pub fn evict(&self, pod: &Value, query: &str) -> Result<Value, Failure> {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}});
        self.call("POST", &format!("{}/eviction{query}", pod_path(pod)), &eviction)
    }
}

pub fn plural(kind: &str) -> String {
    if let Some(stem) = kind.strip_suffix("Policy") {
        return stem.to_lowercase() + "policies";
    }
    kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" }
}

pub fn collection(namespace: &str, object: &Value) -> String {
    let (version, kind) =
        (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let root = if version == "v1" { "api" } else { "apis" };
    let plural = plural(kind);
    match kind {
        "Namespace"
        | "Node"
        | "PersistentVolume"
        | "PriorityClass"
        | "RuntimeClass"
        | "StorageClass"
        | "CSINode"
        | "DeviceClass"
        | "ResourceSlice"
        | "ValidatingAdmissionPolicy"
        | "ValidatingAdmissionPolicyBinding"
        | "MutatingWebhookConfiguration"
        | "ValidatingWebhookConfiguration" => {
            format!("/{root}/{version}/{plural}")
        }
        _ => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
    }
}

pub fn object_path(namespace: &str, object: &Value) -> String {
    format!("{}/{}", collection(namespace, object), name(object))
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn pod_path(pod: &Value) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        pod["metadata"]["namespace"].as_str().unwrap(),
        name(pod)
    )
}

/// Whether the object has the condition with this status.
pub fn has_condition(object: &Value, kind: &str, status: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == kind && condition["status"] == status)
}

pub fn is_ready(pod: &Value) -> bool {
    has_condition(pod, "Ready", "True") && pod["metadata"]["deletionTimestamp"].is_null()
}
