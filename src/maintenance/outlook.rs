//! What the plan says of one workload.

use foldhash::HashSet;

use super::api::Pod;
use super::census::WorkloadName;
use crate::forecast::{Action, Code, Step};

pub struct Outlook {
    /// What the plan calls it. An operator's several controllers have one name there.
    names: HashSet<String>,
    /// The plan's names for the workloads that have to finish moving first.
    predecessors: HashSet<String>,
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
        let elsewhere = steps.iter().map(|step| step.stranded_elsewhere).max().unwrap_or(0);
        Self {
            names: steps.iter().map(|step| step.workload.clone()).collect(),
            predecessors: steps.iter().flat_map(|step| step.follows.clone()).collect(),
            is_hand_over_planned: has_action(Action::HandOver),
            may_hand_over: has_action(Action::HandOver)
                || (has_action(Action::Evict) && !is_left_alone),
            // Of an operator's several controllers, one may have an outage that the plan does not show.
            promises_no_outage: steps.iter().any(|step| step.workload == name)
                && !has_code(Code::Outage),
            foresees_return: has_code(Code::ReturnsToNode),
            stranded: (stranded.count() + elsewhere).try_into().unwrap_or(u32::MAX),
        }
    }

    pub fn is_in_plan(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn follows(&self, other: &Self) -> bool {
        !self.predecessors.is_disjoint(&other.names)
    }
}
