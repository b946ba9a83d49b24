//! What a pod requires of a node itself, regardless of the other pods on it.

use std::cell::OnceCell;

use crate::model::{Effect, Labels, Node, NodeAffinity, PodSpec, Taint, Toleration};

/// A pod's `nodeSelector`, node affinity and tolerations. Most pods of a cluster have the same
/// ones, so the results for a node can be shared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeRules<'a> {
    selector: &'a Labels,
    affinity: &'a NodeAffinity,
    tolerations: &'a [Toleration],
}

impl<'a> NodeRules<'a> {
    pub fn of(spec: &'a PodSpec) -> Self {
        Self {
            selector: &spec.node_selector,
            affinity: &spec.affinity().node,
            tolerations: &spec.tolerations,
        }
    }

    /// Whether `nodeSelector` and required node affinity hold.
    pub fn selects(self, node: &Node) -> bool {
        self.selector.iter().all(|(key, value)| node.meta.labels.get(key) == Some(value))
            && self.affinity.required.as_ref().is_none_or(|required| required.matches(node))
    }

    /// Whether the pod tolerates every taint that bars scheduling. The cordon is checked
    /// separately.
    pub fn tolerates(self, node: &Node) -> bool {
        self.untolerated(node).all(|taint| taint.effect == Effect::PreferNoSchedule)
    }

    /// Whether a cordon or a taint keeps such a pod off the node.
    pub fn is_barred_from(self, node: &Node) -> bool {
        !self.tolerates(node) || (node.is_cordoned && !self.tolerates_cordon())
    }

    pub fn tolerates_cordon(self) -> bool {
        self.tolerations.iter().any(Toleration::tolerates_cordon)
    }

    /// How many PreferNoSchedule taints are not tolerated.
    pub fn aversion(self, node: &Node) -> usize {
        self.untolerated(node).filter(|taint| taint.effect == Effect::PreferNoSchedule).count()
    }

    /// The summed weights of the preferred node affinity terms that hold.
    pub fn preference(self, node: &Node) -> i64 {
        let terms = self.affinity.preferred.iter().filter(|term| term.preference.matches(node));
        terms.map(|term| i64::from(term.weight)).sum()
    }

    fn untolerated(self, node: &Node) -> impl Iterator<Item = &Taint> {
        node.taints.iter().filter(move |taint| {
            !self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
        })
    }
}

/// The pods that have the same `NodeRules`.
#[derive(Clone)]
pub struct Class<'a> {
    pub rules: NodeRules<'a>,
    /// One for each real node. They are computed when a pod of the class first moves.
    pub node_matches: OnceCell<Vec<NodeMatch>>,
    pub usable_nodes: OnceCell<usize>,
}

impl<'a> Class<'a> {
    pub fn new(rules: NodeRules<'a>) -> Self {
        Self { rules, node_matches: OnceCell::new(), usable_nodes: OnceCell::new() }
    }
}

/// The result of matching a class's `NodeRules` against one node.
#[derive(Clone, Copy)]
pub struct NodeMatch {
    pub is_selected: bool,
    pub is_tolerated: bool,
    pub aversion: u16,
    pub preference: i32,
}

impl NodeMatch {
    pub fn of(rules: NodeRules, node: &Node) -> Self {
        Self {
            is_selected: rules.selects(node),
            is_tolerated: rules.tolerates(node),
            aversion: rules.aversion(node).try_into().unwrap_or(u16::MAX),
            preference: rules.preference(node).try_into().unwrap_or(i32::MAX),
        }
    }
}
