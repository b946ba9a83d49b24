//! One workload at one moment.

use std::time::Duration;

#[derive(Debug, Clone, Default)]
pub struct State {
    /// Its pods on the leaving node that are not terminating. Steps name them by index.
    pub pods: Vec<LeavingPod>,
    pub has_terminating_pods: bool,
    /// Its available pods on any node, released ones included.
    pub available: u32,
    /// How many must be available for it to serve, if one is not enough.
    pub needed: u32,
    /// How many replacements of the pods that were evicted or released are not available yet.
    pub missing: u32,
    /// How many pods its controller is about to delete.
    pub surplus: u32,
    /// Whether it has a pod that can be expected to be available soon.
    pub is_starting: bool,
    /// Whether it is scaled to 0 or deleted, so that it can have no outage.
    pub is_unwanted: bool,
    /// Whether another run is about to remove a pod of this workload or of its budget.
    pub is_claimed: bool,
    /// Whether its owners allow a hand-over, and one would bring a replacement.
    pub allows_hand_over: bool,
    pub turn: Turn,
    /// The answer to the last eviction, if that was a refusal.
    pub refusal: Option<EvictionRefusal>,
    /// Whether the work has stopped, and only released pods are left to deal with.
    pub is_called_off: bool,
    /// Since the last step that changed something, or since it last gained an available pod.
    pub waited: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LeavingPod {
    pub readiness: Readiness,
    pub budget: BudgetStance,
    pub release: Option<Released>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Finished,
    Unready,
    /// It gets traffic, and has not yet been ready for its `minReadySeconds`.
    Ready,
    Available,
}

/// What a pod's budget says of its going, with only available pods counted as healthy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BudgetStance {
    /// Also for a pod without a budget.
    Open,
    /// It has no room, and one of its pods is on its way.
    Refilling,
    /// It has no room, and the user has said to go round it.
    Overridden,
    Shut,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Released {
    /// The pod that its ReplicaSet would delete on getting this one back, which may be this one.
    /// A ReplicaSet deletes without an eviction, and looks at no budget.
    pub victim: Option<Readiness>,
    /// Whether the workload has been scaled down since, and is at its new size without this pod. Its
    /// owner has then asked for a deletion, whatever the budget says.
    pub is_scaled_down: bool,
    /// Whether a rollout has just moved, and may be about to take its ReplicaSet to 0.
    pub is_rolling: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Turn {
    #[default]
    Now,
    /// Other workloads still need room. The pods that the plan leaves without any must not take it.
    RoomIsScarce,
    /// A workload that it follows has not finished moving.
    Later,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EvictionRefusal {
    /// Whether its Retry-After has passed.
    pub is_retry_due: bool,
    /// Whether its code says that asking again will not help.
    pub is_final: bool,
}

impl LeavingPod {
    pub fn is_serving(&self) -> bool {
        self.readiness >= Readiness::Ready
    }
}

impl State {
    /// A hand-over is finished before anything else begins. After that the pods that cost least go
    /// first. Runs that work side by side pick the same pod.
    pub(super) fn next_pod(&self) -> Option<(usize, &LeavingPod)> {
        let pods = self.pods.iter().enumerate();
        pods.min_by_key(|(_, pod)| (pod.release.is_none(), pod.readiness, pod.budget))
    }

    /// How many more pods could go after such a one. None if that one is already an outage.
    pub(super) fn spare_after(&self, pod: Readiness) -> Option<u32> {
        let left = self.available.saturating_sub((pod == Readiness::Available).into());
        left.checked_sub(self.needed.max(1))
    }
}
