//! PodTopologySpread: keeps the pods that a constraint selects spread evenly over its domains.

use super::MAX_NODE_SCORE;
use crate::scheduling::plan::{Plan, Spread};
use crate::scheduling::rejection::Rejection;
use crate::scheduling::tally::Counts;
use crate::scheduling::{NodeId, Scheduler};

pub struct PodTopologySpread<'s> {
    limits: Vec<SpreadLimit<'s>>,
}

/// One DoNotSchedule constraint, with the pods that it selects now.
struct SpreadLimit<'s> {
    spread: &'s Spread,
    pods_by_domain: &'s Counts,
    /// The most pods that a domain may already have if it is to take this pod.
    max_pods: i64,
}

impl<'s> PodTopologySpread<'s> {
    pub fn pre_filter(scheduler: &'s Scheduler, plan: &'s Plan) -> Self {
        let limits = plan.required_spread.iter().map(|spread| {
            let pods_by_domain = &scheduler.tallies[spread.tally].members;
            let domains = scheduler.count_eligible_domains(spread.eligibility);
            // The global minimum is zero if a domain is empty or `minDomains` is not reached.
            let global_minimum = if pods_by_domain.len() != domains || domains < spread.min_domains
            {
                0
            } else {
                pods_by_domain.lowest().unwrap_or(0)
            };
            let selects_itself = plan.member_of.contains(&spread.tally);
            let max_pods = global_minimum + spread.max_skew - i64::from(selects_itself);
            SpreadLimit { spread, pods_by_domain, max_pods }
        });
        Self { limits: limits.collect() }
    }

    /// The node must have each constraint's label, and the pod must keep the skew within `maxSkew`.
    pub fn filter(&self, scheduler: &Scheduler, node: NodeId) -> Result<(), Rejection> {
        for SpreadLimit { spread, pods_by_domain, max_pods } in &self.limits {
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
    if plan.preferred_spread.is_empty() {
        return Vec::new();
    }
    // None for a node that lacks the `topologyKey` of one of the pod's explicit constraints.
    let mut crowding = vec![Some(0.0); nodes.len()];
    for spread in &plan.preferred_spread {
        let counts = &scheduler.tallies[spread.tally].members;
        let domains = nodes.iter().map(|&node| scheduler.topologies[spread.topology].domain(node));
        let mut distinct: Vec<_> = domains.clone().collect();
        distinct.sort_unstable();
        distinct.dedup();
        let weight = (distinct.len() as f64 + 2.0).ln();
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

/// The index of a DoNotSchedule constraint that counts a domain whose nodes are all cordoned.
pub fn counts_cordoned_domain(scheduler: &Scheduler, plan: &Plan) -> Option<usize> {
    let constraints = plan.pod.spec.spread.iter().enumerate();
    let required = constraints.filter(|(_, constraint)| constraint.is_required());
    let is_open = |node: NodeId| !scheduler.nodes[node].is_cordoned;
    let (index, _) = required.zip(&plan.required_spread).find_map(|(constraint, spread)| {
        let open = scheduler.count_eligible_nodes(spread.eligibility, is_open).len();
        let all = scheduler.count_eligible_domains(spread.eligibility);
        (spread.min_domains <= open && open < all).then_some(constraint)
    })?;
    Some(index)
}
