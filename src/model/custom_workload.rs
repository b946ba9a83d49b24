//! Decodes a custom resource by the paths in its declaration, in one pass.

use std::fmt;

use compact_str::CompactString;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::core_workload::Template;
use super::declaration::{DeclaredPart, PodField};
use super::workload::Custom;
use super::{Declaration, Kinds, Labels, Meta, PodSpec, Reference, Workload};

#[derive(Default)]
struct DeclaredFields {
    meta: Meta,
    size: Option<u32>,
    shards: Option<u32>,
    template: Template,
    template_ref: Option<Reference>,
    labels: Labels,
    own_budget: Option<bool>,
    pod_fields: Template,
}

pub(super) fn decode<'de, D: Deserializer<'de>>(
    declaration: &Declaration,
    kinds: Kinds,
    from: D,
) -> Result<Workload, D::Error> {
    let mut parts = DeclaredFields::default();
    Paths { ahead: declaration.parts().collect(), found: &mut parts }.deserialize(from)?;

    let Template { mut metadata, spec } = match declaration.template {
        Some(_) => parts.template,
        // Operators give their pods probes, which no field here shows.
        None => Template {
            spec: PodSpec { delays_readiness: true, ..parts.pod_fields.spec },
            ..parts.pod_fields
        },
    };
    let template_ref = parts.template_ref.filter(|_| metadata.labels.is_empty());
    let added = declaration
        .added_labels
        .iter()
        .map(|(key, value)| (key.into(), value.replace("$name", &parts.meta.id.name)));
    metadata.labels = metadata.labels.into_iter().chain(parts.labels).chain(added).collect();

    let is_counted_by_nodes = parts.size.is_none() && declaration.on_each_node;
    let size = parts.size.unwrap_or(u32::from(!is_counted_by_nodes));
    let custom = Custom {
        replicas_per_shard: declaration.shards.as_ref().map(|_| size),
        template_ref: template_ref.map(|reference| reference.resolved(kinds)),
        has_own_budget: declaration.own_budget.is_some() && parts.own_budget != Some(false),
    };
    Ok(Workload {
        meta: parts.meta,
        spec,
        template: Some(metadata),
        replicas: size.saturating_mul(parts.shards.unwrap_or(1).max(1)),
        omits_replicas: parts.size.is_none(),
        custom: Some(Box::new(custom)),
        ..Workload::default()
    })
}

/// Reads one map. `ahead` is what is left of each path that leads through it.
struct Paths<'a> {
    ahead: Vec<(&'a str, DeclaredPart)>,
    found: &'a mut DeclaredFields,
}

impl<'de> DeserializeSeed<'de> for Paths<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Paths<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<CompactString>()? {
            if let Some(&(_, part)) =
                self.ahead.iter().find(|(path, _)| *path == key && !key.contains('.'))
            {
                self.found.read(part, &mut map)?;
                continue;
            }
            let deeper = self.ahead.iter().filter_map(|&(path, part)| {
                let (first, rest) = path.split_once('.')?;
                (first == key).then_some((rest, part))
            });
            let ahead: Vec<_> = deeper.collect();
            if ahead.is_empty() {
                map.next_value::<IgnoredAny>()?;
            } else {
                map.next_value_seed(Paths { ahead, found: self.found })?;
            }
        }
        Ok(())
    }
}

impl DeclaredFields {
    fn read<'de, A: MapAccess<'de>>(
        &mut self,
        part: DeclaredPart,
        map: &mut A,
    ) -> Result<(), A::Error> {
        let Template { metadata, spec } = &mut self.pod_fields;
        match part {
            DeclaredPart::Metadata => self.meta = map.next_value()?,
            DeclaredPart::Size => self.size = map.next_value()?,
            DeclaredPart::Shards => self.shards = map.next_value()?,
            DeclaredPart::Template => self.template = map.next_value()?,
            DeclaredPart::TemplateRef => self.template_ref = map.next_value()?,
            DeclaredPart::Labels => self.labels = map.next_value()?,
            DeclaredPart::OwnBudget => self.own_budget = map.next_value()?,
            DeclaredPart::PodField(PodField::Affinity) => spec.affinity = map.next_value()?,
            DeclaredPart::PodField(PodField::Annotations) => {
                metadata.annotations = map.next_value()?
            }
            DeclaredPart::PodField(PodField::NodeSelector) => {
                spec.node_selector = map.next_value()?
            }
            DeclaredPart::PodField(PodField::TerminationGracePeriodSeconds) => {
                spec.grace_seconds = map.next_value::<Option<_>>()?.unwrap_or(spec.grace_seconds);
            }
            DeclaredPart::PodField(PodField::Tolerations) => {
                spec.tolerations = map.next_value::<Option<_>>()?.unwrap_or_default();
            }
            DeclaredPart::PodField(PodField::TopologySpreadConstraints) => {
                spec.spread = map.next_value::<Option<_>>()?.unwrap_or_default();
            }
        }
        Ok(())
    }
}
