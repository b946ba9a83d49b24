//! What happened in one drain.

use std::collections::{BTreeMap, BTreeSet};

use crate::evacuation::LeftAlone;
use crate::forecast::simulation::clock::Clock;
use crate::model::Kind;
use crate::scheduling::{NodeId, PodId};

/// Each pod comes with the node whose drain concerns it.
#[derive(Default)]
pub struct Log {
    /// The pods that the drainer has to evict from each node.
    pub listed: BTreeMap<NodeId, Vec<PodId>>,
    /// In order.
    pub incidents: Vec<(NodeId, PodId, Incident)>,
    /// Those that the drainer has evicted, and waits to see gone.
    pub evicted: Vec<(PodId, NodeId)>,
    /// Those whose eviction is still refused in the end.
    pub refused: Vec<(PodId, NodeId)>,
    /// Those whose replacement has not started in the end.
    pub pending: Vec<(PodId, NodeId)>,
    pub clock: Clock,
    /// For each pod that needed a hand-over, whether it got one.
    pub hand_overs: BTreeMap<PodId, Result<(), LeftAlone>>,
    /// In spite of their budget.
    pub deleted: BTreeSet<PodId>,
    /// Each time that a pod stopped or its replacement started, in order.
    pub history: Vec<PodId>,
    /// The pods that were a webhook's last ready one, each with its place in the history.
    pub webhook_outages: BTreeMap<PodId, usize>,
    /// The pods that had not gone yet when a webhook on their evictions went down, with its index among
    /// the gatekeepers.
    pub exposed: BTreeMap<PodId, (NodeId, usize)>,
    /// The ready pods on other nodes that were preempted.
    pub bystanders: Vec<PodId>,
}

/// What happened to a pod.
#[derive(Clone, Copy)]
pub enum Incident {
    /// The drainer does not evict it.
    Skipped,
    /// Its operator opened its budget.
    Opened,
    /// The same, though the operator's state is not known. With the kind that would tell.
    OpenedOnTrust(Option<Kind>),
    /// Nothing replaces it.
    Lost,
    Outage {
        could_hand_over: bool,
        /// Whether an earlier batch's replacement was still starting.
        is_hurried: bool,
    },
    PreemptedFor(PodId),
    /// Its replacement did, on this node.
    Started(NodeId),
}
