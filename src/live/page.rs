//! One page of a list, decoded into the slim model as it arrives.

use std::fmt;
use std::io::{BufReader, Read};

use kube::Client;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::SyncIoBridge;

use crate::document::wire;
use crate::model::{Object, ObjectType};

const CHUNK_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListMeta {
    pub resource_version: String,
    pub r#continue: String,
}

pub(super) struct Page {
    pub metadata: ListMeta,
    pub objects: Vec<Object>,
}

/// A page can run to hundreds of megabytes, so only one object's text is in memory at a time.
/// serde reads synchronously, on a thread that ends when this future is dropped.
pub(super) async fn fetch(
    client: &Client,
    object_type: ObjectType,
    request: hyper::Request<Vec<u8>>,
) -> kube::Result<Option<Page>> {
    let mut body = std::pin::pin!(client.request_stream(request).await?.compat());
    let (mut sender, receiver) = tokio::io::duplex(CHUNK_BYTES);
    let reader = BufReader::with_capacity(CHUNK_BYTES, SyncIoBridge::new(receiver));
    let decoding = tokio::task::spawn_blocking(move || read_page(object_type, reader));
    match tokio::io::copy_buf(&mut body, &mut sender).await {
        // A broken pipe means that the decoder has given up.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            return Err(kube::Error::ReadEvents(error));
        }
        _ => drop(sender),
    }
    Ok(decoding.await.ok().flatten())
}

fn read_page(object_type: ObjectType, reader: impl Read) -> Option<Page> {
    serde_json::Deserializer::from_reader(reader).deserialize_map(PageOf(object_type)).ok()
}

struct PageOf(ObjectType);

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

struct ItemsOf(ObjectType);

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
            objects.push(self.0.decode_or_name(&text));
        }
        Ok(objects)
    }
}
