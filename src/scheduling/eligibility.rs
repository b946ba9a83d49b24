//! Which nodes a topology spread constraint counts.

use super::plan::ClassId;
use super::tally::{Counts, Domain, TopologyId};
use super::{NodeId, Scheduler};

pub type EligibilityId = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Eligibility {
    pub class: ClassId,
    pub topology: TopologyId,
    /// A node must have the labels of all the pod's constraints.
    pub needed_topologies: Vec<TopologyId>,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
    /// Under the default `nodeTaintsPolicy`, Ignore, a cordoned node still counts. That is how a
    /// drain gets stuck.
    pub excludes_cordoned: bool,
}

impl Scheduler<'_> {
    /// The node's domain, if the node is eligible.
    pub(super) fn eligible_domain(&self, id: EligibilityId, node: NodeId) -> Option<Domain> {
        let (eligibility, state) = (&self.eligibilities[id].0, &self.nodes[node]);
        let domain = self.topologies[eligibility.topology].domain(node)?;
        let node_match = self.node_match(eligibility.class, node);
        let has_label = |&topology: &TopologyId| self.topologies[topology].domain(node).is_some();
        let is_eligible = state.is_present
            && (node_match.is_selected || !eligibility.honors_node_affinity)
            && (node_match.is_tolerated || !eligibility.honors_taints)
            && !(state.is_cordoned && eligibility.excludes_cordoned)
            && eligibility.needed_topologies.iter().all(has_label);
        is_eligible.then_some(domain)
    }

    pub(super) fn count_eligible_domains(&self, id: EligibilityId) -> usize {
        self.eligibilities[id].1.get_or_init(|| self.count_eligible_nodes(id, |_| true)).len()
    }

    pub(super) fn count_eligible_nodes(
        &self,
        id: EligibilityId,
        counts: impl Fn(NodeId) -> bool,
    ) -> Counts {
        let mut nodes_by_domain = Counts::default();
        for node in (0..self.nodes.len()).filter(|&node| counts(node)) {
            nodes_by_domain.add(self.eligible_domain(id, node), 1);
        }
        nodes_by_domain
    }
}
