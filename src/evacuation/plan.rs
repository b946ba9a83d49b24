//! What a forecast said of one workload on one node. Its user has agreed to this, and to no more.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::inventory::WorkloadId;

pub const DEFAULT_READY_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadPlan {
    pub hand_over: HandOver,
    /// Whether its last available pod may go. The plan shows that outage, or the pod serves only
    /// its node.
    pub may_go_down: bool,
    /// How many of its ready pods get no replacement that can start.
    pub stranded: u32,
    /// Whether those belong on the node, and start again when it returns.
    pub waits_for_node: bool,
    /// Whether a pod on the node is unready, so that its replacement is expected to be so too.
    pub moves_unready_pods: bool,
    /// Whether it has a pod anywhere that is unready or missing, and may only be starting.
    pub is_below_strength: bool,
    pub foresees_return: bool,
    /// Whether the plan counts on an operator to open a budget, or to stop refusing evictions.
    pub awaits_operator: bool,
    /// The workloads that have to finish moving first.
    pub follows: BTreeSet<WorkloadId>,
    /// How long to wait for one more available pod.
    pub ready_timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HandOver {
    Never,
    /// Only if the cluster changes so that it needs one.
    IfNeeded,
    Planned,
}

impl WorkloadPlan {
    /// It allows neither a hand-over nor an outage.
    pub fn cautious(ready_timeout: Duration) -> Self {
        Self {
            hand_over: HandOver::Never,
            may_go_down: false,
            stranded: 0,
            waits_for_node: false,
            moves_unready_pods: false,
            is_below_strength: false,
            foresees_return: false,
            awaits_operator: false,
            follows: BTreeSet::new(),
            ready_timeout,
        }
    }
}
