//! Topology spread: how a constraint's pods lie over its eligible domains.

use super::plan::{Plan, Spread};
use super::tally::{Counts, Domain, TopologyId};
use super::{NodeId, Scheduler};

/// What makes a node count for a constraint.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Eligibility {
    class: usize,
    topology: TopologyId,
    /// A node must have the labels of all the pod's constraints.
    needed_topologies: Vec<TopologyId>,
    honors_node_affinity: bool,
    honors_taints: bool,
}

impl Eligibility {
    pub fn of(spread: &Spread, among: &[Spread], plan: &Plan) -> Self {
        let explicit = among.iter().filter(|own| !own.is_default);
        Self {
            class: plan.class,
            topology: spread.topology,
            needed_topologies: explicit.map(|own| own.topology).collect(),
            honors_node_affinity: spread.honors_node_affinity,
            honors_taints: spread.honors_taints,
        }
    }
}

impl Scheduler<'_> {
    /// The node's domain if it is eligible, the cordon aside.
    fn eligible_domain(&self, eligibility: &Eligibility, node: NodeId) -> Option<Domain> {
        let fit = self.fit(eligibility.class, node);
        let has_label = |&topology: &TopologyId| self.topologies[topology].domain(node).is_some();
        let is_eligible = (fit.is_selected || !eligibility.honors_node_affinity)
            && (fit.is_tolerated || !eligibility.honors_taints)
            && eligibility.needed_topologies.iter().all(has_label);
        self.topologies[eligibility.topology].domain(node).filter(|_| is_eligible)
    }

    /// Under the default policy a cordoned node still counts, which is how a drain gets stuck.
    fn excludes_cordoned(&self, eligibility: &Eligibility) -> bool {
        eligibility.honors_taints && !self.rules(eligibility.class).tolerates_cordon()
    }

    pub(super) fn pods_by_domain(&self, spread: &Spread, eligibility: &Eligibility) -> Counts {
        let excludes_cordoned = self.excludes_cordoned(eligibility);
        let mut counts = Counts::default();
        for (node, pods) in
            spread.tally.into_iter().flat_map(|own| self.tallies[own].members.iter())
        {
            if !(excludes_cordoned && self.nodes[node as NodeId].is_cordoned) {
                counts.add(self.eligible_domain(eligibility, node as NodeId), pods);
            }
        }
        counts
    }

    pub(super) fn count_eligible_domains(&self, eligibility: &Eligibility) -> usize {
        let mut cache = self.eligible_domains.borrow_mut();
        let nodes_by_domain = cache.entry(eligibility.clone()).or_insert_with(|| {
            let mut counts = Counts::default();
            (0..self.real_nodes)
                .for_each(|node| counts.add(self.eligible_domain(eligibility, node), 1));
            counts
        });
        // Copies and cordons are few and change often, so they are applied and taken back.
        let copies =
            (self.real_nodes..self.nodes.len()).filter(|&node| self.nodes[node].is_present);
        let cordoned =
            self.excludes_cordoned(eligibility).then_some(&self.cordoned).into_iter().flatten();
        let changes = copies.map(|node| (node, 1)).chain(cordoned.map(|&node| (node, -1)));
        let changes: Vec<_> =
            changes.map(|(node, by)| (self.eligible_domain(eligibility, node), by)).collect();
        changes.iter().for_each(|&(domain, by)| nodes_by_domain.add(domain, by));
        let domains = nodes_by_domain.len();
        changes.iter().for_each(|&(domain, by)| nodes_by_domain.add(domain, -by));
        domains
    }
}
