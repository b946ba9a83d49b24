//! NodePorts: no pod on the node may already use a `hostPort` that the pod needs.

use crate::scheduling::Scheduler;
use crate::scheduling::node_state::NodeState;
use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;

pub fn filter(scheduler: &Scheduler, plan: &Plan, state: &NodeState) -> Result<(), Rejection> {
    for port in &plan.pod.spec.host_ports {
        let mut taken = state
            .occupants
            .iter()
            .flat_map(|other| &scheduler.plans[other.plan].pod.spec.host_ports);
        if taken.any(|other| port.conflicts_with(other)) {
            return Err(Rejection::NodePorts);
        }
    }
    Ok(())
}
