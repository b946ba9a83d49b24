//! TaintToleration: the node's taints against the pod's tolerations. `NodeRules` matches them.

use super::{MAX_NODE_SCORE, normalize};
use crate::scheduling::node_rules::NodeMatch;
use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::{NodeId, Scheduler};

/// The pod must tolerate every NoSchedule and NoExecute taint.
pub fn filter(node_match: NodeMatch) -> Result<(), Rejection> {
    if node_match.is_tolerated { Ok(()) } else { Err(Rejection::TaintToleration) }
}

/// Prefers nodes with fewer PreferNoSchedule taints that the pod does not tolerate.
pub fn score(scheduler: &Scheduler, plan: &Plan, nodes: &[NodeId]) -> impl Iterator<Item = i64> {
    let taints = nodes.iter().map(|&node| {
        let written = scheduler.node_match(plan.class, node).aversion;
        i64::from(written) + i64::from(scheduler.nodes[node].is_avoided)
    });
    normalize(taints.collect()).into_iter().map(|penalty| MAX_NODE_SCORE - penalty)
}
