//! NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon.

use crate::scheduling::Scheduler;
use crate::scheduling::node_state::NodeState;
use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;

pub struct NodeUnschedulable {
    tolerates_cordon: bool,
}

impl NodeUnschedulable {
    pub fn pre_filter(scheduler: &Scheduler, plan: &Plan) -> Self {
        Self { tolerates_cordon: scheduler.rules(plan.class).tolerates_cordon() }
    }

    pub fn filter(&self, state: &NodeState) -> Result<(), Rejection> {
        if state.is_cordoned && !self.tolerates_cordon {
            return Err(Rejection::NodeUnschedulable);
        }
        Ok(())
    }
}
