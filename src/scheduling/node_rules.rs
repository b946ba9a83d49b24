//! The conditions that a pod puts on a node, whatever else runs there.

use crate::model::{Effect, Labels, Node, NodeAffinity, PodSpec, Taint, Toleration};

/// Equal for most pods of a cluster, so that answers can be shared.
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

    /// Whether every taint that bars scheduling is tolerated, the cordon aside.
    pub fn tolerates(self, node: &Node) -> bool {
        self.untolerated(node).all(|taint| taint.effect == Effect::PreferNoSchedule)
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
        node.taints
            .iter()
            .filter(move |taint| !self.tolerations.iter().any(|own| own.tolerates(taint)))
    }
}
