//! An object of any kind that is read, and the one way to decode it.

use std::sync::Arc;

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{
    AdmissionPolicy, Autoscaler, Budget, Claim, CsiNode, DeviceClaim, DeviceClass, Ingress, Kind,
    Kinds, LimitRange, Meta, NetworkPolicy, Node, ObjectId, OperatorState, Quota, ResourceSlice,
    Revision, Role, Service, VerticalAutoscaler, Volume, WebhookConfiguration, Workload,
    core_workload, custom_workload,
};
use crate::document::wire::Wire;

/// A type that an `Object` can hold.
pub trait Variant {
    fn of(object: &Object) -> Option<&Self>;
}

/// Each of these types has a field `meta`.
macro_rules! objects {
    ($($variant:ident($type:ty),)*) => {
        #[derive(Debug, Clone)]
        pub enum Object {
            $($variant(Arc<$type>),)*
            /// One of which only the metadata matters, such as a Namespace.
            Metadata(Arc<Meta>),
            /// One that the API server holds and the model cannot read. Only its id is known.
            Unreadable(Arc<Meta>),
        }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$variant(object) => &object.meta,)*
                    Self::Metadata(meta) | Self::Unreadable(meta) => meta,
                }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self {
                    $(Self::$variant(object) => &mut Arc::make_mut(object).meta,)*
                    Self::Metadata(meta) | Self::Unreadable(meta) => Arc::make_mut(meta),
                }
            }
        }

        $(impl Variant for $type {
            fn of(object: &Object) -> Option<&Self> {
                if let Object::$variant(inner) = object { Some(inner) } else { None }
            }
        })*
    };
}

objects! {
    Workload(Workload),
    Budget(Budget),
    Autoscaler(Autoscaler),
    Revision(Revision),
    Service(Service),
    NetworkPolicy(NetworkPolicy),
    Claim(Claim),
    Volume(Volume),
    Node(Node),
    CsiNode(CsiNode),
    Webhooks(WebhookConfiguration),
    AdmissionPolicy(AdmissionPolicy),
    Quota(Quota),
    LimitRange(LimitRange),
    Ingress(Ingress),
    VerticalAutoscaler(VerticalAutoscaler),
    DeviceClass(DeviceClass),
    ResourceSlice(ResourceSlice),
    DeviceClaim(DeviceClaim),
    OperatorState(OperatorState),
}

impl Object {
    pub fn id(&self) -> &ObjectId {
        &self.meta().id
    }

