//! NodeAffinity: the pod's `nodeSelector` and node affinity. `NodeRules` matches them.

use super::normalize;
use crate::scheduling::node_rules::NodeMatch;
use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::{NodeId, Scheduler};

/// The node must match both `nodeSelector` and the required node affinity.
pub fn filter(node_match: NodeMatch) -> Result<(), Rejection> {
    if node_match.is_selected { Ok(()) } else { Err(Rejection::NodeAffinity) }
}

/// Prefers nodes whose matching preferred terms have a higher total weight.
pub fn score(scheduler: &Scheduler, plan: &Plan, nodes: &[NodeId]) -> Vec<i64> {
    if plan.pod.spec.affinity().node.preferred.is_empty() {
        return Vec::new();
    }
    let weight = |&node: &NodeId| scheduler.node_match(plan.class, node).preference.into();
    normalize(nodes.iter().map(weight).collect())
}
