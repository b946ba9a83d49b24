//! The flags of `drainable drain` and `roll` that change their plan.

use std::time::Duration;

use crate::evacuation::DEFAULT_READY_TIMEOUT;
use crate::model::{ObjectId, Selector, Workload};

/// As long as EKS waits.
const DEFAULT_BALANCER_DELAY: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub struct DrainFlags {
    pub ready_timeout: Duration,
    /// The budgets whose pods are deleted, if they refuse the eviction.
    pub overridden_budgets: Vec<ObjectId>,
    /// In place of each pod's own.
    pub grace_seconds: Option<u64>,
    pub pod_selector: Option<Selector>,
    /// As in a roll, whose work takes down whatever the drain has left on the node.
    pub stops_node: bool,
    /// A pod whose deletion is overdue by more than this is not waited for.
    pub skip_wait_for_delete: Option<Duration>,
    /// In a roll: how long load balancers get to drop a node.
    pub balancer_delay: Duration,
}

impl Default for DrainFlags {
    fn default() -> Self {
        Self {
            ready_timeout: DEFAULT_READY_TIMEOUT,
            overridden_budgets: Vec::new(),
            grace_seconds: None,
            pod_selector: None,
            stops_node: false,
            skip_wait_for_delete: None,
            balancer_delay: DEFAULT_BALANCER_DELAY,
        }
    }
}

impl DrainFlags {
    /// Whether the pod has to leave its node.
    pub fn selects(&self, pod: &Workload) -> bool {
        let matches = |selector: &Selector| selector.matches(&pod.meta.labels_before_release());
        !pod.meta.is_skipped_by_drains() && self.pod_selector.as_ref().is_none_or(matches)
    }

    /// Whether only `--pod-selector` keeps this running pod on its node.
    pub fn leaves_out(&self, pod: &Workload) -> bool {
        pod.is_active_pod() && !pod.meta.is_skipped_by_drains() && !self.selects(pod)
    }

    /// A deletion goes round all of a pod's budgets, so each has to be named.
    pub fn overrides<'a>(&self, mut budgets: impl Iterator<Item = &'a ObjectId>) -> bool {
        !self.overridden_budgets.is_empty()
            && budgets.all(|budget| self.overridden_budgets.contains(budget))
    }
}