    pub fn as_workload(&self) -> Option<&Arc<Workload>> {
        match self {
            Self::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    pub fn as_budget(&self) -> Option<&Arc<Budget>> {
        match self {
            Self::Budget(budget) => Some(budget),
            _ => None,
        }
    }

    /// An autoscaler's target, or the workload whose template a workload borrows.
    pub fn referenced_workload(&self) -> Option<ObjectId> {
        match self {
            Self::Autoscaler(autoscaler) => autoscaler.target(),
            Self::Workload(workload) => workload.template_ref()?.id_in(&workload.meta.id.namespace),
            _ => None,
        }
    }

    /// Puts an object that names no namespace into this one.
    pub fn default_namespace(&mut self, namespace: &str) {
        let id = &mut self.meta_mut().id;
        if id.namespace.is_empty() && id.kind.is_namespaced() {
            id.namespace = namespace.to_owned();
        }
    }
}

/// A kind at an API version. As a seed, it decodes an object of that type.
#[derive(Debug, Clone, Copy)]
pub struct ObjectType {
    pub kind: Kind,
    /// For the kinds of the owners and targets that the object names.
    pub kinds: Kinds,
    is_v1beta1: bool,
}

impl ObjectType {
    pub fn new(kinds: Kinds, kind: Kind) -> Self {
        Self { kind, kinds, is_v1beta1: false }
    }

    pub fn identify(kinds: Kinds, api_version: &str, kind: &str) -> Option<Self> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self::in_group(kinds, group, version, kind)
    }

    pub fn in_group(kinds: Kinds, group: &str, version: &str, kind: &str) -> Option<Self> {
        Some(Self { kind: kinds.identify(group, kind)?, kinds, is_v1beta1: version == "v1beta1" })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataOnly {
    metadata: Meta,
}

impl<'de> DeserializeSeed<'de> for ObjectType {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Object, D::Error> {
        let mut object = match self.kind.role() {
            Role::Workload(shape) => Object::Workload(Arc::new(match shape.declaration {
                None => core_workload::decode(self.kind, from)?,
                Some(declaration) => custom_workload::decode(declaration, self.kinds, from)?,
            })),
            Role::Budget => {
                let mut budget = Budget::deserialize(from)?;
                // `{}` selects everything in policy/v1, and nothing before it.
                budget.selector.take_if(|selector| self.is_v1beta1 && selector.is_empty());
                Object::Budget(budget.into())
            }
            Role::Autoscaler => {
                let mut autoscaler = Autoscaler::deserialize(from)?;
                autoscaler.resolve_target(self.kinds);
                Object::Autoscaler(autoscaler.into())
            }
            Role::Revision => Object::Revision(Revision::deserialize(from)?.into()),
            Role::Service => Object::Service(Service::deserialize(from)?.into()),
            Role::NetworkPolicy => Object::NetworkPolicy(NetworkPolicy::deserialize(from)?.into()),
            Role::Claim => Object::Claim(Claim::deserialize(from)?.into()),
            Role::Volume => Object::Volume(Volume::deserialize(from)?.into()),
            Role::Namespace | Role::ServiceAccount | Role::PriorityClass => {
                Object::Metadata(MetadataOnly::deserialize(from)?.metadata.into())
            }
            Role::Node => Object::Node(Node::deserialize(from)?.into()),
            Role::CsiNode => Object::CsiNode(CsiNode::deserialize(from)?.into()),
            Role::Webhooks => Object::Webhooks(WebhookConfiguration::deserialize(from)?.into()),
            Role::AdmissionPolicy => {
                Object::AdmissionPolicy(AdmissionPolicy::deserialize(from)?.into())
            }
            Role::Quota => Object::Quota(Quota::deserialize(from)?.into()),
            Role::LimitRange => Object::LimitRange(LimitRange::deserialize(from)?.into()),
            Role::Ingress => Object::Ingress(Ingress::deserialize(from)?.into()),
            Role::VerticalAutoscaler => {
                let autoscaler = VerticalAutoscaler::deserialize(from)?.resolved(self.kinds);
                Object::VerticalAutoscaler(autoscaler.into())
            }
            Role::DeviceClass => Object::DeviceClass(DeviceClass::deserialize(from)?.into()),
            Role::ResourceSlice => Object::ResourceSlice(ResourceSlice::deserialize(from)?.into()),
            Role::DeviceClaim => Object::DeviceClaim(DeviceClaim::deserialize(from)?.into()),
            Role::OperatorState(paths) => {
                Object::OperatorState(OperatorState::decode(paths, from)?.into())
            }
        };
        let meta = object.meta_mut();
        meta.set_kind(self.kind, self.kinds);
        meta.id.unnamed |= u32::from(meta.id.name.is_empty());
        if !self.kind.is_namespaced() {
            meta.id.namespace.clear();
        }
        if self.kind == Kind::NAMESPACE {
            meta.labels.set(Meta::NAMESPACE_NAME_LABEL, meta.id.name.clone());
        }
        Ok(object)
    }
}

impl ObjectType {
    /// For what an API server has accepted. Gives `Object::Unreadable` and no error, because an
    /// error could quote the object.
    pub fn decode_or_name(self, raw: &RawValue) -> Object {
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
        Wire(self).deserialize(raw).unwrap_or_else(|_| {
            let Name { namespace, name } = Named::deserialize(raw).unwrap_or_default().metadata;
            Object::Unreadable(Arc::new(Meta::with_id(ObjectId::new(self.kind, &namespace, &name))))
        })
    }
}
