//! An object of any kind that is read, and the one way to decode it.

use std::sync::Arc;

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};

use super::{Autoscaler, Budget, Claim, Kind, Meta, Node, ObjectId, Service, Volume, Workload};

#[derive(Debug, Clone)]
pub enum Object {
    Workload(Arc<Workload>),
    Budget(Arc<Budget>),
    Autoscaler(Arc<Autoscaler>),
    Service(Arc<Service>),
    Claim(Arc<Claim>),
    Volume(Arc<Volume>),
    Namespace(Arc<Meta>),
    Node(Arc<Node>),
    /// One that the API server holds and the model cannot read. Only its id is known.
    Unreadable(Arc<Meta>),
}

impl Object {
    pub fn meta(&self) -> &Meta {
        match self {
            Self::Workload(object) => &object.meta,
            Self::Budget(object) => &object.meta,
            Self::Autoscaler(object) => &object.meta,
            Self::Service(object) => &object.meta,
            Self::Claim(object) => &object.meta,
            Self::Volume(object) => &object.meta,
            Self::Namespace(meta) | Self::Unreadable(meta) => meta,
            Self::Node(object) => &object.meta,
        }
    }

    pub fn meta_mut(&mut self) -> &mut Meta {
        match self {
            Self::Workload(object) => &mut Arc::make_mut(object).meta,
            Self::Budget(object) => &mut Arc::make_mut(object).meta,
            Self::Autoscaler(object) => &mut Arc::make_mut(object).meta,
            Self::Service(object) => &mut Arc::make_mut(object).meta,
            Self::Claim(object) => &mut Arc::make_mut(object).meta,
            Self::Volume(object) => &mut Arc::make_mut(object).meta,
            Self::Namespace(meta) | Self::Unreadable(meta) => Arc::make_mut(meta),
            Self::Node(object) => &mut Arc::make_mut(object).meta,
        }
    }

    pub fn id(&self) -> &ObjectId {
        &self.meta().id
    }

    pub fn as_workload(&self) -> Option<&Arc<Workload>> {
        match self {
            Self::Workload(workload) => Some(workload),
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
    is_v1beta1: bool,
}

impl ObjectType {
    pub fn identify(api_version: &str, kind: &str) -> Option<Self> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self::in_group(group, version, kind)
    }

    pub fn in_group(group: &str, version: &str, kind: &str) -> Option<Self> {
        Some(Self { kind: Kind::identify(group, kind)?, is_v1beta1: version == "v1beta1" })
    }
}

impl From<Kind> for ObjectType {
    fn from(kind: Kind) -> Self {
        Self { kind, is_v1beta1: false }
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
        let mut object = match self.kind {
            Kind::Pod
            | Kind::Deployment
            | Kind::StatefulSet
            | Kind::ReplicaSet
            | Kind::ReplicationController
            | Kind::DaemonSet
            | Kind::Job
            | Kind::CronJob
            | Kind::DeploymentConfig => Object::Workload(Workload::decode(self.kind, from)?.into()),
            Kind::PodDisruptionBudget => {
                let mut budget = Budget::deserialize(from)?;
                // `{}` selects everything in policy/v1, and nothing before it.
                budget.selector.take_if(|selector| self.is_v1beta1 && selector.is_empty());
                Object::Budget(budget.into())
            }
            Kind::HorizontalPodAutoscaler | Kind::ScaledObject => {
                Object::Autoscaler(Autoscaler::deserialize(from)?.into())
            }
            Kind::Service => Object::Service(Service::deserialize(from)?.into()),
            Kind::PersistentVolumeClaim => Object::Claim(Claim::deserialize(from)?.into()),
            Kind::PersistentVolume => Object::Volume(Volume::deserialize(from)?.into()),
            Kind::Namespace => Object::Namespace(MetadataOnly::deserialize(from)?.metadata.into()),
            Kind::Node => Object::Node(Node::deserialize(from)?.into()),
        };
        let meta = object.meta_mut();
        meta.set_kind(self.kind);
        meta.id.unnamed |= u32::from(meta.id.name.is_empty());
        if !self.kind.is_namespaced() {
            meta.id.namespace.clear();
        }
        if self.kind == Kind::Namespace {
            meta.labels.set(Meta::NAMESPACE_NAME_LABEL, meta.id.name.clone());
        }
        Ok(object)
    }
}
