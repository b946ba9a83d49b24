//! `/mutate`: which writes get which patch.

use std::hash::{DefaultHasher, Hasher};

use compact_str::CompactString;
use serde::de::{DeserializeSeed, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::request::{Operation, Type};
use super::{Decision, Knowledge, Payload, Request, Route};
use crate::document::wire;
use crate::model::{Kind, Labels, Meta, Toleration};
use crate::mutation::{ShutdownFields, StoppedContainer, shutdown_delay_patch, toleration_patch};
use crate::policy::Policy;

/// Objects are mutated before they are validated, so as little as possible is read of them.
pub struct Mutable {
    meta: Meta,
    /// None where there is no pod spec to patch.
    spec: Option<PatchedSpec>,
    template: Option<TemplateSummary>,
}

struct TemplateSummary {
    labels: Labels,
    /// Of its text. The API server writes equal templates in the same way.
    digest: u64,
}

#[derive(Deserialize)]
struct WithSpec<Spec> {
    #[serde(default)]
    metadata: Meta,
    spec: Option<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PatchedSpec {
    tolerations: Vec<Toleration>,
    containers: Vec<StoppedContainer>,
    init_containers: Vec<StoppedContainer>,
    restart_policy: CompactString,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Deserialize)]
struct TemplateOnly<'a> {
    #[serde(borrow)]
    template: Option<&'a RawValue>,
}

impl Payload for Mutable {
    fn decode<'de, D: Deserializer<'de>>(of: Type, from: D) -> Result<Option<Self>, D::Error> {
        let Type::Known(known) = of else { return IgnoredAny::deserialize(from).map(|_| None) };
        let mut object = match known.kind {
            kind if kind == Kind::POD => {
                let WithSpec { metadata: meta, spec } = WithSpec::deserialize(from)?;
                Self { meta, spec, template: None }
            }
            kind if kind == Kind::DEPLOYMENT || kind == Kind::STATEFUL_SET => {
                let WithSpec { metadata: meta, spec } =
                    WithSpec::<TemplateOnly>::deserialize(from)?;
                let Some(text) = spec.and_then(|spec| spec.template) else { return Ok(None) };
                let WithSpec { metadata, spec } =
                    wire::typed().deserialize(text).map_err(Error::custom)?;
                let mut hasher = DefaultHasher::new();
                hasher.write(text.get().as_bytes());
                let template = TemplateSummary { labels: metadata.labels, digest: hasher.finish() };
                Self { meta, spec, template: Some(template) }
            }
            _ => return IgnoredAny::deserialize(from).map(|_| None),
        };
        object.meta.set_kind(known.kind, known.kinds);
        Ok(Some(object))
    }

    fn namespace(&self) -> &str {
        &self.meta.id.namespace
    }
}

impl Route for Mutable {
    const NAME: &str = "mutate";

    fn is_quick(_: &Request<Self>, _: Knowledge) -> bool {
        true
    }

    fn decide(request: &mut Request<Self>, policy: &Policy, knowledge: Knowledge) -> Decision {
        mutate(request, policy, knowledge)
    }
}

pub(super) fn mutate(
    request: &mut Request<Mutable>,
    policy: &Policy,
    knowledge: Knowledge,
) -> Decision {
    let Some(Mutable { mut meta, spec: Some(spec), template }) = request.object.take() else {
        return Decision::default();
    };
    if meta.id.namespace.is_empty() {
        meta.id.namespace.clone_from(&request.namespace);
    }
    let labels = template.as_ref().map_or(&meta.labels, |template| &template.labels);
    let subject = knowledge.last_known_view(&meta.id.namespace).subject_of(&meta, labels);
    let wanted = policy.tolerations(&subject);
    let old_template = request.old_object.as_ref().and_then(|old| old.template.as_ref());
    let path: &[&str] = match &template {
        _ if !request.subresource.is_empty() || meta.belongs_to_node() => {
            return Decision::default();
        }
        None if request.operation == Operation::Create => &["spec"],
        // Patching a template that the write leaves as it was would start a rollout.
        Some(new)
            if wanted.templates && old_template.is_none_or(|old| old.digest != new.digest) =>
        {
            &["spec", "template", "spec"]
        }
        _ => return Decision::default(),
    };
    let mut patch = toleration_patch(path, &spec.tolerations, wanted);
    // Templates stay as they are, so that GitOps sees no drift.
    if template.is_none() {
        let shutdown = ShutdownFields {
            containers: &spec.containers,
            init_containers: &spec.init_containers,
            restart_policy: &spec.restart_policy,
            grace_seconds: spec.termination_grace_period_seconds,
        };
        let seconds = policy.shutdown_delay_seconds(&subject);
        patch.0.extend(shutdown_delay_patch(&meta, &shutdown, seconds));
    }
    Decision { patch, ..Decision::default() }
}
