//! A kind of workload as a policy declares it. Doc comments here become the schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::{Creates, KindRow, Role, Shape, Sizing};
use super::{Kind, Kinds};

/// A custom resource that runs pods. Paths are keys joined by dots, such as `spec.replicas`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Workload")]
pub struct Declaration {
    #[schemars(regex(pattern = r"^[a-z0-9-]+(\.[a-z0-9-]+)+$"))]
    pub group: String,
    #[schemars(regex(pattern = r"^[A-Za-z0-9]+$"))]
    pub kind: String,
    /// Its plural name in URLs and RBAC. By default, the kind's regular plural in lower case.
    #[schemars(regex(pattern = r"^[a-z0-9-]+$"))]
    resource: Option<String>,
    /// The path of its number of pods, which is 1 where the field is absent.
    pub size: FieldPath,
    /// The path of a number by which the size is multiplied. Its /scale sets this one.
    pub shards: Option<FieldPath>,
    /// Whether it runs a pod on each node, as a DaemonSet does.
    #[serde(default)]
    pub on_each_node: bool,
    /// False if it controls its pods directly and has no /scale subresource.
    scale: Option<bool>,
    /// The path of its pod template, if it has a whole one.
    pub template: Option<FieldPath>,
    /// The path of a reference to another workload whose template it runs.
    pub template_ref: Option<FieldPath>,
    /// The path of its pods' labels, if they are not in the template.
    pub labels: Option<FieldPath>,
    /// Without a template: the path of each field that its operator copies to the pods.
    #[serde(default)]
    #[schemars(!default, with = "Option<BTreeMap<PodField, FieldPath>>")]
    pub pod_fields: BTreeMap<PodField, FieldPath>,
    /// Labels that its operator gives every pod. `$name` stands for the object's name.
    #[serde(default)]
    #[schemars(!default, with = "Option<BTreeMap<String, String>>")]
    pub added_labels: BTreeMap<String, String>,
    /// Labels that its pods get with values which the object does not tell.
    #[serde(default)]
    #[schemars(!default, with = "Option<Vec<String>>")]
    generated_labels: Vec<String>,
    /// The pod label whose value ends the names of the ReplicaSets that it creates.
    revision_label: Option<String>,
    /// If its operator makes a budget that always keeps one pod: the path of the switch for that,
    /// which is on where the field is absent.
    pub own_budget: Option<FieldPath>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum PodField {
    Affinity,
    Annotations,
    NodeSelector,
    TerminationGracePeriodSeconds,
    Tolerations,
    TopologySpreadConstraints,
}

impl PodField {
    /// Where it stands in a Pod.
    pub fn path(self) -> &'static str {
        match self {
            Self::Affinity => "spec.affinity",
            Self::Annotations => "metadata.annotations",
            Self::NodeSelector => "spec.nodeSelector",
            Self::TerminationGracePeriodSeconds => "spec.terminationGracePeriodSeconds",
            Self::Tolerations => "spec.tolerations",
            Self::TopologySpreadConstraints => "spec.topologySpreadConstraints",
        }
    }
}

/// Keys joined by dots, such as `spec.replicas`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = r"^\.?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$"))]
pub struct FieldPath(String);

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // kubectl and CRDs write such paths with a dot in front.
        let path = text.strip_prefix('.').unwrap_or(&text);
        let is_key = |key: &str| {
            key.parse::<usize>().is_err()
                && !key.is_empty()
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        if !path.split('.').all(is_key) {
            return Err(format!(
                "`{text}` is not a path of keys joined by dots, such as spec.replicas"
            ));
        }
        Ok(Self(path.to_owned()))
    }
}

impl FieldPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A part of an object that a declaration points to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DeclaredPart {
    Metadata,
    Size,
    Shards,
    Template,
    TemplateRef,
    Labels,
    OwnBudget,
    PodField(PodField),
}

