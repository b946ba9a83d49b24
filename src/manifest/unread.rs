//! Objects that no rule reads, although they lead to pods or were meant to.

use super::Origin;
use super::documents::Item;
use crate::document::Tree;
use crate::model::{Kinds, ObjectName, group_of};

const CHART_ELSEWHERE: &str =
    "its chart is rendered in the cluster; check that chart with these values";
const NAME_ITS_DIRECTORY: &str = "check its directory, so that it is rendered";
const NOT_FOLLOWED: &str = "what it deploys was not rendered";

/// The groups and kinds with which Argo CD and Flux deploy other objects.
const DEPLOYERS: [(&str, &str); 4] = [
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
];

/// The group, the kind, and why it is not judged.
const UNREAD: [(&str, &str, &str); 4] = [
    ("helm.cattle.io", "HelmChart", CHART_ELSEWHERE),
    ("template.openshift.io", "Template", "render it first, with `oc process --local`"),
    ("kustomize.config.k8s.io", "Kustomization", NAME_ITS_DIRECTORY),
    ("kustomize.config.k8s.io", "Component", NAME_ITS_DIRECTORY),
];

pub struct UnreadObject {
    pub name: ObjectName,
    pub reason: String,
    pub origin: Origin,
}

impl UnreadObject {
    /// None for what has no bearing on a drain, such as a ConfigMap.
    pub(super) fn of(item: &Item, origin: Origin, kinds: Kinds, namespace: &str) -> Option<Self> {
        let group = group_of(item.api_version);
        let row = UNREAD.iter().find(|row| (row.0, row.1) == (group, item.kind));
        let of_deployer = DEPLOYERS.contains(&(group, item.kind)).then_some(NOT_FOLLOWED);
        let known_reason = of_deployer
            .or(row.map(|row| row.2))
            .map(String::from)
            .or_else(|| misspelling(item, kinds));
        // Only a custom resource can be an undeclared workload.
        if known_reason.is_none() && !group.contains('.') {
            return None;
        }
        let read = |tree: &Tree| {
            let undeclared =
                "it has a pod template; declare its kind under `workloads` in the policy";
            let reason =
                known_reason.or_else(|| has_pod_template(tree).then(|| undeclared.to_owned()))?;
            Some(Self { name: name_of(tree, (group, item.kind), namespace), reason, origin })
        };
        item.with_tree(read).ok()?
    }
}

pub fn is_deployer(name: &ObjectName) -> bool {
    DEPLOYERS.contains(&(name.group.as_deref().unwrap_or_default(), &name.kind))
}

/// Whether a deployer has a kind of this name, in whatever group.
pub fn is_deployer_kind(kind: &str) -> bool {
    DEPLOYERS.iter().any(|&(_, own)| own == kind)
}

/// `namespace` is for an object that names none.
pub fn name_of(object: &Tree, (group, kind): (&str, &str), namespace: &str) -> ObjectName {
    let field = |key| object.get("metadata").and_then(|metadata| metadata.text(key));
    ObjectName {
        group: group.contains('.').then(|| group.to_owned()),
        kind: kind.to_owned(),
        namespace: field("namespace").unwrap_or(namespace).to_owned(),
        name: field("name").unwrap_or_default().to_owned(),
    }
}

fn has_pod_template(tree: &Tree) -> bool {
    tree.descend(["spec", "template", "spec", "containers"]).is_some()
}

/// In one of Kubernetes' own groups, a kind that is nearly one of ours is a slip. Elsewhere it may be
/// a custom resource.
fn misspelling(item: &Item, kinds: Kinds) -> Option<String> {
    let (group, written) = (group_of(item.api_version), item.kind.to_lowercase());
    let meant = kinds.all().find(|kind| {
        let name = kind.name().to_lowercase();
        let slips = if name.len() > 4 { 2 } else { 1 };
        (!group.contains('.') || group.ends_with(".k8s.io") || group == kind.group())
            && written.len().abs_diff(name.len()) <= slips
            && strsim::damerau_levenshtein(&written, &name) <= slips
    })?;
    let group = if meant.group().is_empty() { "the core group" } else { meant.group() };
    Some(format!(
        "{} has no such kind; did you mean {} of {group}?",
        item.api_version,
        meant.name()
    ))
}
