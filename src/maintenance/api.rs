//! Reading and patching single objects. Every write names the version that it was meant for.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use kube::api::{ListParams, Patch, PatchParams};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::claim::Claims;
use crate::live::{Access, ApiError, Call, Collection, FIELD_MANAGER, by_name};
use crate::model::{self, Kind, Kinds, Object, ObjectId, ObjectType, Selector, Workload};

#[derive(Clone)]
pub struct Cluster {
    pub(super) access: Access,
    pub(super) client: Client,
    pub(super) kinds: Kinds,
    pub(super) claims: Claims,
    collections: Arc<Mutex<HashMap<Kind, Arc<Collection>>>>,
    /// One moment by this machine's clock and by the API server's.
    clocks: Arc<Mutex<Option<[SystemTime; 2]>>>,
}

/// An object in the model, with what the model leaves out.
#[derive(Clone)]
pub struct Stored<T> {
    pub model: Arc<T>,
    pub metadata: ObjectMeta,
    pub spec: Value,
    pub status: Value,
}

pub type StoredPod = Stored<Workload>;
pub type StoredNode = Stored<model::Node>;

#[derive(Clone, Copy, PartialEq)]
pub enum WriteMode {
    Stored,
    DryRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UnmodelledFields {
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

impl Cluster {
    /// It belongs to the current runtime.
    pub fn new(access: Access, kinds: Kinds) -> anyhow::Result<Self> {
        Ok(Self {
            client: access.client()?,
            access,
            kinds: kinds.for_forecast(),
            claims: Claims::new(),
            collections: Arc::default(),
            clocks: Arc::default(),
        })
    }

    /// By the API server's clock, since a pod's times are compared with it. This machine's may be off.
    pub(super) async fn now(&self) -> Result<SystemTime, ApiError> {
        let known = *self.clocks.lock();
        let [ours, theirs] = match known {
            Some(clocks) => clocks,
            None => self.compare_clocks().await?,
        };
        Ok(theirs + ours.elapsed().unwrap_or(Duration::ZERO))
    }

    async fn compare_clocks(&self) -> Result<[SystemTime; 2], ApiError> {
        let ask = async {
            let request = hyper::Request::get("/version").body(Vec::new().into());
            self.client.send(request.map_err(kube::Error::HttpError)?).await
        };
        let response = Call::new("get", "/version").make(ask).await?;
        let date = response.headers().get(hyper::header::DATE).and_then(|date| date.to_str().ok());
        let ours = SystemTime::now();
        let theirs = date.and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or(ours);
        Ok(*self.clocks.lock().insert([ours, theirs]))
    }

    pub(super) async fn node(&self, name: &str) -> Result<Option<StoredNode>, ApiError> {
        Ok(self.nodes(by_name(&ObjectId::new(Kind::NODE, "", name))).await?.pop())
    }

    pub(super) async fn nodes(&self, params: ListParams) -> Result<Vec<StoredNode>, ApiError> {
        let as_node = |object| if let Object::Node(node) = object { Some(node) } else { None };
        self.list(Kind::NODE, None, params, as_node).await
    }

    pub(super) async fn object(&self, id: &ObjectId) -> Result<Option<Object>, ApiError> {
        Ok(self.objects(id.kind, Some(&id.namespace), by_name(id)).await?.pop())
    }

    pub(super) async fn objects(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Object>, ApiError> {
        let stored = self.list(kind, namespace, params, |object| Some(Arc::new(object)));
        Ok(stored.await?.into_iter().map(|stored| Arc::unwrap_or_clone(stored.model)).collect())
    }

    pub(super) async fn workload(
        &self,
        id: &ObjectId,
    ) -> Result<Option<Stored<Workload>>, ApiError> {
        Ok(self.workloads(id.kind, Some(&id.namespace), by_name(id)).await?.pop())
    }

    pub(super) async fn workloads(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Stored<Workload>>, ApiError> {
        self.list(kind, namespace, params, |object| object.as_workload().cloned()).await
    }

    /// By namespace and name.
    pub(super) async fn pods_on(&self, node: &str) -> Result<Vec<StoredPod>, ApiError> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        self.workloads(Kind::POD, None, on_node).await
    }

    pub(super) async fn pods_matching(
        &self,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<StoredPod>, ApiError> {
        let labels = if selector.is_empty() { String::new() } else { selector.to_string() };
        self.workloads(Kind::POD, namespace, ListParams::default().labels(&labels)).await
    }

    /// Merges `changes` into the object. Returns false if it has changed or gone since it was read.
    pub(super) async fn patch(
        &self,
        kind: Kind,
        read: &ObjectMeta,
        mut changes: Value,
        write: WriteMode,
    ) -> Result<bool, ApiError> {
        let preconditions = json!({"uid": read.uid, "resourceVersion": read.resource_version});
        json_patch::merge(&mut changes["metadata"], &preconditions);
        let params = PatchParams { dry_run: write == WriteMode::DryRun, ..patch_params() };
        let collection = self.collection(kind).await?;
        let name = read.name.as_deref().unwrap_or_default();
        let request = collection.request(read.namespace.as_deref()).patch(
            name,
            &params,
            &Patch::Merge(changes),
        );
        match collection.call("patch").send::<IgnoredAny>(&self.client, request).await {
            Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    pub(super) async fn annotate(
        &self,
        pod: &StoredPod,
        annotations: Value,
    ) -> Result<bool, ApiError> {
        let changes = json!({"metadata": {"annotations": annotations}});
        self.patch(Kind::POD, &pod.metadata, changes, WriteMode::Stored).await
    }

    async fn list<T: Send + Sync + 'static>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        params: ListParams,
        pick: fn(Object) -> Option<Arc<T>>,
    ) -> Result<Vec<Stored<T>>, ApiError> {
        let object_type = ObjectType::new(self.kinds, kind);
        let decode = move |raw: &RawValue| {
            let object = object_type.decode_or_name(raw);
            let unreadable = format!("a field of {} is not valid", object.id());
            let (model, UnmodelledFields { metadata, spec, status }) =
                pick(object).zip(UnmodelledFields::deserialize(raw).ok()).ok_or(unreadable)?;
            Ok::<_, String>(Stored { model, metadata, spec, status })
        };
        let (collection, mut found) = (self.collection(kind).await?, Vec::new());
        let (call, query) = (collection.call("list"), (collection.request(namespace), params));
        call.list(&self.client, query, decode, |item| found.push(item)).await?;
        found.into_iter().map(|item| item.map_err(|cause| call.invalid(cause))).collect()
    }

    pub(super) async fn collection(&self, kind: Kind) -> Result<Arc<Collection>, ApiError> {
        if let Some(known) = self.collections.lock().get(&kind) {
            return Ok(known.clone());
        }
        let found = Collection::find(&self.client, ObjectType::new(self.kinds, kind)).await?;
        let not_served =
            || Call::new("list", kind.qualified_resource()).invalid("they are not served");
        let found = Arc::new(found.ok_or_else(not_served)?);
        self.collections.lock().insert(kind, found.clone());
        Ok(found)
    }
}

pub(super) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

/// For what a drain can do without, as the forecast does.
pub(super) fn unless_unreadable<T: Default>(answer: Result<T, ApiError>) -> Result<T, ApiError> {
    match answer {
        Err(error) if error.is_forbidden() || error.is_lasting() => Ok(T::default()),
        answer => answer,
    }
}
