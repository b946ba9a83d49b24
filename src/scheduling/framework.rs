//! The scheduling cycle: which nodes are tried, the order of the filters and the scores' weights.

use std::cmp::Reverse;

use super::plan::Plan;
use super::plugins::{
    InterPodAffinity, NodeUnschedulable, PodTopologySpread, inter_pod_affinity, node_affinity,
    node_ports, node_resources_balanced_allocation, node_resources_fit, node_volume_limits,
    pod_topology_spread, taint_toleration, volume_binding, volume_restrictions, volume_zone,
};
use super::rejection::Rejection;
use super::{NoFit, NodeId, PodId, Scheduler};

/// The search stops at this many feasible nodes. kube-scheduler also scores only a sample of a
/// large cluster.
pub const SAMPLE_SIZE: usize = 100;
/// After a search of more nodes than this, a shortlist is worth its upkeep.
const LONG_SEARCH: usize = 4 * SAMPLE_SIZE;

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
        let sample = self.sample(pod, origin);
        self.highest_scoring(pod, &sample.feasible).ok_or(sample.rejected)
    }

    /// Whether one more such pod fits on this many nodes, or on as many as a search looks for.
    pub fn fits_on_many(&self, pod: PodId, origin: NodeId, nodes: usize) -> bool {
        self.sample(pod, origin).feasible.len() >= nodes.min(SAMPLE_SIZE)
    }

    fn sample(&self, pod: PodId, origin: NodeId) -> NodeSample {
        let filters = self.pre_filter(pod);
        let (demand, journal) = (filters.plan.demand, &self.journal);
        let judge = |node: NodeId| self.nodes[node].is_present.then(|| filters.has_room(node));
        let mut shortlists = self.shortlists.borrow_mut();
        let shortlist = shortlists.get_mut(&demand);
        match shortlist.filter(|list| list.changes_missed(journal) < LONG_SEARCH) {
            Some(list) => {
                list.update(journal, self.nodes.len(), judge);
                let nodes = list.in_search_order(origin, self.search_start(pod));
                NodeSample::of(nodes, list.rejected.clone(), |node| {
                    filters.suits_volumes_and_neighbours(node)
                })
            }
            None => {
                let nodes =
                    self.search_order(pod, origin).filter(|&node| self.nodes[node].is_present);
                let sample = NodeSample::of(nodes, NoFit::default(), |node| filters.run(node));
                if sample.rejected.nodes() > LONG_SEARCH / 2 {
                    shortlists.entry(demand).or_default().update(journal, self.nodes.len(), judge);
                }
                sample
            }
        }
    }

    /// Whether an unbound pod fits on the node.
    pub fn fits(&self, pod: PodId, node: NodeId) -> bool {
        self.pre_filter(pod).run(node).is_ok()
    }

    /// `origin`, then the other nodes, present or not.
    pub(super) fn search_order(
        &self,
        pod: PodId,
        origin: NodeId,
    ) -> impl Iterator<Item = NodeId> + use<> {
        let start = self.search_start(pod);
        let others = (start..self.nodes.len()).chain(0..start).filter(move |&node| node != origin);
        std::iter::once(origin).chain(others)
    }

    /// In a large cluster it depends only on the pod's number. Different pods then sample different
    /// nodes, and every run gives the same result.
    fn search_start(&self, pod: PodId) -> NodeId {
        if self.real_nodes > SAMPLE_SIZE { pod * 7919 % self.real_nodes } else { 0 }
    }

    /// Does the part of filtering that is the same for every node.
    pub(super) fn pre_filter(&self, pod: PodId) -> Filters<'_, 'a> {
        let plan = self.plan(pod);
        self.match_all_nodes(plan.class);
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
        let plan = self.plan(pod);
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

struct NodeSample {
    feasible: Vec<NodeId>,
    rejected: NoFit,
}

impl Filters<'_, '_> {
    /// Stops at the first filter that rejects the node.
    pub fn run(&self, node: NodeId) -> Result<(), Rejection> {
        self.has_room(node)?;
        self.suits_volumes_and_neighbours(node)
    }

    /// What would still reject the node if it were larger.
    pub fn run_without_resources(&self, node: NodeId) -> Result<(), Rejection> {
        self.is_open(node)?;
        self.suits_volumes_and_neighbours(node)
    }

    fn is_open(&self, node: NodeId) -> Result<(), Rejection> {
        let node_match = self.scheduler.node_match(self.plan.class, node);
        self.node_unschedulable.filter(&self.scheduler.nodes[node])?;
        taint_toleration::filter(node_match)?;
        node_affinity::filter(node_match)
    }

    /// The filters that read only this node and the pod's demand, so that a shortlist can keep
    /// their verdict.
    fn has_room(&self, node: NodeId) -> Result<(), Rejection> {
        self.is_open(node)?;
        node_resources_fit::filter(self.plan, &self.scheduler.nodes[node])
    }

    /// The obstacles that are hardest to remove come first.
    fn suits_volumes_and_neighbours(&self, node: NodeId) -> Result<(), Rejection> {
        let Self { scheduler, plan, .. } = *self;
        let state = &scheduler.nodes[node];
        if let Some(volumes) = &plan.volumes {
            volume_zone::filter(volumes, &state.node)?;
            volume_binding::filter(scheduler, volumes, node)?;
            volume_restrictions::filter(scheduler, volumes)?;
        }
        self.pod_topology_spread.filter(scheduler, node)?;
        self.inter_pod_affinity.filter(scheduler, node)?;
        node_ports::filter(scheduler, plan, state)?;
        plan.volumes
            .iter()
            .try_for_each(|volumes| node_volume_limits::filter(scheduler, volumes, state))
    }
}

impl NodeSample {
    fn of(
        nodes: impl Iterator<Item = NodeId>,
        mut rejected: NoFit,
        filter: impl Fn(NodeId) -> Result<(), Rejection>,
    ) -> Self {
        let mut feasible = Vec::with_capacity(SAMPLE_SIZE);
        for node in nodes {
            match filter(node) {
                Ok(()) => feasible.push(node),
                Err(rejection) => rejected.count(rejection),
            }
            if feasible.len() == SAMPLE_SIZE {
                break;
            }
        }
        Self { feasible, rejected }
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
