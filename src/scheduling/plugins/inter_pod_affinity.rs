//! InterPodAffinity: the pod's affinity and anti-affinity to other pods, and theirs to it.

use super::normalize;
use crate::scheduling::plan::Plan;
use crate::scheduling::rejection::Rejection;
use crate::scheduling::tally::{Counts, Tally, TallyId};
use crate::scheduling::{NodeId, Scheduler};

pub struct InterPodAffinity<'s> {
    required_affinity: &'s [Option<TallyId>],
    /// The pod matches its own affinity terms, and no bound pod does. It then needs no partner,
    /// or a group of pods with affinity to each other could never start.
    is_first_of_group: bool,
    /// The pods that this pod must avoid, and the pods that must avoid it, counted by domain.
    conflicts: Vec<(&'s Tally, &'s Counts)>,
}

impl<'s> InterPodAffinity<'s> {
    pub fn pre_filter(scheduler: &'s Scheduler, plan: &'s Plan) -> Self {
        let tally = |&id: &TallyId| &scheduler.tallies[id];
        let avoided = plan.anti_affinity.iter().map(tally).map(|tally| (tally, &tally.members));
        let repelling = plan.member_of.iter().map(tally).map(|tally| (tally, &tally.repellers));
        let would_be_first = |id| plan.member_of.contains(&id) && tally(&id).members.is_empty();
        Self {
            required_affinity: &plan.affinity,
            is_first_of_group: plan.affinity.iter().all(|term| term.is_some_and(would_be_first)),
            conflicts: avoided.chain(repelling).filter(|(_, counts)| !counts.is_empty()).collect(),
        }
    }

    /// The node's domain must hold a partner for each required affinity term, and no conflict.
    pub fn filter(&self, scheduler: &Scheduler, node: NodeId) -> Result<(), Rejection> {
        for term in self.required_affinity {
            let tally = &scheduler.tallies[term.ok_or(Rejection::InterPodAffinity)?];
            let domain = scheduler.domain(tally, node);
            let has_partner = self.is_first_of_group || tally.members.get(domain) > 0;
            if domain.is_none() || !has_partner {
                return Err(Rejection::InterPodAffinity);
            }
        }
        for (tally, counts) in &self.conflicts {
            if counts.get(scheduler.domain(tally, node)) > 0 {
                return Err(Rejection::InterPodAntiAffinity);
            }
        }
        Ok(())
    }
}

/// Adds up the weights of the pod's preferred terms, and of the bound pods' terms that select it.
pub fn score(scheduler: &Scheduler, plan: &Plan, nodes: &[NodeId]) -> Vec<i64> {
    let tallies = &scheduler.tallies;
    let outgoing = plan.preferences.iter().map(|&(id, weight)| (id, &tallies[id].members, weight));
    let incoming = plan.member_of.iter().map(|&id| (id, &tallies[id].attraction, 1));
    let mut sums = Vec::new();
    for (id, counts, weight) in outgoing.chain(incoming).filter(|(_, counts, _)| !counts.is_empty())
    {
        sums.resize(nodes.len(), 0);
        for (sum, &node) in sums.iter_mut().zip(nodes) {
            *sum += weight * counts.get(scheduler.domain(&tallies[id], node));
        }
    }
    let lowest = sums.iter().copied().min().unwrap_or(0);
    normalize(sums.into_iter().map(|sum| sum - lowest).collect())
}
