//! What a forecast says.

use strum::{Display, IntoStaticStr};

use crate::fix::Fix;
use crate::model::ObjectId;

pub struct Forecast {
    pub assumptions: Vec<String>,
    /// Worst first, then in the order drained.
    pub nodes: Vec<NodeForecast>,
    pub bunched: Vec<Bunching>,
    pub roll: Option<Roll>,
}

pub struct Roll {
    pub batch_size: usize,
    /// 0 where not even one node at a time works.
    pub largest_batch: usize,
    pub bunched_after: Vec<Bunching>,
    /// The workloads that risk an outage if the roll does not wait for replacements.
    pub at_risk: Vec<String>,
}

#[derive(Debug)]
pub struct NodeForecast {
    pub name: String,
    /// How many pods the drain has to evict.
    pub pods: usize,
    pub reasons: Vec<Reason>,
    pub moves: Vec<Move>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Clean,
    Disruptive,
    Blocked,
}

#[derive(Debug)]
pub struct Reason {
    pub code: Code,
    /// What it makes of the node.
    pub verdict: Verdict,
    pub pod: String,
    pub workload: String,
    pub owner: OwnerName,
    /// The budget that holds the drain, if one does.
    pub budget: Option<ObjectId>,
    /// Names no pod, so that equal causes can be told once.
    pub message: String,
    pub fix: Fix,
}

/// The top of a pod's owner chain.
#[derive(Debug)]
pub struct OwnerName {
    /// Only for a custom resource.
    pub group: Option<String>,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// "CephCluster rook-ceph", if that is another object than the workload.
    pub above_workload: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    BudgetTooTight,
    BudgetNotMet,
    BudgetOverlap,
    BudgetUnscalable,
    OperatorBudget,
    Unschedulable,
    OrderedStart,
    OwnerlessPod,
    EmptyDir,
    HotLoop,
    ReturnsToNode,
    Outage,
    PodLost,
    Preempted,
    ReplicaFailure,
    AdmissionRefused,
    EvictionRefused,
    WebhookDown,
    SchedulingGate,
    ClaimDeleted,
    VolumeInUse,
    StuckTerminating,
    NodeUnreachable,
}

#[derive(Debug)]
pub struct Move {
    pub pod: String,
    /// None for a replacement that gets no node.
    pub to: Option<String>,
}

/// A workload with more replicas on one node than an even spread would put there.
pub struct Bunching {
    pub workload: String,
    pub namespace: String,
    pub node: String,
    pub on_node: usize,
    pub replicas: usize,
}

impl NodeForecast {
    pub fn verdict(&self) -> Verdict {
        self.reasons.iter().map(|reason| reason.verdict).max().unwrap_or(Verdict::Clean)
    }

    /// Whether the drain finishes, and every replacement finds a place without pushing out another.
    pub fn has_room(&self) -> bool {
        let is_short =
            |reason: &Reason| matches!(reason.code, Code::Unschedulable | Code::Preempted);
        self.verdict() != Verdict::Blocked && !self.reasons.iter().any(is_short)
    }
}
