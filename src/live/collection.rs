//! Finding a kind in the API, and listing it page by page.

use kube::Client;
use kube::api::ListParams;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{ApiError, Call};
use crate::model::{Object, ObjectId, ObjectType};

const MOST_RESTARTS: usize = 3;

/// Where the cluster serves a kind.
pub struct Collection {
    pub(super) object_type: ObjectType,
    version: String,
}

impl Collection {
    /// None where the cluster does not serve the kind. It asks discovery, because without a
    /// permission even an API that does not exist is forbidden.
    pub async fn find(client: &Client, object_type: ObjectType) -> Result<Option<Self>, ApiError> {
        let kind = object_type.kind;
        if let Some(version) = kind.version() {
            return Ok(Some(Self { object_type, version: version.to_owned() }));
        }
        let discover = || async {
            match kube::discovery::group(client, kind.group()).await {
                Err(kube::Error::Discovery(_)) => Ok(None),
                group => group.map(Some),
            }
        };
        let call = Call::new("get", format!("/apis/{}", kind.group())).of_add_on(true);
        let Some(group) = call.repeat(discover).await? else { return Ok(None) };
        let served =
            group.recommended_resources().into_iter().chain(group.resources_by_stability());
        match served.map(|(resource, _)| resource).find(|it| it.kind == kind.name()) {
            Some(resource) if resource.plural != kind.resource() => {
                let cause = format!(
                    "the cluster calls them {}; set that as `resource` in the policy",
                    resource.plural
                );
                Err(Call::new("list", kind.qualified_resource()).invalid(cause))
            }
            resource => Ok(resource.map(|it| Self { object_type, version: it.version })),
        }
    }

    fn api_version(&self) -> String {
        match self.object_type.kind.group() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    pub fn call(&self, verb: &'static str) -> Call {
        let kind = self.object_type.kind;
        Call::new(verb, kind.qualified_resource()).of_add_on(kind.version().is_none())
    }

    pub fn request(&self, namespace: Option<&str>) -> kube::core::Request {
        let kind = self.object_type.kind;
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        let scope =
            namespace.filter(|_| kind.is_namespaced()).map(|name| format!("namespaces/{name}/"));
        kube::core::Request::new(format!(
            "/{root}/{}/{}{}",
            self.api_version(),
            scope.unwrap_or_default(),
            kind.resource()
        ))
    }

    /// One object with all its fields.
    pub async fn as_json(&self, client: &Client, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        let (query, mut found) = ((self.request(Some(&id.namespace)), by_name(id)), None);
        let decode = |raw: &RawValue| serde_json::from_str::<Value>(raw.get()).ok();
        self.call("list").list(client, query, decode, |object| found = object).await?;
        // The items of a built-in kind's list have neither field.
        let type_fields = json!({"apiVersion": self.api_version(), "kind": id.kind.name()});
        found.iter_mut().for_each(|object| json_patch::merge(object, &type_fields));
        Ok(found)
    }

    /// All objects as of one moment. A list that takes longer than the API server keeps its version
    /// is started again.
    pub async fn list_whole(
        &self,
        client: &Client,
        namespace: Option<&str>,
        on_object: impl Fn(),
    ) -> Result<Vec<Object>, ApiError> {
        let mut restarts = 0;
        loop {
            let mut objects = Vec::new();
            let receive = |object| {
                on_object();
                objects.push(object);
            };
            match self.list(client, namespace, receive).await {
                Err(error) if error.is_expired() && restarts < MOST_RESTARTS => restarts += 1,
                outcome => return outcome.map(|_| objects),
            }
        }
    }

    /// Hands over every object, and returns the version to watch from.
    pub async fn list(
        &self,
        client: &Client,
        namespace: Option<&str>,
        receive: impl FnMut(Object),
    ) -> Result<String, ApiError> {
        let object_type = self.object_type;
        let query = (self.request(namespace), ListParams::default());
        self.call("list")
            .list(client, query, move |raw| object_type.decode_or_name(raw), receive)
            .await
    }
}

/// A single object is listed too, so that `list` is the only permission needed.
pub fn by_name(id: &ObjectId) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={}", id.name))
}
