//! Decodes an AdmissionReview in one pass.

use std::fmt;
use std::marker::PhantomData;

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;
use strum::IntoStaticStr;

use super::response::API_VERSION;
use super::{Decision, Knowledge};
use crate::document::wire::{self, Wire};
use crate::model::{Kind, Kinds, ObjectType};
use crate::policy::Policy;

/// The form in which a route wants the objects under review.
pub trait Payload: Sized + 'static {
    /// None for a type that the route leaves alone.
    fn decode<'de, D: Deserializer<'de>>(of: Type, from: D) -> Result<Option<Self>, D::Error>;

    /// Empty if the object names none.
    fn namespace(&self) -> &str;
}

/// A payload that is judged without a call to the API server.
pub trait Route: Payload {
    const NAME: &str;

    /// Whether `decide` will read only a few cached objects.
    fn is_quick(request: &Request<Self>, knowledge: Knowledge) -> bool;

    fn decide(request: &mut Request<Self>, policy: &Policy, knowledge: Knowledge) -> Decision;
}

#[derive(Debug, Clone, Copy)]
pub enum Type {
    Known(ObjectType),
    Scale,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

pub struct Request<T> {
    pub uid: String,
    pub r#type: Type,
    pub operation: Operation,
    /// For a Scale, the kind of the workload behind it.
    pub resource: Option<Kind>,
    pub subresource: String,
    /// The object's, where the request names none.
    pub namespace: String,
    pub name: String,
    pub user: String,
    pub is_dry_run: bool,
    pub object: Option<T>,
    pub old_object: Option<T>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error("the body is not valid UTF-8")]
    Encoding,
    #[error("the body is not valid JSON: {0}")]
    Syntax(serde_json::Error),
    #[error("the body is no valid AdmissionReview: {0}")]
    Shape(serde_json::Error),
    #[error("the object holds too many values")]
    TooManyValues,
    #[error("expected an AdmissionReview of admission.k8s.io/v1")]
    NotAReview,
}

impl BadRequest {
    /// The cause without the decoder's message, which may quote the object.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Encoding | Self::Syntax(_) => "invalid JSON",
            Self::Shape(_) | Self::NotAReview => "invalid AdmissionReview",
            Self::TooManyValues => "too many values",
        }
    }
}

impl Type {
    /// From a fixed set, so that it can label a metric.
    pub fn name(self) -> &'static str {
        match self {
            Self::Known(known) => known.kind.name(),
            Self::Scale => "Scale",
            Self::Unknown => "Other",
        }
    }
}

impl<T: Payload> Request<T> {
    pub fn parse(body: &[u8], kinds: Kinds) -> Result<Self, BadRequest> {
        // Checking the whole body at once is faster than checking each string.
        let text = str::from_utf8(body).map_err(|_| BadRequest::Encoding)?;
        let mut json = serde_json::Deserializer::from_str(text);
        let review = json.deserialize_map(EnvelopeVisitor(RequestVisitor(kinds, PhantomData)));
        let review = review.and_then(|review| json.end().map(|()| review)).map_err(|error| {
            match error.classify() {
                Category::Data if wire::has_too_many_values(&error) => BadRequest::TooManyValues,
                Category::Data => BadRequest::Shape(error),
                _ => BadRequest::Syntax(error),
            }
        })?;
        let is_review = review.api_version == API_VERSION && review.kind == "AdmissionReview";
        is_review.then_some(review.request).ok_or(BadRequest::NotAReview)
    }
}

struct Envelope<T> {
    api_version: CompactString,
    kind: CompactString,
    request: Request<T>,
}

struct EnvelopeVisitor<T>(RequestVisitor<T>);

