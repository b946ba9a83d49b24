//! NodePorts: no pod on the node may already use a `hostPort` that the pod needs.

use crate::scheduling::Scheduler;
use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::state::NodeState;

pub fn filter(scheduler: &Scheduler, plan: &Plan, state: &NodeState) -> Result<(), Rejection> {
    for port in &plan.pod.spec.host_ports {
        let mut taken =
            state.pods.iter().flat_map(|&pod| &scheduler.plans[pod].pod.spec.host_ports);
        if taken.any(|other| port.conflicts_with(other)) {
            return Err(Rejection::NodePorts);
        }
    }
    Ok(())
}