impl Declaration {
    pub(super) fn parts(&self) -> impl Iterator<Item = (&str, DeclaredPart)> {
        let is_templates_own = |labels: &&FieldPath| {
            self.template
                .as_ref()
                .is_some_and(|template| labels.0 == format!("{}.metadata.labels", template.0))
        };
        let optional = [
            (self.shards.as_ref(), DeclaredPart::Shards),
            (self.template.as_ref(), DeclaredPart::Template),
            (self.template_ref.as_ref(), DeclaredPart::TemplateRef),
            (self.labels.as_ref().filter(|labels| !is_templates_own(labels)), DeclaredPart::Labels),
            (self.own_budget.as_ref(), DeclaredPart::OwnBudget),
        ];
        let optional = optional.into_iter().filter_map(|(path, part)| Some((path?.as_str(), part)));
        let pod_fields = self
            .pod_fields
            .iter()
            .map(|(&field, path)| (path.as_str(), DeclaredPart::PodField(field)));
        [("metadata", DeclaredPart::Metadata), (self.size.as_str(), DeclaredPart::Size)]
            .into_iter()
            .chain(optional)
            .chain(pod_fields)
    }

    /// Says why objects could not be read by it.
    pub fn validate(&self) -> Result<(), String> {
        let Self { group, kind, .. } = self;
        if Kinds::default().identify(group, kind).is_some() {
            return Err(format!("{kind} is built in, and cannot be declared"));
        }
        check_names(group, kind, &self.resource())?;
        if self.template.is_some() && !self.pod_fields.is_empty() {
            return Err("podFields is for a kind without a template".to_owned());
        }
        if self.template.is_none() && self.labels.is_none() && self.added_labels.is_empty() {
            return Err(format!(
                "no budget could select {kind}'s pods; give template, labels or addedLabels"
            ));
        }
        let paths: Vec<&str> = self.parts().map(|(path, _)| path).collect();
        for (index, outer) in paths.iter().enumerate() {
            let is_within = |inner: &str| {
                inner
                    .strip_prefix(outer)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let mut others = paths.iter().enumerate().filter(|&(other, _)| other != index);
            if let Some((_, inner)) = others.find(|(_, inner)| is_within(inner)) {
                return Err(format!(
                    "the path {inner} lies within {outer}, which is read as a whole"
                ));
            }
        }
        Ok(())
    }

    fn resource(&self) -> String {
        self.resource.clone().unwrap_or_else(|| plural_of(&self.kind))
    }

    pub(super) fn to_kind(&'static self) -> Kind {
        let generated =
            self.generated_labels.iter().chain(&self.revision_label).map(String::as_str);
        let shape = Shape {
            sizing: if self.on_each_node { Sizing::OnEachNode } else { Sizing::Replicas },
            size_path: self.size.as_str(),
            template_path: self.template.as_ref().map(FieldPath::as_str),
            has_scale: self.scale.unwrap_or(!self.on_each_node),
            creates: Creates::AnyButJobs,
            revision_label: self.revision_label.as_deref(),
            generated_labels: Vec::from_iter(generated).leak(),
            declaration: Some(self),
        };
        Kind(Box::leak(Box::new(KindRow {
            group: &self.group,
            version: None,
            name: &self.kind,
            resource: self.resource().leak(),
            role: Role::Workload(shape),
        })))
    }
}

/// These go into URLs, metric labels and commands to paste.
pub fn check_names(group: &str, kind: &str, resource: &str) -> Result<(), String> {
    let is_name = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
    };
    if group.contains('.') && [group, kind, resource].into_iter().all(is_name) {
        return Ok(());
    }
    Err("expected a group such as example.com, without a version, and a kind such as Widget".into())
}

/// The chart derives the same name.
pub fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    let ends_in_vowel = |stem: &&str| stem.ends_with(['a', 'e', 'i', 'o', 'u']);
    let takes_es = ["s", "x", "ch", "sh"].iter().any(|ending| singular.ends_with(ending));
    match singular.strip_suffix('y').filter(|stem| !ends_in_vowel(stem)) {
        Some(stem) => format!("{stem}ies"),
        None if takes_es => format!("{singular}es"),
        None => format!("{singular}s"),
    }
}
