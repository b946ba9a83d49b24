//! NodeResourcesFit: the pod's requests against the node's allocatable resources.

use super::MAX_NODE_SCORE;
use crate::scheduling::node_state::NodeState;
use crate::scheduling::plan::{CPU, MEMORY, Plan};
use crate::scheduling::rejection::Rejection;
use crate::scheduling::{NodeId, Scheduler};

/// The node must have enough left of every resource that the pod requests.
pub fn filter(plan: &Plan, state: &NodeState) -> Result<(), Rejection> {
    for &(resource, amount) in plan.requests.iter() {
        let room = state.room[resource];
        if amount > room.allocatable - room.used {
            return Err(Rejection::NodeResourcesFit(resource));
        }
    }
    Ok(())
}

/// Prefers nodes that would have a larger share of their cpu and memory left. This is the
/// LeastAllocated strategy.
pub fn score(scheduler: &Scheduler, plan: &Plan, nodes: &[NodeId]) -> impl Iterator<Item = i64> {
    let requests = plan.assumed_requests();
    nodes.iter().map(move |&node| {
        let state = &scheduler.nodes[node];
        let [cpu, memory] = [CPU, MEMORY].map(|resource| {
            let requested = state.assumed_use[resource].saturating_add(requests[resource]);
            state.room[resource].share(requested)
        });
        let free = 1.0 - (cpu + memory) / 2.0;
        (free * MAX_NODE_SCORE as f64) as i64
    })
}
