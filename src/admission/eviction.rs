//! `/evict`: the review of an Eviction, and its answer.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::lines::{DENIAL_CHARS, WARNING_CHARS};
use super::request::Type;
use super::response::{ResponseJson, StatusJson};
use super::{Payload, Request};
use crate::text::{clip, plain};

/// The same in `policy/v1` and `policy/v1beta1`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EvictionBody {
    delete_options: DeleteOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Vec<IgnoredAny>,
    preconditions: Preconditions,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

pub enum EvictionAnswer {
    /// Perhaps with a warning.
    Allow(Option<String>),
    /// Drainers take it as they take a budget's refusal, and ask again.
    NotYet(String),
}

impl Payload for EvictionBody {
    fn decode<'de, D: Deserializer<'de>>(_: Type, from: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(from).map(Some)
    }

    fn namespace(&self) -> &str {
        ""
    }
}

impl Request<EvictionBody> {
    /// None unless a pod is really to be evicted. kubectl asks for a dry run only in the object.
    pub fn real_eviction(&self) -> Option<Preconditions> {
        let options = &self.object.as_ref()?.delete_options;
        let is_real =
            self.subresource == "eviction" && !self.is_dry_run && options.dry_run.is_empty();
        is_real.then(|| options.preconditions.clone())
    }

    pub fn answer(&self, answer: EvictionAnswer) -> serde_json::Result<Vec<u8>> {
        let mut response = ResponseJson { uid: &self.uid, ..ResponseJson::default() };
        match answer {
            EvictionAnswer::Allow(warning) => {
                response.allowed = true;
                response.warnings.extend(warning.map(|text| clip(&plain(&text), WARNING_CHARS)));
            }
            // It has no Retry-After, on which client-go would repeat the call without its caller.
            EvictionAnswer::NotYet(text) => {
                let message = clip(&plain(&text), DENIAL_CHARS);
                response.status =
                    Some(StatusJson { code: 429, reason: "TooManyRequests", message });
            }
        }
        response.into_review()
    }
}