impl<'de, T: Payload> Visitor<'de> for EnvelopeVisitor<T> {
    type Value = Envelope<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an AdmissionReview")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Envelope<T>, A::Error> {
        let (mut api_version, mut kind, mut request) = Default::default();
        while let Some(key) = map.next_key::<CompactString>()? {
            match key.as_str() {
                "apiVersion" => api_version = map.next_value()?,
                "kind" => kind = map.next_value()?,
                "request" => request = Some(map.next_value_seed(&self.0)?),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(Envelope {
            api_version,
            kind,
            request: request.ok_or_else(|| Error::missing_field("request"))?,
        })
    }
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: CompactString,
    #[serde(default)]
    version: CompactString,
    kind: CompactString,
}

impl Type {
    fn identify(kinds: Kinds, GroupVersionKind { group, version, kind }: GroupVersionKind) -> Self {
        match ObjectType::in_group(kinds, &group, &version, &kind) {
            Some(known) => Self::Known(known),
            // OpenShift still serves a DeploymentConfig's Scale from `extensions`.
            None if kind == "Scale" && matches!(&*group, "autoscaling" | "extensions") => {
                Self::Scale
            }
            None => Self::Unknown,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupResource {
    group: CompactString,
    resource: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: String,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum RequestField {
    Uid,
    Kind,
    Operation,
    Resource,
    SubResource,
    Namespace,
    Name,
    UserInfo,
    DryRun,
    Object,
    OldObject,
    #[serde(other)]
    Other,
}

/// An object's place in the request. The API server sends `kind` first, so that the object can be
/// decoded as it is read; from any other client it may have to wait.
enum Slot<'de, T> {
    Null,
    Decoded(Option<T>),
    Waiting(&'de RawValue),
}

impl<'de, T: Payload> Slot<'de, T> {
    fn read<A: MapAccess<'de>>(map: &mut A, of: Option<Type>) -> Result<Self, A::Error> {
        match of {
            Some(of) => map.next_value_seed(Wire(Typed(of, PhantomData))),
            None => Ok(map.next_value::<Option<&RawValue>>()?.map_or(Self::Null, Self::Waiting)),
        }
    }

    fn finish<E: Error>(self, of: Type) -> Result<Option<T>, E> {
        match self {
            Self::Null => Ok(None),
            Self::Decoded(object) => Ok(object),
            Self::Waiting(raw) => {
                Wire(Typed(of, PhantomData)).deserialize(raw).map_err(E::custom)?.finish(of)
            }
        }
    }
}

struct Typed<T>(Type, PhantomData<T>);

impl<'de, T: Payload> DeserializeSeed<'de> for Typed<T> {
    type Value = Slot<'de, T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de, T: Payload> Visitor<'de> for Typed<T> {
    type Value = Slot<'de, T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or null")
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Slot::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        T::decode(self.0, from).map(Slot::Decoded)
    }
}

struct RequestVisitor<T>(Kinds, PhantomData<T>);

impl<'de, T: Payload> DeserializeSeed<'de> for &RequestVisitor<T> {
    type Value = Request<T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Request<T>, D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de, T: Payload> Visitor<'de> for &RequestVisitor<T> {
    type Value = Request<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a `request` object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Request<T>, A::Error> {
        let [mut uid, mut subresource, mut namespace, mut name] = [const { None::<String> }; 4];
        let (mut r#type, mut operation, mut dry_run) = (None, None, None);
        let (mut resource, mut user) = (None::<GroupResource>, None::<UserInfo>);
        let (mut object, mut old_object) = (Slot::<T>::Null, Slot::<T>::Null);
        while let Some(field) = map.next_key()? {
            match field {
                RequestField::Uid => uid = map.next_value()?,
                RequestField::Kind => {
                    let named: Option<GroupVersionKind> = map.next_value_seed(wire::typed())?;
                    r#type = named.map(|named| Type::identify(self.0, named));
                }
                RequestField::Operation => operation = map.next_value()?,
                RequestField::Resource => resource = map.next_value_seed(wire::typed())?,
                RequestField::SubResource => subresource = map.next_value()?,
                RequestField::Namespace => namespace = map.next_value()?,
                RequestField::Name => name = map.next_value()?,
                RequestField::UserInfo => user = map.next_value_seed(wire::typed())?,
                RequestField::DryRun => dry_run = map.next_value()?,
                RequestField::Object => object = Slot::read(&mut map, r#type)?,
                RequestField::OldObject => old_object = Slot::read(&mut map, r#type)?,
                RequestField::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let uid = uid.filter(|uid| !uid.is_empty()).ok_or_else(|| Error::missing_field("uid"))?;
        let r#type = r#type.ok_or_else(|| Error::missing_field("kind"))?;
        let operation = operation.ok_or_else(|| Error::missing_field("operation"))?;
        let is_write = matches!(operation, Operation::Create | Operation::Update);
        if is_write && matches!(object, Slot::Null) && !matches!(r#type, Type::Unknown) {
            return Err(Error::missing_field("object"));
        }
        let object: Option<T> = object.finish(r#type)?.filter(|_| is_write);
        let namespace = namespace
            .filter(|name| !name.is_empty())
            .or_else(|| Some(object.as_ref()?.namespace().to_owned()));
        Ok(Request {
            uid,
            r#type,
            operation,
            resource: resource.and_then(|named| self.0.served_as(&named.group, &named.resource)),
            subresource: subresource.unwrap_or_default(),
            namespace: namespace.unwrap_or_default(),
            name: name.unwrap_or_default(),
            user: user.unwrap_or_default().username,
            is_dry_run: dry_run.unwrap_or_default(),
            object,
            old_object: old_object.finish(r#type)?,
        })
    }
}
