//! What a forecast says.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use strum::IntoStaticStr;

use crate::evacuation::{LeftAlone, WorkloadPlan};
use crate::fix::Fix;
use crate::forecast::cluster::Time;
use crate::forecast::question::{Code, Drainer, Mode, Verdict};
use crate::forecast::simulation::DrainTime;
use crate::inventory::WorkloadId;
use crate::model::{Node, ObjectId, Workload};

pub struct Forecast {
    pub drainer: Drainer,
    pub mode: Mode,
    pub surge: usize,
    /// How many nodes the cluster has.
    pub all_nodes: usize,
    pub assumptions: Vec<String>,
    /// The label and the command of each patch that a what-if has applied.
    pub applied: Vec<(String, String)>,
    /// All that have a pod to evict.
    pub workloads: Vec<Resident>,
    /// Worst first, then in the order drained. Nodes that go in turn keep their order.
    pub nodes: Vec<NodeForecast>,
    pub bunched: Vec<Bunching>,
    /// The pods of unfinished hand-overs, on any node.
    pub released: Vec<Arc<Workload>>,
    pub roll: Option<RollForecast>,
    /// Budgets that are open now, and would not be with their autoscalers at the minimum.
    pub shut_at_minimum: Vec<ObjectId>,
    /// Of the nodes that drain. Those that are forecast alone count as going one after another.
    pub total_time: DrainTime,
    /// The workloads that make the longest time longer than the expected one, by how many seconds. Most first.
    pub margins: Vec<(WorkloadId, u64)>,
}

pub struct Resident {
    pub id: WorkloadId,
    pub team: Option<String>,
    /// Each once.
    pub nodes: Vec<Arc<Node>>,
}

pub struct RollForecast {
    pub batch_size: usize,
    /// 0 where not even one node at a time works. None if it was not asked for.
    pub largest_batch: Option<usize>,
    /// Whether even one node at a time is blocked. It is known only if the largest batch is 0.
    pub hangs_singly: bool,
    pub bunched_after: Vec<Bunching>,
    /// The workloads that risk an outage if the roll does not wait for replacements.
    pub at_risk: Vec<WorkloadId>,
    pub batches: Vec<Batch>,
}

pub struct Batch {
    pub nodes: Vec<String>,
    pub verdict: Verdict,
    /// Of its nodes that are not blocked. In a roll, it has settled when they are back in service.
    pub time: DrainTime,
}

#[derive(Debug, Clone, Default)]
pub struct NodeForecast {
    pub name: String,
    pub pool: Option<String>,
    pub zone: Option<String>,
    pub is_control_plane: bool,
    /// Of its cpu or memory, whichever is fuller, before any drain.
    pub requested_percent: u8,
    /// None for a drain that never ends.
    pub time: Option<DrainTime>,
    /// How many pods the drain has to evict.
    pub pods: usize,
    pub reasons: Vec<Reason>,
    /// What is worth knowing, and changes no verdict.
    pub notes: Vec<Reason>,
    pub moves: Vec<Move>,
    /// The pods whose eviction is refused to the end.
    pub stuck: Vec<String>,
    /// By workload and resource: what the pods that lack room request, in thousandths.
    pub missing: BTreeMap<WorkloadId, BTreeMap<String, i64>>,
    /// What `drainable drain` does with each pod, and with each workload. Empty for other drainers.
    pub plan: Vec<PlannedPod>,
    pub workloads: BTreeMap<WorkloadId, WorkloadPlan>,
}

#[derive(Debug, Clone)]
pub struct PlannedPod {
    pub pod: ObjectId,
    pub workload: WorkloadId,
    pub action: Action,
    /// The reason, if it needs a hand-over and gets none.
    pub left_alone: Option<LeftAlone>,
    /// Whether it is handed over, and nothing shows when its replacement serves.
    pub lacks_readiness_probe: bool,
    /// The names of the volumes whose data goes with it.
    pub empty_dirs: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Evict,
    HandOver,
    /// In spite of its budget.
    Delete,
}

