//! `/validate`: from a review to the write that it stands for.

use std::sync::Arc;

use serde::de::{DeserializeSeed, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::request::{Operation, Type};
use super::response::Unreviewed;
use super::write::Write;
use super::{Decision, Knowledge, Payload, Request, Route};
use crate::engine::Engine;
use crate::model::{Kind, Object, ObjectId, Workload};
use crate::policy::{Level, Policy};

pub enum Reviewed {
    Object(Object),
    Scale { replicas: u32 },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scale {
    spec: ScaleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleSpec {
    /// Left out when it is 0.
    replicas: u32,
}

impl Payload for Reviewed {
    fn decode<'de, D: Deserializer<'de>>(of: Type, from: D) -> Result<Option<Self>, D::Error> {
        Ok(match of {
            // A custom resource's schema may allow what we cannot read. Failing the call would
            // block even the write that mends it.
            Type::Known(known) if known.kind.version().is_none() => {
                Some(Self::Object(known.decode_or_name(<&RawValue>::deserialize(from)?)))
            }
            Type::Known(known) => Some(Self::Object(known.deserialize(from)?)),
            Type::Scale => Some(Self::Scale { replicas: Scale::deserialize(from)?.spec.replicas }),
            Type::Unknown => IgnoredAny::deserialize(from).map(|_| None)?,
        })
    }

    fn namespace(&self) -> &str {
        match self {
            Self::Object(object) => &object.id().namespace,
            Self::Scale { .. } => "",
        }
    }
}

impl Route for Reviewed {
    const NAME: &str = "validate";

    fn is_quick(request: &Request<Self>, knowledge: Knowledge) -> bool {
        let view = knowledge.view(&request.namespace);
        let is_quick = |version: &Self| match version {
            Self::Object(Object::Workload(workload)) => {
                workload.meta.creator_kind().is_some() || view.has_few_neighbours(workload)
            }
            _ => !matches!(knowledge, Knowledge::Current(_)),
        };
        request.object.iter().chain(&request.old_object).all(is_quick)
    }

    fn decide(request: &mut Request<Self>, policy: &Policy, knowledge: Knowledge) -> Decision {
        validate(request, policy, knowledge)
    }
}

pub(super) fn validate(
    request: &mut Request<Reviewed>,
    policy: &Policy,
    knowledge: Knowledge,
) -> Decision {
    let (new, old) = (request.object.take(), request.old_object.take());
    let Some(object) = new.and_then(|new| as_object(new, request, knowledge)) else {
        return Decision::default();
    };
    if matches!(object, Object::Unreadable(_)) {
        let unjudged = Some(Unreviewed::UnreadableObject);
        return Decision { object: Some(object.id().clone()), unjudged, ..Decision::default() };
    }
    // Its controller was judged. Pods are the exception: they are what runs.
    if object.meta().creator_kind().is_some() && object.id().kind != Kind::POD {
        return Decision::default();
    }
    let old = old.and_then(|old| as_object(old, request, knowledge));
    let write = Write {
        object: &object,
        old: old.as_ref(),
        only_resizes: matches!(request.r#type, Type::Scale)
            || matches!(object, Object::Autoscaler(_)),
        stored: knowledge.view(&object.id().namespace),
        knowledge,
        engine: Engine { policy, floor: Level::Warn },
    };
    write.decision()
}

/// A Scale becomes its cached workload at the new size.
fn as_object(of: Reviewed, request: &Request<Reviewed>, knowledge: Knowledge) -> Option<Object> {
    match of {
        Reviewed::Object(_) if !request.subresource.is_empty() => None,
        Reviewed::Object(mut object) => {
            object.default_namespace(&request.namespace);
            object.meta_mut().is_stored = request.operation != Operation::Create;
            Some(object)
        }
        Reviewed::Scale { replicas } => {
            let id = ObjectId::new(request.resource?, &request.namespace, &request.name);
            let mut workload = Workload::clone(knowledge.view(&id.namespace).workload(&id)?);
            workload.replicas = replicas.saturating_mul(workload.pods_per_scale());
            Some(Object::Workload(Arc::new(workload)))
        }
    }
}
