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
        let tolerates =
            |taint| plan.pod.spec.tolerations.iter().any(|toleration| toleration.tolerates(taint));
        let tolerates_removal = scheduler.removal_taint.as_ref().is_none_or(tolerates);
        Self {
            tolerates_cordon: scheduler.rules(plan.class).tolerates_cordon() && tolerates_removal,
        }
    }

    pub fn filter(&self, state: &NodeState) -> Result<(), Rejection> {
        if state.is_cordoned && !self.tolerates_cordon {
            return Err(Rejection::NodeUnschedulable);
        }
        Ok(())
    }
}
