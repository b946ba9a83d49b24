//! The scheduling cycle: which nodes are tried, the order of the filters and the scores' weights.

use std::cmp::Reverse;

use super::plan::Plan;
use super::plugins::{
    InterPodAffinity, NodeUnschedulable, PodTopologySpread, inter_pod_affinity, node_affinity,
    node_ports, node_resources_balanced_allocation, node_resources_fit, pod_topology_spread,
    taint_toleration, volume_binding,
};
use super::rejection::Rejection;
use super::{NoFit, NodeId, PodId, Scheduler};

/// The search stops at this many feasible nodes. kube-scheduler also scores only a sample of a
/// large cluster.
pub const SAMPLE_SIZE: usize = 100;

// The weights of the default profile.
const TAINT_TOLERATION_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const POD_TOPOLOGY_SPREAD_WEIGHT: i64 = 2;
const INTER_POD_AFFINITY_WEIGHT: i64 = 2;
const NODE_RESOURCES_FIT_WEIGHT: i64 = 1;
const BALANCED_ALLOCATION_WEIGHT: i64 = 1;

impl<'a> Scheduler<'a> {
    /// The best node for an unbound pod.
    ///
    /// `origin` is always considered, and wins a tie. kube-scheduler breaks ties at random, and a
    /// pod that returns to its node is the outcome to warn about.
    pub fn choose(&self, pod: PodId, origin: NodeId) -> Result<NodeId, NoFit> {
        let filters = self.pre_filter(pod);
        let mut no_fit = NoFit::default();
        let mut feasible = Vec::with_capacity(SAMPLE_SIZE);
        for node in self.search_order(pod, origin) {
            match filters.run(node) {
                Ok(()) => feasible.push(node),
                Err(rejection) => no_fit.count(rejection),
            }
            if feasible.len() == SAMPLE_SIZE {
                break;
            }
        }
        self.highest_scoring(pod, &feasible).ok_or(no_fit)
    }

    /// `origin`, then the other nodes. In a large cluster the start depends only on the pod's
    /// number. Different pods then sample different nodes, and every run gives the same result.
    pub(super) fn search_order(&self, pod: PodId, origin: NodeId) -> impl Iterator<Item = NodeId> {
        let count = self.nodes.len();
        let start = if count > SAMPLE_SIZE { pod * 7919 % count } else { 0 };
        let others = (start..count).chain(0..start).filter(move |&node| node != origin);
        std::iter::once(origin).chain(others).filter(|&node| self.nodes[node].is_present)
    }

    /// Does the part of filtering that is the same for every node.
    pub(super) fn pre_filter(&self, pod: PodId) -> Filters<'_, 'a> {
        let plan = &self.plans[pod];
        Filters {
            scheduler: self,
            plan,
            node_unschedulable: NodeUnschedulable::pre_filter(self, plan),
            pod_topology_spread: PodTopologySpread::pre_filter(self, plan),
            inter_pod_affinity: InterPodAffinity::pre_filter(self, plan),
        }
    }

    /// The node with the highest total score. In a tie, the first one wins.
    fn highest_scoring(&self, pod: PodId, nodes: &[NodeId]) -> Option<NodeId> {
        let plan = &self.plans[pod];
        let mut totals = Totals(vec![0; nodes.len()]);
        totals.add(TAINT_TOLERATION_WEIGHT, taint_toleration::score(self, plan, nodes));
        totals.add(NODE_AFFINITY_WEIGHT, node_affinity::score(self, plan, nodes));
        totals.add(POD_TOPOLOGY_SPREAD_WEIGHT, pod_topology_spread::score(self, plan, nodes));
        totals.add(INTER_POD_AFFINITY_WEIGHT, inter_pod_affinity::score(self, plan, nodes));
        totals.add(NODE_RESOURCES_FIT_WEIGHT, node_resources_fit::score(self, plan, nodes));
        totals.add(
            BALANCED_ALLOCATION_WEIGHT,
            node_resources_balanced_allocation::score(self, plan, nodes),
        );
        nodes.iter().zip(totals.0).min_by_key(|&(_, total)| Reverse(total)).map(|(&node, _)| node)
    }
}

/// The filter plugins, prepared for one pod.
pub(super) struct Filters<'s, 'a> {
    scheduler: &'s Scheduler<'a>,
    plan: &'s Plan<'a>,
    node_unschedulable: NodeUnschedulable,
    pod_topology_spread: PodTopologySpread<'s>,
    inter_pod_affinity: InterPodAffinity<'s>,
}

impl Filters<'_, '_> {
    /// Runs the filters in kube-scheduler's order, and stops at the first that rejects the node.
    pub fn run(&self, node: NodeId) -> Result<(), Rejection> {
        let Self { scheduler, plan, .. } = *self;
        let (state, node_match) = (&scheduler.nodes[node], scheduler.node_match(plan.class, node));
        self.node_unschedulable.filter(state)?;
        taint_toleration::filter(node_match)?;
        node_affinity::filter(node_match)?;
        node_ports::filter(scheduler, plan, state)?;
        node_resources_fit::filter(plan, state)?;
        volume_binding::filter(plan, state)?;
        self.pod_topology_spread.filter(scheduler, node)?;
        self.inter_pod_affinity.filter(scheduler, node)
    }
}

/// Each node's sum of weighted scores.
struct Totals(Vec<i64>);

impl Totals {
    fn add(&mut self, weight: i64, scores: impl IntoIterator<Item = i64>) {
        for (total, score) in self.0.iter_mut().zip(scores) {
            *total += weight * score;
        }
    }
}
