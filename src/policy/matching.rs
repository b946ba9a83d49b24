//! Which objects a policy entry is about.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::{
    Labels, Meta, ObjectId, OwnerReference, Requirement, Selector, SelectorOperator,
};

/// Ordered so that `min` is "and" and `max` is "or".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Matches {
    No,
    Undecided,
    Yes,
}

impl From<bool> for Matches {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// An object as a policy sees it.
#[derive(Debug)]
pub struct Subject<'a> {
    pub meta: &'a Meta,
    /// A workload's pod labels; any other object's own.
    pub labels: &'a Labels,
    /// None where the Namespace object is not known.
    pub namespace_labels: Option<&'a Labels>,
    /// The last of its creators that is of one of Kubernetes' own kinds.
    pub workload: Parent<'a>,
    /// The custom resource above that. A match may describe either.
    pub custom_workload: Parent<'a>,
}

/// The workload that made an object, and whose exemptions it shares.
#[derive(Debug)]
pub enum Parent<'a> {
    None,
    Known(&'a Meta),
    /// Only its kind and name are known.
    Named(ObjectId),
}

impl Parent<'_> {
    fn id<'s>(&'s self, child: &'s Meta) -> &'s ObjectId {
        match self {
            Self::None => &child.id,
            Self::Known(meta) => &meta.id,
            Self::Named(id) => id,
        }
    }

    /// Whether the child's metadata, or else its own, passes `test`.
    fn either_meta(&self, child: &Meta, test: impl Fn(&Meta) -> bool) -> Matches {
        match self {
            _ if test(child) => Matches::Yes,
            Self::None => Matches::No,
            Self::Known(meta) => test(meta).into(),
            Self::Named(_) => Matches::Undecided,
        }
    }
}

impl Subject<'_> {
    fn namespace_matches(&self, selector: &Selector) -> Matches {
        let meets = |requirement: &Requirement| match self.namespace_labels {
            Some(labels) => requirement.allows(labels.value(&requirement.key)).into(),
            None if requirement.key == Meta::NAMESPACE_NAME_LABEL => {
                requirement.allows(Some(&self.meta.id.namespace)).into()
            }
            None => Matches::Undecided,
        };
        selector.requirements().iter().map(meets).min().unwrap_or(Matches::Yes)
    }
}

/// Conditions on an object. All that are given must hold.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    namespaces: Option<Vec<Glob>>,
    except_namespaces: Option<Vec<Glob>>,
    /// The object's name; for a controller's Pod, its workload's.
    names: Option<Vec<Glob>>,
    /// The object's kind; for a controller's Pod, its workload's.
    pub(super) kinds: Option<Vec<String>>,
    annotation_keys: Option<Vec<Glob>>,
    owners: Option<Vec<OwnerKind>>,
    /// Reads a workload's pod labels, and any other object's own.
    selector: Option<PolicySelector>,
    /// Reads the labels of the object's Namespace. `serve` needs `--cluster` for it.
    namespace_selector: Option<PolicySelector>,
}

impl Match {
    pub fn reads_namespace_labels(&self) -> bool {
        self.namespace_selector.is_some()
    }

    pub fn test(&self, subject: &Subject) -> Matches {
        let answer = self.test_under(&subject.workload, subject);
        match &subject.custom_workload {
            Parent::None => answer,
            custom => answer.max(self.test_under(custom, subject)),
        }
    }

