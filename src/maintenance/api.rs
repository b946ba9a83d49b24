//! The calls that maintenance makes. Every write names the uid of the object that it was meant for.

use std::sync::Arc;

use foldhash::HashMap;
use hyper::Request;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::inventory::Inventory;
use crate::live::{self, CALL_TIMEOUT, Collection, FIELD_MANAGER, PAGE_SIZE, by_name};
use crate::model::{self, Kind, Kinds, Object, ObjectId, ObjectType, Workload};

pub struct Cluster {
    pub(super) client: Client,
    pub(super) kinds: Kinds,
    collections: Mutex<HashMap<Kind, Arc<Collection>>>,
}

/// An object in the model, with what the model leaves out.
pub struct Stored<T> {
    pub model: Arc<T>,
    pub metadata: ObjectMeta,
    pub spec: Value,
    pub status: Value,
}

pub type Pod = Stored<Workload>;
pub type Node = Stored<model::Node>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {what}: {cause}")]
pub struct CallError {
    what: String,
    cause: String,
    /// None where the API server did not answer.
    pub code: Option<u16>,
    /// Whether trying again cannot help.
    pub is_lasting: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Stored,
    DryRun,
}

pub enum Eviction {
    Accepted,
    /// The pod is gone, or has changed since it was read.
    Outdated,
    /// With the API server's message.
    Refused {
        message: String,
        is_by_budget: bool,
    },
}

#[derive(Deserialize)]
struct List {
    metadata: Value,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts {
    metadata: ObjectMeta,
    spec: Value,
    status: Value,
}

impl<T> Stored<T> {
    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }
}

impl Pod {
    pub fn name(&self) -> String {
        self.model.meta.id.qualified_name()
    }

    pub fn is_serving(&self) -> bool {
        self.model.is_active_pod() && self.model.is_ready
    }

    /// Whether it runs until it is stopped, and a controller then makes another.
    pub fn gets_replacement(&self) -> bool {
        let meta = &self.model.meta;
        self.model.is_long_running() && (meta.controller().is_some() || meta.is_released())
    }

    /// Whether it is released, and has yet to be evicted or given back.
    pub fn is_in_hand_over(&self) -> bool {
        self.model.meta.is_released() && !self.model.meta.is_terminating
    }
}

impl CallError {
    pub fn new(what: &str, cause: impl ToString) -> Self {
        Self { what: what.to_owned(), cause: cause.to_string(), code: None, is_lasting: false }
    }

    pub fn lasting(what: &str, cause: impl ToString) -> Self {
        Self { is_lasting: true, ..Self::new(what, cause) }
    }
}

impl Cluster {
    pub fn new(client: Client, kinds: Kinds) -> Self {
        Self { client, kinds, collections: Mutex::default() }
    }

    pub(super) async fn node(&self, name: &str) -> Result<Option<Node>, CallError> {
        let as_node = |object| if let Object::Node(node) = object { Some(node) } else { None };
        self.get(&ObjectId::new(Kind::NODE, "", name), as_node).await
    }

    pub(super) async fn workload(
        &self,
        id: &ObjectId,
    ) -> Result<Option<Stored<Workload>>, CallError> {
        self.get(id, as_workload).await
    }

    /// The Namespace and its budgets. The first is left out without the permission.
    pub(super) async fn surroundings(&self, namespace: &str) -> Result<Inventory, CallError> {
        let as_is = |object| Some(Arc::new(object));
        let itself = match self.get(&ObjectId::new(Kind::NAMESPACE, "", namespace), as_is).await {
            Err(CallError { code: Some(403), .. }) => None,
            answer => answer?,
        };
        let budgets =
            self.list(Kind::BUDGET, Some(namespace), ListParams::default(), as_is).await?;
        Ok(budgets
            .into_iter()
            .chain(itself)
            .map(|stored| Arc::unwrap_or_clone(stored.model))
            .collect())
    }