#[derive(Debug, Clone)]
pub struct Reason {
    pub code: Code,
    /// What it makes of the node.
    pub verdict: Verdict,
    /// Empty if the cause is the node itself.
    pub pod: String,
    pub workload: WorkloadId,
    pub owner: OwnerName,
    /// The budget that holds the drain, if one does.
    pub budget: Option<ObjectId>,
    /// The value of the label by which causes are grouped.
    pub team: Option<String>,
    /// Names no pod, so that equal causes can be told once.
    pub message: String,
    pub fix: Fix,
    /// The resource of which more would be enough.
    pub lacks: Option<String>,
    /// Whether `drainable drain` goes on only if its user accepts it.
    pub needs_consent: bool,
}

/// The top of a pod's owner chain.
#[derive(Debug, Clone)]
pub struct OwnerName {
    /// Only for a custom resource.
    pub group: Option<String>,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// "CephCluster rook-ceph", if that is another object than the workload.
    pub above_workload: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Move {
    pub pod: String,
    /// None for a replacement that gets no node.
    pub to: Option<String>,
}

/// A workload with more replicas on one node than an even spread would put there.
pub struct Bunching {
    pub workload: WorkloadId,
    pub node: String,
    pub on_node: usize,
    pub replicas: usize,
    /// Why the descheduler would not move its pods, if it would not.
    pub spared_for: Option<&'static str>,
}

impl NodeForecast {
    pub fn verdict(&self) -> Verdict {
        self.reasons.iter().map(|reason| reason.verdict).max().unwrap_or(Verdict::Clean)
    }

    /// A node gets each code once for each workload, at its gravest.
    pub(super) fn add(&mut self, reason: Reason) {
        let all =
            if reason.verdict == Verdict::Clean { &mut self.notes } else { &mut self.reasons };
        match all.iter_mut().find(|it| it.code == reason.code && it.workload == reason.workload) {
            Some(earlier) if earlier.verdict < reason.verdict => *earlier = reason,
            Some(earlier) => earlier.needs_consent |= reason.needs_consent,
            None => all.push(reason),
        }
    }

    /// Whether the drain finishes, and every replacement starts without pushing out another pod. A
    /// scheduling gate is taken to be lifted.
    pub fn loses_no_replica(&self) -> bool {
        use Code::*;
        let is_loss = |reason: &Reason| {
            matches!(
                reason.code,
                Unschedulable
                    | Preempted
                    | ReplicaFailure
                    | AdmissionRefused
                    | WebhookDown
                    | OrderedStart
                    | ClaimDeleted
                    | VolumeInUse
                    | NodeUnreachable
            )
        };
        self.verdict() != Verdict::Blocked && !self.reasons.iter().any(is_loss)
    }
}

impl Batch {
    pub(super) fn of(nodes: &[NodeForecast]) -> Self {
        let times = || nodes.iter().filter_map(|node| node.time.as_ref());
        let slowest =
            times().max_by_key(|time| time.settled.expected).and_then(|time| time.slowest.clone());
        let riskiest =
            times().max_by_key(|time| time.settled.longest).and_then(|time| time.riskiest.clone());
        let latest = |of: fn(&DrainTime) -> Time| times().map(of).fold(Time::default(), Time::max);
        Self {
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
            verdict: nodes.iter().map(NodeForecast::verdict).max().unwrap_or(Verdict::Clean),
            time: DrainTime {
                settled: latest(|time| time.settled),
                comeback: latest(|time| time.comeback),
                slowest,
                riskiest,
            },
        }
    }
}

impl DrainTime {
    /// Its slowest workload is the one that is waited for longest in all. Also returns the `margins`.
    pub(super) fn one_after_another<'a>(
        times: impl Iterator<Item = &'a Self>,
    ) -> (Self, Vec<(WorkloadId, u64)>) {
        let (mut waits, mut margins) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
        let mut total = DrainTime::default();
        for Self { settled, slowest, riskiest, .. } in times {
            total.settled = total.settled + *settled;
            if let Some((slowest, riskiest)) = slowest.as_ref().zip(riskiest.as_ref()) {
                *waits.entry(slowest).or_default() += settled.expected;
                *margins.entry(riskiest.clone()).or_default() += settled.longest - settled.expected;
            }
        }
        total.slowest =
            waits.into_iter().max_by_key(|&(_, seconds)| seconds).map(|(id, _)| id.clone());
        let mut margins = Vec::from_iter(margins);
        margins.sort_by_key(|&(_, seconds)| Reverse(seconds));
        (total, margins)
    }
}