    fn test_under(&self, parent: &Parent, subject: &Subject) -> Matches {
        let id = parent.id(subject.meta);
        let plain_conditions_hold = self
            .kinds
            .as_ref()
            .is_none_or(|kinds| kinds.iter().any(|name| name == id.kind.name()))
            && self.namespaces.as_ref().is_none_or(|globs| any_glob(globs, &id.namespace))
            && self.except_namespaces.as_ref().is_none_or(|globs| !any_glob(globs, &id.namespace))
            && self.names.as_ref().is_none_or(|globs| any_glob(globs, &id.name))
            && self.selector.as_ref().is_none_or(|selector| selector.0.matches(subject.labels));
        if !plain_conditions_hold {
            return Matches::No;
        }
        let annotated = self.annotation_keys.as_ref().map(|globs| {
            parent.either_meta(subject.meta, |meta| {
                meta.annotations.keys().any(|key| any_glob(globs, key))
            })
        });
        let owned = self.owners.as_ref().map(|kinds| {
            let is_listed = |owner: &OwnerReference| kinds.iter().any(|kind| kind.describes(owner));
            parent.either_meta(subject.meta, |meta| meta.owners.iter().any(is_listed))
        });
        let in_namespace =
            self.namespace_selector.as_ref().map(|selector| subject.namespace_matches(&selector.0));
        [annotated, owned, in_namespace].into_iter().flatten().min().unwrap_or(Matches::Yes)
    }
}

/// In the policy file's own words.
impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fn list<T>(items: Option<&Vec<T>>, show: impl Fn(&T) -> String) -> Option<String> {
            items
                .map(|items| format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", ")))
        }
        let globs = |globs: &Option<Vec<Glob>>| list(globs.as_ref(), |glob| glob.0.to_string());
        let selector = |selector: &Option<PolicySelector>| {
            selector.as_ref().map(|selector| selector.0.to_string())
        };
        let conditions = [
            ("namespaces", globs(&self.namespaces)),
            ("exceptNamespaces", globs(&self.except_namespaces)),
            ("names", globs(&self.names)),
            ("kinds", list(self.kinds.as_ref(), ToString::to_string)),
            ("annotationKeys", globs(&self.annotation_keys)),
            (
                "owners",
                list(self.owners.as_ref(), |owner| format!("{}/{}", owner.group, owner.kind)),
            ),
            ("selector", selector(&self.selector)),
            ("namespaceSelector", selector(&self.namespace_selector)),
        ];
        let given =
            conditions.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}", value?)));
        write!(f, "{{{}}}", given.collect::<Vec<_>>().join(", "))
    }
}

/// A pattern in which `*` stands for any run of characters, and `?` for one.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub(super) struct Glob(#[schemars(with = "String")] WildMatch);

impl From<String> for Glob {
    fn from(pattern: String) -> Self {
        Self(WildMatch::new(&pattern))
    }
}

pub(super) fn any_glob(globs: &[Glob], text: &str) -> bool {
    globs.iter().any(|glob| glob.0.matches(text))
}

/// An owner's `group/Kind`, such as `ceph.rook.io/CephCluster`, or `/Node` in the core group.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct OwnerKind {
    group: String,
    kind: String,
}

impl OwnerKind {
    fn describes(&self, owner: &OwnerReference) -> bool {
        self.kind == owner.kind && self.group == owner.group()
    }
}

impl TryFrom<String> for OwnerKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('/') {
            Some((group, kind)) if !kind.is_empty() && !kind.contains('/') => {
                Ok(Self { group: group.to_owned(), kind: kind.to_owned() })
            }
            _ => Err(format!("`{text}` is not group/Kind, such as apps/ReplicaSet or /Node")),
        }
    }
}

/// A Kubernetes label selector.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "LabelSelector")]
struct PolicySelector(#[schemars(with = "LabelSelector")] Selector);

// Unlike the model's selector, which has to pass over fields of newer Kubernetes versions.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct LabelSelector {
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    #[serde(default)]
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: String,
    operator: SelectorOperator,
    #[serde(default)]
    values: Vec<String>,
}

impl TryFrom<LabelSelector> for PolicySelector {
    type Error = String;

    fn try_from(wire: LabelSelector) -> Result<Self, String> {
        let expressions = (wire.match_expressions.into_iter())
            .map(|Expression { key, operator, values }| Requirement::new(key, operator, values));
        Selector::new(wire.match_labels.into_iter().collect(), expressions.collect()).map(Self)
    }
}
