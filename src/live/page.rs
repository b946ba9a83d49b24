//! One page of a list, decoded as it arrives.

use std::fmt;
use std::io::{BufReader, Read};

use kube::Client;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::SyncIoBridge;

use crate::document::wire;

const CHUNK_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListMeta {
    pub resource_version: String,
    pub r#continue: String,
}

pub(super) struct ListPage<T> {
    pub metadata: ListMeta,
    pub items: Vec<T>,
}

/// A page can run to hundreds of megabytes, so only one object's text is in memory at a time.
/// serde reads synchronously, on a thread that ends when this future is dropped.
pub(super) async fn fetch<T: Send + 'static>(
    client: &Client,
    request: hyper::Request<Vec<u8>>,
    decode: impl Fn(&RawValue) -> T + Send + 'static,
) -> kube::Result<Option<ListPage<T>>> {
    let mut body = std::pin::pin!(client.request_stream(request).await?.compat());
    let (mut sender, receiver) = tokio::io::duplex(CHUNK_BYTES);
    let reader = BufReader::with_capacity(CHUNK_BYTES, SyncIoBridge::new(receiver));
    let decoding = tokio::task::spawn_blocking(move || read_page(reader, &decode));
    match tokio::io::copy_buf(&mut body, &mut sender).await {
        // A broken pipe means that the decoder has given up.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            return Err(kube::Error::ReadEvents(error));
        }
        _ => drop(sender),
    }
    Ok(decoding.await.ok().flatten())
}

type Decode<'d, T> = &'d dyn Fn(&RawValue) -> T;

fn read_page<T>(reader: impl Read, decode: Decode<T>) -> Option<ListPage<T>> {
    serde_json::Deserializer::from_reader(reader).deserialize_map(PageOf(decode)).ok()
}

struct PageOf<'d, T>(Decode<'d, T>);

impl<'de, T> Visitor<'de> for PageOf<'_, T> {
    type Value = ListPage<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ListPage<T>, A::Error> {
        let (mut metadata, mut items) = (None, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "metadata" => metadata = map.next_value_seed(wire::typed())?,
                "items" => items = map.next_value_seed(ItemsOf(self.0))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(ListPage {
            metadata: metadata.ok_or_else(|| serde::de::Error::missing_field("metadata"))?,
            items,
        })
    }
}

struct ItemsOf<'d, T>(Decode<'d, T>);

impl<'de, T> DeserializeSeed<'de> for ItemsOf<'_, T> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Vec<T>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de, T> Visitor<'de> for ItemsOf<'_, T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or null")
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let mut objects = Vec::new();
        while let Some(text) = items.next_element::<Box<RawValue>>()? {
            objects.push(self.0(&text));
        }
        Ok(objects)
    }
}
