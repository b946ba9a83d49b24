//! Node affinity, pod affinity and topology spread.

use serde::Deserialize;

use super::{HOSTNAME_LABEL, Labels, Node, Requirement, Selector, SelectorOperator, Workload};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Affinity {
    #[serde(rename = "nodeAffinity")]
    pub node: NodeAffinity,
    #[serde(rename = "podAffinity")]
    pub pod: PodAffinity,
    #[serde(rename = "podAntiAffinity")]
    pub anti: PodAffinity,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<WeightedNodeTerm>,
}

/// A node matches if it matches any one of the terms.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeSelector {
    #[serde(rename = "nodeSelectorTerms")]
    terms: Vec<NodeTerm>,
}

/// None for an empty term. The API server stores a million of those, so each has to be small.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "NodeRequirements")]
pub struct NodeTerm(Option<Box<NodeRequirements>>);

impl From<NodeRequirements> for NodeTerm {
    fn from(requirements: NodeRequirements) -> Self {
        Self((requirements != NodeRequirements::default()).then(|| Box::new(requirements)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeRequirements {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct WeightedNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.terms.iter().any(|term| term.matches(node))
    }

    /// The node's name, if every term selects only that one node by name.
    pub fn only_node(&self) -> Option<&str> {
        let mut names = self.terms.iter().map(NodeTerm::only_node);
        let first = names.next()??;
        names.all(|name| name == Some(first)).then_some(first)
    }
}

impl NodeTerm {
    /// An empty term matches no node.
    pub fn matches(&self, node: &Node) -> bool {
        let Some(NodeRequirements { match_expressions: labels, match_fields: fields }) =
            self.0.as_deref()
        else {
            return false;
        };
        labels.iter().all(|label| label.allows(node.meta.labels.value(&label.key)))
            && fields.iter().all(|field| field.allows(Some(node.name())))
    }

    fn only_node(&self) -> Option<&str> {
        let NodeRequirements { match_expressions, match_fields } = self.0.as_deref()?;
        let hostnames = match_expressions.iter().filter(|label| label.key == HOSTNAME_LABEL);
        hostnames.chain(match_fields).find_map(|naming| match naming.values() {
            [name] if naming.operator == SelectorOperator::In => Some(name.as_str()),
            _ => None,
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodAffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<WeightedPodTerm>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct WeightedPodTerm {
    pub weight: i32,
    #[serde(rename = "podAffinityTerm")]
    pub term: PodAffinityTerm,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    label_selector: Option<Selector>,
    match_label_keys: Vec<String>,
    mismatch_label_keys: Vec<String>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: String,
}

impl PodAffinityTerm {
    /// The selector of this term when it is on a pod with `pod_labels`. None selects no pod.
    pub fn selector(&self, pod_labels: &Labels) -> Option<Selector> {
        let same = keyed(&self.match_label_keys, SelectorOperator::In, pod_labels);
        let different = keyed(&self.mismatch_label_keys, SelectorOperator::NotIn, pod_labels);
        let written = self.label_selector.as_ref()?.requirements().iter().cloned();
        Some(written.chain(same).chain(different).collect())
    }

    /// Whether the term is certain to select the replicas of `holder`, the workload that has it.
    pub fn selects_own_replicas(&self, holder: &Workload) -> bool {
        let pod_labels = holder.pod_labels();
        let covers_namespace = self.namespaces.contains(&holder.meta.id.namespace)
            || (self.namespace_selector.as_ref())
                .map_or(self.namespaces.is_empty(), Selector::is_empty);
        covers_namespace
            && self.selector(pod_labels).is_some_and(|selector| selector.matches(pod_labels))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: i32,
    pub min_domains: Option<u32>,
    pub topology_key: String,
    when_unsatisfiable: String,
    label_selector: Option<Selector>,
    match_label_keys: Vec<String>,
    node_affinity_policy: Option<String>,
    node_taints_policy: Option<String>,
}

impl SpreadConstraint {
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }

    /// Whether a pod's constraint can have come from this one in its template. Their selectors may
    /// differ, since the API server merges `matchLabelKeys` into the pod's.
    pub fn is_source_of(&self, in_pod: &Self) -> bool {
        *self == Self { label_selector: self.label_selector.clone(), ..in_pod.clone() }
    }

    pub fn honors_node_affinity(&self) -> bool {
        self.node_affinity_policy.as_deref() != Some("Ignore")
    }

    pub fn honors_taints(&self) -> bool {
        self.node_taints_policy.as_deref() == Some("Honor")
    }

    /// The selector of this constraint when it is on a pod with `pod_labels`. None selects no pod.
    pub fn selector(&self, pod_labels: &Labels) -> Option<Selector> {
        let written = self.label_selector.as_ref()?.requirements().iter().cloned();
        Some(
            written
                .chain(keyed(&self.match_label_keys, SelectorOperator::In, pod_labels))
                .collect(),
        )
    }
}

fn keyed(
    keys: &[String],
    operator: SelectorOperator,
    pod_labels: &Labels,
) -> impl Iterator<Item = Requirement> {
    keys.iter().filter_map(move |key| Some(Requirement::one(key, operator, pod_labels.value(key)?)))
}
