//! Finding a kind in the API, and listing it page by page.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::Client;
use kube::api::ListParams;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ApiError, page};
use crate::model::{Object, ObjectId, ObjectType};

pub const PAGE_SIZE: u32 = 250;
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
        let Some(group) = discover::<APIGroup>(client, kind.group()).await? else {
            return Ok(None);
        };
        for served in group.preferred_version.into_iter().chain(group.versions) {
            let resources = discover::<APIResourceList>(client, &served.group_version).await?;
            let mut resources = resources.into_iter().flat_map(|list| list.resources);
            match resources
                .find(|resource| resource.kind == kind.name() && !resource.name.contains('/'))
            {
                Some(resource) if resource.name != kind.resource() => {
                    let cause = format!(
                        "the cluster calls them {}; set that as `resource` in the policy",
                        resource.name
                    );
                    return Err(ApiError::failed("list", &kind.qualified_resource(), cause));
                }
                Some(_) => return Ok(Some(Self { object_type, version: served.version })),
                None => {}
            }
        }
        Ok(None)
    }

    pub fn request(&self, namespace: Option<&str>) -> kube::core::Request {
        let kind = self.object_type.kind;
        let root = if kind.group().is_empty() {
            "api".to_owned()
        } else {
            format!("apis/{}", kind.group())
        };
        let scope =
            namespace.filter(|_| kind.is_namespaced()).map(|name| format!("namespaces/{name}/"));
        kube::core::Request::new(format!(
            "/{root}/{}/{}{}",
            self.version,
            scope.unwrap_or_default(),
            kind.resource()
        ))
    }

    /// One object with all its fields.
    pub async fn as_json(&self, client: &Client, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        let resource = id.kind.qualified_resource();
        let params = by_name(id);
        let fetch = || async {
            let request = self
                .request(Some(&id.namespace))
                .list(&params)
                .map_err(|error| ApiError::failed("list", &resource, error))?;
            ApiError::call("list", &resource, client.request(request)).await
        };
        let mut list: Value = ApiError::retry(id.kind.version().is_none(), fetch).await?;
        let Some(mut object) = list.pointer_mut("/items/0").map(Value::take) else {
            return Ok(None);
        };
        // The items of a built-in kind's list have neither field.
        let type_fields = json!({"apiVersion": list["apiVersion"], "kind": id.kind.name()});
        json_patch::merge(&mut object, &type_fields);
        Ok(Some(object))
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
                Err(ApiError::Expired { .. }) if restarts < MOST_RESTARTS => restarts += 1,
                outcome => return outcome.map(|_| objects),
            }
        }
    }

    /// Hands over every object, and returns the version to watch from.
    pub async fn list(
        &self,
        client: &Client,
        namespace: Option<&str>,
        mut receive: impl FnMut(Object),
    ) -> Result<String, ApiError> {
        let resource = self.object_type.kind.qualified_resource();
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let fetch = || async {
                let request = (self.request(namespace).list(&params))
                    .map_err(|error| ApiError::failed("list", &resource, error))?;
                ApiError::call("list", &resource, page::fetch(client, self.object_type, request))
                    .await
            };
            let page = ApiError::retry(self.object_type.kind.version().is_none(), fetch).await?;
            let page =
                page.ok_or_else(|| ApiError::failed("list", &resource, "the answer is no list"))?;
            page.objects.into_iter().for_each(&mut receive);
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            params.continue_token = Some(page.metadata.r#continue);
        }
    }
}

/// A single object is listed too, so that `list` is the only permission needed.
pub fn by_name(id: &ObjectId) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={}", id.name))
}

async fn discover<T: DeserializeOwned>(client: &Client, api: &str) -> Result<Option<T>, ApiError> {
    let path = format!("/apis/{api}");
    let fetch = || async {
        let request = hyper::Request::get(&path)
            .body(Vec::new())
            .map_err(|error| ApiError::failed("get", &path, error))?;
        ApiError::call("get", &path, client.request(request)).await
    };
    match ApiError::retry(true, fetch).await {
        Err(ApiError::NotFound { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
