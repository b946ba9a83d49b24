//! PodTopologySpread: keeps the pods that a constraint selects spread evenly over its domains.

use foldhash::HashSet;

use super::MAX_NODE_SCORE;
use crate::scheduling::plan::{ClassId, Plan, Spread};
use crate::scheduling::rejection::Rejection;
use crate::scheduling::tally::{Counts, Domain, TopologyId};
use crate::scheduling::{NodeId, Scheduler};

pub struct PodTopologySpread<'s> {
    limits: Vec<Limit<'s>>,
}

/// One DoNotSchedule constraint, with the pods that it selects now.
struct Limit<'s> {
    spread: &'s Spread,
    pods_by_domain: Counts,
    /// The most pods that a domain may already have if it is to take this pod.
    max_pods: i64,
}

impl<'s> PodTopologySpread<'s> {
    pub fn pre_filter(scheduler: &Scheduler, plan: &'s Plan) -> Self {
        let limits = plan.required_spread.iter().map(|spread| {
            let eligibility = Eligibility::of(spread, &plan.required_spread, plan);
            let pods_by_domain = scheduler.pods_by_domain(spread, &eligibility);
            let domains = scheduler.count_eligible_domains(&eligibility);
            // The global minimum is zero if a domain is empty or `minDomains` is not reached.
            let global_minimum = if pods_by_domain.len() != domains || domains < spread.min_domains
            {
                0
            } else {
                pods_by_domain.iter().map(|(_, pods)| pods).min().unwrap_or(0)
            };
            let selects_itself = spread.tally.is_some_and(|tally| plan.member_of.contains(&tally));
            let max_pods = global_minimum + spread.max_skew - i64::from(selects_itself);
            Limit { spread, pods_by_domain, max_pods }
        });
        Self { limits: limits.collect() }
    }

    /// The node must have each constraint's label, and the pod must keep the skew within `maxSkew`.
    pub fn filter(&self, scheduler: &Scheduler, node: NodeId) -> Result<(), Rejection> {
        for Limit { spread, pods_by_domain, max_pods } in &self.limits {
            let domain = scheduler.topologies[spread.topology].domain(node);
            if domain.is_none() || pods_by_domain.get(domain) > *max_pods {
                return Err(Rejection::PodTopologySpread);
            }
        }
        Ok(())
    }
}

/// Prefers nodes whose domains hold fewer of the pods that the ScheduleAnyway constraints select.
pub fn score(scheduler: &Scheduler, plan: &Plan, nodes: &[NodeId]) -> Vec<i64> {
    // None for a node that lacks the `topologyKey` of one of the pod's explicit constraints.
    let mut crowding = vec![Some(0.0); nodes.len()];
    for spread in &plan.preferred_spread {
        let counts = scheduler
            .pods_by_domain(spread, &Eligibility::of(spread, &plan.preferred_spread, plan));
        let domains = nodes.iter().map(|&node| scheduler.topologies[spread.topology].domain(node));
        let weight = (domains.clone().collect::<HashSet<_>>().len() as f64 + 2.0).ln();
        for (crowding, domain) in crowding.iter_mut().zip(domains) {
            let added = counts.get(domain) as f64 * weight + (spread.max_skew - 1) as f64;
            *crowding = match domain {
                Some(_) => crowding.map(|sum| sum + added),
                None => crowding.filter(|_| spread.is_default),
            };
        }
    }
    let rounded = || crowding.iter().map(|sum| sum.map(|sum: f64| sum.round() as i64));
    let (least, most) = (rounded().flatten().min(), rounded().flatten().max());
    let score = |sum: Option<i64>| match (sum, least, most) {
        (Some(sum), Some(least), Some(most @ 1..)) => MAX_NODE_SCORE * (most + least - sum) / most,
        (Some(_), ..) => MAX_NODE_SCORE,
        (None, ..) => 0,
    };
    rounded().map(score).collect()
}

/// Decides which nodes a constraint counts. It is also the key under which their number is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Eligibility {
    class: ClassId,
    topology: TopologyId,
    /// A node must have the labels of all the pod's constraints.
    needed_topologies: Vec<TopologyId>,
    honors_node_affinity: bool,
    honors_taints: bool,
}

impl Eligibility {
    fn of(spread: &Spread, constraints: &[Spread], plan: &Plan) -> Self {
        let explicit = constraints.iter().filter(|constraint| !constraint.is_default);
        Self {
            class: plan.class,
            topology: spread.topology,
            needed_topologies: explicit.map(|constraint| constraint.topology).collect(),
            honors_node_affinity: spread.honors_node_affinity,
            honors_taints: spread.honors_taints,
        }
    }
}

impl Scheduler<'_> {
    /// The node's domain, if the node is eligible. Callers check for a cordon themselves.
    fn eligible_domain(&self, eligibility: &Eligibility, node: NodeId) -> Option<Domain> {
        let node_match = self.node_match(eligibility.class, node);
        let has_label = |&topology: &TopologyId| self.topologies[topology].domain(node).is_some();
        let is_eligible = (node_match.is_selected || !eligibility.honors_node_affinity)
            && (node_match.is_tolerated || !eligibility.honors_taints)
            && eligibility.needed_topologies.iter().all(has_label);
        self.topologies[eligibility.topology].domain(node).filter(|_| is_eligible)
    }

    /// Under the default `nodeTaintsPolicy`, Ignore, a cordoned node still counts. That is how a
    /// drain gets stuck.
    fn excludes_cordoned(&self, eligibility: &Eligibility) -> bool {
        eligibility.honors_taints && !self.rules(eligibility.class).tolerates_cordon()
    }

    fn pods_by_domain(&self, spread: &Spread, eligibility: &Eligibility) -> Counts {
        let excludes_cordoned = self.excludes_cordoned(eligibility);
        let mut counts = Counts::default();
        for (node, pods) in
            spread.tally.into_iter().flat_map(|tally| self.tallies[tally].members.iter())
        {
            if !(excludes_cordoned && self.nodes[node as NodeId].is_cordoned) {
                counts.add(self.eligible_domain(eligibility, node as NodeId), pods);
            }
        }
        counts
    }

    fn count_eligible_domains(&self, eligibility: &Eligibility) -> usize {
        let mut cache = self.eligible_domains.borrow_mut();
        let nodes_by_domain = cache.entry(eligibility.clone()).or_insert_with(|| {
            let mut counts = Counts::default();
            (0..self.real_nodes)
                .for_each(|node| counts.add(self.eligible_domain(eligibility, node), 1));
            counts
        });
        // Copies and cordons are few and change often, so the cache leaves them out. They are
        // applied for this count and then undone.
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
