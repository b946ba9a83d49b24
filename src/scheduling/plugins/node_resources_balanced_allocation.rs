//! NodeResourcesBalancedAllocation: prefers nodes whose cpu and memory would be equally full.

use super::MAX_NODE_SCORE;
use crate::scheduling::plan::{CPU, MEMORY, Plan};
use crate::scheduling::{NodeId, Scheduler};

/// Every node scores zero for a pod that requests neither cpu nor memory.
pub fn score(scheduler: &Scheduler, plan: &Plan, nodes: &[NodeId]) -> impl Iterator<Item = i64> {
    let requests = [CPU, MEMORY].map(|resource| plan.request(resource));
    nodes.iter().map(move |&node| {
        if requests == [None; 2] {
            return 0;
        }
        let [cpu, memory] = [CPU, MEMORY].map(|resource| {
            let room = scheduler.nodes[node].room[resource];
            room.share(room.used.saturating_add(requests[resource].unwrap_or(0)))
        });
        let balance = 1.0 - (cpu - memory).abs() / 2.0;
        (balance * MAX_NODE_SCORE as f64) as i64
    })
}
