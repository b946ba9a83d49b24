//! Paged lists, decoded into the slim model as they arrive.

use std::fmt;
use std::io::{BufReader, Read};
use std::sync::Arc;

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::SyncIoBridge;

use super::ApiError;
use crate::document::wire::{self, Wire};
use crate::model::{Kind, Meta, Object, ObjectId, ObjectType};

const PAGE_SIZE: u32 = 250;
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListMeta {
    pub resource_version: String,
    r#continue: String,
}

/// As RBAC spells it: `deployments.apps`.
pub(super) fn resource_name(kind: Kind) -> String {
    format!("{}.{}", kind.plural(), kind.group()).trim_end_matches('.').to_owned()
}

pub(super) fn collection(kind: Kind, namespace: Option<&str>) -> kube::core::Request {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope =
        namespace.filter(|_| kind.is_namespaced()).map(|name| format!("namespaces/{name}/"));
    let (version, plural) = (kind.api_version(), kind.plural());
    kube::core::Request::new(format!("/{root}/{version}/{}{plural}", scope.unwrap_or_default()))
}

/// Gives `Object::Unreadable` and no error, because an error could quote the object.
pub(super) fn decode(kind: Kind, raw: &RawValue) -> Object {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        metadata: Name,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Name {
        namespace: String,
        name: String,
    }
    Wire(ObjectType::from(kind)).deserialize(raw).unwrap_or_else(|_| {
        let Name { namespace, name } = Named::deserialize(raw).unwrap_or_default().metadata;
        Object::Unreadable(Arc::new(Meta::with_id(ObjectId::new(kind, &namespace, &name))))
    })
}

/// Hands over every object of a kind. Returns the version to watch from, or None where the cluster
/// does not serve an optional kind.
pub async fn list(
    client: &Client,
    kind: Kind,
    namespace: Option<&str>,
    mut receive: impl FnMut(Object),
) -> Result<Option<String>, ApiError> {
    if kind.is_optional() && !is_served(client, kind).await? {
        return Ok(None);
    }
    let resource = resource_name(kind);
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let request = (collection(kind, namespace).list(&params))
            .map_err(|error| ApiError::failed("list", &resource, error))?;
        let page = ApiError::call("list", &resource, fetch_page(client, kind, request)).await?;
        let page =
            page.ok_or_else(|| ApiError::failed("list", &resource, "the answer is no list"))?;
        page.objects.into_iter().for_each(&mut receive);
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

struct Page {
    metadata: ListMeta,
    objects: Vec<Object>,
}

/// A page can run to hundreds of megabytes, so only one object's text is in memory at a time.
/// serde reads synchronously, on a thread that ends when this future is dropped.
async fn fetch_page(
    client: &Client,
    kind: Kind,
    request: hyper::Request<Vec<u8>>,
) -> kube::Result<Option<Page>> {
    let mut body = std::pin::pin!(client.request_stream(request).await?.compat());
    let (mut sender, receiver) = tokio::io::duplex(CHUNK_BYTES);
    let reader = BufReader::with_capacity(CHUNK_BYTES, SyncIoBridge::new(receiver));
    let decoding = tokio::task::spawn_blocking(move || read_page(kind, reader));
    match tokio::io::copy_buf(&mut body, &mut sender).await {
        // A broken pipe means that the decoder has given up.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            return Err(kube::Error::ReadEvents(error));
        }
        _ => drop(sender),
    }
    Ok(decoding.await.ok().flatten())
}

fn read_page(kind: Kind, reader: impl Read) -> Option<Page> {
    serde_json::Deserializer::from_reader(reader).deserialize_map(PageOf(kind)).ok()
}

struct PageOf(Kind);

impl<'de> Visitor<'de> for PageOf {
    type Value = Page;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Page, A::Error> {
        let (mut metadata, mut objects) = (None, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "metadata" => metadata = map.next_value_seed(wire::typed())?,
                "items" => objects = map.next_value_seed(ItemsOf(self.0))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(Page {
            metadata: metadata.ok_or_else(|| serde::de::Error::missing_field("metadata"))?,
            objects,
        })
    }
}

struct ItemsOf(Kind);

impl<'de> DeserializeSeed<'de> for ItemsOf {
    type Value = Vec<Object>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Vec<Object>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ItemsOf {
    type Value = Vec<Object>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or null")
    }

    fn visit_unit<E>(self) -> Result<Vec<Object>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Object>, A::Error> {
        let mut objects = Vec::new();
        while let Some(text) = items.next_element::<Box<RawValue>>()? {
            objects.push(decode(self.0, &text));
        }
        Ok(objects)
    }
}
