//! What the plan says of one workload.

use super::api::Pod;
use super::census::WorkloadName;
use crate::forecast::{Action, Code, Step};

pub struct Outlook {
    pub is_in_plan: bool,
    pub is_hand_over_planned: bool,
    pub may_hand_over: bool,
    pub promises_no_outage: bool,
    pub foresees_return: bool,
    /// How many of its ready pods get no replacement that can start.
    pub stranded: u32,
}

impl Outlook {
    /// `pods` are the workload's pods on the node. They may have replaced the ones in the plan.
    pub fn of(workload: &WorkloadName, pods: &[&Pod], plan: &[Step]) -> Self {
        let name = workload.to_string();
        let pod_of = |step: &Step| pods.iter().find(|pod| pod.model.meta.id == step.pod);
        let steps: Vec<_> =
            plan.iter().filter(|step| step.workload == name || pod_of(step).is_some()).collect();
        let has_action = |action| steps.iter().any(|step| step.action == action);
        let has_code = |code| steps.iter().any(|step| step.codes.contains(&code));
        let is_left_alone = steps.iter().any(|step| step.left_alone().is_some());
        let stranded = steps.iter().filter(|step| step.is_stranded).filter_map(|step| pod_of(step));
        let stranded = stranded
            .filter(|pod| pod.is_serving() && pod.gets_replacement() && !pod.is_in_hand_over());
        Self {
            is_in_plan: !steps.is_empty(),
            is_hand_over_planned: has_action(Action::HandOver),
            may_hand_over: has_action(Action::HandOver)
                || (has_action(Action::Evict) && !is_left_alone),
            // The forecast counts an operator's several controllers as one workload.
            promises_no_outage: steps.iter().any(|step| step.workload == name)
                && !has_code(Code::Outage),
            foresees_return: has_code(Code::ReturnsToNode),
            stranded: stranded.count().try_into().unwrap_or(u32::MAX),
        }
    }
}
