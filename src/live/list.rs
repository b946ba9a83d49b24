//! Paged lists, decoded straight into the slim model.

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::DeserializeSeed;
use serde_json::value::RawValue;

use super::ApiError;
use crate::model::{Kind, Meta, Object, ObjectId, ObjectType};

/// A page is in memory twice while it is read, and objects run to tens of kilobytes.
const PAGE_SIZE: u32 = 250;

/// An object that the API server holds and the model cannot read. It quotes nothing of it.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {id}: a field has a value that is not valid")]
pub struct Unreadable {
    pub id: Box<ObjectId>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageMeta {
    pub resource_version: String,
    r#continue: String,
}

/// As RBAC spells it: `deployments.apps`.
pub(super) fn resource_name(kind: Kind) -> String {
    format!("{}.{}", kind.plural(), kind.group()).trim_end_matches('.').to_owned()
}

pub(super) fn collection(kind: Kind, namespace: Option<&str>) -> kube::core::Request {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope = namespace.filter(|_| kind.is_namespaced()).map(|own| format!("namespaces/{own}/"));
    let (version, plural) = (kind.api_version(), kind.plural());
    kube::core::Request::new(format!("/{root}/{version}/{}{plural}", scope.unwrap_or_default()))
}

pub(super) fn decode(kind: Kind, raw: &RawValue) -> Result<Object, Unreadable> {
    #[derive(Default, Deserialize)]
    struct Named {
        metadata: Meta,
    }
    ObjectType::from(kind).deserialize(raw).map_err(|_| {
        let id = Named::deserialize(raw).unwrap_or_default().metadata.id;
        Unreadable { id: Box::new(ObjectId { kind, ..id }) }
    })
}

/// Hands over every object of a kind. Returns the version to watch from, or None where the cluster
/// does not serve an optional kind.
pub async fn list(
    client: &Client,
    kind: Kind,
    namespace: Option<&str>,
    mut receive: impl FnMut(Result<Object, Unreadable>),
) -> Result<Option<String>, ApiError> {
    if kind.is_optional() && !is_served(client, kind).await? {
        return Ok(None);
    }
    let resource = resource_name(kind);
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let request = (collection(kind, namespace).list(&params))
            .map_err(|error| ApiError::failed("list", &resource, error))?;
        let text = ApiError::call("list", &resource, client.request_text(request)).await?;
        let page: Page = (serde_json::from_str(&text))
            .map_err(|_| ApiError::failed("list", &resource, "the answer is no list"))?;
        page.items.into_iter().flatten().for_each(|raw| receive(decode(kind, raw)));
        if page.metadata.r#continue.is_empty() {
            return Ok(Some(page.metadata.resource_version));
        }
        params.continue_token = Some(page.metadata.r#continue);
    }
}

/// Asks discovery, because without a permission even an API that does not exist is forbidden.
async fn is_served(client: &Client, kind: Kind) -> Result<bool, ApiError> {
    let discovery = client.list_api_group_resources(kind.api_version());
    match ApiError::call("get", &format!("/apis/{}", kind.api_version()), discovery).await {
        Ok(group) => Ok(group.resources.iter().any(|resource| resource.name == kind.plural())),
        Err(ApiError::NotFound { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}