    /// By namespace and name.
    pub(super) async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, CallError> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        self.list(Kind::POD, None, on_node, as_workload).await
    }

    pub(super) async fn pods_labelled(
        &self,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Pod>, CallError> {
        self.list(Kind::POD, namespace, ListParams::default().labels(selector), as_workload).await
    }

    /// Merges `changes` into the object. Returns false if it has changed or gone since it was read.
    pub(super) async fn patch(
        &self,
        kind: Kind,
        read: &ObjectMeta,
        mut changes: Value,
        write: Write,
    ) -> Result<bool, CallError> {
        let name = read.name.as_deref().unwrap_or_default();
        let preconditions = json!({"uid": read.uid, "resourceVersion": read.resource_version});
        json_patch::merge(&mut changes["metadata"], &preconditions);
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            dry_run: write == Write::DryRun,
            ..PatchParams::default()
        };
        let request = self.collection(kind).await?.request(read.namespace.as_deref()).patch(
            name,
            &params,
            &Patch::Merge(changes),
        );
        match self.send(&format!("patch {kind} {name}"), request).await {
            Err(CallError { code: Some(404 | 409), .. }) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    pub(super) async fn evict(&self, pod: &Pod) -> Result<Eviction, CallError> {
        let ObjectId { namespace, name, .. } = &pod.model.meta.id;
        // If another run has just given the pod back, its ReplicaSet is deleting the replacement.
        let version =
            pod.metadata.resource_version.as_ref().filter(|_| pod.model.meta.is_released());
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": pod.uid(), "resourceVersion": version}},
        });
        let request =
            self.collection(Kind::POD).await?.request(Some(namespace)).create_subresource(
                "eviction",
                name,
                &PostParams::default(),
                eviction.to_string().into_bytes(),
            );
        let Err(error) = self.send(&format!("evict {}", pod.name()), request).await else {
            return Ok(Eviction::Accepted);
        };
        let is_namespace_ending = error.cause.contains("because it is being terminated");
        match error.code {
            Some(404 | 409) => Ok(Eviction::Outdated),
            Some(403) if is_namespace_ending => Ok(Eviction::Outdated),
            Some(429) => Ok(Eviction::Refused {
                is_by_budget: error.cause.contains("disruption budget"),
                message: error.cause,
            }),
            _ => Err(error),
        }
    }

    pub(super) async fn record_event(
        &self,
        pod: &Pod,
        kind: &str,
        reason: &str,
        message: &str,
    ) -> Result<(), CallError> {
        let ObjectId { namespace, name, .. } = &pod.model.meta.id;
        let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let event = json!({
            "metadata": {"generateName": "drainable-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": pod.uid()},
            "type": kind, "reason": reason, "message": message, "source": {"component": FIELD_MANAGER},
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        let events = kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/events"));
        let request = events.create(&PostParams::default(), event.to_string().into_bytes());
        self.send("record an Event", request).await.map(drop)
    }

    async fn get<T>(
        &self,
        id: &ObjectId,
        pick: fn(Object) -> Option<Arc<T>>,
    ) -> Result<Option<Stored<T>>, CallError> {
        Ok(self.list(id.kind, Some(&id.namespace), by_name(id), pick).await?.pop())
    }

    async fn list<T>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        params: ListParams,
        pick: fn(Object) -> Option<Arc<T>>,
    ) -> Result<Vec<Stored<T>>, CallError> {
        let what = format!("list {}", kind.qualified_resource());
        let (mut params, mut found) = (params.limit(PAGE_SIZE), Vec::new());
        loop {
            let request = self.collection(kind).await?.request(namespace).list(&params);
            let text = self.send(&what, request).await?;
            let page: List =
                serde_json::from_str(&text).map_err(|error| CallError::new(&what, error))?;
            for item in page.items.unwrap_or_default() {
                let object = ObjectType::new(self.kinds, kind).decode_or_name(&item);
                let unreadable =
                    CallError::lasting(&format!("read {}", object.id()), "a field is not valid");
                let parts = serde_json::from_str(item.get()).ok();
                let (model, Parts { metadata, spec, status }) =
                    pick(object).zip(parts).ok_or(unreadable)?;
                found.push(Stored { model, metadata, spec, status });
            }
            match page.metadata["continue"].as_str() {
                None | Some("") => return Ok(found),
                Some(token) => params.continue_token = Some(token.to_owned()),
            }
        }
    }

    async fn collection(&self, kind: Kind) -> Result<Arc<Collection>, CallError> {
        if let Some(known) = self.collections.lock().get(&kind) {
            return Ok(known.clone());
        }
        let what = format!("find {}", kind.qualified_resource());
        let found = Collection::find(&self.client, ObjectType::new(self.kinds, kind)).await;
        let found = found.map_err(|error| CallError::new(&what, error))?;
        let found =
            Arc::new(found.ok_or_else(|| CallError::lasting(&what, "they are not served"))?);
        self.collections.lock().insert(kind, found.clone());
        Ok(found)
    }

    /// The error quotes the API server, since a 403 can come from admission as well as from RBAC.
    async fn send(
        &self,
        what: &str,
        request: Result<Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String, CallError> {
        let request = request.map_err(|error| CallError::lasting(what, error))?;
        match tokio::time::timeout(CALL_TIMEOUT, self.client.request_text(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                let causes = status.details.iter().flat_map(|details| &details.causes);
                let details =
                    causes.filter(|_| status.code == 429).map(|cause| cause.message.as_str());
                let words: Vec<&str> =
                    [status.message.as_str()].into_iter().chain(details).collect();
                Err(CallError { code: Some(status.code), ..CallError::new(what, words.join(" ")) })
            }
            Ok(Err(other)) => Err(CallError::new(what, live::cause_of(other))),
            Err(_) => Err(CallError::new(what, "no answer in time")),
        }
    }
}

fn as_workload(object: Object) -> Option<Arc<Workload>> {
    object.as_workload().cloned()
}
